package engine

import (
	"math/bits"
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine/match"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

func (l *Lane) sendRTS(p *peer, o *op) bool {
	o.rare = true
	l.scratch = wire.AppendWords(l.scratch[:0], p.lastID+1, uint64(o.size))
	lent := false
	if p.cma != nil && o.size > p.eager {
		if o.loan, lent = p.cma.Lend(o.buf); lent {
			at := l.sourceOf(o.buf)
			l.scratch = wire.AppendWords(l.scratch, o.loan.Ticket, o.loan.Address, uint64(at.window), at.offset)
		}
	}
	l.scratch = p.offerRead(o, l.scratch)
	h := o.space.header(wire.RTS, o.tag, o.label)
	if o.mode&counted != 0 {
		h.Meta |= wire.Counted
	}
	if !p.send(h, l.scratch) {
		p.reclaim(o)
		return false
	}
	p.lastID++
	o.id, o.phase, o.mode = p.lastID, rendezvous, o.mode&^counted
	if p.rendezvous == nil {
		p.rendezvous = map[uint64]*op{}
	}
	p.rendezvous[o.id] = o
	l.sentRTS++
	return true
}

func (p *peer) endRendezvous(o *op) {
	delete(p.rendezvous, o.id)
	p.lane.answeredRTS++
}

// reclaim ends o's loan, if it has one, and reports whether the receiver had not taken it.
func (p *peer) reclaim(o *op) bool {
	o.endOffer()
	loan := o.loan
	o.loan = transport.CMAHandle{}
	return loan.Ticket == 0 || p.cma.Reclaim(loan)
}

// withdraw takes back a rendezvous message, and reports false if it was received first.
func (l *Lane) withdraw(o *op) bool {
	p := o.peer
	p.endRendezvous(o)
	if !p.reclaim(o) {
		return false
	}
	// In its turn, so that it precedes whatever is sent in this message's place.
	l.sendOrdered(p, transport.Header{Meta: wire.Withdraw, A: o.space.id, B: o.tag, C: o.id})
	return true
}

// onRendezvousReply handles the receiver's word on a rendezvous message. It may have crossed a withdrawal.
func (l *Lane) onRendezvousReply(p *peer, h transport.Header) {
	o := p.rendezvous[h.A]
	if o == nil {
		return
	}
	if h.Meta&wire.KindMask == wire.CTS && h.B > uint64(o.size) {
		l.violation(p, "a request for %d bytes of a message of %d", h.B, o.size)
		return
	}
	p.endRendezvous(o)
	p.reclaim(o)
	switch {
	case h.Meta&wire.KindMask == wire.FIN:
		l.complete(o)
	case h.Meta&wire.KindMask == wire.CTS:
		o.buf, o.phase, o.header.Meta = o.buf[:h.B], streaming, wire.Data|h.C&1*transport.PastCache
		l.enqueue(p, o)
	case o.space.policy == served:
		l.fail(o, closedError("service"))
	case h.B == 1:
		l.fail(o, &fault.RankError{Rank: o.space.group.RankOf(p.rank), WorldRank: p.rank, Err: fault.ErrRankLeft})
	default:
		l.fail(o, fault.New(fault.ErrClosed, "the receiver has freed the group"))
	}
}

func (l *Lane) refuse(p *peer, id uint64) {
	h := transport.Header{Meta: wire.Refuse, A: id}
	if l.closed != nil {
		h.B = 1
	}
	l.sendUrgent(p, h)
}

func (l *Lane) sendCTS(m *Message) {
	m.state, m.got = filling, 0
	h := transport.Header{Meta: wire.CTS, A: m.id, B: uint64(m.expected)}
	if m.path == streamedPastCache {
		h.C = 1
	}
	l.sendUrgent(m.from, h)
}

func (l *Lane) onRTS(p *peer, h transport.Header, payload []byte) {
	id, size, ok := envelope(payload)
	if !ok || p.inbound[id] != nil {
		l.violation(p, "the announcement of a message that cannot be")
		return
	}
	s, counted, lent := l.space(p, h.A), h.Meta&wire.Counted != 0, len(payload) >= 4*wire.WordSize
	switch r := p.run; {
	case s == nil:
		l.refuse(p, id)
	case r != nil && !lent && r.space == s && r.entry.Key.Tag == h.B && r.label == headerLabel(h) && r.size == size &&
		r.id/match.Places == id/match.Places && id > r.id:
		r.later.add(id)
	default:
		m := l.newMessage(p, s, h, size, pendingCTS)
		m.id, m.counted, p.run = id, counted, nil
		if len(payload) == 6*wire.WordSize && p.cma != nil {
			m.loan = transport.CMAHandle{Ticket: wire.Word(payload, 2), Address: wire.Word(payload, 3)}
			m.source = source{ID(wire.Word(payload, 4)), wire.Word(payload, 5)}
		} else {
			m.key = readKey(payload[2*wire.WordSize:])
		}
		if p.expect(m); l.matchPosted(m) && !lent {
			p.run = m
		}
		return
	}
	if counted {
		p.refundEnvelope()
	}
}

// An idSet holds ids of one block.
type idSet [match.Places / 64]uint64

func (s *idSet) empty() bool      { return *s == idSet{} }
func (s *idSet) add(id uint64)    { s[id%match.Places/64] |= 1 << (id % 64) }
func (s *idSet) remove(id uint64) { s[id%match.Places/64] &^= 1 << (id % 64) }

// skip makes the second message of a run its first.
func (m *Message) skip() {
	i := slices.IndexFunc(m.later[:], func(word uint64) bool { return word != 0 })
	m.id = m.id&^(match.Places-1) | uint64(64*i+bits.TrailingZeros64(m.later[i]))
	m.later.remove(m.id)
}

func (m *Message) dropFirst() {
	delete(m.from.inbound, m.id)
	m.skip()
	m.from.expect(m)
}

// splitRun takes the first message off a run of several.
func (l *Lane) splitRun(run *Message) *Message {
	m := l.blankMessage()
	m.entry.TakePlace(&run.entry, int(run.id%match.Places))
	m.space, m.from, m.label, m.size, m.expected, m.id = run.space, run.from, run.label, run.size, run.size, run.id
	m.state, m.charged = pendingCTS, false
	run.dropFirst()
	m.from.expect(m)
	return m
}

func (l *Lane) onWithdraw(p *peer, h transport.Header) {
	id := h.C
	for first := id; first/match.Places == id/match.Places; first-- {
		switch m := p.inbound[first]; {
		case m == nil:
			continue
		case first != id:
			m.later.remove(id)
		case !m.later.empty():
			m.dropFirst()
		default:
			l.abandon(m)
		}
		return
	}
}

// fetchable reports whether a rendezvous may be answered before it has a receive: it is one only for want of credit.
func (m *Message) fetchable() bool { return m.label.extra == 0 && m.size <= m.from.eager }

// aheadBytes bounds what fetchAhead asks for, counted as credit is.
const aheadBytes = 256 << 10

// fetchAhead asks for the next messages of a run that is being received, so that a flood which ran out of credit does
// not drain at a round trip a message.
func (l *Lane) fetchAhead(run *Message) {
	n := min(aheadBytes, l.engine.cfg.Credit) / (run.size + envelopeCost)
	if !run.fetchable() || n < 2 {
		return
	}
	for m := (*Message)(nil); n > 0 && m != run; n-- {
		if m = run; !run.later.empty() {
			m = l.splitRun(run)
			run.space.unexpected.Restore(&m.entry)
		} else if run.from.run == run {
			run.from.run = nil
		}
		l.buffer(m)
		l.sendCTS(m)
	}
}
