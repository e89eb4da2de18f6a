package api_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/yondertest"
)

// A meeting lets the ranks of a test wait for each other outside the library.
type meeting struct{ sync.WaitGroup }

func newMeeting(ranks int) *meeting {
	m := new(meeting)
	m.Add(ranks)
	return m
}

func (m *meeting) attend() {
	m.Done()
	m.Wait()
}

// afterSetUp runs body once every rank has an array, so that no mishap can spoil the allocation.
func afterSetUp(t *testing.T, ranks int, body func(context.Context, *yonder.Group, *yonder.Array[int]) error) {
	jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
		allocated := newMeeting(ranks)
		yondertest.Run(t, ranks, func(ctx context.Context, world *yonder.Group) error {
			a, err := yonder.Alloc[int](ctx, world, 4)
			if allocated.attend(); err != nil {
				return err
			}
			return body(ctx, world, a)
		}, transport)
	})
}

func errorOf[T any](_ T, err error) error { return err }

func TestDeathEndsEveryCallThatDependsOnIt(t *testing.T) {
	const victim = 3
	afterSetUp(t, 8, func(ctx context.Context, world *yonder.Group, a *yonder.Array[int]) error {
		one, me := []int{0}, world.Rank()
		if me == victim {
			time.Sleep(20 * time.Millisecond) // Most waits are asleep by then.
			yondertest.Kill(world)
			if ctx.Err() == nil {
				t.Error("Kill did not cancel the context")
			}
			return errors.New("a killed rank's result is ignored")
		}
		calls := []func() error{
			func() error { return errorOf(yonder.Recv(ctx, world, victim, 0, one)) },
			func() error { return errorOf(yonder.Recv(ctx, world, yonder.AnyRank, 0, one)) },
			func() error { return yonder.Send(ctx, world, victim, 0, make([]byte, 2<<20)) },
			func() error { return a.WaitNotify(ctx, 0) },
			func() error { return world.Barrier(ctx) },
			func() error { return errorOf(yonder.StartRecv(world, victim, 0, one).Wait(ctx)) },
			// These need not wait, and so fail only once the death is known.
			func() error { return yonder.Send(ctx, world, victim, 0, one) },
			func() error { return a.Put(ctx, victim, 0, one) },
			func() error { return a.Get(ctx, victim, 0, one) },
			func() error { return a.PutNotify(ctx, victim, 0, one, 0) },
			func() error { return a.Flush(ctx, victim) },
			func() error { return yonder.Accumulate(ctx, a, victim, 0, 1, one) },
			func() error { return errorOf(yonder.FetchAdd(ctx, a, victim, 0, 1)) },
			func() error { return a.Sync(ctx) },
			func() error { return yonder.Broadcast(ctx, world, me, one) },
			func() error { return errorOf(world.Split(ctx, 0, 0)) },
			func() error { return errorOf(yonder.Alloc[int](ctx, world, 1)) },
		}
		first := map[int]int{0: 0, 1: 1, 2: 2, 4: 3, 5: 4, 6: 5, 7: 0}[me]
		for i, call := range append(calls[first:first+1:first+1], calls...) {
			if err := blames(fmt.Sprint("call ", i), call(), yonder.ErrRankFailed, victim); err != nil {
				return err
			}
		}
		if got := world.Failed(); !slices.Equal(got, []int{victim}) {
			return fmt.Errorf("the failed ranks are %v", got)
		}

		// Calls between live ranks go on, and after AckFailed so do the waits that any of them could satisfy.
		if got := world.AckFailed(); !slices.Equal(got, []int{victim}) {
			return fmt.Errorf("the acknowledged ranks are %v", got)
		}
		next := []int{1, 2, 4, -1, 5, 6, 7, 0}[me]
		if err := cmp.Or(yonder.Send(ctx, world, next, 1, []int{next}), a.PutNotify(ctx, next, 0, []int{next}, 1),
			errorOf(yonder.Recv(ctx, world, yonder.AnyRank, 1, one)), a.WaitNotify(ctx, 1)); err != nil {
			return err
		}
		if one[0] != me || a.Local()[0] != me {
			return fmt.Errorf("got the message %d and the put %d", one[0], a.Local()[0])
		}
		return nil
	})
}

