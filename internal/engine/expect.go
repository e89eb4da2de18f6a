package engine

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/cpu"
	"github.com/yonder-hpc/yonder/internal/schedule"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A blocking call that knows which peer its frame will come from first waits on that link alone. If the frame comes
// soon, and nothing else has a claim to it, it needs no op, no matching and no poll. Otherwise the call goes the usual
// way, having lost about the time of one yield.

// expectSpins bounds that wait, during which nothing else is served.
const expectSpins = 48

// expect returns p's next frame if it has this kind, A and B.
func (l *Lane) expect(p *peer, meta, a, b uint64) (c uint64, payload []byte, ok bool) {
	// The race detector's tokens are passed on the usual way.
	if cpu.Race || p == nil || p.inlet == nil || l.troubled || p.cut || l.polling || len(l.backlogged) > 0 {
		return 0, nil, false
	}
	spins := min(l.spin, expectSpins)
	if l.pollCost > 1 || l.roused > 0 {
		spins = 0
	}
	return p.inlet.Expect(meta, a, b, spins)
}

// idle reports whether the next message to arrive is the next to be received.
func (s *Space) idle() bool { return s.posted.Len()|s.unmatched.Len() == 0 && !s.freed }

// Receive is StartReceive and Wait in one turn at the lock.
func (s *Space) Receive(ctx context.Context, from int, tag uint64, into []byte, mode Mode, st *Status) (err error) {
	l := s.lane
	l.lock()
	if members := s.group.members; uint(from) < uint(len(members)) && mode == 0 && s.idle() {
		p := l.peers[members[from]]
		if value, payload, ok := l.expect(p, frameEager, s.id, tag); ok {
			if p.run = nil; len(payload) <= len(into) {
				cpu.Copy(into, payload)
				st.Rank, st.Size, st.Tag, st.Value, st.Data = from, len(payload), tag, value, into[:len(payload)]
				l.refund(p, s.pool(), len(payload))
				l.unlock()
				return nil
			}
			l.onEager(p, s.header(frameEager, tag, label{word: value}), payload)
		}
	}
	if r := s.startReceive(from, tag, into, mode); r.settled() {
		err = r.Err()
	} else {
		err = l.wait(ctx, r, st)
	}
	l.unlock()
	return err
}

// expect takes a receive step at once if it can. It must be the last before the call would wait anyway.
func (c *Call) expect(step *schedule.Step) bool {
	g := c.group
	l, s := g.lane, g.collectives
	if steps := c.Plan.Steps; !l.sprinting || c.outstanding > 0 || !s.idle() || step.Action == schedule.ReceivePart ||
		c.next+1 < len(steps) && steps[c.next+1].Action != schedule.Wait {
		return false
	}
	p := l.peers[g.members[step.Peer]]
	if p == nil || step.Out.Length > p.chunk {
		return false
	}
	meta := frameEager | c.label.extra<<extraShift
	word, payload, ok := l.expect(p, meta, s.id, c.number)
	if !ok {
		return false
	}
	if word != c.label.word || len(payload) != step.Out.Length {
		l.onEager(p, transport.Header{Meta: meta, A: s.id, B: c.number, C: word}, payload)
		return false
	}
	p.run = nil
	switch {
	case len(payload) == 0:
	case step.Action == schedule.ReceiveLeft:
		c.Reduce(c.span(step.Out), payload, c.span(step.Right))
	case step.Action == schedule.ReceiveRight:
		c.Reduce(c.span(step.Out), c.span(step.Left), payload)
	default:
		cpu.Copy(c.span(step.Out), payload)
	}
	l.refund(p, s.pool(), len(payload))
	return true
}
