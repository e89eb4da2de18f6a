package engine

import (
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
)

// tryWaitPolls bounds TryWait, which cannot be rung.
const tryWaitPolls = 64

// A Landing is where TryWait puts the like-named parts of an arrival. They are stored before the lock is released, which
// drains the stores: a caller that returned them in a struct just after filling it would stall on the copy.
type Landing struct {
	Rank, Size *int
	Tag        *uint64
	Short      *Short
}

// undisturbed reports whether nothing but active messages is there to deliver, and nobody else is watching the lane.
func (in *Inbox) undisturbed() bool {
	l := in.lane
	// The inbox's group is the whole job, and never healthy again after a death. Once the host has heard of it, the
	// other ranks' messages are taken as before.
	return (in.group.healthy() || !in.stateChanged() && l.closed == nil && l.observer == nil) &&
		!in.led && !l.polling && l.finished.Empty() && in.Matched.idle() && len(in.errs) == 0
}

// TryReceive is the first moments of a wait for a matched message with this tag and value from a valid rank. It takes
// the message from the link if it comes soon and fits. rivals counts what the host has that might match it first.
func (in *Inbox) TryReceive(rank int, tag, value uint64, into []byte, rivals *uint32) (size int, ok bool) {
	l, s := in.lane, in.Matched
	l.lock()
	if p := l.peers[rank]; p.hasPeeker() && in.undisturbed() && in.Active.idle() && in.roused.Load() == 0 && l.canPeek() &&
		atomic.LoadUint32(rivals) == 0 {
		if word, payload, came := p.peeker.Expect(wire.Eager, s.id, tag, l.peekSpins(), nil); came {
			if size, ok = len(payload), word == value && len(payload) <= len(into); ok {
				cpu.Copy(into, payload)
				p.consumed(s.pool(), size)
			} else {
				l.onEager(p, s.header(wire.Eager, tag, label{word: word}), payload)
			}
		}
	}
	l.unlock()
	return size, ok
}

// TryWait is the first moments of a wait for an active message, at the price of one turn at the lock. If one is the next
// thing to deliver, or comes soon, it goes to the caller in place of the host.
func (in *Inbox) TryWait(at Landing) (value uint64, m *Message, caught bool) {
	l, s := in.lane, in.Active
	l.lock()
	if !in.undisturbed() {
		l.unlock()
		return 0, nil, false
	}
	in.rested = false
	// While one peer does all the sending, its link is the first place to look.
	if p := in.from; in.regular && s.unexpected.Len() == 0 && in.roused.Load() == 0 && l.canPeek() && p.hasPeeker() {
		if tag, value, payload, ok := p.peeker.ExpectShort(wire.Eager, s.id, l.peekSpins()); ok {
			cpu.Copy(kernel.Bytes(at.Short[:]), payload)
			*at.Rank, *at.Size, *at.Tag = p.rank, len(payload), tag
			p.consumed(s.pool(), len(payload))
			l.unlock()
			return value, nil, true
		}
	}
	var a Arrival
	caught = in.tryWaitAny(&a, at.Short)
	*at.Rank, *at.Size, *at.Tag = a.Rank, a.Size, a.Tag
	l.unlock()
	return a.Value, a.Message, caught
}

func (in *Inbox) tryWaitAny(a *Arrival, short *Short) bool {
	l := in.lane
	for polls := min(l.spin, tryWaitPolls); polls > 0 && !in.hasWork(); polls -= l.pollCost {
		if l.contended.Load() != 0 || in.roused.Load() > 0 {
			return false
		}
		if !l.poll() {
			cpu.Pause()
		}
	}
	m := in.Active.take()
	if m != nil {
		in.unwrap(m, a, short)
	}
	return m != nil
}
