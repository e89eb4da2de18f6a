//go:build cgo && linux

package ofi

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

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

// Before libfabric 1.18, the tcp provider crashes if an endpoint closes with a read half received. It copes with a
// connection that breaks at that point, so hangUp finds the endpoint's within its wait descriptor, breaks them, and
// lets the provider find out.
func (e *endpoint) hangUp(reads int) {
	if reads == 0 || e.core() != "tcp" || e.library.release() >= 1<<16|18 {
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
