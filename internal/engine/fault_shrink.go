package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// Shrink revokes the group, agrees with the other members on those that have neither failed nor left, and returns them
// as a new group in their old order. From then on Failed lists the others.
//
// If ctx ends first, the agreement goes on, and the next call takes it up again.
func (g *Group) Shrink(ctx context.Context) (*Group, error) {
	shrunk, err := g.shrink(ctx)
	if err != nil {
		return nil, fmt.Errorf("shrink: %w", err)
	}
	return shrunk, nil
}

func (g *Group) shrink(ctx context.Context) (*Group, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l := g.lane
	id, err := g.beginShrink()
	if err != nil {
		return nil, err
	}
	g.Revoke()
	survivors, others, err := l.engine.agree(ctx, id, g.members)

	l.lock()
	defer l.unlock()
	g.shrinking = false
	rank := slices.Index(survivors, l.engine.Rank())
	switch {
	case err != nil:
		return nil, err
	case l.closed != nil:
		return nil, l.closed
	case rank < 0:
		return nil, fmt.Errorf("the other members lost touch with this one, and went on without it: %w",
			&fault.RankError{Rank: g.rank, WorldRank: l.engine.Rank(), Err: fault.ErrRankFailed})
	}
	l.applyEvents()
	g.shrinks++
	g.leftOut = others
	return l.newGroup(id, survivors, rank), nil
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
	}
	g.shrinking = true
	return NameID("shrink").With(uint64(g.id)).With(g.shrinks), nil
}

func (e *Engine) agree(ctx context.Context, id ID, members []int) (survivors, others []int, err error) {
	l := e.world.lane
	l.lock()
	defer l.unlock()
	if l.closed != nil {
		return nil, nil, l.closed
	}
	a := l.broadcast.agreement(id)
	a.members = members
	a.advance()
	switch decided, err := l.watch(ctx, Forever, a, nil); {
	case err != nil:
		return nil, nil, l.closed
	case !decided:
		return nil, nil, ctx.Err()
	case a.outvoted:
		return nil, nil, nil
	}
	survivors, others = a.outcome()
	return survivors, others, nil
}
