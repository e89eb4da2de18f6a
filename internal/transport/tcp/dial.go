package tcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/gate"
	"github.com/yonder-hpc/yonder/internal/base/secure"
	"github.com/yonder-hpc/yonder/internal/transport"
)

const (
	// headStart is how long one address is tried alone before the next joins it.
	headStart = 10 * time.Millisecond
	// hangUps is how often an address may hang up before it has proved anything. A dying peer does so once.
	hangUps = 3
	// inquiryTime is how long a peer that has hung up gets to show whether it is gone. It covers one lost packet.
	inquiryTime = 2 * time.Second
)

// dial settles a link, unless the peer's own call does so first and ends ctx. It sets no deadline, because a stopped
// peer is alive however long it takes to answer. It is the kernel that gives up on a silent host.
func (t *Transport) dial(ctx context.Context, l *link) {
	select {
	case <-t.started:
	case <-ctx.Done():
	}
	for attempt := 0; backOff(ctx, attempt); attempt++ {
		w := noWire
		c, err := t.find(ctx, l.peer)
		if err == nil {
			if w, err = t.complete(ctx, c, l.port.id); errors.Is(err, again) || hungUp(err) {
				continue
			}
		}
		t.mu.Lock()
		l.settle(w, err)
		t.mu.Unlock()
		return
	}
}

// inquire finds out why a peer hung up, and has its port report the loss. The end of a connection does not show that of
// a process: the peer may have dropped this rank, or given up on it while the network was down.
func (t *Transport) inquire(ctx context.Context, l *link, cause error) {
	bounded, cancel := context.WithTimeout(ctx, inquiryTime)
	defer cancel()
	if c, err := t.find(bounded, l.peer); err == nil {
		_ = c.conn.Close()
		cause = fmt.Errorf("tcp: the peer is running, but %w", cutOff)
	} else if errors.Is(err, transport.ErrEnded) {
		cause = fmt.Errorf("%w: %w", cause, transport.ErrEnded)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if ctx.Err() == nil && !l.port.closed {
		l.cause = cause
		l.port.announce(l)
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
func (t *Transport) find(ctx context.Context, peer int) (*call, error) {
	t.mu.Lock()
	try, shared := candidates(t.peers[peer].addresses, t.own)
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
			c, err := t.reach(ctx, address, t.peers[peer].pin)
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
		t.peers[peer].reached(c)
		t.mu.Unlock()
		return c, nil
	}
	err := fmt.Errorf("tcp: cannot reach rank %d: tried %w", peer, causes[0])
	for _, cause := range causes[1:] {
		err = fmt.Errorf("%w, %w", err, cause)
	}
	for _, address := range shared {
		err = fmt.Errorf("%w, but not %v (this host has that address too)", err, address)
	}
	// One refusal among other failures may come from another host that has the same private address.
	if !slices.ContainsFunc(causes, func(cause error) bool { return !errors.Is(cause, syscall.ECONNREFUSED) }) &&
		!slices.ContainsFunc(try, func(address netip.AddrPort) bool { return !address.Addr().IsLoopback() && !portIsClosed(ctx, address) }) {
		err = fmt.Errorf("%w: %w", err, transport.ErrEnded)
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
func (t *Transport) reach(ctx context.Context, address netip.AddrPort, pin secure.Pin) (*call, error) {
	dialer := gate.Dialer(t.cfg.Timeout)
	for attempt, left := 0, hangUps; backOff(ctx, attempt); attempt++ {
		conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, address)
		if err == nil {
			var c *call
			if err = during(ctx, conn, func() (err error) { c, err = t.challenge(conn, pin); return err }); err == nil {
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

// complete finishes the handshake.
func (t *Transport) complete(ctx context.Context, c *call, lane transport.LaneID) (wire, error) {
	defer c.conn.Close()
	fd, err := detach(c.conn)
	if err == nil {
		if err = during(ctx, c.conn, func() error { return c.commit(t.cfg.Rank, lane) }); err == nil {
			if err = t.tune(fd); err == nil {
				return c.wire(fd), nil
			}
		}
		closeSocket(fd)
	}
	return noWire, fmt.Errorf("tcp: connecting to %v: %w", c.conn.RemoteAddr(), plain(err))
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
