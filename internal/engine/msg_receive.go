package engine

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/match"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// StartReceive posts a receive for a message from a rank of the space's group, or AnyRank, with a tag, or AnyTag.
// A longer message fills the buffer, is consumed, and ends the receive with ErrTruncated.
func (s *Space) StartReceive(from int, tag uint64, into []byte, mode Mode) Request {
	return s.StartReceiveOf(0, from, tag, into, mode)
}

// StartReceiveOf is StartReceive for a message whose value is the type of its elements. If neither that nor element is
// zero and they differ, the message is consumed, the buffer is left alone, and the receive ends with ErrMismatch.
func (s *Space) StartReceiveOf(element dtype.Element, from int, tag uint64, into []byte, mode Mode) Request {
	l := s.lane
	l.lock()
	members := s.group.members
	if uint(from) >= uint(len(members)) || s.unexpected.Len()|len(s.withholders) > 0 || !s.group.healthy() || s.freed || len(l.freeOps) == 0 {
		r := s.startReceive(element, from, tag, into, mode)
		l.unlock()
		return r
	}
	o := take(&l.freeOps)
	o.kind, o.phase, o.mode, o.space, o.buf, o.source, o.expects = opReceive, posted, mode, s, into, -1, element
	o.entry.Key = match.Key{Source: members[from], Tag: tag}
	s.posted.Push(&o.entry)
	r := o.request()
	l.unlock()
	return r
}

func (s *Space) startReceive(element dtype.Element, from int, tag uint64, into []byte, mode Mode) Request {
	if members := s.group.members; uint(from) < uint(len(members)) {
		from = members[from]
	} else if from != AnyRank {
		return Failed(s.badRank("receive from", from))
	}
	o := s.newReceive(from, tag, into)
	o.mode, o.expects = mode, element
	s.post(o)
	return o.request()
}

func (s *Space) post(o *op) {
	if s.unexpected.Len() > 0 || s.lane.slowPath || s.freed {
		if s.posted.Stamp(&o.entry); s.matchUnexpected(o) {
			return
		}
	}
	o.phase = posted
	s.posted.Push(&o.entry)
	s.askWithholders(o.entry.Key)
}

func (s *Space) newReceive(from int, tag uint64, into []byte) *op {
	o := s.lane.newOp(opReceive)
	o.space, o.buf, o.source, o.expects = s, into, -1, 0
	o.entry.Key = match.Key{Source: from, Tag: tag}
	return o
}

// matchUnexpected gives a receive a message that is waiting, or the reason why none will come. It reports whether it did.
func (s *Space) matchUnexpected(o *op) bool {
	l := s.lane
	troubled := l.slowPath || s.freed
	if troubled {
		if l.observer != nil {
			l.observer.posted(o)
		}
		if err := s.shut(); err != nil {
			l.fail(o, err)
			return true
		}
	}
	if m := s.unexpected.FindMessage(o.entry.Key); m != nil {
		first := l.claim(m)
		if l.accept(o, first); first != m {
			l.fetchAhead(m)
		}
		return true
	}
	if troubled {
		if err := s.unreachable(o.entry.Key.Source); err != nil {
			l.fail(o, err)
			return true
		}
	}
	return false
}

// repost puts a receive back in its place, after the message that it matched came to nothing.
func (l *Lane) repost(o *op) {
	o.source, o.message = -1, nil
	if o.mode&held != 0 {
		l.fail(o, o.space.vanished(o.entry.Key.Source))
		return
	}
	if !o.space.matchUnexpected(o) {
		o.phase = posted
		o.space.posted.Restore(&o.entry)
		o.space.askWithholders(o.entry.Key)
	}
}

// vanished says why a message that a host held will not come.
func (s *Space) vanished(sender int) error {
	if err := s.obstacle(sender); err != nil {
		return err
	}
	return fault.New(fault.ErrClosed, "the message was withdrawn")
}

func headerLabel(h transport.Header) label { return label{word: h.C, extra: h.Meta >> wire.ExtraShift} }

// deliverInline does onEager's work in the commonest case, without a call: the oldest receive names this very message,
// and wants nothing special. It reports false if it did nothing.
func (l *Lane) deliverInline(p *peer, h transport.Header, payload []byte) bool {
	s := p.lastSpace
	if s == nil || s.id != h.A || s.lineCount > 0 {
		return false
	}
	o := s.posted.First(match.Key{Source: p.rank, Tag: h.B})
	if o == nil || o.rare || o.mode != 0 || o.call != nil || len(payload) > len(o.buf) || !suits(h.C, o.expects) {
		return false
	}
	s.posted.PopFirst()
	o.source, o.tag, o.label.word, o.size, o.phase = p.rank, h.B, h.C, len(payload), done
	cpu.Copy(o.buf, payload)
	if o.waiter != nil && o.waiter.queue != nil {
		l.wake(o.waiter)
	}
	p.consumed(h.A&1, len(payload))
	return true
}

