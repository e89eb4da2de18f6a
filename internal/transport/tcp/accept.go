package tcp

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/yonder-hpc/yonder/internal/base/gate"
)

// greet takes a caller through the handshake. Whatever goes wrong before its proof concerns no port.
func (t *Transport) greet(conn *net.TCPConn) (admit func()) {
	h := handshake{conn: conn, secret: t.cfg.Secret}
	r, err := h.hello(t.cfg.Rank, t.cfg.Size)
	_, otherVersion := errors.AsType[versionError](err)
	switch {
	case err == nil && h.answer() == nil:
		return func() { t.admit(conn, r) }
	case errors.Is(err, os.ErrDeadlineExceeded):
		_, _ = conn.Write(refusal(again))
	case errors.Is(err, denied) || otherVersion:
		_, _ = conn.Write(refusal(denied))
	}
	return nil
}

// admit gives a proved caller the last verdict. When both ranks call at once, the lower rank's call is used. Neither
// has sent a frame by then, so there is nothing to lose or reorder.
func (t *Transport) admit(conn *net.TCPConn, r route) {
	defer conn.Close()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	// A verdict is one byte into an empty buffer, so it does not block. If the caller has gone, reading will show it.
	say := func(v verdict) { _, _ = conn.Write([]byte{byte(v)}) }
	l := t.port(r.lane).link(r.from)
	switch {
	case l.settled && l.fd == noSocket:
		say(cutOff)
		return
	case l.settled, l.stopDialing != nil && t.cfg.Rank < r.from:
		say(again)
		return
	}
	fd, err := t.takeSocket(conn)
	switch {
	case err == nil:
		say(proceed)
	case gate.OutOfDescriptors(err):
		say(exhausted)
	default:
		say(cutOff)
	}
	if err != nil {
		err = fmt.Errorf("tcp: accepting rank %d: %w", r.from, err)
	}
	l.settle(fd, err)
}

func (t *Transport) takeSocket(conn *net.TCPConn) (int, error) {
	if err := t.gate.KeepSpare(); gate.OutOfDescriptors(err) {
		return noSocket, errors.Unwrap(err)
	}
	fd, err := detach(conn)
	if err != nil {
		return noSocket, err
	}
	if err := t.tune(fd); err != nil {
		closeSocket(fd)
		return noSocket, err
	}
	return fd, nil
}
