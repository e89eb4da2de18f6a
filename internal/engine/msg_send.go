package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A message travels in one of three ways. With credit, a short one is a single frame, and one up to the eager limit
// is a begin frame with its data close behind. Any other is a rendezvous: an RTS, whose data waits for the receive.
const (
	defaultEagerLimit = 128 << 10
	maxEagerLimit     = 1 << (smallestBufferBits + bufferClasses - 1)
	// maxShort is where a second frame starts to cost less than a copy out of the transport's buffer.
	maxShort = 32 << 10

	// envelopeCost is charged for each message besides its bytes: about what it takes to keep one.
	envelopeCost = 320
	// A rank's peers share totalCredit, within these bounds for each.
	totalCredit = 32 << 20
	minCredit   = 64 << 10
	maxCredit   = 4 << 20
)

// eagerLimit is higher by default on a stream, where a rendezvous costs a round trip and gains no direct read.
func (c *Config) eagerLimit(stream bool) int {
	limit := defaultEagerLimit
	if stream {
		limit = maxEagerLimit
	}
	return min(cmp.Or(c.EagerLimit, limit), c.Credit/2, maxEagerLimit)
}

// StartSend starts to send data, with a word that the receiver finds in Status.Value, to a rank of the space's group.
func (s *Space) StartSend(to int, tag, value uint64, data []byte, mode Mode) (r Request) {
	l := s.lane
	if l.lock(); mode&Sparing != 0 && s.lowOnCredit(to) {
		mode |= Synchronous
	}
	if !s.sendInline(to, tag, value, data, mode) {
		r = s.startSend(to, tag, value, data, mode)
	}
	l.unlock()
	return r
}

// Send is StartSend and Wait in one turn at the lock.
func (s *Space) Send(ctx context.Context, to int, tag uint64, data []byte) error {
	return s.SendOf(ctx, 0, to, tag, data)
}

// SendOf is Send with the type of the elements as the message's value, for ReceiveOf.
func (s *Space) SendOf(ctx context.Context, element dtype.Element, to int, tag uint64, data []byte) (err error) {
	l := s.lane
	l.lock()
	if !s.sendInline(to, tag, uint64(element), data, 0) {
		if r := s.startSend(to, tag, uint64(element), data, 0); r.settled() {
			err = r.Err()
		} else {
			err = l.wait(ctx, r, nil)
		}
	}
	l.unlock()
	return err
}

// sendInline is the path of a short message when nothing is amiss. It reports false if it did nothing.
func (s *Space) sendInline(to int, tag, value uint64, data []byte, mode Mode) bool {
	l, members := s.lane, s.group.members
	if uint(to) >= uint(len(members)) || !s.group.healthy() || s.freed || mode&Synchronous != 0 {
		return false
	}
	p := l.peers[members[to]]
	return p != nil && p.backlogs == nil && p.sendEager(transport.Header{Meta: wire.Eager | mode.flags(), A: s.id, B: tag, C: value}, data)
}

func (s *Space) startSend(to int, tag, value uint64, data []byte, mode Mode) Request {
	l, members := s.lane, s.group.members
	if uint(to) >= uint(len(members)) {
		return Failed(s.badRank("send to", to))
	}
	rank := members[to]
	if l.slowPath || s.freed {
		if err := s.obstacle(rank); err != nil {
			return Failed(fmt.Errorf("%s: %w", s.describe("send to", rank, tag), err))
		}
		if l.observer != nil {
			return l.observer.send(s, rank, tag, value, data, mode)
		}
	}
	return s.sendTo(rank, tag, value, data, mode)
}

func (s *Space) sendTo(rank int, tag, value uint64, data []byte, mode Mode) Request {
	l := s.lane
	p := l.peer(rank)
	if mode&(NoQueue|Synchronous) == NoQueue && len(data) <= p.short && !s.affords(p, len(data)) {
		return refused
	}
	o := s.newSend(p, tag, label{word: value}, data)
	if o.mode = mode; mode&Synchronous != 0 {
		o.label.extra = 1
	}
	if s.policy == messages && mode&NoQueue == 0 && l.withhold(p, o) {
		return o.request()
	}
	return l.post(p, o)
}

func (s *Space) obstacle(rank int) error {
	if err := s.shut(); err != nil {
		return err
	}
	return s.unreachable(rank)
}

func (s *Space) newSend(p *peer, tag uint64, lb label, data []byte) *op {
	o := s.lane.newOp(opSend)
	o.peer, o.space, o.tag, o.label, o.buf, o.size = p, s, tag, lb, data, len(data)
	return o
}

func (s *Space) header(kind, tag uint64, lb label) transport.Header {
	return transport.Header{Meta: kind | lb.extra<<wire.ExtraShift, A: s.id, B: tag, C: lb.word}
}

// sendEager sends a message in one frame, if it is short and has credit, and nothing is queued before it.
func (p *peer) sendEager(h transport.Header, data []byte) bool {
	credit, cost := &p.credit[h.A&1], len(data)+envelopeCost
	if len(data) > p.short || cost > *credit || !p.out.Empty() {
		return false
	}
	if cpu.Race || invariants || p.buffers {
		if !p.send(h, data) {
			return false
		}
	} else if !p.link.Send(h, data) {
		return false
	}
	*credit -= cost
	p.used = true
	return true
}

func (l *Lane) emitMessage(p *peer, o *op) bool {
	s := o.space
	if o.phase == queued {
		switch {
		case o.mode&Synchronous != 0 || !s.affords(p, o.size):
			return l.sendRTS(p, o)
		case o.size <= p.short:
			if !p.send(s.header(wire.Eager|o.mode.flags(), o.tag, o.label), o.buf) {
				return false
			}
			p.credit[s.pool()] -= o.size + envelopeCost
			p.uncount(o)
			return true
		}
		l.scratch = wire.AppendWords(l.scratch[:0], p.lastID+1, uint64(o.size))
		begin, data := wire.Begin|transport.More, uint64(wire.Data)
		if p.paths.advised {
			begin, data = begin|wire.PastCache, data|transport.PastCache
		}
		if !p.send(s.header(begin, o.tag, o.label), l.scratch) {
			return false
		}
		p.lastID++
		p.credit[s.pool()] -= o.size + envelopeCost
		o.rare, o.id, o.phase, o.header.Meta = true, p.lastID, streaming, data
		p.uncount(o)
	}
	return p.stream(o, transport.Header{Meta: o.header.Meta, A: o.id}, o.buf)
}
