package bench

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/yonder-hpc/yonder"
)

const (
	bins    = 1 << 17 // on each rank
	samples = 1 << 15 // in an iteration, from each rank
	indexed = 1 << 12 // elements in one call
)

func irregularRows() []Row {
	return []Row{
		{Name: "histogram/push", Twin: "histogram-push", Shape: pair, Bytes: wordSize, setup: histogramByPush},
		{Name: "histogram/update", Twin: "indexed-update", Shape: pair, Bytes: wordSize, setup: histogramByUpdate},
		{Name: "indexed-get", Twin: "indexed-get", Shape: pair, Bytes: wordSize, setup: indexedGet},
		{Name: "call/waiting", Shape: pair, Bytes: wordSize, setup: calls(false)},
		{Name: "call/computing", Shape: pair, Bytes: wordSize, setup: calls(true)},
		{Name: "drain", Shape: pair, setup: emptyDrain},
	}
}

// sample returns a random rank of a pair, above a random bin.
func sample(seed uint64, rank, i int) uint64 {
	x := pattern(seed, rank*samples+i)
	x = (x ^ x>>32) * 0xbf58476d1ce4e5b9
	return x>>63<<32 | x>>32%bins
}

// expectHistogram takes away what n iterations should have added from the samples that count, which must leave nothing.
func expectHistogram(table []uint64, seed uint64, n int, counts func(from, i int, sample uint64) bool) error {
	for from := range 2 {
		for i := range samples {
			if s := sample(seed, from, i); counts(from, i, s) {
				table[uint32(s)] -= uint64(n)
			}
		}
	}
	return expect(table, func(int) uint64 { return 0 })
}

// histogramByPush has both ranks push to both. An operation is one item of one rank.
func histogramByPush(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
	table, items := make([]uint64, bins), make([]uint64, samples)
	box, err := yonder.NewMailbox(ctx, g, func(_ int, items []uint64) error {
		for _, item := range items {
			table[uint32(item)]++
		}
		return nil
	})
	return trial{
		operations: samples,
		prepare: func(seed uint64) {
			for i := range items {
				items[i] = sample(seed, g.Rank(), i)
			}
		},
		run: func(_ uint64, n int) error { return pushAll(ctx, g, box, items, n) },
		check: func(seed uint64, n int) error {
			return expectHistogram(table, seed, n, func(_, _ int, s uint64) bool { return int(s>>32) == g.Rank() })
		},
		close: func() error { box.Free(); return nil },
	}, err
}

func pushAll(ctx context.Context, g *yonder.Group, box *yonder.Mailbox[uint64], items []uint64, n int) error {
	for range n {
		for _, item := range items {
			if err := box.Push(ctx, int(item>>32), item); err != nil {
				return err
			}
		}
	}
	return g.Drain(ctx)
}

func fillIndexes(indexes []int, seed uint64) {
	for i := range indexes {
		indexes[i] = int(uint32(sample(seed, 0, i)))
	}
}

func histogramByUpdate(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
	a, err := yonder.Alloc[uint64](ctx, g, bins)
	indexes, ones := make([]int, indexed), slices.Repeat([]uint64{1}, indexed)
	return trial{
		operations: indexed,
		prepare:    func(seed uint64) { fillIndexes(indexes, seed) },
		run: func(_ uint64, n int) (err error) {
			for i := 0; i < n && g.Rank() != target && err == nil; i++ {
				err = errors.Join(yonder.UpdateIndexed(ctx, a, target, indexes, ones, yonder.Sum), a.Flush(ctx, target))
			}
			return err
		},
		check: func(seed uint64, n int) error {
			return expectHistogram(a.Local(), seed, n, func(from, i int, _ uint64) bool { return from == 0 && i < indexed && g.Rank() == target })
		},
		close: freeing(a),
	}, err
}

func indexedGet(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
	a, err := yonder.Alloc[uint64](ctx, g, bins)
	if g.Rank() == target {
		return trial{
			operations: indexed, close: freeing(a),
			prepare: func(seed uint64) { fill(a.Local(), seed) },
			run:     func(uint64, int) error { return nil },
		}, err
	}
	indexes, got := make([]int, indexed), make([]uint64, indexed)
	return trial{
		operations: indexed, close: freeing(a),
		prepare: func(seed uint64) { fillIndexes(indexes, seed) },
		run: func(_ uint64, n int) (err error) {
			for i := 0; i < n && err == nil; i++ {
				err = a.GetIndexed(ctx, target, indexes, got)
			}
			return err
		},
		check: func(seed uint64, _ int) error {
			return expect(got, func(i int) uint64 { return pattern(seed, indexes[i]) })
		},
	}, err
}

// calls times whole round trips, to a target that waits in a collective or computes until a call of 0 tells it to stop.
func calls(computing bool) func(context.Context, *yonder.Group, Row) (trial, error) {
	return func(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
		var stop atomic.Bool
		var step atomic.Uint64
		s, err := yonder.NewService(ctx, g, func(_ context.Context, _ int, in uint64) (uint64, error) {
			if in == 0 {
				stop.Store(true)
			}
			return in + step.Load(), nil
		})
		run := func(seed uint64, n int) (err error) {
			word := seed + 1
			for i := 0; i < n && err == nil; i++ {
				word, err = s.Call(ctx, target, word)
			}
			_, stopErr := s.Call(ctx, target, 0)
			return errors.Join(err, stopErr, expectCounting([]uint64{word}, (seed+1)*(1+uint64(n))))
		}
		if g.Rank() == target {
			run = func(uint64, int) error {
				for computing && !stop.Load() {
				}
				stop.Store(false)
				return nil
			}
		}
		return trial{prepare: func(seed uint64) { step.Store(seed + 1) }, run: run, close: func() error { s.Free(); return nil }}, err
	}
}

func emptyDrain(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
	box, err := yonder.NewMailbox(ctx, g, func(int, []uint64) error { return errors.New("nothing was pushed") })
	return trial{
		run: func(_ uint64, n int) (err error) {
			for i := 0; i < n && err == nil; i++ {
				err = g.Drain(ctx)
			}
			return err
		},
		close: func() error { box.Free(); return nil },
	}, err
}
