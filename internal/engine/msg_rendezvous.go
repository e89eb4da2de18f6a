package engine

import (
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

func (l *Lane) sendRTS(p *peer, o *op) bool {
	o.rare = true
	l.scratch = wire.AppendWords(l.scratch[:0], p.lastID+1, uint64(o.size))
	lent := false
	if p.cma != nil && o.size > p.eager {
		if o.loan, lent = p.cma.Lend(o.buf); lent {
			l.scratch = wire.AppendWords(l.scratch, o.loan.Ticket, o.loan.Address)
		}
	}
	l.scratch = p.offerRead(o, l.scratch)
	if !p.send(o.space.header(wire.RTS, o.tag, o.label), l.scratch) {
		p.reclaim(o)
		return false
	}
	p.lastID++
	o.id, o.phase = p.lastID, rendezvous
	if p.rendezvous == nil {
		p.rendezvous = map[uint64]*op{}
	}
	p.rendezvous[o.id] = o
	return true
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
	delete(p.rendezvous, o.id)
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
	delete(p.rendezvous, h.A)
	p.reclaim(o)
	switch {
	case h.Meta&wire.KindMask == wire.FIN:
		l.complete(o)
	case h.Meta&wire.KindMask == wire.CTS:
		o.buf, o.phase = o.buf[:h.B], streaming
		l.enqueue(p, o)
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
	l.sendUrgent(m.from, transport.Header{Meta: wire.CTS, A: m.id, B: uint64(m.expected)})
}

func (l *Lane) onRTS(p *peer, h transport.Header, payload []byte) {
	id, size, ok := envelope(payload)
	if !ok || p.inbound[id] != nil {
		l.violation(p, "the announcement of a message that cannot be")
		return
	}
	s := l.space(p, h.A)
	if s == nil {
		l.refuse(p, id)
		return
	}
	lent := len(payload) >= 4*wire.WordSize
	if r := p.run; r != nil && !lent && r.space == s && r.entry.Key.Tag == h.B && r.label == headerLabel(h) &&
		r.size == size && r.id+uint64(r.more)+1 == id {
		r.more++
		return
	}
	m := l.newMessage(p, s, h, size, pendingCTS)
	m.id, p.run = id, nil
	if lent && p.cma != nil {
		m.loan = transport.CMAHandle{Ticket: wire.Word(payload, 2), Address: wire.Word(payload, 3)}
	} else {
		m.key = readKey(payload[2*wire.WordSize:])
	}
	if l.matchPosted(m) && !lent {
		p.run = m
	}
}

func (l *Lane) onWithdraw(p *peer, h transport.Header) {
	id := h.C
	if m := p.inbound[id]; m != nil {
		l.abandon(m)
		return
	}
	s := l.spaces[h.A]
	if s == nil {
		return
	}
	for m := range s.unexpected.All {
		if m.from != p || m.state != pendingCTS || id < m.id || id > m.id+uint64(m.more) {
			continue
		}
		if last := m.id + uint64(m.more); id < last && id > m.id {
			before := l.splitRun(m)
			before.more = int(id-m.id) - 1
			s.unexpected.Restore(&before.entry)
			m.id, m.more = id+1, int(last-id)-1
		} else if id < last {
			m.id++
			m.more--
		} else if m.more--; m.more < 0 {
			s.unexpected.Remove(&m.entry)
			l.release(m)
		}
		return
	}
}

// aheadBytes bounds what fetchAhead asks for, counted as credit is.
const aheadBytes = 256 << 10

// fetchAhead asks for the next messages of a run that is being received, so that a flood which ran out of credit does
// not drain at a round trip a message.
func (l *Lane) fetchAhead(run *Message) {
	n := min(run.more, min(aheadBytes, l.engine.cfg.Credit)/(run.size+envelopeCost))
	if run.label.extra != 0 || n < 2 {
		return
	}
	// Last first, since each goes ahead of those of its age.
	for i := n - 1; i >= 0; i-- {
		m := l.splitRun(run)
		m.id += uint64(i)
		l.buffer(m)
		m.from.expect(m)
		run.space.unexpected.Restore(&m.entry)
	}
	for i := range uint64(n) {
		l.sendCTS(run.from.inbound[run.id+i])
	}
	run.id += uint64(n)
	run.more -= n
}
