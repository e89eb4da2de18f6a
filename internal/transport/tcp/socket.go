package tcp

import (
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/base/gate"
)

const noSocket = -1

// A socket is a non-blocking descriptor that Go's netpoller does not know.
type socket int

// read fills first, then second. It returns 0 and no error if nothing has arrived.
func (s socket) read(first, second []byte) (int, error) {
	n, err := receiveFrom(int(s), first, second)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return transferred(n, err)
}

// write returns 0 and no error if there is no room.
func (s socket) write(first, second, third []byte) (int, error) {
	return transferred(sendTo(int(s), first, second, third))
}

func transferred(n int, err error) (int, error) {
	switch err {
	case nil:
		return n, nil
	// A shortage of this host's memory passes, and is no fault of the peer's.
	case unix.EAGAIN, unix.EINTR, unix.ENOBUFS, unix.ENOMEM: //nolint:errorlint // These come bare from the system call, on the hottest path.
		return 0, nil
	}
	return 0, err
}

// closeSocket ignores the error: the descriptor is released whatever it says.
func closeSocket(fd int) { _ = unix.Close(fd) }

// detach returns a second descriptor for a connection. Closing conn then takes the socket out of the netpoller.
func detach(conn *net.TCPConn) (fd int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return noSocket, err
	}
	err = gate.Control(raw, func(old int) (err error) {
		fd, err = unix.FcntlInt(uintptr(old), unix.F_DUPFD_CLOEXEC, 0)
		return os.NewSyscallError("dup", err)
	})
	return fd, err
}

// watchHosts ends the connections whose far host no longer answers. Keep-alive does not cover one with data in
// flight, and TCP_USER_TIMEOUT would also end one whose live peer merely leaves its window full.
func (t *Transport) watchHosts() {
	ticker := time.NewTicker(max(t.cfg.Timeout/16, 50*time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-t.ctx.Done():
			return
		case <-ticker.C:
		}
		t.mu.Lock()
		for _, p := range t.ports {
			for _, l := range p.links {
				if l.fd != noSocket && !l.silent && unanswered(l.fd) >= t.cfg.Timeout {
					l.silent = true
					// The port reads what came before, then the end. Closing will discard what is still to be sent.
					_ = unix.SetsockoptLinger(l.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
					_ = unix.Shutdown(l.fd, unix.SHUT_RDWR)
				}
			}
		}
		t.mu.Unlock()
	}
}
