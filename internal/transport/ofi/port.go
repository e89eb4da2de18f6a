//go:build cgo && linux

package ofi

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/alarm"
)

// lookAgain is how long a port sleeps when no descriptor will tell it of what it waits for.
const lookAgain = time.Millisecond

// A port is one rank's end of a lane.
type port struct {
	t     *Transport
	id    transport.LaneID
	sink  transport.Sink
	alarm *alarm.Alarm
	retry *time.Timer

	notes    []note // under Transport.mu, as is checkDue
	checkDue bool
	hasNotes atomic.Bool
	armed    atomic.Bool

	// The rest is the owner's.
	packets *endpoint // nil once closed
	links   map[int]*link
	byToken map[uint64]*link
	latest  *link   // the last that a packet came from
	sending []*link // may have packets or a receipt to send
	holding []*link // may have packets or a loss to deliver

	round      uint64 // counts Polls and Flushes
	delivering bool
	fresh      bool // a frame was sent since the last Flush
	changed    bool // there is room, or a transfer has ended, since the last Arm

	rdmaPort
}

func newPort(t *Transport, id transport.LaneID, sink transport.Sink) (p *port, err error) {
	p = &port{t: t, id: id, sink: sink, links: map[int]*link{}, byToken: map[uint64]*link{}}
	if p.alarm, err = alarm.New(func(int) { p.wake() }); err != nil {
		return nil, fmt.Errorf("ofi: %w", err)
	}
	p.retry = time.AfterFunc(lookAgain, p.wake)
	if p.packets, err = openEndpoint(t.offer, t.cfg.Size); err != nil {
		p.alarm.Close()
		return nil, err
	}
	if err = p.packets.listen(); err != nil {
		return nil, errors.Join(fmt.Errorf("ofi: %w", err), p.release())
	}
	return p, nil
}

func (p *port) Link(peer int) transport.Link {
	l := p.links[peer]
	if l == nil {
		l = p.meet(peer)
	}
	if p.t.noRDMA != "" {
		return l
	}
	return mover{l}
}

func (p *port) newLink(peer int) *link {
	if cfg := &p.t.cfg; peer < 0 || peer >= cfg.Size || peer == cfg.Rank {
		panic(fmt.Sprintf("ofi: rank %d of %d has no peer %d", cfg.Rank, cfg.Size, peer))
	}
	l := &link{port: p, peer: peer, sendRound: p.round - 1}
	p.links[peer] = l
	return l
}

// meet makes a link, and invites the peer to send on it.
func (p *port) meet(peer int) *link {
	l := p.newLink(peer)
	l.token = secretWord()
	p.byToken[l.token] = l
	p.t.mu.Lock()
	defer p.t.mu.Unlock()
	if cause := p.t.lost[peer]; cause != nil {
		p.post(note{kind: noteLost, peer: peer, cause: cause})
	} else {
		p.t.tell(note{kind: noteHello, peer: peer, lane: p.id, token: l.token, name: p.packets.name()})
	}
	return l
}

func (p *port) Poll() bool {
	p.round++
	moved := p.hasNotes.Load() && p.readNotes()
	if len(p.sending) > 0 && p.sendAll() {
		moved = true
	}
	p.delivering = true
	arrived := p.receive()
	if len(p.holding) > 0 && p.deliverHeld(arrived) {
		moved = true
	}
	p.delivering = false
	if len(p.sending) > 0 && p.sendAll() {
		moved = true
	}
	if p.rdma != nil && p.pollTransfers() {
		moved = true
	}
	return moved || arrived
}

// receive takes one batch of completions. Packets are held unless the port is delivering.
func (p *port) receive() bool {
	n, err := p.packets.poll()
	if err != nil {
		p.suspectAll(err)
	}
	for i := range n {
		switch b, err := p.packets.event(i); {
		case b == nil:
			p.suspectAll(err)
		case !b.receives:
			if err != nil {
				b.link.suspect(err)
			}
			p.packets.give(b)
		case err == nil:
			p.accept(b.bytes)
		}
	}
	if n > 0 {
		p.wake() // The provider may hold more, of which its descriptor will say nothing.
	}
	return n > 0
}

