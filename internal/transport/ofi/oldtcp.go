//go:build cgo && linux

package ofi

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// This file makes up for two faults of the tcp provider before libfabric 1.18, by way of the epoll sets that lie within
// its wait descriptor.

func (o *offer) oldTCP() bool { return o.core() == "tcp" && o.library.release() < 1<<16|18 }

// A watch is an entry of an epoll set.
type watch struct {
	epoll, fd int
	event     unix.EpollEvent
}

// watches is empty for a descriptor that is no epoll set.
func watches(epoll int) (all []watch) {
	info, _ := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", epoll))
	for line := range strings.Lines(string(info)) {
		w, data := watch{epoll: epoll}, uint64(0)
		if _, err := fmt.Sscanf(line, "tfd: %d events: %x data: %x", &w.fd, &w.event.Events, &data); err == nil {
			w.event.Fd, w.event.Pad = int32(data), int32(data>>32)
			all = append(all, w)
		}
	}
	return all
}

// The provider crashes if an endpoint closes with a read half received. It copes with a connection that breaks at that
// point, so hangUp breaks the endpoint's, and lets the provider find out.
func (e *endpoint) hangUp(reads int) {
	if reads == 0 || !e.oldTCP() {
		return
	}
	for _, set := range watches(e.waitFD()) {
		for _, w := range watches(set.fd) {
			switch peer, _ := unix.Getpeername(w.fd); peer.(type) {
			case *unix.SockaddrInet4, *unix.SockaddrInet6:
				_ = unix.Shutdown(w.fd, unix.SHUT_RDWR) // It fails if the peer was first.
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

// The provider writes to a pipe for every completion, in case anyone sleeps, and empties it once it sees it readable.
// That makes a short message a fifth slower. A pipe that it does not see stays full, and is not written again.
type muffler struct {
	watches []watch
	on      bool
}

// newMuffler is for an endpoint that has no connection yet, whose completion queue's set thus holds only that pipe.
func newMuffler(e *endpoint) (m muffler) {
	if e.oldTCP() {
		for _, set := range watches(e.waitFD()) {
			if pipe := watches(set.fd); len(pipe) == 1 {
				m.watches = append(m.watches, pipe[0], set)
			}
		}
	}
	return m
}

// set must turn it off before anyone sleeps.
func (m *muffler) set(on bool) {
	if m.on == on {
		return
	}
	m.on = on
	for _, w := range m.watches {
		if on {
			w.event.Events = 0
		}
		_ = unix.EpollCtl(w.epoll, unix.EPOLL_CTL_MOD, w.fd, &w.event) // Changing an entry that exists cannot fail.
	}
}
