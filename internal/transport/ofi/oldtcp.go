//go:build cgo && linux

package ofi

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// This file makes up for two faults of the tcp provider before libfabric 1.18.

func (o *offer) oldTCP() bool { return o.core() == "tcp" && o.library.release() < 1<<16|18 }

// watches lists the descriptors in an epoll set. It is empty for any other file.
func watches(epoll int) (fds []int) {
	info, _ := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", epoll))
	for line := range strings.Lines(string(info)) {
		var fd int
		if _, err := fmt.Sscanf(line, "tfd: %d", &fd); err == nil {
			fds = append(fds, fd)
		}
	}
	return fds
}

// The provider crashes if an endpoint closes with a read half received. It copes with a
// connection that breaks at that point, so hangUp finds the endpoint's within its wait descriptor, breaks them, and
// lets the provider find out.
func (e *endpoint) hangUp(reads int) {
	if reads == 0 || !e.oldTCP() {
		return
	}
	for _, set := range watches(e.waitFD()) {
		for _, fd := range watches(set) {
			switch peer, _ := unix.Getpeername(fd); peer.(type) {
			case *unix.SockaddrInet4, *unix.SockaddrInet6:
				_ = unix.Shutdown(fd, unix.SHUT_RDWR) // It fails if the peer was first.
			}
		}
	}
	// Only what the sockets hold already is left to read, so this waits for no peer.
	for polls := 0; reads > 0 && polls < 10_000; polls++ {
		n, _ := e.poll()
		for i := range n {
			if b, _ := e.event(i); b != nil && b.transfer != nil && !b.transfer.write {
				reads--
			}
		}
	}
}

// The provider also forgets a connection that it has accepted, if the endpoint closes before the caller's request has
// been read. accepted lists the sockets at the endpoint's own port, and returns what closes those that are left.
func (e *endpoint) accepted() (sweep func()) {
	ours := map[int]string{}
	if name := e.name(); e.oldTCP() && e.ip.IsValid() && len(name) >= 4 {
		own := netip.AddrPortFrom(e.ip, binary.BigEndian.Uint16(name[2:])) // The name is a sockaddr.
		files, _ := os.ReadDir("/proc/self/fd")
		for _, file := range files {
			// The identity is read first, since another goroutine may reuse the descriptor at any time.
			fd, _ := strconv.Atoi(file.Name())
			if id, err := socketID(fd); err == nil && localAddress(fd) == own {
				ours[fd] = id
			}
		}
	}
	return func() {
		for fd, id := range ours {
			if now, _ := socketID(fd); now == id {
				_ = unix.Close(fd)
			}
		}
	}
}

func socketID(fd int) (string, error) { return os.Readlink("/proc/self/fd/" + strconv.Itoa(fd)) }

// localAddress is zero unless fd is a TCP socket.
func localAddress(fd int) (address netip.AddrPort) {
	if protocol, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PROTOCOL); protocol != unix.IPPROTO_TCP {
		return address
	}
	switch a, _ := unix.Getsockname(fd); a := a.(type) {
	case *unix.SockaddrInet4:
		address = netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
	case *unix.SockaddrInet6:
		address = netip.AddrPortFrom(netip.AddrFrom16(a.Addr), uint16(a.Port))
	}
	return address
}
