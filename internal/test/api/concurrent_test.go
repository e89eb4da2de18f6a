package api_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/yondertest"
)

// together runs f on n goroutines.
func together(n int, f func(i int) error) error {
	errs := make([]error, n)
	var running sync.WaitGroup
	for i := range n {
		running.Go(func() { errs[i] = f(i) })
	}
	running.Wait()
	return errors.Join(errs...)
}

type wordCall struct {
	kind           int
	operand, guess int64
}

const (
	fetchAdd = iota
	swap
	compareAndSwap
	accumulateAndFlush
)

var wordModel = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, output any) (bool, any) {
		word, call := state.(int64), input.(wordCall)
		next := word + call.operand
		if call.kind == swap || call.kind == compareAndSwap && word == call.guess {
			next = call.operand
		} else if call.kind == compareAndSwap {
			next = word
		}
		return call.kind == accumulateAndFlush || output.(int64) == word, next
	},
}

func TestAtomicsAreLinearizable(t *testing.T) {
	jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
		const ranks, goroutines, calls = 4, 2, 150
		var clock atomic.Int64
		histories := make([][]porcupine.Operation, ranks*goroutines)
		yondertest.Run(t, ranks, func(ctx context.Context, world *yonder.Group) error {
			a, err := yonder.Alloc[int64](ctx, world, 1)
			if err != nil {
				return err
			}
			return together(goroutines, func(i int) (err error) {
				client := world.Rank()*goroutines + i
				random := rand.New(rand.NewPCG(uint64(client), 0))
				var old int64
				for range calls {
					call, start := wordCall{random.IntN(4), random.Int64N(1 << 40), old}, clock.Add(1)
					switch call.kind {
					case fetchAdd:
						old, err = yonder.FetchAdd(ctx, a, 0, 0, call.operand)
					case swap:
						old, err = yonder.Swap(ctx, a, 0, 0, call.operand)
					case compareAndSwap:
						old, err = yonder.CompareAndSwap(ctx, a, 0, 0, call.guess, call.operand)
					default:
						err = errors.Join(yonder.Accumulate(ctx, a, 0, 0, 1, []int64{call.operand}), a.Flush(ctx, 0))
					}
					if err != nil {
						return err
					}
					histories[client] = append(histories[client],
						porcupine.Operation{ClientId: client, Input: call, Call: start, Output: old, Return: clock.Add(1)})
					// A call that stays open for long makes the search exponential, so keep the ranks in step.
					if i == 0 && len(histories[client])%10 == 0 {
						err = world.Barrier(ctx)
					}
				}
				return err
			})
		}, transport)
		if history := slices.Concat(histories...); !t.Failed() && !porcupine.CheckOperations(wordModel, history) {
			t.Errorf("no order of the %d calls explains their results", len(history))
		}
	})
}

func TestNarrowAtomicsWrapAndLeaveNeighbours(t *testing.T) {
	jobtest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
		a, err := yonder.Alloc[int32](ctx, world, 3)
		if err != nil {
			return err
		}
		to := (world.Rank() + 1) % 3
		v0, err0 := yonder.FetchAdd(ctx, a, to, 1, -5)
		v1, err1 := yonder.CompareAndSwap(ctx, a, to, 1, -5, math.MaxInt32)
		v2, err2 := yonder.CompareAndSwap(ctx, a, to, 1, -5, 7)
		v3, err3 := yonder.FetchAdd(ctx, a, to, 1, 1)
		v4, err4 := yonder.Swap(ctx, a, to, 1, -1)
		return errors.Join(err0, err1, err2, err3, err4, a.Sync(ctx),
			same("old values", []int32{v0, v1, v2, v3, v4}, []int32{0, -5, math.MaxInt32, math.MaxInt32, math.MinInt32}),
			same("own part", a.Local(), []int32{0, -1, 0}))
	})
}

func TestAccumulatesLoseNothing(t *testing.T) {
	const ranks, goroutines, rounds, n = 4, 3, 20, 9000
	jobtest.Run(t, ranks, func(ctx context.Context, world *yonder.Group) error {
		a, err := yonder.Alloc[complex128](ctx, world, n)
		if err != nil {
			return err
		}
		ones := slices.Repeat([]complex128{1}, n)
		err = together(goroutines, func(i int) (err error) {
			for round := 0; round < rounds && err == nil; round++ {
				if (round+i)%2 == 0 {
					err = yonder.Accumulate(ctx, a, 0, 0, 1i, ones)
				} else {
					err = yonder.AccumulateStrided(ctx, a, 0, 0, 1i, ones,
						yonder.Dim{Count: n / 3, Local: 1, Remote: 3}, yonder.Dim{Count: 3, Local: 0, Remote: 1})
				}
			}
			return err
		})
		if err = errors.Join(err, a.Sync(ctx)); err != nil || world.Rank() != 0 {
			return err
		}
		return same("sums", a.Local(), slices.Repeat([]complex128{ranks * goroutines * rounds * 1i}, n))
	})
}