func TestWhatADeadRankDeliveredIsStillReceived(t *testing.T) {
	afterSetUp(t, 2, func(ctx context.Context, world *yonder.Group, a *yonder.Array[int]) error {
		one := []int{0}
		if world.Rank() == 1 {
			// The long message never gets beyond its announcement, and the short one must not take its place.
			yonder.StartSend(world, 0, 2, make([]int, 1<<18))
			err := cmp.Or(yonder.Send(ctx, world, 0, 2, one), yonder.Send(ctx, world, 0, 1, []int{42}),
				a.PutNotify(ctx, 0, 0, one, 0), yonder.Send(ctx, world, 0, 3, one), errorOf(yonder.Recv(ctx, world, 0, 0, one)))
			if err != nil {
				return err
			}
			yondertest.Kill(world)
			return nil
		}
		if err := cmp.Or(errorOf(yonder.Recv(ctx, world, 1, 3, one)), yonder.Send(ctx, world, 1, 0, one),
			blames("a receive", errorOf(yonder.Recv(ctx, world, 1, 0, one)), yonder.ErrRankFailed, 1),
			errorOf(yonder.Recv(ctx, world, yonder.AnyRank, 1, one)), a.WaitNotify(ctx, 0)); err != nil || one[0] != 42 {
			return errors.Join(err, fmt.Errorf("received %d", one[0]))
		}
		return cmp.Or(blames("a second wait", a.WaitNotify(ctx, 0), yonder.ErrRankFailed, 1),
			blames("the receive of a lost message", errorOf(yonder.Recv(ctx, world, 1, 2, one)), yonder.ErrRankFailed, 1))
	})
}

func TestDeathSparesOtherGroups(t *testing.T) {
	jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
		split := newMeeting(5)
		yondertest.Run(t, 5, func(ctx context.Context, world *yonder.Group) error {
			g, err := world.Split(ctx, world.Rank()%2, 0)
			switch split.attend(); {
			case err != nil:
				return err
			case world.Rank() == 4:
				yondertest.Kill(world)
				return nil
			case world.Rank()%2 == 1:
				return cmp.Or(blames("a barrier", world.Barrier(ctx), yonder.ErrRankFailed, 4), g.Barrier(ctx))
			}
			var who *yonder.RankError
			if err := g.Barrier(ctx); !errors.As(err, &who) || who.Rank != 2 || who.WorldRank != 4 {
				return fmt.Errorf("the barrier returned %q", fmt.Sprint(err))
			}
			return nil
		}, transport)
	})
}

func TestDeparture(t *testing.T) {
	afterSetUp(t, 4, func(ctx context.Context, world *yonder.Group, a *yonder.Array[int]) error {
		one, me := []int{0}, world.Rank()
		if me == 0 {
			a.Local()[0] = 42
			for to := 1; to < 4; to++ {
				if err := yonder.Send(ctx, world, to, 1, []int{to}); err != nil {
					return err
				}
			}
			return nil
		}
		calls := []func() error{
			func() error { return errorOf(yonder.Recv(ctx, world, 0, 0, one)) },
			func() error { return yonder.Send(ctx, world, 0, 0, make([]byte, 2<<20)) },
			func() error { return yonder.Broadcast(ctx, world, 0, one) },
		}
		for i := range calls {
			if err := blames(fmt.Sprint("call ", i), calls[(i+me)%3](), yonder.ErrRankLeft, 0); err != nil {
				return err
			}
		}
		// Its last message and its array are still there, and it has not failed.
		if _, err := yonder.Recv(ctx, world, 0, 1, one); err != nil || one[0] != me {
			return errors.Join(err, fmt.Errorf("received %d", one[0]))
		}
		if err := a.Get(ctx, 0, 0, one); err != nil || one[0] != 42 || len(world.Failed()) > 0 {
			return errors.Join(err, fmt.Errorf("got %d, and %v have failed", one[0], world.Failed()))
		}
		// Waits that any member could satisfy go on until the last has closed.
		switch me {
		case 1:
			return nil
		case 2:
			return cmp.Or(errorOf(yonder.Recv(ctx, world, 3, 2, one)), yonder.Send(ctx, world, 3, 2, one))
		}
		if err := cmp.Or(yonder.Send(ctx, world, 2, 2, one), errorOf(yonder.Recv(ctx, world, yonder.AnyRank, 2, one))); err != nil {
			return err
		}
		for _, err := range []error{errorOf(yonder.Recv(ctx, world, yonder.AnyRank, 2, one)), a.WaitNotify(ctx, 0)} {
			if !errors.Is(err, yonder.ErrRankLeft) {
				return fmt.Errorf("with everyone gone, a wait returned %q", fmt.Sprint(err))
			}
		}
		return nil
	})
}

func TestGivingUpOnCloseIsADeath(t *testing.T) {
	afterSetUp(t, 2, func(ctx context.Context, world *yonder.Group, a *yonder.Array[int]) error {
		if world.Rank() == 0 {
			return blames("a receive", errorOf(yonder.Recv(ctx, world, 1, 0, []int{0})), yonder.ErrRankFailed, 1)
		}
		ended, cancel := context.WithCancel(ctx)
		cancel()
		if err := world.Job().Close(ended); !errors.Is(err, context.Canceled) {
			return fmt.Errorf("closing returned %q", fmt.Sprint(err))
		}
		return nil
	})
}
