package engine

import (
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/engine/board"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
)

// The calls that use a group's board take turns at it, in the order of their numbers.

// boardCall is a call's state for that.
type boardCall struct {
	turn    list.Node[Call]
	inLine  bool // in its board's turns
	shared  board.Op
	planned *schedule.Step // that shared is for
	short   bool           // the whole plan is that step, which is short, and the call's label is up to date
}

// Replanned must be called when the call's signature or the steps of its plan have changed.
func (c *Call) Replanned() { c.planned, c.short = nil, false }

func (g *Group) misplaced(c *Call) bool {
	return c.Plan.Board != schedule.NoBoard && (c.Plan.Board != schedule.OnBoard || g.board == nil || g.board.state != boardOpen)
}

// place gives a call the plan that suits the state of the group's board. Every member on the machine sees the same
// calls, so all ask for the board at the same one.
func (g *Group) place(c *Call) {
	if g.board == nil && (g.nextCall >= callsForBoard || c.Plan.Length >= g.lane.engine.cfg.BoardSlot) && !g.tallied && !g.spoilt() {
		g.askForBoard()
	}
	if onBoard := g.board != nil && g.board.state != boardDenied; onBoard != (c.Plan.Board == schedule.OnBoard) {
		c.Owner.Replan(onBoard)
	}
}

// advanceShared takes a step on the board as far as it goes, for the call with that number and label.
func (c *Call) advanceShared(b *groupBoard, step *schedule.Step, sign board.Sign, spins int) board.Status {
	o := &c.shared
	if c.planned != step {
		length := step.Left.Length
		if step.Kind == schedule.Alltoall || step.Kind == schedule.ReduceScatter {
			length /= len(b.ranks)
		}
		b.Plan(o, step.Kind, step.Peer, length, c.Plan.Starts)
		c.planned, o.Reduce = step, c.Reduce
		c.short, c.label = len(c.Plan.Steps) == 1 && o.Short(), label{sign.Word, sign.Extra}
	}
	o.Sign, o.Dst, o.Src = sign, c.span(step.Out), c.span(step.Left)
	status := b.Advance(o, spins)
	if o.Dst, o.Src = nil, nil; b.HasSleepers() {
		b.wakeSleepers()
	}
	return status
}

// runShort is runInline for a call that has been made before, and is one short step on the board.
func (g *Group) runShort(c *Call, spins int) (finished bool) {
	b, s, o, step := g.board, g.collectives, &c.shared, c.planned
	if b.state != boardOpen || !b.turns.Empty() || !g.healthy() || !s.idle() || len(s.probes) > 0 || len(c.After) > 0 {
		return false
	}
	digest, dst, src := g.digestWith(c.label), &step.Out, &step.Left
	o.Sign.Call = signOf(g.nextCall, shortDigest(digest), label{}).Call // the rest is as it was
	finished = b.TryShort(o, c.Buffers[dst.Buffer][dst.Offset:][:dst.Length], c.Buffers[src.Buffer][src.Offset:][:src.Length], spins)
	if b.HasSleepers() {
		b.wakeSleepers()
	}
	if finished {
		g.recordInline(c, c.label, digest)
	}
	return finished
}

func signOf(number uint64, digest uint32, lb label) board.Sign {
	return board.Sign{Call: number<<32 | uint64(digest), Word: lb.word, Extra: lb.extra}
}

// awaitsVerdict reports whether the call must wait to hear if there is a board, before it takes any step.
func (c *Call) awaitsVerdict() bool {
	b := c.group.board
	if b.state < boardOpen && b.turns.Front() == &c.turn {
		b.block()
	}
	return b.state < boardOpen
}

// share is advance for a step on the board, and reports whether that is finished.
func (c *Call) share(step *schedule.Step) (finished bool) {
	g := c.group
	l, b := g.lane, g.board
	if b.turns.Front() != &c.turn {
		return false // the call before schedules it
	}
	if l.slowPath {
		// A call that was cut short has left the board in the middle of a round.
		if c.err = c.obstacle(); c.err != nil {
			return true
		}
	}
	switch c.advanceShared(b, step, signOf(c.number, g.recordOf(c.number).digest, c.label), 0) {
	case board.Blocked:
		b.block()
		return false
	case board.Paused:
		c.schedule()
		return false
	case board.Mismatch:
		c.err = c.boardMismatch()
	case board.Done:
		if l.observer != nil {
			l.observer.callSends(c, b.ranks[(b.me+1)%len(b.ranks)], b.Posts(&c.shared))
		}
	}
	return true
}

// boardMismatch names the first call on which the awaited member's cells disagree with this one, or else this call.
func (c *Call) boardMismatch() error {
	g := c.group
	b := g.board
	other := b.ranks[b.Awaited()]
	for sign := range b.Signs(b.Awaited()) {
		number, theirs := c.number-uint64(uint32(c.number)-uint32(sign.Call>>32)), label{sign.Word, sign.Extra}
		if number > c.number {
			continue
		}
		if ours := g.recordOf(number); ours.digest != 0 && ours.label != theirs {
			return g.mismatch(number, ours.label, other, theirs)
		}
	}
	return g.mismatch(c.number, c.label, other, c.label)
}

// leaveLine passes the board on, if it was this call's turn.
func (c *Call) leaveLine() {
	b := c.group.board
	first := b.turns.Front() == &c.turn
	b.turns.Remove(&c.turn)
	if c.inLine = false; c.err != nil {
		c.Replanned()
	}
	if first {
		b.unblock()
		b.resume()
	}
}

func (b *groupBoard) resume() {
	if next := b.turns.Front(); next != nil {
		next.Value.schedule()
	}
}

// block has the lane's polling watch the board for the call whose turn it is.
func (b *groupBoard) block() {
	l := b.group.lane
	b.turns.Front().Value.stalledAt, l.unsettled = -1, true
	if !b.blocked {
		b.blocked = true
		l.blockedBoards.Push(&b.node)
	}
}

func (b *groupBoard) unblock() {
	if b.blocked {
		b.blocked = false
		b.group.lane.blockedBoards.Remove(&b.node)
		if b.state == boardOpen {
			b.Disarm()
		}
	}
}

// awaited returns the world rank that a blocked board waits for.
func (b *groupBoard) awaited() int {
	if b.state == boardOpen {
		return b.ranks[b.Awaited()]
	}
	return b.ranks[b.absent]
}

func (b *groupBoard) ready() bool { return b.state == boardOpen && b.Ready() }

func (l *Lane) pollBoards() (worked bool) {
	for n := l.blockedBoards.Front(); n != nil; {
		b := n.Value
		c := b.turns.Front().Value
		switch n = n.Next(); {
		case b.ready():
			b.unblock()
			c.advance()
		case l.slowPath && l.states[b.awaited()] != 0: // what it wrote before it went was visible by now
			c.cancel(b.group.collectives.unreachable(b.awaited()))
		default:
			continue
		}
		worked = true
	}
	return worked
}

// armBoards asks for a frame when a blocked call can go on. It reports false if one can already.
func (l *Lane) armBoards() bool {
	for b := range l.blockedBoards.All {
		if b.state == boardOpen && !b.Arm() {
			return false
		}
	}
	return true
}

// blockedOn reports whether the call with this number waits at the board for a world rank.
func (g *Group) blockedOn(number uint64, rank int) bool {
	b := g.board
	return b != nil && b.blocked && b.turns.Front().Value.number == number && b.awaited() == rank && !b.ready()
}
