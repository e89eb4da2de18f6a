package bench

import (
	"context"

	"github.com/yonder-hpc/yonder"
)

func collectiveRows() []Row {
	return append(
		[]Row{{Name: "barrier", Twin: "barrier", Shape: pair, Path: OneWay, setup: barrier}},
		bySize(Row{Name: "allreduce", Twin: "allreduce", Shape: pair, Path: OneWay, setup: allreduce},
			8, 64, 512, 3000, oddSize, 70_000, 256*kib, mib, 4*mib)...,
	)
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
