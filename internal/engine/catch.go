package engine

import (
	"github.com/yonder-hpc/yonder/internal/cpu"
	"github.com/yonder-hpc/yonder/internal/kernel"
)

// catchPolls bounds Catch, which cannot be rung.
const catchPolls = 64

// Catch is the first moments of a wait for an active message, at the price of one turn at the lock. If one is the next
// thing to deliver, or comes soon, it goes to the caller in place of the host, with a short payload in short.
func (in *Inbox) Catch(a *Arrival, short *Short) (caught bool) {
	l, s := in.lane, in.Active
	l.lock()
	if l.troubled || in.led || l.polling || !l.finished.Empty() || in.Matched.unmatched.Len() > 0 || len(in.errs) > 0 {
		l.unlock()
		return false
	}
	// While one peer does all the sending, its link is the first place to look.
	if p := in.from; in.regular && s.unmatched.Len() == 0 && in.roused.Load() == 0 && l.mayExpect() && p.hasInlet() {
		if tag, value, payload, ok := p.inlet.ExpectShort(frameEager, s.id, l.expectSpins()); ok {
			cpu.Copy(kernel.Bytes(short[:]), payload)
			a.Rank, a.Size, a.Tag, a.Value, p.run = p.rank, len(payload), tag, value, nil
			l.refund(p, s.pool(), len(payload))
			l.unlock()
			return true
		}
	}
	caught = in.catchAny(a, short)
	l.unlock()
	return caught
}

func (in *Inbox) catchAny(a *Arrival, short *Short) bool {
	l := in.lane
	for polls := min(l.spin, catchPolls); polls > 0 && !in.hasWork(); polls -= l.pollCost {
		if l.contended.Load() != 0 || in.roused.Load() > 0 {
			return false
		}
		if !l.poll() {
			cpu.Pause()
		}
	}
	m := in.Active.nextForHost()
	if m != nil {
		in.unwrap(l.hold(m), a, short)
	}
	return m != nil
}
