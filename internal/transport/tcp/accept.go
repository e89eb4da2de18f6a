package tcp

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// When the gate is crowded, callers that have had this long to prove themselves are sent away. A rank that was
// merely slow calls again, so that costs it time and nothing else.
const (
	graceForHello = 5 * time.Millisecond
	graceForProof = 250 * time.Millisecond
	maxCallers    = 128
)

// A gate bounds the descriptors that unproved callers hold.
type gate struct {
	listener *net.TCPListener
	seats    chan struct{}

	mu      sync.Mutex
	callers map[*net.TCPConn]time.Time // when each one's grace ends
	// spare is given up to answer a caller when descriptors have run out. Left in the listener's queue, the caller
	// would take this rank for a stopped one and wait for ever.
	spare *os.File
}

func newGate(listener *net.TCPListener) *gate {
	seats := uint64(maxCallers)
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil {
		seats = min(seats, limit.Cur/8+1)
	}
	g := &gate{listener: listener, seats: make(chan struct{}, seats), callers: map[*net.TCPConn]time.Time{}}
	_ = g.keepSpare() // Every caller tries again.
	return g
}

func (g *gate) keepSpare() (err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.spare == nil {
		g.spare, err = os.Open(os.DevNull)
	}
	return err
}

func (g *gate) spendSpare() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.spare == nil {
		return false
	}
	_ = g.spare.Close()
	g.spare = nil
	return true
}

// enter waits for a seat. That is never long, since every grace ends.
func (g *gate) enter(conn *net.TCPConn) {
	for {
		select {
		case g.seats <- struct{}{}:
			g.allow(conn, graceForHello)
			return
		case <-time.After(time.Millisecond):
			g.evict()
		}
	}
}

func (g *gate) allow(conn *net.TCPConn, grace time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.callers[conn] = time.Now().Add(grace)
}

func (g *gate) evict() {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	for conn, end := range g.callers {
		if now.After(end) {
			_ = conn.SetReadDeadline(now)
		}
	}
}

func (g *gate) leave(conn *net.TCPConn) {
	g.mu.Lock()
	delete(g.callers, conn)
	g.mu.Unlock()
	_ = conn.Close()
	_ = g.keepSpare()
	<-g.seats
}

// callerWaits reports whether the listener's queue holds a connection.
func (g *gate) callerWaits() (waits bool) {
	if raw, err := g.listener.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			waits = n > 0
		})
	}
	return waits
}

func outOfDescriptors(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
}

func (t *Transport) accept() {
	for failures := 0; backOff(t.ctx, min(failures, 4)); {
		conn, err := t.gate.listener.AcceptTCP()
		if err == nil {
			failures = 0
			t.gate.enter(conn)
			t.background.Go(func() { t.greet(conn) })
			continue
		}
		failures++
		if outOfDescriptors(err) && t.gate.callerWaits() {
			t.gate.evict()
			if t.gate.spendSpare() {
				failures = 0
			}
		}
	}
}

// greet takes a caller through the handshake. Whatever goes wrong before its proof concerns no port.
func (t *Transport) greet(conn *net.TCPConn) {
	defer t.gate.leave(conn)
	_ = conn.SetReadDeadline(time.Now().Add(t.cfg.Timeout))
	h := handshake{conn: conn, secret: t.cfg.Secret}
	var r route
	err := during(t.ctx, conn, func() (err error) {
		r, err = h.hello(t.cfg.Rank, t.cfg.Size)
		_, otherVersion := errors.AsType[versionError](err)
		switch {
		case err == nil:
			t.gate.allow(conn, graceForProof)
			return h.answer()
		case errors.Is(err, os.ErrDeadlineExceeded):
			_, _ = conn.Write(refusal(again))
		case errors.Is(err, denied) || otherVersion:
			_, _ = conn.Write(refusal(denied))
		}
		return err
	})
	if err == nil {
		t.admit(conn, r)
	}
}

// admit gives a proved caller the last verdict. When both ranks call at once, the lower rank's call is used. Neither
// has sent a frame by then, so there is nothing to lose or reorder.
func (t *Transport) admit(conn *net.TCPConn, r route) {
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
	case outOfDescriptors(err):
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
	if err := t.gate.keepSpare(); outOfDescriptors(err) {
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
