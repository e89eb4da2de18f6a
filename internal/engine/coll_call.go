package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/engine/match"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
)

// collLane is a lane's state for collectives.
type collLane struct {
	runnable       list.List[Call]
	calls          int // open in any group
	nextStallCheck time.Duration
	blockedBoards  list.List[groupBoard]
}

// collGroup is a group's.
type collGroup struct {
	calls      list.List[Call]
	nextCall   uint64
	broken     error
	brokenFrom uint64
	board      *groupBoard // nil until asked for
	callHistory
}

// An Owner makes a call's plan and holds its buffers. The engine calls it under the lane's lock.
type Owner interface {
	// Replan remakes the plan with or without a board, before the first step.
	Replan(board bool)
	// Ended gives back the exported fields. It is not called if Run or Begin finishes the call at once.
	Ended()
}

// A Call is one member's part in a collective. The caller fills the exported fields, and leaves them alone from Start
// until the call has ended, after which it may be used again. Members pair their calls by the order of starting, and
// any number may be open. Whoever polls the lane advances them, save for a user's operator.
type Call struct {
	Signature Signature
	Plan      *schedule.Plan
	// Buffers is indexed by schedule.Span.Buffer.
	Buffers [][]byte
	// Reduce is a kernel unless Signature.Op is UserOp, in which case it runs only inside Run, Await and
	// Lane.Progress, and outside the lock.
	Reduce kernel.Reducer
	// After is requests on the group's lane that must succeed before the first step. The call ends them.
	After []Request
	Owner Owner
	// Awaited lets Begin wait for a moment, as Run does, in which a short call may end without ever being open.
	Awaited bool

	open, ready list.Node[Call]
	group       *Group
	number      uint64
	label       label
	state       callState
	queued      bool // in lane.runnable
	blocked     bool // until its messages are done
	gated       bool // until the requests in After are
	next        int  // the step to take
	copied      int  // of that step's bytes
	pending     []Request
	outstanding int
	err         error
	signal      *op // completes when the call ends or needs its user
	completer   Completer

	stalledAt int
	probeDue  time.Duration
	boardCall
	observedCall
}

type callState uint8

const (
	callEnded callState = iota
	callRunning
	callNeedsUser
	callWithUser // the operator is running
)

// Run makes the call and waits for it. If ctx ends first, the group's collectives are broken.
func (g *Group) Run(ctx context.Context, c *Call) error {
	l := g.lane
	l.lock()
	first, cancelled := 0, error(nil)
	if g.misplaced(c) {
		g.place(c)
	}
	if Ended(ctx) {
		cancelled = ctx.Err()
	} else if first = g.runInline(c, l.peekSpins()); first == finishedInline {
		l.unlock()
		return nil
	}
	if g.start(c, first, cancelled); c.state != callEnded && !c.await(ctx, Forever) {
		c.cancel(ctx.Err())
	}
	l.unlock()
	return c.result()
}

// Start begins the call, which must then be ended by Await, Cancel or Then.
func (g *Group) Start(c *Call) {
	l := g.lane
	l.lock()
	if g.misplaced(c) {
		g.place(c)
	}
	g.start(c, 0, nil)
	l.watchCalls()
	l.unlock()
}

// beginSpins take about as long as it would to open a call and end it later.
const beginSpins = 8

// Begin is Start for a call with no user's operator. Cancelling the request cancels the call.
// It first looks for its peers for a moment.
func (g *Group) Begin(c *Call) (r Request) {
	l := g.lane
	l.lock()
	if g.misplaced(c) {
		g.place(c)
	}
	spins := l.peekSpins()
	if !c.Awaited {
		spins = min(spins, beginSpins)
	}
	if first := g.runInline(c, spins); first != finishedInline {
		c.group = g
		o := c.newSignal()
		o.phase, o.mode, r = calling, Started, o.request()
		g.start(c, first, nil)
		l.watchCalls()
	}
	l.unlock()
	return r
}

// watchCalls wakes the background goroutine, since nobody may ever wait for a call that has been started.
func (l *Lane) watchCalls() {
	if l.armed && l.calls > 0 {
		l.armed = false
		l.kick()
	}
}

// Await makes progress until the call ends, ctx ends or the timeout passes. It reports whether the call has ended,
// and how. One goroutine at a time may wait for a call.
func (c *Call) Await(ctx context.Context, timeout time.Duration) (ended bool, err error) {
	l := c.group.lane
	l.lock()
	defer l.unlock()
	if c.state != callEnded && !c.await(ctx, timeout) {
		return false, nil
	}
	return true, c.result()
}

// Cancel ends the call now, and returns how it ended. If it was open, the group's collectives are broken.
func (c *Call) Cancel(cause error) error {
	l := c.group.lane
	l.lock()
	defer l.unlock()
	c.cancel(cause)
	return c.result()
}

// Then has Lane.Progress run the call's user operator when that is due, and tell done when the call has ended.
func (c *Call) Then(done Completer) {
	c.completer = done
	(*callDriver)(c).watch()
}

type callDriver Call

func (d *callDriver) watch() {
	c := (*Call)(d)
	l := c.group.lane
	l.lock()
	o := c.newSignal()
	o.rare, o.completer = true, d
	if c.state != callRunning {
		c.raise()
	}
	l.unlock()
}

func (d *callDriver) Complete(Status, error) {
	c := (*Call)(d)
	l := c.group.lane
	l.lock()
	for c.state == callNeedsUser {
		c.runUserStep()
	}
	ended := c.state == callEnded
	l.unlock()
	if ended {
		c.completer.Complete(Status{}, c.result())
	} else {
		d.watch()
	}
}

