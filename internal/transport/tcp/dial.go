package tcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"
)

const (
	// headStart is how long one address is tried alone before the next joins it.
	headStart = 10 * time.Millisecond
	// hangUps is how often an address may hang up before it has proved anything. A dying peer does so once.
	hangUps = 3
)

// A call is a connection whose far end has proved to be the peer.
type call struct {
	handshake
	conn    *net.TCPConn
	address netip.AddrPort
}

// dial settles a link, unless the peer's own call does so first and ends ctx. It sets no deadline, because a stopped
// peer is alive however long it takes to answer. It is the kernel that gives up on a silent host.
func (t *Transport) dial(ctx context.Context, l *link) {
	select {
	case <-t.started:
	case <-ctx.Done():
	}
	for attempt := 0; backOff(ctx, attempt); attempt++ {
		fd := noSocket
		c, err := t.find(ctx, route{t.cfg.Rank, l.peer, l.port.id})
		if err == nil {
			if fd, err = t.complete(ctx, c); errors.Is(err, again) || hungUp(err) {
				continue
			}
		}
		t.mu.Lock()
		l.settle(fd, err)
		t.mu.Unlock()
		return
	}
}

// backOff waits longer before each attempt but the first, and reports whether to go on.
func backOff(ctx context.Context, attempt int) bool {
	if attempt > 0 {
		select {
		case <-time.After(time.Millisecond << min(attempt-1, 8)):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// find races the peer's addresses, and returns the first that proves to be the peer.
func (t *Transport) find(ctx context.Context, r route) (*call, error) {
	t.mu.Lock()
	try, shared := candidates(t.addresses[r.to], t.own)
	t.mu.Unlock()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var group sync.WaitGroup
	winner, failed := make(chan *call, 1), make(chan struct{}, len(try))
	causes := make([]error, len(try))
	for i, address := range try {
		if i > 0 {
			select {
			case <-time.After(headStart):
			case <-failed:
			case <-ctx.Done():
			}
		}
		group.Go(func() {
			c, err := t.reach(ctx, address, r)
			if err != nil {
				causes[i] = fmt.Errorf("%v (%w)", address, plain(err))
				failed <- struct{}{}
				return
			}
			select {
			case winner <- c:
				cancel()
			default:
				_ = c.conn.Close()
			}
		})
	}
	group.Wait()
	if len(winner) > 0 {
		c := <-winner
		t.mu.Lock()
		t.addresses[r.to] = []netip.AddrPort{c.address}
		t.mu.Unlock()
		return c, nil
	}
	err := fmt.Errorf("tcp: cannot reach rank %d: tried %w", r.to, causes[0])
	for _, cause := range causes[1:] {
		err = fmt.Errorf("%w, %w", err, cause)
	}
	for _, address := range shared {
		err = fmt.Errorf("%w, but not %v (this host has that address too)", err, address)
	}
	return nil, err
}

// plain drops the addresses that package net repeats in its errors.
func plain(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

// reach tries one address until it has a firm answer.
func (t *Transport) reach(ctx context.Context, address netip.AddrPort, r route) (*call, error) {
	dialer := net.Dialer{
		KeepAliveConfig: t.keepAlive(),
		Control: func(_, _ string, raw syscall.RawConn) error {
			return control(raw, func(fd int) error { return limitHandshake(fd, t.cfg.Timeout) })
		},
	}
	dialer.SetMultipathTCP(false)
	for attempt, left := 0, hangUps; backOff(ctx, attempt); attempt++ {
		conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, address)
		if err == nil {
			c := &call{handshake{conn: conn, secret: t.cfg.Secret}, conn, address}
			if err = during(ctx, conn, func() error { return c.challenge(r) }); err == nil {
				return c, nil
			}
			_ = conn.Close()
		}
		if hungUp(err) {
			if left--; left == 0 {
				return nil, fmt.Errorf("it hung up: %w", plain(err))
			}
		} else if !errors.Is(err, again) {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

// complete finishes the handshake and returns the bare socket.
func (t *Transport) complete(ctx context.Context, c *call) (int, error) {
	defer c.conn.Close()
	fd, err := detach(c.conn)
	if err == nil {
		if err = during(ctx, c.conn, c.commit); err == nil {
			if err = t.tune(fd); err == nil {
				return fd, nil
			}
		}
		closeSocket(fd)
	}
	return noSocket, fmt.Errorf("tcp: connecting to %v: %w", c.address, plain(err))
}

// during runs an exchange on conn, and interrupts it if ctx ends.
func during(ctx context.Context, conn interface{ SetDeadline(time.Time) error }, exchange func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	err := exchange()
	if !stop() {
		return ctx.Err()
	}
	return err
}
