//go:build invariants

package engine

import (
	"fmt"
	"reflect"

	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

const invariants = true

// An audit follows a peer's frames where they meet the transport, apart from the paths that act on them.
type audit struct {
	charged, kept, repaid int  // credit: spent by the peer, held by messages, and sent back
	afterRTS, sent        bool // its last message was a rendezvous; a user's frame has left
}

func must(holds bool, rule string) {
	if !holds {
		panic(fmt.Sprintf("yonder: broken invariant: %s", rule))
	}
}

func (l *Lane) checkLocked() { must(!l.mu.TryLock(), "the lane's lock is held") }

func (l *Lane) checkRecycled(o *op) {
	l.checkLocked()
	rare := o.rareOp
	if len(rare.shape.Dims) == 0 {
		rare.shape.Dims = nil
	}
	must(!o.rare && reflect.ValueOf(&rare).Elem().IsZero(), "an op that is not marked rare has no rare state")
	must(o.waiter == nil && o.call == nil && o.err == nil && !o.entry.Queued(), "a pooled op belongs to nothing")
}

func (l *Lane) checkInvariants() {
	l.checkLocked()
	cfg := &l.engine.cfg
	for _, p := range l.peers[:min(len(l.peers), 64)] {
		if p == nil || p.cut {
			continue
		}
		a := &p.audit
		must(min(p.credit[0], p.credit[1]) >= 0 && max(p.credit[0], p.credit[1]) <= cfg.Credit+2*cfg.reserve(), "credit is within its bounds")
		must(a.charged == a.kept+a.repaid+p.owed[0]+p.owed[1]-2*cfg.reserve(), "credit that a peer spent is kept, owed or repaid")
		must(p.run == nil || a.afterRTS && p.run.entry.Queued(), "a run is the peer's last message, and unexpected")
		must(p.used || !a.sent, "a peer that was sent a user's frame is marked used")
	}
}

func (p *peer) beginAudit() {
	if p.peeker != nil {
		p.peeker = auditedPeeker{p.peeker, p}
	}
}

func (p *peer) auditArrival(h transport.Header, payload []byte) {
	switch a := &p.audit; h.Meta & wire.KindMask {
	case wire.Eager:
		a.charged, a.afterRTS = a.charged+len(payload)+envelopeCost, false
	case wire.Begin:
		_, size, _ := envelope(payload)
		a.charged, a.afterRTS = a.charged+size+envelopeCost, false
	case wire.RTS:
		a.afterRTS = true
	}
}

func (p *peer) auditDeparture(h transport.Header) {
	p.lane.checkLocked()
	switch h.Meta & wire.KindMask {
	case wire.Eager, wire.Begin, wire.RTS, wire.Put, wire.Packed, wire.Scatter, wire.Atomic, wire.Notify:
		p.audit.sent = true
	}
}

func (p *peer) auditKept(credit int)   { p.audit.kept += credit }
func (p *peer) auditRepaid(credit int) { p.audit.repaid += credit }

type auditedPeeker struct {
	transport.Peeker
	peer *peer
}

func (k auditedPeeker) Expect(meta, a, b uint64, spins int, warm *byte) (c uint64, payload []byte, ok bool) {
	if c, payload, ok = k.Peeker.Expect(meta, a, b, spins, warm); ok {
		k.peer.auditArrival(transport.Header{Meta: meta}, payload)
	}
	return c, payload, ok
}

func (k auditedPeeker) ExpectShort(meta, a uint64, spins int) (b, c uint64, payload []byte, ok bool) {
	if b, c, payload, ok = k.Peeker.ExpectShort(meta, a, spins); ok {
		k.peer.auditArrival(transport.Header{Meta: meta}, payload)
	}
	return b, c, payload, ok
}