func (c *Call) result() error {
	if c.err != nil {
		return fmt.Errorf("%v: %w", c.label, c.err)
	}
	return nil
}

func (g *Group) start(c *Call, first int, cancelled error) {
	l := g.lane
	c.open.Value, c.ready.Value = c, c
	c.group, c.number, c.label = g, g.nextCall, c.Signature.label()
	c.next, c.copied, c.stalledAt, c.err = first, 0, -1, nil
	for _, r := range c.After {
		c.follow(r)
	}
	if c.After = nil; l.slowPath || g.freed {
		if err := c.obstacle(); err != nil {
			c.err = err
			c.finish()
			return
		}
		if l.observer != nil {
			l.observer.beginCall(c)
		}
	}
	g.record(c.label, g.digestWith(c.label), c)
	g.calls.Push(&c.open)
	l.calls++
	c.state = callRunning
	if c.inLine = c.Plan.Board == schedule.OnBoard; c.inLine {
		c.turn.Value = c
		g.board.turns.Push(&c.turn)
	}
	if len(g.collectives.probes) > 0 {
		g.answerProbes(c.number)
		c.err = cmp.Or(c.obstacle(), c.err)
	}
	if cancelled != nil {
		c.cancel(cancelled)
		return
	}
	c.advance()
}

func (c *Call) obstacle() error {
	g := c.group
	if g.lane.closed != nil || g.freed {
		return g.messages.shut()
	}
	return g.collectiveObstacle(c.number)
}

func (c *Call) newSignal() *op {
	o := c.group.lane.newOp(opCall)
	o.call, c.signal = c, o
	return o
}

func (c *Call) raise() {
	if o := c.signal; o != nil {
		c.signal = nil
		o.lane.complete(o)
	}
}

func (c *Call) await(ctx context.Context, timeout time.Duration) (ended bool) {
	l := c.group.lane
	if timeout == 0 && c.state == callRunning {
		l.pollOnce()
	}
	for {
		switch {
		case c.state == callEnded:
			return true
		case c.state == callNeedsUser:
			c.runUserStep()
			continue
		case timeout == 0:
			return false
		}
		o := c.newSignal()
		raised := l.await(ctx, o, timeout)
		c.signal = nil
		l.recycle(o)
		if !raised {
			return false
		}
	}
}

func (c *Call) runUserStep() {
	l := c.group.lane
	step := &c.Plan.Steps[c.next]
	c.state = callWithUser
	l.unlock()
	returned := false
	defer func() {
		// If the operator panics, the other members must not wait for this one.
		if !returned {
			l.lock()
			c.state = callRunning
			c.cancel(ErrCancelled)
			l.unlock()
		}
	}()
	c.Reduce(c.span(step.Out), c.span(step.Left), c.span(step.Right))
	returned = true
	l.lock()
	c.state = callRunning
	c.next++
	c.advance()
}

// cancel ends an open call with cause. If its operator is running, that is left to whoever runs it.
func (c *Call) cancel(cause error) {
	if c.state == callEnded {
		return
	}
	if c.err == nil {
		c.err = cause
	}
	if c.state != callWithUser {
		c.end()
	}
}

func (c *Call) end() {
	g := c.group
	l, s := g.lane, g.collectives
	if c.err == nil && s.unexpected.Len() > 0 {
		if m := s.unexpected.FindMessage(match.Key{Source: AnyRank, Tag: c.number}); m != nil {
			c.err = g.mismatch(c.number, c.label, m.from.rank, m.label)
		}
	}
	c.state = callEnded
	if l.observer != nil {
		l.observer.endCall(c)
	}
	if c.err != nil {
		c.abandon()
	}
	if c.queued {
		c.queued = false
		l.runnable.Remove(&c.ready)
	}
	if c.inLine {
		c.leaveLine()
	}
	g.calls.Remove(&c.open)
	g.closeRecord(c.number)
	l.calls--
	c.finish()
}

// finish ends what a failed call has pending, and hands back any call.
func (c *Call) finish() {
	if c.err != nil {
		c.group.reported = true
		for _, r := range c.pending {
			if r.op.gen == r.gen {
				c.group.lane.abort(r.op, c.err)
			}
		}
		if o := c.signal; o != nil && o.phase == calling {
			o.err = c.result()
		}
	}
	c.pending = c.pending[:0]
	c.raise()
	c.Owner.Ended()
}

// abandon makes sure that no member waits for a call that has failed.
func (c *Call) abandon() {
	g := c.group
	n := event{kind: eventCancelled, call: c.number, labels: [2]label{c.label}}
	var who *fault.RankError
	switch {
	case errors.As(c.err, &who) && errors.Is(who, fault.ErrRankLeft):
		n.kind, n.other = eventDeserted, who.WorldRank
	case g.lane.closed != nil:
		n.kind, n.other = eventDeserted, g.lane.engine.Rank()
	}
	_ = g.breakAndTell(n)
}

func (c *Call) describe() string {
	return fmt.Sprintf("%v (collective %d of a group of %d)", c.label, c.number+1, c.group.Size())
}

// FlushWrites starts a flush to each member that one of this rank's writes may not have reached, for Call.After.
func (g *Group) FlushWrites() (flushes []Request) {
	l := g.lane
	if l.unflushed.Load() == 0 {
		return nil
	}
	for _, rank := range g.members {
		if l.gates[rank].Load()&^gateFailed != 0 {
			if r := l.Flush(rank); !r.Finished() {
				flushes = append(flushes, r)
			}
		}
	}
	return flushes
}
