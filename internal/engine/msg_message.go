package engine

import (
	"math"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/engine/match"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

type messageState uint8

const (
	whole       messageState = iota // all here, in the engine's buffer
	filling                         // data frames are coming
	pendingCTS                      // a rendezvous; the sender waits
	readingCMA                      // being read from the sender's memory
	readingRDMA                     // likewise, by RDMA
	withdrawn                       // it came to nothing while a host held it
)

// A Message is one that has arrived before its receive, or is arriving in several frames.
type Message struct {
	entry match.Entry[Message]
	node  list.Node[Message]
	space *Space
	from  *peer
	label label
	size  int
	state messageState
	// buffered says that into is the engine's, not the receive's. charged says that the sender spent credit.
	buffered, charged, held bool
	counted                 bool // against its sender's envelopes

	id uint64
	// later has each RTS that followed this one, alike but for its id, in the same block of match.Places ids.
	// A flood without credit thus takes little memory.
	later idSet
	line  *line // that it waits in, or leads
	loan  transport.CMAHandle

	key       transport.Key // to read it with
	transfer  transport.Transfer
	committed bool // its sender can no longer withdraw it

	receive       *op
	into          []byte // where the data lands
	fused         *fusedReduce
	got, expected int
	source        source
	path          path
	timing
	token *atomic.Uint32
	small [32]byte
}

func (l *Lane) blankMessage() *Message {
	m := take(&l.freeMessages)
	if m == nil {
		m = new(Message)
		m.entry.Init(m)
		m.node.Value = m
	}
	return m
}

func (l *Lane) newMessage(p *peer, s *Space, h transport.Header, size int, state messageState) *Message {
	m := l.blankMessage()
	m.entry.Key = match.Key{Source: p.rank, Tag: h.B}
	m.space, m.from, m.label, m.size, m.state = s, p, headerLabel(h), size, state
	m.expected, m.charged = size, state != pendingCTS
	if m.charged {
		p.auditKept(size + envelopeCost)
	}
	if state == whole {
		l.buffer(m)
	}
	return m
}

func (l *Lane) buffer(m *Message) {
	m.buffered = true
	if m.size <= len(m.small) {
		m.into = m.small[:m.size]
	} else {
		m.into = l.buffers.get(m.size)
	}
}

func (l *Lane) unbuffer(m *Message) {
	if m.buffered && m.size > len(m.small) {
		l.buffers.put(m.into)
	}
	m.buffered, m.into, m.got = false, nil, 0
}

// release recycles a message that is in no queue.
func (l *Lane) release(m *Message) {
	if m.charged {
		m.from.refund(m.space.pool(), m.size)
		m.from.auditKept(-m.size - envelopeCost)
	}
	if l.unbuffer(m); !m.charged || m.state != whole {
		if m.from.run == m {
			m.from.run = nil
		}
		if m.counted {
			m.from.refundEnvelope()
		}
		m.later, m.loan, m.receive, m.fused, m.source = idSet{}, transport.CMAHandle{}, nil, nil, source{}
		m.key, m.counted, m.path, m.timed = transport.Key{}, false, streamed, nil
	}
	m.held = false
	give(&l.freeMessages, m)
}

func (p *peer) expect(m *Message) {
	if p.inbound == nil {
		p.inbound = map[uint64]*Message{}
	}
	p.inbound[m.id] = m
}

// pushUnexpected queues a message that no receive wants yet.
func (l *Lane) pushUnexpected(m *Message) {
	s := m.space
	if s.policy == collectives && !s.group.expects(m) {
		l.discard(m)
		return
	}
	if s.unexpected.Push(&m.entry); s.server != nil {
		s.server.summon()
	}
}

// matchPosted gives a message to the oldest receive that wants it, or keeps it.
func (l *Lane) matchPosted(m *Message) (kept bool) {
	s := m.space
	if o := s.posted.FindReceive(m.entry.Key); o != nil {
		s.posted.Remove(&o.entry)
		s.unexpected.Stamp(&m.entry)
		l.accept(o, m)
		return false
	}
	if m.state == filling {
		l.buffer(m)
	}
	l.pushUnexpected(m)
	return m.entry.Queued()
}

// discard drops a message that is in no queue and that nobody will receive.
func (l *Lane) discard(m *Message) {
	switch m.state {
	case pendingCTS:
		delete(m.from.inbound, m.id)
		for l.refuse(m.from, m.id); !m.later.empty(); l.refuse(m.from, m.id) {
			m.skip()
		}
	case filling:
		delete(m.from.inbound, m.id)
	}
	l.release(m)
}

// claim takes a message out of the unexpected queue, or the first of a run.
func (l *Lane) claim(m *Message) *Message {
	if !m.later.empty() {
		return l.splitRun(m)
	}
	if m.from.run == m {
		m.from.run = nil
	}
	m.space.unexpected.Remove(&m.entry)
	return m
}

// accept joins a receive and a message, neither of which is in a queue.
func (l *Lane) accept(o *op, m *Message) {
	if s := m.space; s.lineCount > 0 && o.mode&held == 0 {
		if ln := s.lines[m.entry.Key]; ln != nil {
			ln.join(o, m)
			return
		}
	}
	if l.deliverTo(o, m) && !m.charged && o.call == nil && o.mode&held == 0 {
		m.space.openLine(m)
	}
}

// deliverTo reports whether the data is still on its way.
func (l *Lane) deliverTo(o *op, m *Message) (inFlight bool) {
	collective := o.call != nil
	if !l.bind(o, m.from.rank, m.entry.Key.Tag, m.label, m.size) {
		if m.state != pendingCTS {
			l.discard(m)
			return false
		}
		if !collective { // whose sender hears of the mismatch from the event log
			l.sendUrgent(m.from, transport.Header{Meta: wire.FIN, A: m.id})
		}
		delete(m.from.inbound, m.id)
		l.release(m)
		return false
	}
	if m.state == whole {
		if cpu.Race {
			redeem(m.token)
			m.token = nil
		}
		o.fill(0, m.into)
		l.release(m)
		l.received(o)
		return false
	}
	o.rare, o.phase, o.message, m.receive = true, matched, m, o
	switch {
	case m.buffered:
	case m.size > len(o.buf) && !collective:
		l.buffer(m) // If the receive is cancelled, the next must find all of it.
	default:
		m.into = o.buf[:min(m.size, len(o.buf))]
		if o.fused.reduce != nil {
			m.fused = &o.fused
		}
	}
	if m.state == pendingCTS {
		l.spendReserve(m)
		m.expected = len(m.into)
		l.fetch(m)
	}
	return true
}

func envelope(payload []byte) (id uint64, size int, ok bool) {
	if len(payload) < 2*wire.WordSize {
		return 0, 0, false
	}
	id, n := wire.Word(payload, 0), wire.Word(payload, 1)
	return id, int(n), n <= math.MaxInt64>>16
}

func (l *Lane) onBegin(p *peer, h transport.Header, payload []byte) {
	id, size, ok := envelope(payload)
	if !ok || size > maxEagerLimit || p.inbound[id] != nil {
		l.violation(p, "the beginning of a message that cannot be")
		return
	}
	p.run = nil
	s := l.space(p, h.A)
	if s == nil {
		l.noteUnreceived(h.A, p.rank, h.B)
		p.refund(h.A&1, size)
		return
	}
	m := l.newMessage(p, s, h, size, filling)
	m.id = id
	p.expect(m)
	l.timeEager(m, h)
	l.matchPosted(m)
}

func (l *Lane) onData(p *peer, h transport.Header, payload []byte) {
	m := p.inbound[h.A]
	if m == nil {
		return // discarded
	}
	if m.state != filling || h.C != uint64(m.got) || len(payload) > m.expected-m.got {
		l.violation(p, "%d bytes for offset %d of a message that has %d of %d", len(payload), h.C, m.got, m.expected)
		return
	}
	began := m.beginCopy()
	switch {
	case m.fused != nil:
		m.receive.fill(m.got, payload)
	case m.got < len(m.into):
		land(m.into[m.got:], payload)
	}
	m.endCopy(began)
	if m.got += len(payload); m.got == m.expected {
		l.arrived(m)
	}
}

// arrived finishes a message whose last byte has come.
func (l *Lane) arrived(m *Message) {
	delete(m.from.inbound, m.id)
	o, ln := m.receive, m.line
	if m.timed != nil {
		m.recordCost()
		m.timed = nil
	}
	if o == nil {
		if m.state = whole; m.space.server != nil {
			m.space.server.summon()
		}
		return
	}
	if m.buffered {
		o.fill(0, m.into)
	}
	m.line = nil
	l.release(m)
	if l.received(o); ln != nil {
		ln.leader = nil
		ln.advance()
	}
}

// detach parts a cancelled receive from its message, which another receive can then have.
func (l *Lane) detach(o *op) {
	m := o.message
	o.message, m.receive, o.source = nil, nil, -1
	switch {
	case m.state == readingCMA, m.state == readingRDMA:
		l.stopFetching(m)
		l.unbuffer(m)
		m.state, m.expected, m.timed = pendingCTS, m.size, nil
	case m.buffered:
	case o.call != nil:
		l.discard(m)
		return
	default:
		sofar := m.into[:m.got]
		l.buffer(m)
		copy(m.into, sofar)
	}
	if ln := m.line; ln != nil {
		ln.stepBack(m)
	} else {
		l.giveBack(m)
	}
}

// giveBack finds a message that had been matched another receive, or its old place.
func (l *Lane) giveBack(m *Message) {
	s := m.space
	m.held = false
	if s.freed {
		l.discard(m)
	} else if next := s.posted.FindReceive(m.entry.Key); next != nil {
		s.posted.Remove(&next.entry)
		l.accept(next, m)
	} else {
		s.unexpected.Restore(&m.entry)
	}
}

// abandon drops an inbound message whose sender has withdrawn it or died.
func (l *Lane) abandon(m *Message) {
	delete(m.from.inbound, m.id)
	o, ln := m.receive, m.line
	switch {
	case m.state == readingCMA, m.state == readingRDMA:
		l.stopFetching(m)
	case m.entry.Queued():
		m.space.unexpected.Remove(&m.entry)
	case o == nil && m.held:
		m.state = withdrawn
		return
	}
	if ln != nil {
		ln.lose(m)
		return
	}
	if l.release(m); o != nil {
		l.repost(o)
	}
}
