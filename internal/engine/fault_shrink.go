package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// faultGroup is a group's state for failures and recovery.
type faultGroup struct {
	failed  []int // in the order heard
	acked   int   // how many of those
	gone    int   // members that have failed or left
	leaver  int   // the first to leave, or -1
	revoked bool
	void    bool // some member never got the group

	ancestors []ID // that it was split from, whose revocation is its own
	splits    uint64

	shrinking bool
	shrinks   uint64     // that have returned a group
	leftOut   []int      // by the last of those
	agreement *agreement // of a Shrink that has yet to return one
	unpin     func()     // the events since that began
}

var errVoid = errors.New("the group was not made on every member")

// Split makes the group of the members that give one color, or none for a negative one. members is the collective that
// finds their world ranks. It may fail on some of them only, and then the group is interrupted on the others.
func (g *Group) Split(color int, members func() ([]int, error)) (*Group, error) {
	l, e := g.lane, g.lane.engine
	defer e.pinEvents()()
	l.lock()
	id, hopeless := g.id.With(g.splits+1).With(uint64(color)), g.spoilt()
	l.unlock()
	ranks, err := members()
	l.lock()
	defer l.unlock()
	if err == nil {
		g.splits++
		err = l.closed
	}
	if err != nil || color < 0 {
		if color >= 0 && !hopeless {
			e.publish(event{kind: eventVoid, rank: e.Rank(), group: id})
		}
		return nil, err
	}
	// This rank never comes to the Shrink of a group that it has freed.
	ancestors := slices.DeleteFunc(append(slices.Clone(g.ancestors), g.id), func(id ID) bool {
		return l.groups[id] == nil || l.groups[id].freed
	})
	return l.newGroup(id, ranks, slices.Index(ranks, e.Rank()), ancestors...), nil
}

// Shrink revokes the group, agrees with the other members on those that have neither failed nor left, and returns them
// as a new group in their old order. From then on Failed lists the others.
//
// If ctx ends first, the agreement goes on, and the next call takes it up again.
func (g *Group) Shrink(ctx context.Context) (*Group, error) {
	shrunk, err := g.shrink(ctx)
	if err != nil {
		return nil, fmt.Errorf("shrink: %w", err)
	}
	g.lane.engine.Recovered(slices.DeleteFunc(slices.Clone(g.members), func(rank int) bool { return shrunk.RankOf(rank) >= 0 }))
	return shrunk, nil
}

// Recovered reports that the program goes on without some world ranks. That excuses only those known to have failed:
// one that has closed, or is merely no member, may still fail afterwards.
func (e *Engine) Recovered(ranks []int) {
	ranks = slices.DeleteFunc(slices.Clone(ranks), func(rank int) bool { return !e.HasFailed(rank) })
	if e.cfg.OnRecovery != nil && len(ranks) > 0 {
		e.cfg.OnRecovery(ranks)
	}
}

func (g *Group) shrink(ctx context.Context) (*Group, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l, e := g.lane, g.lane.engine
	id, err := g.beginShrink()
	if err != nil {
		return nil, err
	}
	g.Revoke()
	survivors, others, err := g.agree(ctx, id)
	if err == nil {
		e.afterShrink(len(survivors))
	}

	l.lock()
	defer l.unlock()
	if g.shrinking = false; g.freed || err == nil {
		defer g.endShrink()
	}
	switch {
	case l.closed != nil:
		return nil, l.closed
	case errors.Is(err, errVoid):
		// Should the member that lacks the group die, others may yet decide, and count on this one.
		e.publish(event{kind: eventVoid, rank: e.Rank(), group: id})
		return nil, fmt.Errorf("%w: %w", err, g.interruption())
	case err != nil:
		return nil, err
	}
	g.shrinks++
	g.leftOut = others
	return l.newGroup(id, survivors, slices.Index(survivors, e.Rank())), nil
}

func (g *Group) beginShrink() (ID, error) {
	l := g.lane
	l.lock()
	defer l.unlock()
	switch {
	case l.closed != nil || g.freed:
		return 0, g.messages.shut()
	case g.shrinking:
		return 0, fault.New(fault.ErrInvalid, "another goroutine is shrinking this group")
	case g.void && g.agreement == nil:
		return 0, fmt.Errorf("%w: %w", errVoid, g.interruption())
	case g.unpin == nil:
		g.unpin = l.engine.pinEvents()
	}
	g.shrinking = true
	return NameID("shrink").With(uint64(g.id)).With(g.shrinks), nil
}

// endShrink lets go of a Shrink that has returned its group, or never will.
func (g *Group) endShrink() {
	if g.unpin != nil && !g.shrinking {
		g.unpin()
		g.unpin, g.agreement = nil, nil
	}
}

// agree does not hold the group's lock, but g.shrinking gives it g.agreement.
func (g *Group) agree(ctx context.Context, id ID) (survivors, others []int, err error) {
	e := g.lane.engine
	l := e.world.lane
	l.lock()
	defer l.unlock()
	if l.closed != nil {
		return nil, nil, l.closed
	}
	if g.agreement == nil {
		g.agreement = l.broadcast.agreement(id)
		g.agreement.group, g.agreement.members = g.id, g.members
	}
	a := g.agreement
	a.advance()
	out := &fault.RankError{Rank: g.rank, WorldRank: e.Rank(), Err: fault.ErrRankFailed}
	switch over, err := l.watch(ctx, Forever, a, nil); {
	case err != nil:
		return nil, nil, l.closed
	case !over:
		return nil, nil, ctx.Err()
	case !a.decided && a.void:
		return nil, nil, errVoid
	case !a.decided:
		return nil, nil, fault.New(out, "no majority: this rank is cut off from %d of the %d members that may be alive, "+
			"and they may be going on without it", a.votes.without, a.votes.with+a.votes.without)
	}
	if survivors, others = a.outcome(); a.outvoted || !slices.Contains(survivors, e.Rank()) {
		return nil, nil, fault.New(out, "the other members lost touch with this one, and went on without it")
	}
	return survivors, others, nil
}

// afterShrink has every lane cut off the ranks that were left out.
func (e *Engine) afterShrink(survivors int) {
	for _, l := range e.openLanes() {
		l.lock()
		l.applyEvents()
		l.unlock()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.doubts.split {
		alive := 0
		for rank := range e.states {
			if e.stateOf(rank)&(ended|left) == 0 {
				alive++
			}
		}
		e.doubts.split = 2*survivors <= alive
	}
}
