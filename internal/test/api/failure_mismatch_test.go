package api_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
)

// A disputedCall is a collective with its description. It fails if it gets data that its own arguments do not explain.
type disputedCall struct {
	text string
	run  func(context.Context, *yonder.Group) error
}

func disputedAllreduce[T int64 | float64](n int, op yonder.Op) disputedCall {
	return disputedCall{fmt.Sprintf("allreduce of %d %T, %v", n, T(0), op), func(ctx context.Context, g *yonder.Group) error {
		if err := yonder.Allreduce(ctx, g, make([]T, n), make([]T, n), op); err != nil {
			return err
		}
		return errors.New("an allreduce succeeded, though not every member made it")
	}}
}

func disputedBroadcast(n, root int) disputedCall {
	return disputedCall{fmt.Sprintf("broadcast of %d int64, root %d", n, root), func(ctx context.Context, g *yonder.Group) error {
		data := slices.Repeat([]int64{int64(n + g.Rank())}, n)
		err := yonder.Broadcast(ctx, g, root, data)
		if err == nil && slices.ContainsFunc(data, func(x int64) bool { return x != int64(n+root) }) {
			return errors.New("a broadcast gave wrong data")
		}
		return err
	}}
}

func TestMismatchShowsBothCalls(t *testing.T) {
	sum := disputedAllreduce[int64](4, yonder.Sum)
	barrier := disputedCall{"barrier", func(ctx context.Context, g *yonder.Group) error { return g.Barrier(ctx) }}
	alloc := disputedCall{"alloc of int64", func(ctx context.Context, g *yonder.Group) error {
		return errorOf(yonder.Alloc[int64](ctx, g, 1))
	}}
	disputes := [][2]disputedCall{
		{sum, barrier},
		{sum, disputedBroadcast(4, 2)},
		{barrier, alloc},
		{sum, disputedAllreduce[int64](5, yonder.Sum)},
		{sum, disputedAllreduce[int64](0, yonder.Sum)},
		{sum, disputedAllreduce[int64](1<<17, yonder.Sum)},
		{sum, disputedAllreduce[float64](4, yonder.Sum)},
		{sum, disputedAllreduce[int64](4, yonder.Max)},
		{disputedBroadcast(4, 0), disputedBroadcast(3, 0)},
		{disputedBroadcast(4, 0), disputedBroadcast(4, 2)},
		{disputedBroadcast(1<<17, 0), disputedBroadcast(1<<17, 2)},
		{disputedBroadcast(4, 2), disputedBroadcast(4, 0)}, // Nobody sends anything.
	}
	jobtest.Run(t, 5, func(ctx context.Context, g *yonder.Group) error {
		for _, calls := range disputes {
			mine := calls[0]
			if g.Rank() == 2 {
				mine = calls[1]
			}
			err := mine.run(ctx, g)
			for err == nil { // A member that only sends may learn of it later.
				err = g.Barrier(ctx)
			}
			for _, err := range []error{err, g.Barrier(ctx)} {
				if !errors.Is(err, yonder.ErrMismatch) || !strings.Contains(err.Error(), "called "+calls[0].text) ||
					!strings.Contains(err.Error(), "rank 2 called "+calls[1].text) {
					return fmt.Errorf("%s against %s returned %q", calls[0].text, calls[1].text, fmt.Sprint(err))
				}
			}
			if g, err = g.Shrink(ctx); err != nil {
				return err
			}
		}
		return errorOf(shrinkTo(ctx, g, 0, 1, 2, 3, 4))
	})
}
