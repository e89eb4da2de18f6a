package api_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/yondertest"
)

// nap now and then sleeps long enough for the waiters to park and the lanes to arm.
func nap(random *rand.Rand) {
	if random.IntN(8) == 0 {
		time.Sleep(time.Duration(random.IntN(6000)) * time.Microsecond)
	}
}

// withRandomTimeouts repeats call under random timeouts until one lets it finish. The last attempt has none, so that a lost
// wake-up is a hang.
func withRandomTimeouts(ctx context.Context, random *rand.Rand, call func(context.Context) error) error {
	nap(random)
	for range random.IntN(4) {
		brief, cancel := context.WithTimeout(ctx, time.Microsecond<<random.IntN(12))
		err := call(brief)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
	return call(ctx)
}

func stressMessage(tag, turn int) []int {
	return slices.Repeat([]int{tag<<16 | turn}, []int{1, 3, 200, 5000, 40000}[(tag+turn)%5])
}

func TestCancelledCallsLoseAndRepeatNothing(t *testing.T) {
	const ranks, streams, turns = 3, 4, 25
	jobtest.Run(t, ranks, func(ctx context.Context, world *yonder.Group) error {
		a, err := yonder.Alloc[int](ctx, world, streams*turns)
		if err != nil {
			return err
		}
		next, previous := (world.Rank()+1)%ranks, (world.Rank()+ranks-1)%ranks
		return together(4*streams, func(i int) (err error) {
			random, tag := rand.New(rand.NewPCG(uint64(world.Rank()), uint64(i))), i/4
			into := make([]int, 40000)
			for turn := 0; turn < turns && err == nil; turn++ {
				want, index := stressMessage(tag, turn), tag*turns+turn
				switch i % 4 {
				case 0:
					err = withRandomTimeouts(ctx, random, func(ctx context.Context) error { return yonder.Send(ctx, world, next, tag, want) })
				case 1:
					err = withRandomTimeouts(ctx, random, func(ctx context.Context) error {
						st, err := yonder.Recv(ctx, world, previous, tag, into)
						if err != nil {
							return err
						}
						return same("message", into[:st.Count], want)
					})
				case 2:
					nap(random)
					err = a.PutNotify(ctx, next, index, []int{index + 1}, tag)
				default:
					err = withRandomTimeouts(ctx, random, func(ctx context.Context) error { return a.WaitNotify(ctx, tag) })
					err = errors.Join(err, same("notified word", a.Local()[index:index+1], []int{index + 1}))
				}
			}
			return err
		})
	})
}

// untilClosed repeats each call on a goroutine of its own while end runs, after which each must fail with one of the
// allowed errors.
func untilClosed(random *rand.Rand, end func() error, calls []func() error, allowed ...error) error {
	pause := time.Duration(random.IntN(4000)) * time.Microsecond
	return together(len(calls)+1, func(i int) (err error) {
		if i == len(calls) {
			time.Sleep(pause)
			return end()
		}
		for n := 1; err == nil; n++ {
			if err = calls[i](); n%16 == 0 {
				time.Sleep(10 * time.Microsecond)
			}
		}
		if slices.ContainsFunc(allowed, func(want error) bool { return errors.Is(err, want) }) {
			return nil
		}
		return fmt.Errorf("call %d: %w", i, err)
	})
}

// stressLength gives an array a mapping of its own, so that a late access faults.
const stressLength = 80000

func arrayCalls(ctx context.Context, a *yonder.Array[int], rank int) []func() error {
	long, word := make([]int, stressLength/4), []int{0}
	got := slices.Clone(long)
	return []func() error{
		func() error { return a.Put(ctx, rank, stressLength/4, long) },
		func() error { return a.Get(ctx, rank, stressLength/2, got) },
		func() error { return second(yonder.FetchAdd(ctx, a, rank, 0, 1)) },
		func() error { return errors.Join(a.PutNotify(ctx, rank, 1, word, 0), a.Flush(ctx, rank)) },
		func() error { return a.WaitNotify(ctx, 0) },
		func() error { return a.WaitNotify(ctx, 1) },
	}
}

func TestFreeAndCloseRaceWithCalls(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		yondertest.AllowLeftovers(world)
		random, other := rand.New(rand.NewPCG(uint64(world.Rank()), 1)), 1-world.Rank()
		for round := 0; ; round++ {
			a, err := yonder.Alloc[int](ctx, world, stressLength)
			if err != nil {
				return err
			}
			calls := arrayCalls(ctx, a, other)
			if round < 5 {
				if err := untilClosed(random, func() error { a.Free(); return nil }, calls, yonder.ErrClosed); err != nil {
					return err
				}
				continue
			}
			long, into := make([]int, 40000), make([]int, 40000)
			calls = append(calls,
				func() error { return yonder.Send(ctx, world, other, 0, long) },
				func() error { return second(yonder.Recv(ctx, world, other, 0, into)) },
				func() error { return world.Barrier(ctx) },
				func() error {
					r := yonder.StartRecv(world, yonder.AnyRank, 1, []int{0})
					<-r.Done()
					return second(r.Wait(ctx))
				})
			return untilClosed(random, func() error { return world.Job().Close(ctx) }, calls, yonder.ErrClosed, yonder.ErrRankLeft)
		}
	})
}

// A rank that has closed cannot tell a peer's death from an end whose last frames it missed.
func TestACallThatOutlastsCloseBlamesNobody(t *testing.T) {
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		var e expectations
		if world.Rank() == 0 {
			_, _ = yonder.Recv(ctx, world, 1, 1, []int{}) // until the other has left
			yondertest.Kill(world)
			return nil
		}
		send := yonder.StartSend(world, 0, 0, make([]int, 300000))
		e.is(nil, "close", world.Job().Close(ctx))
		e.is(yonder.ErrClosed, "send", second(send.Wait(ctx)))
		return e.err()
	})
}
