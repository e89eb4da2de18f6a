package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A message travels in one of three ways. With credit, a short one is a single frame, and one up to the eager limit
// is a begin frame with its data close behind. Any other is announced, and its data waits for the receive.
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

// eagerLimit is higher by default on a stream, where announcing costs a round trip and gains no direct read.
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
	l.lock()
	if !s.sendAtOnce(to, tag, value, data, mode) {
		r = s.startSend(to, tag, value, data, mode)
	}
	l.unlock()
	return r
}

// Send is StartSend and Wait in one turn at the lock.
func (s *Space) Send(ctx context.Context, to int, tag uint64, data []byte) (err error) {
	l := s.lane
	l.lock()
	if !s.sendAtOnce(to, tag, 0, data, 0) {
		if r := s.startSend(to, tag, 0, data, 0); r.settled() {
			err = r.Err()
		} else {
			err = l.wait(ctx, r, nil)
		}
	}
	l.unlock()
	return err
}

// sendAtOnce is the path of a short message when nothing is amiss. It reports false if it did nothing.
func (s *Space) sendAtOnce(to int, tag, value uint64, data []byte, mode Mode) bool {
	l, members := s.lane, s.group.members
	if uint(to) >= uint(len(members)) || !s.group.calm() || s.freed || mode&Synchronous != 0 {
		return false
	}
	p := l.peers[members[to]]
	return p != nil && p.sendEager(transport.Header{Meta: frameEager | mode.flags(), A: s.id, B: tag, C: value}, data)
}

func (s *Space) startSend(to int, tag, value uint64, data []byte, mode Mode) Request {
	l, members := s.lane, s.group.members
	if uint(to) >= uint(len(members)) {
		return Failed(s.badRank("send to", to))
	}
	rank := members[to]
	if l.troubled || s.freed {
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
	if mode&Synchronous == 0 && p.sendEager(s.header(frameEager|mode.flags(), tag, label{word: value}), data) {
		return Request{}
	}
	if mode&(NoQueue|Synchronous) == NoQueue && len(data) <= p.short {
		return refused // for want of room or of credit
	}
	o := s.newSend(p, tag, label{word: value}, data)
	if o.mode = mode; mode&Synchronous != 0 {
		o.label.extra = 1
	}
	return l.post(p, o)
}

func (s *Space) obstacle(rank int) error {
	if err := s.shut(); err != nil {
		return err
	}
	return s.hopeless(rank)
}

func (s *Space) newSend(p *peer, tag uint64, lb label, data []byte) *op {
	o := s.lane.newOp(opSend)
	o.peer, o.space, o.tag, o.label, o.buf, o.size = p, s, tag, lb, data, len(data)
	return o
}

func (s *Space) affords(p *peer, size int) bool {
	return size <= p.eager && size+envelopeCost <= p.credit[s.pool()]
}

func (s *Space) header(kind, tag uint64, lb label) transport.Header {
	return transport.Header{Meta: kind | lb.extra<<extraShift, A: s.id, B: tag, C: lb.word}
}

// sendEager sends a message in one frame, if it is short and has credit, and nothing is queued before it.
func (p *peer) sendEager(h transport.Header, data []byte) bool {
	credit, cost := &p.credit[h.A&1], len(data)+envelopeCost
	if len(data) > p.short || cost > *credit || !p.out.Empty() {
		return false
	}
	if cpu.Race || p.buffers {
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
			return l.announce(p, o)
		case o.size <= p.short:
			if !p.send(s.header(frameEager|o.mode.flags(), o.tag, o.label), o.buf) {
				return false
			}
			p.credit[s.pool()] -= o.size + envelopeCost
			return true
		}
		l.scratch = appendWords(l.scratch[:0], p.lastID+1, uint64(o.size))
		if !p.send(s.header(frameBegin|transport.More, o.tag, o.label), l.scratch) {
			return false
		}
		p.lastID++
		p.credit[s.pool()] -= o.size + envelopeCost
		o.rare, o.id, o.phase = true, p.lastID, streaming
	}
	return p.stream(o, transport.Header{Meta: frameData, A: o.id}, o.buf)
}

func (l *Lane) announce(p *peer, o *op) bool {
	o.rare = true
	l.scratch = appendWords(l.scratch[:0], p.lastID+1, uint64(o.size))
	lent := false
	if p.lender != nil && o.size > p.eager {
		if o.loan, lent = p.lender.Lend(o.buf); lent {
			l.scratch = appendWords(l.scratch, o.loan.Ticket, o.loan.Address)
		}
	}
	l.scratch = p.offerRead(o, l.scratch)
	if !p.send(o.space.header(frameAnnounce, o.tag, o.label), l.scratch) {
		p.reclaim(o)
		return false
	}
	p.lastID++
	o.id, o.phase = p.lastID, announced
	if p.announced == nil {
		p.announced = map[uint64]*op{}
	}
	p.announced[o.id] = o
	return true
}

// reclaim ends o's loan, if it has one, and reports whether the receiver had not taken it.
func (p *peer) reclaim(o *op) bool {
	o.endOffer()
	loan := o.loan
	o.loan = transport.Loan{}
	return loan.Ticket == 0 || p.lender.Reclaim(loan)
}

// withdraw takes back an announced message, and reports false if it was received first.
func (l *Lane) withdraw(o *op) bool {
	p := o.peer
	delete(p.announced, o.id)
	if !p.reclaim(o) {
		return false
	}
	// In its turn, so that it precedes whatever is sent in this message's place.
	l.answer(p, transport.Header{Meta: frameWithdraw, A: o.space.id, B: o.tag, C: o.id})
	return true
}

// onAnswer handles the receiver's word on an announced message. It may have crossed a withdrawal.
func (l *Lane) onAnswer(p *peer, h transport.Header) {
	o := p.announced[h.A]
	if o == nil {
		return
	}
	if h.Meta&kindMask == frameGrant && h.B > uint64(o.size) {
		l.violation(p, "a request for %d bytes of a message of %d", h.B, o.size)
		return
	}
	delete(p.announced, h.A)
	p.reclaim(o)
	switch {
	case h.Meta&kindMask == frameTaken:
		l.complete(o)
	case h.Meta&kindMask == frameGrant:
		o.buf, o.phase = o.buf[:h.B], streaming
		l.enqueue(p, o)
	case h.B == 1:
		l.fail(o, &fault.RankError{Rank: o.space.group.RankOf(p.rank), WorldRank: p.rank, Err: fault.ErrRankLeft})
	default:
		l.fail(o, fault.New(fault.ErrClosed, "the receiver has freed the group"))
	}
}

// refund returns a message's credit, in batches.
func (l *Lane) refund(p *peer, pool uint64, size int) {
	owed := &p.owed[pool]
	if *owed += size + envelopeCost; *owed >= p.batch {
		l.repay(p, pool, l.engine.cfg.reserve())
	}
}

// reserve is credit that a receiver holds back until it takes an announced message ahead of older ones. So a flood
// that has used up the rest, and waits to be received, does not slow the messages that pass it.
func (c *Config) reserve() int { return c.Credit / 8 }

func (l *Lane) spendReserve(m *Message) {
	p, s := m.from, m.space
	if m.size <= p.eager && p.owed[s.pool()] > 0 && s.unmatched.HasOlder(&m.entry) {
		l.repay(p, s.pool(), 0)
	}
}

func (l *Lane) repay(p *peer, pool uint64, keep int) {
	l.tell(p, transport.Header{Meta: frameCredit, A: pool, B: uint64(p.owed[pool] - keep)})
	p.owed[pool] = keep
}
