package tcp

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/transport"
)

const (
	// maxDirect is how many sockets are read in turn. With more, it is cheaper to ask the poller.
	maxDirect = 2
	// A socket that is read directly leaves the poller once it has delivered this often in a row. Being watched makes
	// a small frame a tenth slower, but leaving and coming back are system calls.
	hotStreak = 16
	// flushRetry is when an armed port wakes after a Flush that waits on the kernel, which signals no such moment.
	flushRetry = time.Millisecond
)

// A port is one rank's end of a lane.
type port struct {
	t  *Transport
	id transport.LaneID

	// Transport.mu guards these. The owner reads sink and poller freely.
	sink   transport.Sink
	poller *poller
	closed bool
	links  map[int]*link
	news   []*link // settled, and not yet adopted

	hasNews atomic.Bool
	armed   atomic.Bool

	// The rest is the owner's.
	known     map[int]*link // spares Link the lock
	bySocket  map[int]*link
	connected []*link
	busiest   *link   // the last to deliver, which is read without asking the poller
	unwatched []*link // taken out of the poller, and read in every Poll
	holding   []*link // may have bytes buffered
	written   []*link // may have bytes waiting in the kernel
	unread    []*link // may have a frame that the sink refused, or that TLS holds
	failed    []*link // to be reported as lost
	ready     []int

	born        time.Time
	round       uint64 // counts Polls and Flushes
	askedRound  uint64 // the last in which the poller was asked
	arms        uint64 // counts Arms
	delivering  bool
	roomMade    bool // a link that refused a frame has had room since the last Arm
	flushFailed bool // the last Flush left bytes in the kernel
	alarmSet    bool
	retry       *time.Timer
	ring        ring
}

func (p *port) now() time.Duration { return time.Since(p.born) }

// link finds or makes a link. The caller holds Transport.mu.
func (p *port) link(peer int) *link {
	l := p.links[peer]
	if l == nil {
		l = &link{port: p, peer: peer, wire: noWire, in: decoder{peer: peer}, sendRound: 1<<64 - 1}
		p.links[peer] = l
	}
	return l
}

