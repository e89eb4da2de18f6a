//go:build cgo && linux

package ofi

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Before libfabric 1.18, the tcp provider crashes if an endpoint closes with a read half received. It copes with a
// connection that breaks at that point, so hangUp breaks the endpoint's, and lets the provider find out.
func (e *endpoint) hangUp(reads int) {
	if reads == 0 || e.core() != "tcp" || e.library.release() >= 1<<16|18 {
		return
	}
	shutDownWatched(e.waitFD())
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

// shutDownWatched ends the TCP connections in an epoll set, and in the sets within it.
func shutDownWatched(epoll int) {
	info, _ := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", epoll))
	for line := range strings.Lines(string(info)) {
		var fd int
		if _, err := fmt.Sscanf(line, "tfd: %d", &fd); err != nil {
			continue
		}
		switch peer, _ := unix.Getpeername(fd); peer.(type) {
		case *unix.SockaddrInet4, *unix.SockaddrInet6:
			_ = unix.Shutdown(fd, unix.SHUT_RDWR) // It fails if the peer was first.
		default:
			shutDownWatched(fd)
		}
	}
}
