package engine

import (
	"github.com/yonder-hpc/yonder/internal/cpu"
	"github.com/yonder-hpc/yonder/internal/kernel"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// catchPolls bounds Catch, which cannot be rung.
const catchPolls = 64

// Catch is the first moments of a wait for an active message, at the price of one turn at the lock. If one is the next
// thing to deliver, or comes soon, it goes to the caller in place of the host.
func (in *Inbox) Catch(a *Arrival) (caught bool) {
	l := in.lane
	l.lock()
	if !l.troubled && !in.led && !l.polling && l.finished.Empty() && in.Matched.unmatched.Len() == 0 && len(in.errs) == 0 {
		caught = in.regular && in.Active.unmatched.Len() == 0 && in.catchNext(a) || in.catchAny(a)
	}
	l.unlock()
	return caught
}

// catchNext looks only for a message like the last two.
func (in *Inbox) catchNext(a *Arrival) bool {
	l, s, p := in.lane, in.Active, in.from
	if in.roused.Load() > 0 || !l.mayExpect() || !p.hasInlet() {
		return false
	}
	value, payload, ok := p.inlet.Expect(frameEager, s.id, in.tag, l.expectSpins(), nil)
	if !ok {
		return false
	}
	short := kernel.Bytes(a.Short[:])
	if len(payload) > len(short) {
		l.onEager(p, transport.Header{Meta: frameEager, A: s.id, B: in.tag, C: value}, payload)
		return false
	}
	cpu.Copy(short, payload)
	a.Rank, a.Size, a.Tag, a.Value, p.run = p.rank, len(payload), in.tag, value, nil
	l.refund(p, s.pool(), len(payload))
	return true
}

func (in *Inbox) catchAny(a *Arrival) bool {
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
		in.unwrap(l.hold(m), a)
	}
	return m != nil
}