func TestManyGoroutinesInPingPong(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		other := 1 - world.Rank()
		return together(32, func(tag int) (err error) {
			ball := make([]int, 1+tag*tag*20)
			for turn := 0; turn < 40 && err == nil; turn++ {
				if turn%2 == world.Rank() {
					ball[len(ball)-1] = turn + tag
					err = yonder.Send(ctx, world, other, tag, ball)
					continue
				}
				r := yonder.StartRecv(world, other, tag, ball)
				switch tag % 8 {
				case 0:
					<-r.Done()
				case 1:
					for !r.Ready() {
					}
				}
				if _, err = r.Wait(ctx); err == nil && ball[len(ball)-1] != turn+tag {
					err = fmt.Errorf("tag %d got %d at turn %d", tag, ball[len(ball)-1], turn)
				}
			}
			return err
		})
	})
}

func TestOneCollectiveAtATime(t *testing.T) {
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		var inner error
		err := yonder.AllreduceFunc(ctx, world, []int{0}, []int{1}, func(_, _ []int) { inner = world.Barrier(ctx) })
		if !errors.Is(inner, yonder.ErrInvalid) {
			return fmt.Errorf("a second collective gave %w", inner)
		}
		return err
	})
}

func TestGroupsOverlapTheirCollectives(t *testing.T) {
	jobtest.Run(t, 3, func(ctx context.Context, world *yonder.Group) (err error) {
		groups := make([]*yonder.Group, 4)
		for i := range groups {
			if groups[i], err = world.Split(ctx, 0, -i*world.Rank()); err != nil {
				return err
			}
		}
		return together(len(groups), func(i int) (err error) {
			for round := 0; round < 50 && err == nil; round++ {
				sum := []int{i + round}
				err = errors.Join(yonder.Allreduce(ctx, groups[i], sum, sum, yonder.Sum), same("sum", sum, []int{3 * (i + round)}))
			}
			return err
		})
	})
}

func TestAFreedPartIsServedUntilAllHaveFreed(t *testing.T) {
	jobtest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
		a, err := yonder.Alloc[int](ctx, world, 1)
		if err != nil {
			return err
		}
		if a.Local()[0] = 40 + world.Rank(); world.Rank() != 2 {
			a.Free()
		}
		// It would take the freed block, if that were free.
		if _, err := yonder.Alloc[int](ctx, world, 1); err != nil || world.Rank() != 2 {
			return err
		}
		got := make([]int, 2)
		return errors.Join(a.Get(ctx, 0, 0, got[:1]), a.Get(ctx, 1, 0, got[1:]), same("freed parts", got, []int{40, 41}))
	})
}

func TestAllreduceGivesEveryoneTheSameBits(t *testing.T) {
	jobtest.Run(t, 7, func(ctx context.Context, world *yonder.Group) error {
		for _, n := range []int{1, 100, 40000} {
			random := rand.New(rand.NewPCG(uint64(world.Rank()), 0))
			src, first, again := make([]float64, n), make([]float64, n), make([]float64, n)
			for i := range src {
				src[i] = random.NormFloat64() * math.Pow(10, random.Float64()*12)
			}
			copy(again, src)
			err := errors.Join(yonder.Allreduce(ctx, world, first, src, yonder.Sum), yonder.Allreduce(ctx, world, again, again, yonder.Sum))
			if err = errors.Join(err, yonder.Broadcast(ctx, world, 0, again), same("sums", first, again)); err != nil {
				return err
			}
		}
		return nil
	})
}

// A short notified put may travel inside its notification. Whatever follows it must find it done, and the target must
// store it no later than that, and count it once.
func TestShortNotifiedPutsKeepTheirOrder(t *testing.T) {
	jobtest.Run(t, 2, shortNotifiedPuts)
}

func shortNotifiedPuts(ctx context.Context, world *yonder.Group) error {
	a, err := yonder.Alloc[int64](ctx, world, 4)
	other, random := 1-world.Rank(), rand.New(rand.NewPCG(1, 2))
	for i := int64(1); i <= 3000 && err == nil; i++ {
		at, want, got := int(i%2*2), []int64{i, -i}, make([]int64, 2)
		err = a.PutNotify(ctx, other, at, want, 0)
		switch follow := random.IntN(60); follow {
		case 0:
			err = errors.Join(err, a.Get(ctx, other, at, got), same("got back", got, want))
		case 1:
			want = []int64{i, 7}
			err = errors.Join(err, a.Put(ctx, other, at+1, want[1:]), a.PutNotify(ctx, other, 0, nil, 1), a.WaitNotify(ctx, 1))
		case 2:
			want = []int64{i + 5, -i}
			err = errors.Join(err, second(yonder.FetchAdd(ctx, a, other, at, 5)), a.Sync(ctx))
		case 3:
			err = errors.Join(err, a.Sync(ctx), same("synced", a.Local()[at:at+2], want))
		}
		err = errors.Join(err, a.WaitNotify(ctx, 0), same("notified", a.Local()[at:at+2], want))
	}
	return err
}