func (p *port) suspectAll(err error) {
	for _, l := range p.links {
		l.lastError = err
	}
}

func (p *port) sendAll() (moved bool) {
	p.sending = slices.DeleteFunc(p.sending, func(l *link) bool {
		moved = l.transmit() || moved
		l.sending = len(l.queue) > 0 || l.owesReceipt || l.wantsReceipt
		return !l.sending
	})
	return moved
}

func (p *port) deliverHeld(arriving bool) (moved bool) {
	for i := 0; i < len(p.holding); i++ { // The sink may add to the list.
		moved = p.holding[i].deliverHeld(arriving) || moved
	}
	p.holding = slices.DeleteFunc(p.holding, func(l *link) bool {
		l.holding = !l.cut && (l.held[l.delivered%window] != nil || l.cause != nil)
		return !l.holding
	})
	return moved
}

// Flush succeeds once every peer has confirmed that it holds what was sent. Callers that only want frames on their way
// call it once, so the first call after a send does not ask.
func (p *port) Flush() bool {
	if p.delivering {
		return false
	}
	p.round++
	if p.hasNotes.Load() {
		p.readNotes()
	}
	if p.sendAll(); p.fresh {
		p.fresh = false
		return false
	}
	p.receive()
	confirmed := true
	for _, l := range p.links {
		if !l.discarding && (len(l.queue) > 0 || l.arrived != l.sent) {
			confirmed = false
			l.askReceipt()
		}
	}
	p.sendAll()
	return confirmed
}

func (p *port) Buffered() bool { return len(p.sending) > 0 || len(p.waiting) > 0 }

func (p *port) Arm() bool {
	if p.changed || len(p.holding) > 0 {
		p.changed = false
		return false
	}
	retry := len(p.waiting) > 0
	for _, l := range p.sending {
		if l.canTransmit() {
			if !l.busy {
				return false
			}
			retry = true
		}
	}
	descriptors := make([]int, 0, 2)
	for _, e := range [...]*endpoint{p.packets, p.rdma} {
		if e != nil {
			fd, idle := e.maySleep()
			if !idle {
				return false
			}
			descriptors = append(descriptors, fd)
		}
	}
	// Either this sees a note, or the goroutine that brings it sees the flag.
	p.armed.Store(true)
	if p.hasNotes.Load() {
		p.wake()
		return false
	}
	for _, fd := range descriptors {
		retry = fd < 0 || p.alarm.Set(fd, true) != nil || retry
	}
	if retry {
		p.retry.Reset(lookAgain)
	}
	return true
}

func (p *port) Disarm() { p.armed.Store(false) }

func (p *port) wake() {
	if p.armed.Load() && p.armed.CompareAndSwap(true, false) {
		p.sink.Wake()
	}
}

// change tells a sleeper of something that no descriptor shows.
func (p *port) change() {
	p.changed = true
	p.wake()
}

func (p *port) Drop(peer int) {
	l := p.links[peer]
	if l == nil {
		p.newLink(peer).cutOff()
	} else if !l.cut {
		l.cutOff()
	}
}

func (p *port) Close() error {
	if p.packets == nil {
		return nil
	}
	t := p.t
	t.mu.Lock()
	delete(t.ports, p.id)
	t.retired[p.id] = struct{}{}
	// This goes first, so that no peer takes its failing sends for a broken fabric.
	for peer := range p.links {
		t.tell(note{kind: noteClosed, peer: peer, lane: p.id})
	}
	for _, n := range p.notes {
		if n.kind == noteHello && p.links[n.peer] == nil {
			t.tell(note{kind: noteClosed, peer: n.peer, lane: p.id})
		}
	}
	t.mu.Unlock()
	return p.release()
}

func (p *port) release() error {
	p.armed.Store(false)
	p.retry.Stop()
	p.alarm.Close()
	err := errors.Join(p.closeRDMA(), p.packets.close())
	p.packets = nil
	return err
}
