package tcp

import (
	"os"
	"sync"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/secure"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// lastWords bounds how long Transport.Close waits for frames that are on the wire to be acknowledged.
const lastWords = 300 * time.Millisecond

// linger ends a closed port's part in a connection. The socket stays open until the peer's port closes too: so
// nothing that the peer sends draws a reset, which would destroy frames still on their way, and the peer can tell a
// closed port from a dead rank. The caller holds Transport.mu.
func (l *link) linger() {
	t, fd := l.port.t, l.fd
	if fd == noSocket || l.in.departed {
		l.forget()
		if fd != noSocket {
			closeSocket(fd)
		}
		return
	}
	rest := appendPrefix(l.out[l.taken:], goodbye, transport.Header{})
	if l.cipher != nil {
		rest = l.cipher.finish(rest)
	}
	n, _ := socket(fd).write(rest, nil, nil) // Reading meets the same error.
	in, w := l.in, l.wire
	l.in, l.out, l.taken = decoder{}, nil, 0
	t.background.Go(func() {
		file := os.NewFile(uintptr(fd), "tcp")
		var writer sync.WaitGroup
		if n < len(rest) {
			writer.Go(func() { _, _ = file.Write(rest[n:]) })
		}
		if raw, err := file.SyscallConn(); err == nil {
			_ = during(t.ctx, file, func() error {
				return raw.Read(func(uintptr) (done bool) {
					for moved := true; moved && !done; {
						moved, err = in.receive(&w, bin{})
						done = err != nil || in.departed || t.ctx.Err() != nil
					}
					return done
				})
			})
		}
		if t.ctx.Err() != nil {
			t.leaveQuietly(fd)
		}
		t.mu.Lock()
		l.forget()
		t.mu.Unlock()
		_ = file.Close()
		writer.Wait()
	})
}

// forget removes a closed port's link. The caller holds Transport.mu.
func (l *link) forget() {
	l.wire = noWire
	delete(l.port.links, l.peer)
	l.port.forgetIfIdle()
}

// leaveQuietly readies a socket for the end of the transport. Closing it with bytes unread would reset it, and after
// a reset nothing that the network dropped is sent again.
func (t *Transport) leaveQuietly(fd int) {
	unread := make([]byte, minPlaced)
	for start := time.Now(); time.Since(start) < lastWords; {
		n, err := socket(fd).read(unread, nil)
		switch {
		case err != nil, n == 0 && (t.cfg.Loopback || unacknowledged(fd) <= prefixSize+secure.Overhead):
			return
		case n == 0:
			time.Sleep(200 * time.Microsecond)
		}
	}
}

// bin takes what is sent to a closed port.
type bin struct{}

func (bin) Deliver(int, transport.Header, []byte) bool { return true }
func (bin) Place(int, transport.Header, int) []byte    { return nil }
