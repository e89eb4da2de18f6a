//go:build cgo && linux

package ofi

import (
	"bytes"
	"time"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// A note is what two ranks say about a lane over TCP, or what a port must hear from the goroutine that serves TCP.
type note struct {
	kind  noteKind
	peer  int
	lane  transport.LaneID
	token uint64
	name  []byte
	cause error
}

type noteKind uint8

const (
	noteHello   noteKind = iota + 1 // the port is open: send to name, with token
	noteClosed                      // the port is closed
	noteDropped                     // the port has cut you off
	noteProbe                       // are you running?
	noteRunning
	noteLost // never sent
)

// checkEvery is how often ports look for links that are stuck.
const checkEvery = time.Second

func (t *Transport) serve() {
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	for {
		t.mu.Lock()
		busy := t.control.Poll()
		t.sendNotes()
		if busy || !t.control.Arm() {
			t.kick()
		}
		t.mu.Unlock()
		select {
		case <-t.stop:
			return
		case <-t.kicks:
		case <-ticker.C:
			t.mu.Lock()
			for _, p := range t.ports {
				p.checkDue = true
				p.alert()
			}
			t.mu.Unlock()
		}
	}
}

func (t *Transport) kick() {
	select {
	case t.kicks <- struct{}{}:
	default:
	}
}

// tell sends a note to its peer. The caller holds t.mu.
func (t *Transport) tell(n note) {
	if t.closed {
		return
	}
	t.unsent[n.peer] = append(t.unsent[n.peer], n)
	if t.sendNotes(); len(t.unsent) > 0 || t.control.Buffered() {
		t.kick()
	}
}

func (t *Transport) sendNotes() {
	for peer, notes := range t.unsent {
		for link := t.control.Link(peer); len(notes) > 0; notes = notes[1:] {
			if n := notes[0]; !link.Send(transport.Header{Meta: uint64(n.kind), A: uint64(n.lane), B: n.token}, n.name) {
				break
			}
		}
		if t.unsent[peer] = notes; len(notes) == 0 {
			delete(t.unsent, peer)
		}
	}
}

// controlSink is the transport as its TCP port sees it. All but Wake run under t.mu.
type controlSink Transport

func (s *controlSink) Deliver(peer int, h transport.Header, payload []byte) bool {
	t := (*Transport)(s)
	n := note{kind: noteKind(h.Meta), peer: peer, lane: transport.LaneID(h.A), token: h.B, name: bytes.Clone(payload)}
	_, retired := t.retired[n.lane]
	switch p := t.ports[n.lane]; {
	case n.kind >= noteLost:
	case retired:
		if n.kind == noteHello {
			t.tell(note{kind: noteClosed, peer: peer, lane: n.lane})
		}
	case n.kind == noteProbe:
		t.tell(note{kind: noteRunning, peer: peer, lane: n.lane})
	case p != nil:
		p.post(n)
	default:
		t.early[n.lane] = append(t.early[n.lane], n)
	}
	return true
}

func (*controlSink) Place(int, transport.Header, int) []byte { return nil }

func (s *controlSink) Lost(peer int, cause error) {
	s.lost[peer] = cause
	for _, p := range s.ports {
		p.post(note{kind: noteLost, peer: peer, cause: cause})
	}
}

func (s *controlSink) Wake() { (*Transport)(s).kick() }

// post leaves a note for the port's owner. The caller holds Transport.mu.
func (p *port) post(n note) {
	p.notes = append(p.notes, n)
	p.alert()
}

func (p *port) alert() {
	p.hasNotes.Store(true)
	p.wake()
}

func (p *port) tell(n note) {
	n.lane = p.id
	p.t.mu.Lock()
	defer p.t.mu.Unlock()
	p.t.tell(n)
}

func (p *port) readNotes() bool {
	p.t.mu.Lock()
	notes, checkDue := p.notes, p.checkDue
	p.notes, p.checkDue = nil, false
	p.hasNotes.Store(false)
	p.t.mu.Unlock()
	for _, n := range notes {
		l := p.links[n.peer]
		if l == nil && n.kind != noteLost {
			l = p.meet(n.peer)
		}
		if l != nil && !l.cut {
			l.hear(n)
		} else if l != nil && l.token == 0 && n.kind == noteHello { // It was dropped before it had called.
			p.tell(note{kind: noteDropped, peer: n.peer})
		}
	}
	if checkDue {
		for _, l := range p.links {
			l.check()
		}
		p.checkTransfers()
	}
	return len(notes) > 0
}
