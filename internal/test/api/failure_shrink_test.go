package api_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/yondertest"
)

// blames checks that err is a RankError of that kind for that world rank.
func blames(what string, err, kind error, worldRank int) error {
	var who *yonder.RankError
	if !errors.As(err, &who) || !errors.Is(err, kind) || who.WorldRank != worldRank {
		return fmt.Errorf("%s returned %q, want \"%w\" for rank %d", what, fmt.Sprint(err), kind, worldRank)
	}
	return nil
}

// shrinkTo shrinks g, and checks who is left and that they can work together.
func shrinkTo(ctx context.Context, g *yonder.Group, worldRanks ...int) (*yonder.Group, error) {
	shrunk, err := g.Shrink(ctx)
	if err != nil {
		return nil, err
	}
	var others []int
	for rank := range g.Size() {
		if !slices.Contains(worldRanks, g.WorldRank(rank)) {
			others = append(others, rank)
		}
	}
	if got := g.Failed(); !slices.Equal(got, others) {
		return nil, fmt.Errorf("after Shrink, Failed is %v, want %v", got, others)
	}
	got := make([]int, shrunk.Size())
	if err := yonder.Allgather(ctx, shrunk, got, []int{g.WorldRank(g.Rank())}); err != nil {
		return nil, err
	}
	if !slices.Equal(got, worldRanks) {
		return nil, fmt.Errorf("the survivors are %v, want %v", got, worldRanks)
	}
	return shrunk, nil
}

func TestShrinkLeavesOutTheDeadAndTheClosed(t *testing.T) {
	jobtest.Run(t, 6, func(ctx context.Context, world *yonder.Group) error {
		reversed, err := world.Split(ctx, 0, -world.Rank())
		if err != nil {
			return err
		}
		a, err := yonder.Alloc[int](ctx, reversed, 1)
		if err != nil {
			return err
		}
		a.Local()[0] = 100 + world.Rank()
		// Only the rank that dies need get through this.
		err = world.Barrier(ctx)
		switch world.Rank() {
		case 5:
			yondertest.Kill(world)
			return nil
		case 2:
			return nil
		}
		if err != nil && !errors.Is(err, yonder.ErrRankFailed) {
			return err
		}
		if _, err := shrinkTo(ctx, reversed, 4, 3, 1, 0); err != nil {
			return err
		}
		for _, owner := range []int{0, 1, 2, 3, 4} {
			got := []int{0}
			if err := a.Get(ctx, 5-owner, 0, got); err != nil || got[0] != 100+owner {
				return errors.Join(err, fmt.Errorf("read %d from the part of world rank %d", got[0], owner))
			}
		}
		return blames("a get from the dead rank", a.Get(ctx, 0, 0, []int{0}), yonder.ErrRankFailed, 5)
	})
}

func TestShrinkInterruptsEveryMember(t *testing.T) {
	jobtest.Run(t, 6, func(ctx context.Context, world *yonder.Group) error {
		aside, err := world.Split(ctx, 0, 0)
		if err != nil {
			return err
		}
		a, err := yonder.Alloc[int](ctx, world, 1)
		if err != nil {
			return err
		}
		// Rank 0 goes on to Shrink, once the others have their arrays.
		if world.Rank() > 0 {
			err = yonder.Send(ctx, world, 0, 1, []int{0})
		}
		for from := 1; world.Rank() == 0 && from < world.Size() && err == nil; from++ {
			_, err = yonder.Recv(ctx, world, from, 1, []int{0})
		}
		if err != nil {
			return err
		}
		waits := []func() error{
			1: func() error { _, err := yonder.Recv(ctx, world, 0, 0, []int{0}); return err },
			2: func() error { return yonder.Send(ctx, world, 0, 0, make([]byte, 2<<20)) },
			3: func() error { return world.Barrier(ctx) },
			4: func() error { return a.WaitNotify(ctx, 0) },
			5: func() error { return aside.Barrier(ctx) },
		}
		if wait := waits[world.Rank()]; wait != nil {
			if err := blames("a pending call", wait(), yonder.ErrRankFailed, -1); err != nil {
				return err
			}
		}
		// A group can be shrunk again and again.
		var shrunk *yonder.Group
		for range 3 {
			if shrunk, err = shrinkTo(ctx, world, 0, 1, 2, 3, 4, 5); err != nil {
				return err
			}
		}
		for _, wait := range waits[1:] {
			if err := blames("a later call", wait(), yonder.ErrRankFailed, -1); err != nil {
				return err
			}
		}
		return shrunk.Barrier(ctx)
	})
}