func (l *Lane) onEager(p *peer, h transport.Header, payload []byte) {
	s := l.space(p, h.A)
	if s == nil {
		l.compareLate(p, h)
		l.noteUnreceived(h.A, p.rank, h.B)
		p.consumed(h.A&1, len(payload))
		return
	}
	if o := s.posted.FindReceive(match.Key{Source: p.rank, Tag: h.B}); o != nil && s.lineCount == 0 {
		s.posted.Remove(&o.entry)
		redeem(l.token)
		if l.bind(o, p.rank, h.B, headerLabel(h), len(payload)) {
			o.fill(0, payload)
			l.received(o)
		}
		p.consumed(s.pool(), len(payload))
		return
	}
	p.run = nil
	m := l.newMessage(p, s, h, len(payload), whole)
	copy(m.into, payload)
	if cpu.Race {
		m.token = l.token
	}
	if s.lineCount == 0 {
		l.pushUnexpected(m)
	} else {
		l.matchPosted(m)
	}
}

// bind tells a receive what it has matched. It fails the receive, and reports false, if that is another collective's
// or has another type.
func (l *Lane) bind(o *op, source int, tag uint64, lb label, size int) bool {
	if o.call != nil && lb != o.label {
		l.fail(o, o.space.group.mismatch(tag, o.label, source, lb))
		return false
	}
	o.source, o.tag, o.label = source, tag, lb
	if !suits(lb.word, o.expects) {
		l.fail(o, fault.New(fault.ErrMismatch, "a message of %v cannot be received as %v", dtype.Element(lb.word), o.expects))
		return false
	}
	o.size = size
	if o.mode&Grow != 0 {
		if size <= cap(o.buf) {
			o.buf = o.buf[:size]
		} else {
			o.buf = alignedBytes(size)
		}
	}
	return true
}

func suits(sent uint64, expected dtype.Element) bool {
	return sent == uint64(expected) || expected == 0 || sent == 0
}

// fill takes the part of a message at offset, as far as the buffer goes.
func (o *op) fill(offset int, data []byte) {
	switch {
	case offset >= len(o.buf):
	case o.rare && o.fused.reduce != nil:
		o.fused.fold(o.buf, offset, data)
	default:
		cpu.Copy(o.buf[offset:], data)
	}
}

func (l *Lane) received(o *op) {
	if o.size > len(o.buf) {
		l.fail(o, fault.New(fault.ErrTruncated, "a message of %d bytes does not fit in %d", o.size, len(o.buf)))
		return
	}
	l.complete(o)
}

// A fusedReduce reduces a message into its receive's buffer as it arrives, which spares a pass over memory.
type fusedReduce struct {
	reduce      kernel.Reducer
	other       []byte
	messageLeft bool
}

func (f *fusedReduce) fold(out []byte, offset int, data []byte) {
	end := min(offset+len(data), len(out))
	left, right := f.other[offset:end], data[:end-offset]
	if f.messageLeft {
		left, right = right, left
	}
	f.reduce(out[offset:end], left, right)
}

// Receive is StartReceive and Wait in one turn at the lock.
func (s *Space) Receive(ctx context.Context, from int, tag uint64, into []byte, mode Mode, st *Status) error {
	return s.ReceiveOf(ctx, 0, from, tag, into, mode, st)
}

// ReceiveOf is that for StartReceiveOf.
func (s *Space) ReceiveOf(ctx context.Context, element dtype.Element, from int, tag uint64, into []byte, mode Mode, st *Status) (err error) {
	l := s.lane
	l.lock()
	if members := s.group.members; uint(from) < uint(len(members)) && mode == 0 && l.canPeek() && s.group.healthy() &&
		l.peers[members[from]].hasPeeker() && (s.idle() || s.unclaimed(match.Key{Source: members[from], Tag: tag})) {
		if value, size, ok := s.peek(l.peers[members[from]], tag, element, into); ok {
			st.Rank, st.Size, st.Tag, st.Value, st.Data = from, size, tag, value, into[:size]
			l.unlock()
			return nil
		}
	}
	if r := s.startReceive(element, from, tag, into, mode); r.settled() {
		err = r.Err()
	} else {
		err = l.wait(ctx, r, st)
	}
	l.unlock()
	return err
}
