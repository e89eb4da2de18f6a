package bench

import (
	"context"
	"slices"

	"github.com/yonder-hpc/yonder"
)

func collectiveRows() []Row {
	sized := func(name string, setup func(context.Context, *yonder.Group, Row) (trial, error), sizes ...int) []Row {
		return bySize(Row{Name: name, Twin: name, Shape: pair, Path: OneWay, setup: setup}, sizes...)
	}
	usual := []int{wordSize, 64 * kib, 4 * mib}
	return slices.Concat(
		[]Row{{Name: "barrier", Twin: "barrier", Shape: pair, Path: OneWay, setup: barrier}},
		sized("allreduce", allreduce, 8, 64, 512, 3000, oddSize, 70_000, 256*kib, mib, 4*mib),
		sized("started-allreduce", startedAllreduce, wordSize),
		sized("broadcast", broadcast, usual...),
		sized("reduce", reduce, usual...),
		sized("reduce-scatter", reduceScatter, usual...),
		sized("allgather", allgather, usual...),
		sized("allgatherv", allgatherv, wordSize, mib),
		sized("alltoall", alltoall, usual...),
	)
}

// repeat is a trial's run, at the cost of an indirect call each time.
func repeat(call func() error) func(uint64, int) error {
	return func(_ uint64, n int) (err error) {
		for ; n > 0 && err == nil; n-- {
			err = call()
		}
		return err
	}
}

func barrier(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
	return trial{run: func(_ uint64, n int) error {
		for range n {
			if err := g.Barrier(ctx); err != nil {
				return err
			}
		}
		return nil
	}}, nil
}

// allreduce sums float64s. The first changes, and is checked, every time.
func allreduce(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	dst, src := make([]float64, row.words()), make([]float64, row.words())
	ranks := g.Size()
	return trial{
		prepare: func(seed uint64) {
			weight := float64(g.Rank() + 1)
			for i := range src {
				src[i] = term(seed, i) * weight
			}
		},
		run: func(_ uint64, n int) error {
			for i := range n {
				src[0] = float64(i + 1)
				if err := yonder.Allreduce(ctx, g, dst, src, yonder.Sum); err != nil {
					return err
				}
				if want := float64((i + 1) * ranks); dst[0] != want {
					return wrongData(0, dst[0], want)
				}
			}
			return nil
		},
		check: func(seed uint64, n int) error {
			return expect(dst, func(i int) float64 {
				if i == 0 {
					return float64(n * ranks)
				}
				return term(seed, i) * float64(ranks*(ranks+1)/2)
			})
		},
	}, nil
}

// summed is a trial in which dst gets the sums of src from an index on.
func summed(g *yonder.Group, dst, src []float64, from int, call func() error) trial {
	return trial{
		prepare: func(seed uint64) {
			for i := range src {
				src[i] = term(seed, i) * float64(g.Rank()+1)
			}
		},
		run: repeat(call),
		check: func(seed uint64, _ int) error {
			return expect(dst, func(i int) float64 { return term(seed, from+i) * float64(g.Size()*(g.Size()+1)/2) })
		},
	}
}

func startedAllreduce(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	dst, src := make([]float64, row.words()), make([]float64, row.words())
	return summed(g, dst, src, 0, func() error {
		_, err := yonder.StartAllreduce(g, dst, src, yonder.Sum).Wait(ctx)
		return err
	}), nil
}

// reduce and broadcast end at rank 0, whose clock counts.
func reduce(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	var dst []float64
	src := make([]float64, row.words())
	if g.Rank() == 0 {
		dst = make([]float64, row.words())
	}
	return summed(g, dst, src, 0, func() error { return yonder.Reduce(ctx, g, 0, dst, src, yonder.Sum) }), nil
}

func reduceScatter(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	dst, src := make([]float64, row.words()), make([]float64, row.words()*g.Size())
	return summed(g, dst, src, g.Rank()*len(dst), func() error { return yonder.ReduceScatter(ctx, g, dst, src, yonder.Sum) }), nil
}

func broadcast(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	data, root := make([]uint64, row.words()), g.Size()-1
	return trial{
		prepare: func(seed uint64) { fill(data, seed+uint64(root-g.Rank())) },
		run:     repeat(func() error { return yonder.Broadcast(ctx, g, root, data) }),
		check:   func(seed uint64, _ int) error { return expectFilled(data, seed) },
	}, nil
}

// gathered is a trial in which every rank gets each one's src as a part.
func gathered(g *yonder.Group, src []uint64, part func(rank int) []uint64, call func() error) trial {
	seedOf := func(seed uint64, rank int) uint64 { return seed*uint64(g.Size()) + uint64(rank) }
	return trial{
		prepare: func(seed uint64) { fill(src, seedOf(seed, g.Rank())) },
		run:     repeat(call),
		check: func(seed uint64, _ int) (err error) {
			for rank := 0; rank < g.Size() && err == nil; rank++ {
				err = expectFilled(part(rank)[:len(src)], seedOf(seed, rank))
			}
			return err
		},
	}
}

func allgather(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	dst, src := make([]uint64, row.words()*g.Size()), make([]uint64, row.words())
	return gathered(g, src, func(rank int) []uint64 { return dst[rank*len(src):] },
		func() error { return yonder.Allgather(ctx, g, dst, src) }), nil
}

func allgatherv(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	var parts [][]uint64
	src := make([]uint64, row.words())
	return gathered(g, src, func(rank int) []uint64 { return parts[rank] }, func() (err error) {
		parts, err = yonder.Allgatherv(ctx, g, src)
		return err
	}), nil
}

// alltoall sends the row's bytes to each rank.
func alltoall(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	words, ranks := row.words(), g.Size()
	dst, src := make([]uint64, words*ranks), make([]uint64, words*ranks)
	seedOf := func(seed uint64, rank int) uint64 { return seed*uint64(ranks) + uint64(rank) }
	return trial{
		prepare: func(seed uint64) { fill(src, seedOf(seed, g.Rank())) },
		run: func(_ uint64, n int) error {
			for range n {
				if err := yonder.Alltoall(ctx, g, dst, src); err != nil {
					return err
				}
			}
			return nil
		},
		check: func(seed uint64, _ int) error {
			return expect(dst, func(i int) uint64 { return pattern(seedOf(seed, i/words), g.Rank()*words+i%words) })
		},
	}, nil
}