func (p *port) Link(peer int) transport.Link {
	if l := p.known[peer]; l != nil {
		return l
	}
	t := p.t
	if peer < 0 || peer >= t.cfg.Size || peer == t.cfg.Rank {
		panic(fmt.Sprintf("tcp: rank %d of %d has no peer %d", t.cfg.Rank, t.cfg.Size, peer))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	l := p.link(peer)
	p.known[peer] = l
	if !l.settled {
		ctx, cancel := context.WithCancel(t.ctx)
		l.stopDialing = cancel
		t.background.Go(func() { t.dial(ctx, l) })
	}
	return l
}

// adopt takes over the links that were settled in the background. It only appends to the port's lists, so the sink
// may cause it in mid-Poll.
func (p *port) adopt() bool {
	if !p.hasNews.Load() {
		return false
	}
	p.t.mu.Lock()
	news := p.news
	p.news = nil
	p.hasNews.Store(false)
	p.t.mu.Unlock()
	for _, l := range news {
		if l.cause == nil {
			if err := p.poller.add(l.fd); err != nil {
				l.cause = fmt.Errorf("tcp: %w", err)
			}
		}
		if l.cause != nil {
			p.fail(l)
			continue
		}
		p.watchAll() // There may be too many now to read them all.
		l.state, l.ringAfter = sending, ringAfter+2*roundTrip(l.fd)
		p.bySocket[l.fd] = l
		p.connected = append(p.connected, l)
		l.noteWritten()
		if l.full = l.taken < len(l.out); !l.full {
			l.out, l.taken = l.out[:0], 0
			l.emptied()
		}
	}
	return true
}

func (p *port) Poll() bool {
	p.round++
	moved := p.adopt()
	if len(p.holding) > 0 {
		moved = p.writeHeld(true) || moved
	}
	p.delivering = true
	moved = p.readAll() || moved
	if len(p.failed) > 0 {
		p.reportLosses()
		moved = true
	}
	p.delivering = false
	if len(p.holding) > 0 {
		moved = p.writeHeld(false) || moved
	}
	return moved
}

// writeHeld sends what is buffered, on links whose socket was full only if asked to.
func (p *port) writeHeld(evenFull bool) (moved bool) {
	kept := p.holding[:0]
	for _, l := range p.holding {
		if l.state == sending && len(l.out) > 0 && (evenFull || !l.full) {
			moved = l.write(nil) || moved
		}
		if l.holding = l.holds(); l.holding {
			kept = append(kept, l)
		}
	}
	p.holding = kept
	return moved
}

// holds is for links in port.holding. One that is still connecting is there because it has frames.
func (l *link) holds() bool { return l.state == connecting || len(l.out) > 0 }

func (p *port) readAll() (moved bool) {
	if len(p.unread) > 0 {
		for _, l := range p.unread {
			moved = p.read(l) || moved
		}
		p.unread = slices.DeleteFunc(p.unread, func(l *link) bool {
			l.unread = l.hasUnread()
			return !l.unread
		})
	}
	if len(p.connected) <= maxDirect {
		for _, l := range p.connected {
			moved = p.readDirect(l) || moved
		}
		return moved
	}
	if p.busiest != nil && p.readDirect(p.busiest) {
		if p.askedRound == p.round-1 {
			return true // The caller gets to answer first. The others have their turn in the next Poll.
		}
		moved = true
	}
	p.askedRound = p.round
	p.ready = p.poller.readable(p.ready[:0])
	for _, fd := range p.ready {
		if l := p.bySocket[fd]; l != nil && p.read(l) {
			p.watchAll()
			p.busiest, l.streak, moved = l, 0, true
		}
	}
	return moved
}

// readDirect serves a link that is read whatever the poller says, and so can do without it.
func (p *port) readDirect(l *link) bool {
	if !p.read(l) {
		return false
	}
	if l.streakArms != p.arms {
		l.streak, l.streakArms = 0, p.arms
	}
	direct := l == p.busiest || len(p.connected) <= maxDirect // The sink may have caused another to be adopted.
	if l.streak++; l.streak >= hotStreak && direct && !p.armed.Load() && !slices.Contains(p.unwatched, l) {
		p.poller.remove(l.fd)
		l.watchingRoom = false
		p.unwatched = append(p.unwatched, l)
	}
	return true
}

// watchAll puts every socket back in the poller.
func (p *port) watchAll() {
	for _, l := range p.unwatched {
		l.streak = 0
		if err := p.poller.add(l.fd); err != nil {
			l.cause = fmt.Errorf("tcp: %w", err)
			p.fail(l)
		}
	}
	p.unwatched = p.unwatched[:0]
}

// fail queues the loss of a link whose cause is set.
func (p *port) fail(l *link) {
	l.discard()
	p.failed = append(p.failed, l)
}

// read serves a link, at most once in a Poll.
func (p *port) read(l *link) bool {
	if l.readRound == p.round {
		return false
	}
	l.readRound = p.round
	moved, err := l.in.receive(&l.wire, p.sink)
	switch {
	case err != nil:
		p.t.mu.Lock()
		l.doubtful = l.cause == nil && !l.silent && hungUp(err)
		l.cause = l.explain(err)
		p.t.mu.Unlock()
		p.fail(l)
	case !l.unread && l.hasUnread():
		l.unread = true
		p.unread = append(p.unread, l)
		p.wake() // The frame has left the socket, so the alarm will not ring for it.
	case l.in.departed && l.state == sending:
		l.discard() // The connection stays, to show whether the peer dies.
	}
	return moved
}

func (p *port) reportLosses() {
	for len(p.failed) > 0 {
		l := p.failed[0]
		p.disconnect(l)
		if l.doubtful {
			p.inquire(l)
		} else {
			p.sink.Lost(l.peer, l.cause)
		}
	}
}

func (p *port) inquire(l *link) {
	p.t.mu.Lock()
	defer p.t.mu.Unlock()
	ctx, cancel := context.WithCancel(p.t.ctx)
	l.doubtful, l.stopDialing = false, cancel
	cause := l.cause
	p.t.background.Go(func() { p.t.inquire(ctx, l, cause) })
}

// disconnect ends a link for good.
func (p *port) disconnect(l *link) {
	p.t.mu.Lock()
	l.discard()
	fd := l.fd
	l.settled, l.wire = true, noWire
	if l.stopDialing != nil {
		l.stopDialing()
	}
	for _, list := range []*[]*link{&p.news, &p.connected, &p.unwatched, &p.unread, &p.failed} {
		*list = slices.DeleteFunc(*list, func(other *link) bool { return other == l })
	}
	p.t.mu.Unlock()
	if fd != noSocket {
		delete(p.bySocket, fd)
		p.poller.remove(fd)
		closeSocket(fd)
	}
	if p.busiest == l {
		p.busiest = nil
	}
	l.in = decoder{}
}

func (p *port) Drop(peer int) {
	p.t.mu.Lock()
	l := p.link(peer)
	p.t.mu.Unlock()
	p.disconnect(l)
}

// Flush counts what the kernel has not sent yet: once the process has gone, a frame from the peer would draw a reset
// that destroys it.
func (p *port) Flush() bool {
	if !p.delivering {
		p.round++
	}
	p.adopt()
	p.writeHeld(true)
	p.written = slices.DeleteFunc(p.written, func(l *link) bool {
		l.written = l.state == sending && unsent(l.fd) > 0
		return !l.written
	})
	p.flushFailed = len(p.holding) == 0 && len(p.written) > 0
	return len(p.holding) == 0 && len(p.written) == 0
}

func (p *port) Buffered() bool { return slices.ContainsFunc(p.holding, (*link).holds) }

func (p *port) Arm() bool {
	p.arms++
	p.watchAll()
	if p.roomMade || len(p.failed) > 0 || len(p.unread) > 0 {
		p.roomMade = false
		return false
	}
	for _, l := range p.holding {
		if l.state != sending || len(l.out) == 0 || l.watchingRoom {
			continue
		}
		if !l.full || p.poller.watchRoom(l.fd, true) != nil {
			return false
		}
		l.watchingRoom = true
	}
	// Either this sees the news, or the goroutine that brings it sees the flag.
	p.armed.Store(true)
	if p.hasNews.Load() || p.t.alarm.Set(p.poller.fd, true) != nil {
		p.wake() // Clearing the flag in silence could rob an earlier Arm.
		return false
	}
	p.alarmSet = true
	if p.flushFailed {
		p.flushFailed = false
		if p.retry == nil {
			p.retry = time.AfterFunc(flushRetry, p.wake)
		}
		p.retry.Reset(flushRetry)
	}
	return true
}

func (p *port) Disarm() {
	p.armed.Store(false)
	if p.alarmSet {
		p.alarmSet = false
		_ = p.t.alarm.Set(p.poller.fd, false) // At worst the alarm rings for nobody.
	}
}

func (p *port) wake() {
	if p.armed.Load() && p.armed.CompareAndSwap(true, false) {
		p.sink.Wake()
	}
}

func (p *port) Close() error {
	p.t.mu.Lock()
	defer p.t.mu.Unlock()
	p.close()
	return nil
}

// close leaves the connections to linger, as will those still being made. The caller holds Transport.mu.
func (p *port) close() {
	if p.closed {
		return
	}
	p.closed = true
	p.armed.Store(false)
	if p.retry != nil {
		p.retry.Stop()
	}
	if p.poller != nil {
		delete(p.t.pollers, p.poller.fd)
		p.poller.close()
	}
	p.t.retired[p.id] = struct{}{}
	for _, l := range p.links {
		if l.settled {
			l.linger()
		}
	}
	p.forgetIfIdle()
}

// forgetIfIdle frees a closed port that has no connections. The caller holds Transport.mu.
func (p *port) forgetIfIdle() {
	if len(p.links) == 0 {
		delete(p.t.ports, p.id)
	}
}
