package bench

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder"
)

// In these rows the target computes and never calls the library, on one goroutine or on as many as it has Ps.
func computingRows() []Row {
	row := func(name string, add adder, everyP bool) Row {
		return Row{Name: "computing/" + name, Shape: pair, Bytes: wordSize, Path: Remote, setup: whileComputing(add, everyP)}
	}
	return []Row{
		row("get", putThenGet, false), row("accumulate", accumulateOne, false), row("fetch-add", fetchAddOne, false),
		row("every-p", fetchAddOne, true),
	}
}

// An adder takes the target's first word from old to old+1, in one round trip.
type adder func(ctx context.Context, a *yonder.Array[uint64], old uint64, word []uint64) error

func putThenGet(ctx context.Context, a *yonder.Array[uint64], old uint64, word []uint64) error {
	word[0] = old + 1
	if err := errors.Join(a.Put(ctx, target, 0, word), a.Get(ctx, target, 0, word)); err != nil {
		return err
	}
	return expectCounting(word, old+1)
}

func accumulateOne(ctx context.Context, a *yonder.Array[uint64], _ uint64, word []uint64) error {
	word[0] = 1
	return errors.Join(yonder.Accumulate(ctx, a, target, 0, 1, word), a.Flush(ctx, target))
}

func fetchAddOne(ctx context.Context, a *yonder.Array[uint64], old uint64, word []uint64) (err error) {
	if word[0], err = yonder.FetchAdd(ctx, a, target, 0, 1); err != nil {
		return err
	}
	return expectCounting(word, old)
}

func whileComputing(add adder, everyP bool) func(context.Context, *yonder.Group, Row) (trial, error) {
	return func(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
		a, err := yonder.Alloc[uint64](ctx, g, 2) // the word, and a flag that ends the batch
		if err != nil {
			return trial{}, err
		}
		local, word := a.Local(), make([]uint64, 1)
		if g.Rank() != target {
			return trial{close: freeing(a), run: func(seed uint64, n int) error {
				var err error
				for i := uint64(0); i < uint64(n) && err == nil; i++ {
					err = add(ctx, a, seed+i, word)
				}
				_, stopErr := yonder.Swap(context.WithoutCancel(ctx), a, target, 1, 1)
				return errors.Join(err, stopErr)
			}}, nil
		}
		goroutines := 1
		if everyP {
			goroutines = runtime.GOMAXPROCS(0)
		}
		return trial{
			close:   freeing(a),
			prepare: func(seed uint64) { local[0], local[1] = seed, 0 },
			run: func(uint64, int) error {
				var computing sync.WaitGroup
				for range goroutines {
					computing.Go(func() {
						for atomic.LoadUint64(&local[1]) == 0 {
						}
					})
				}
				computing.Wait()
				return nil
			},
			check: func(seed uint64, n int) error { return expectCounting(local[:1], seed+uint64(n)) },
		}, nil
	}
}
