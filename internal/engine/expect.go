package engine

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/engine/match"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A blocking call that knows which peer its frame will come from first waits on that link alone. If the frame comes
// soon, and nothing else has a claim to it, it needs no op, no matching and no poll. Otherwise the call goes the usual
// way, having lost about the time of one yield.

// expectSpins bounds that wait, during which nothing else is served.
const expectSpins = 48

// unhurried reports whether nothing else needs the lane's attention first.
func (l *Lane) unhurried() bool {
	// The race detector's tokens are passed on the usual way.
	return !cpu.Race && !l.polling && len(l.backlogged) == 0
}

// calm reports whether a group's traffic can take the short cuts, which look for no trouble. Trouble among ranks
// outside it is no bar, so a group made by Shrink is as fast as any.
func (g *Group) calm() bool {
	l := g.lane
	return !l.troubled || g.gone == 0 && !g.revoked && g.broken == nil && l.closed == nil && l.observer == nil
}

func (l *Lane) expectSpins() int {
	if l.pollCost > 1 || l.roused > 0 {
		return 0
	}
	return min(l.spin, expectSpins)
}

func (p *peer) hasInlet() bool { return p != nil && p.inlet != nil && !p.cut }

// idle reports whether the next message to arrive is the next to be received.
func (s *Space) idle() bool { return s.posted.Len()|s.unmatched.Len() == 0 && !s.freed }

// unclaimed is idle for the messages of one key.
func (s *Space) unclaimed(key match.Key) bool {
	return key.Tag != match.AnyTag && !s.freed && s.posted.FindReceive(key) == nil && s.unmatched.FindMessage(key) == nil
}

// Receive is StartReceive and Wait in one turn at the lock.
func (s *Space) Receive(ctx context.Context, from int, tag uint64, into []byte, mode Mode, st *Status) (err error) {
	l := s.lane
	l.lock()
	if members := s.group.members; uint(from) < uint(len(members)) && mode == 0 && l.unhurried() && s.group.calm() &&
		l.peers[members[from]].hasInlet() && (s.idle() || s.unclaimed(match.Key{Source: members[from], Tag: tag})) {
		p := l.peers[members[from]]
		if value, payload, ok := p.inlet.Expect(frameEager, s.id, tag, l.expectSpins(), nil); ok {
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

// expectReceive reports whether it has completed o, which it tries if o is the oldest receive and names its message.
func (l *Lane) expectReceive(o *op) bool {
	if o.phase != posted || o.kind != opReceive || o.rare || o.mode != 0 {
		return false
	}
	s, key := o.space, o.entry.Key
	if key.Source < 0 || key.Tag == match.AnyTag || s.posted.First(key) != o || !l.unhurried() || !s.group.calm() {
		return false
	}
	p := l.peers[key.Source]
	if !p.hasInlet() {
		return false
	}
	value, payload, ok := p.inlet.Expect(frameEager, s.id, key.Tag, l.expectSpins(), nil)
	if !ok {
		return false
	}
	if len(payload) > len(o.buf) {
		l.onEager(p, s.header(frameEager, key.Tag, label{word: value}), payload)
		return false
	}
	s.posted.PopFirst()
	o.source, o.tag, o.label.word, o.size, o.phase, p.run = key.Source, key.Tag, value, len(payload), done, nil
	cpu.Copy(o.buf, payload)
	l.refund(p, s.pool(), len(payload))
	return true
}

// sprint takes a call's steps for as long as each can be finished at once, and returns how many it took. The lock is
// held throughout and nothing is polled, so a call that gets to its end this way need never have been open.
func (g *Group) sprint(c *Call) (taken int) {
	l, s := g.lane, g.collectives
	if !l.unhurried() || !g.calm() || !s.idle() || len(s.probes) > 0 {
		return 0
	}
	lb, steps := c.Signature.label(), c.Plan.Steps
	h := s.header(frameEager, g.nextCall, lb)
	for ; taken < len(steps); taken++ {
		switch step := &steps[taken]; step.Action {
		case schedule.Send:
			if p := l.peers[g.members[step.Peer]]; p == nil || !p.sendEager(h, c.span(step.Left)) {
				return taken
			}
		case schedule.Receive, schedule.ReceiveLeft, schedule.ReceiveRight:
			// Waiting must not hold up a send that the plan starts first.
			if next := taken + 1; next < len(steps) && steps[next].Action == schedule.Send || !g.expectStep(c, step, h) {
				return taken
			}
		case schedule.Wait:
		case schedule.Copy:
			if step.Out.Length > sprintBytes {
				return taken
			}
			copy(c.span(step.Out), c.span(step.Left))
		case schedule.Combine:
			if step.Out.Length > sprintBytes || c.Signature.Op == UserOp {
				return taken
			}
			c.Reduce(c.span(step.Out), c.span(step.Left), c.span(step.Right))
		default:
			return taken
		}
	}
	g.history[g.nextCall%uint64(len(g.history))] = lb
	g.nextCall++
	return sprinted
}

const (
	// sprinted is what sprint returns for a call that it has finished.
	sprinted = -1
	// sprintBytes is the most that it copies or combines in one step.
	sprintBytes = 16 << 10
)

func (g *Group) expectStep(c *Call, step *schedule.Step, h transport.Header) bool {
	l := g.lane
	p := l.peers[g.members[step.Peer]]
	if !p.hasInlet() || step.Out.Length > p.short {
		return false
	}
	word, payload, ok := p.inlet.Expect(h.Meta, h.A, h.B, l.expectSpins(), nil)
	if !ok {
		return false
	}
	if word != h.C || len(payload) != step.Out.Length {
		h.C = word
		l.onEager(p, h, payload)
		return false
	}
	switch {
	case len(payload) == 0:
	case step.Action == schedule.ReceiveLeft:
		c.Reduce(c.span(step.Out), payload, c.span(step.Right))
	case step.Action == schedule.ReceiveRight:
		c.Reduce(c.span(step.Out), c.span(step.Left), payload)
	default:
		cpu.Copy(c.span(step.Out), payload)
	}
	p.run = nil
	l.refund(p, h.A&1, len(payload))
	return true
}

// expectNote waits on the link of the peer that notified last. It keeps fetching the place that was written then, so
// that if it is written again its line comes together with the notification, and not after it.
func (r *Region) expectNote(id uint16) bool {
	l := r.lane
	if r.noteWaits.Len() > 0 || !l.unhurried() || r.window == nil || !r.window.group.calm() || !l.notifier.hasInlet() {
		return false
	}
	offset, payload, ok := l.notifier.inlet.Expect(frameNotify, r.key, uint64(id), l.expectSpins(), l.notifiedAt(r))
	return ok && r.takeNote(l.notifier, offset, payload)
}

func (l *Lane) notifiedAt(r *Region) *byte {
	if l.notifiedOffset < uint64(len(r.bytes)) {
		return &r.bytes[l.notifiedOffset]
	}
	return nil
}
