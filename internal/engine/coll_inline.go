package engine

import (
	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/engine/board"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// runInline takes a call's steps for as long as each can be finished at once, and returns how many it took. The lock is
// held throughout and nothing is polled, so a call that gets to its end this way need never have been open.
func (g *Group) runInline(c *Call, spins int) (taken int) {
	if c.short {
		if g.runShort(c, spins) {
			return finishedInline
		}
		return 0
	}
	l, s := g.lane, g.collectives
	if !l.canPeek() || !g.healthy() || !s.idle() || len(s.probes) > 0 || len(c.After) > 0 {
		return 0
	}
	if b := g.board; c.Plan.Board == schedule.OnBoard && (b.state != boardOpen || !b.turns.Empty()) {
		return 0
	}
	lb, steps := c.Signature.label(), c.Plan.Steps
	h, digest := s.header(wire.Eager, g.nextCall, lb), g.digestWith(lb)
	for ; taken < len(steps); taken++ {
		switch step := &steps[taken]; step.Action {
		case schedule.Send:
			if p := l.peers[g.members[step.Peer]]; p == nil || !p.sendEager(h, c.span(step.Left)) {
				return taken
			}
		case schedule.Receive, schedule.ReceiveLeft, schedule.ReceiveRight:
			// Waiting must not hold up a send that the plan starts first.
			if next := taken + 1; next < len(steps) && steps[next].Action == schedule.Send || !g.peekStep(c, step, h, spins) {
				return taken
			}
		case schedule.Share:
			// If it is left unfinished, the call goes on from there.
			if c.advanceShared(g.board, step, signOf(g.nextCall, shortDigest(digest), lb), spins) != board.Done {
				return taken
			}
		case schedule.Wait:
		case schedule.Copy:
			if step.Out.Length > inlineBytes {
				return taken
			}
			copy(c.span(step.Out), c.span(step.Left))
		case schedule.Combine:
			if step.Out.Length > inlineBytes || c.Signature.Op == UserOp {
				return taken
			}
			c.Reduce(c.span(step.Out), c.span(step.Left), c.span(step.Right))
		default:
			return taken
		}
	}
	g.recordInline(c, lb, digest)
	return finishedInline
}

func (g *Group) recordInline(c *Call, lb label, digest uint64) {
	if g.record(lb, digest, nil); g.nextCall%pollEvery == 0 && c.Plan.Board == schedule.OnBoard {
		g.lane.poll()
	}
}

const (
	// finishedInline is what runInline returns for a call that it has finished.
	finishedInline = -1
	// pollEvery is how many calls on a board may pass before the links get a look.
	pollEvery = 64
	// inlineBytes is the most that it copies or combines in one step.
	inlineBytes = 16 << 10
)

func (g *Group) peekStep(c *Call, step *schedule.Step, h transport.Header, spins int) bool {
	l := g.lane
	p := l.peers[g.members[step.Peer]]
	if !p.hasPeeker() || step.Out.Length > p.short {
		return false
	}
	word, payload, ok := p.peeker.Expect(h.Meta, h.A, h.B, spins, nil)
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
	p.consumed(h.A&1, len(payload))
	return true
}
