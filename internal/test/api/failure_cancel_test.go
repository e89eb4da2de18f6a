package api_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
)

// impatiently repeats a call, with ever more time, until it returns something other than the context's error.
func impatiently(ctx context.Context, call func(context.Context) error) error {
	for limit := 10 * time.Microsecond; ; limit *= 2 {
		brief, cancel := context.WithTimeout(ctx, rand.N(limit))
		err := call(brief)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}

func TestCancellingLosesAndRepeatsNothing(t *testing.T) {
	const rounds = 60
	afterSetUp(t, 2, func(ctx context.Context, world *yonder.Group, a *yonder.Array[int]) error {
		for round := range rounds {
			want := slices.Repeat([]int{round}, []int{1, 3000, 15000, 200000}[round%4])
			if world.Rank() == 0 {
				if err := cmp.Or(impatiently(ctx, func(ctx context.Context) error {
					data := slices.Clone(want)
					defer clear(data)
					return yonder.Send(ctx, world, 1, 0, data)
				}), a.PutNotify(ctx, 1, 0, nil, 0)); err != nil {
					return err
				}
				continue
			}
			var got []int
			if err := cmp.Or(impatiently(ctx, func(ctx context.Context) error {
				clear(got)
				got = make([]int, len(want))
				return errorOf(yonder.Recv(ctx, world, 0, 0, got))
			}), impatiently(ctx, func(ctx context.Context) error { return a.WaitNotify(ctx, 0) })); err != nil {
				return err
			}
			if !slices.Equal(got, want) {
				return fmt.Errorf("message %d is wrong", round)
			}
		}
		if world.Rank() == 0 {
			return nil
		}
		return cmp.Or(blames("a receive too many", errorOf(yonder.Recv(ctx, world, 0, 0, []int{0})), yonder.ErrRankLeft, 0),
			blames("a wait too many", a.WaitNotify(ctx, 0), yonder.ErrRankLeft, 0))
	})
}

func TestCancelledCollectiveBreaksTheGroupUntilShrink(t *testing.T) {
	afterSetUp(t, 4, func(ctx context.Context, world *yonder.Group, _ *yonder.Array[int]) error {
		one := []int{0}
		if world.Rank() == 2 {
			brief, cancel := context.WithTimeout(ctx, 5*time.Millisecond)
			defer cancel()
			if err := world.Barrier(brief); !errors.Is(err, context.DeadlineExceeded) {
				return fmt.Errorf("the barrier returned %q", fmt.Sprint(err))
			}
			// Messages still work.
			if err := yonder.Send(ctx, world, 3, 0, one); err != nil {
				return err
			}
		} else if world.Rank() == 3 {
			if _, err := yonder.Recv(ctx, world, 2, 0, one); err != nil {
				return err
			}
		}
		var err error
		for err == nil {
			err = world.Barrier(ctx)
		}
		if !errors.Is(err, yonder.ErrClosed) || !strings.Contains(err.Error(), "rank 2 cancelled") {
			return err
		}
		if world.Rank() == 3 {
			err = yonder.Send(ctx, world, 0, 1, one)
		} else {
			// Rank 0 is the first to shrink, and not before rank 3 has had its message.
			err = errorOf(yonder.Recv(ctx, world, 3, 1, one))
		}
		if err != nil && !errors.Is(err, yonder.ErrRankFailed) {
			return err
		}
		return errorOf(shrinkTo(ctx, world, 0, 1, 2, 3))
	})
}

func TestCancelledShrinkCanBeTakenUpAgain(t *testing.T) {
	jobtest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
		time.Sleep(time.Duration(world.Rank()) * 5 * time.Millisecond)
		var shrunk *yonder.Group
		if err := impatiently(ctx, func(ctx context.Context) (err error) {
			shrunk, err = world.Shrink(ctx)
			return err
		}); err != nil {
			return err
		}
		if shrunk.Size() != 3 {
			return fmt.Errorf("%d ranks are left", shrunk.Size())
		}
		if err := shrunk.Barrier(ctx); err != nil {
			return err
		}
		if world.Free(); !errors.Is(errorOf(world.Shrink(ctx)), yonder.ErrClosed) {
			return errors.New("a freed group was shrunk")
		}
		return nil
	})
}
