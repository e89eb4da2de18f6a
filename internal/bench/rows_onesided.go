package bench

import (
	"context"
	"slices"

	"github.com/yonder-hpc/yonder"
)

// In these rows rank 0 works on rank 1's part of an array.
const (
	target = 1
	stride = 8 // of the strided put, in words: one to each cache line
)

func oneSidedRows() []Row {
	return slices.Concat(
		[]Row{
			{Name: "put-notify", Twin: "put-notify", Shape: pair, Bytes: wordSize, Path: OneWay, setup: putNotify},
			{Name: "get", Twin: "get", Shape: pair, Bytes: wordSize, Path: Remote, setup: get},
			{Name: "start-get", Shape: pair, Bytes: wordSize, Path: Remote, setup: startGet},
			{Name: "fetch-add", Twin: "fetch-add", Shape: pair, Bytes: wordSize, Path: Remote, setup: fetchAdd},
			{Name: "put-rate", Twin: "put-rate", Shape: pair, Bytes: wordSize, setup: putRate},
		},
		bySize(Row{Name: "put", Twin: "put", Shape: pair, Path: Remote, setup: put}, 3000, 70_000, mib),
		bySize(Row{Name: "accumulate", Twin: "accumulate", Shape: pair, Path: Remote, setup: accumulate},
			oddSize, 70_000, mib),
		[]Row{{
			Name: "strided-put", Twin: "strided-put", Shape: pair, Bytes: 1024 * wordSize, Stride: stride, Path: Remote, setup: stridedPut,
		}},
	)
}

// oneSided completes a trial in which rank 0 runs and the target checks.
func oneSided[T any](g *yonder.Group, a *yonder.Array[T], t trial) trial {
	if g.Rank() == target {
		t.run = func(uint64, int) error { return nil }
	} else {
		t.check = nil
	}
	t.close = freeing(a)
	return t
}

func freeing[T any](a *yonder.Array[T]) func() error {
	return func() error {
		a.Free()
		return nil
	}
}

func putNotify(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
	a, err := yonder.Alloc[uint64](ctx, g, 1)
	if err != nil {
		return trial{}, err
	}
	rank, local, word := g.Rank(), a.Local(), make([]uint64, 1)
	return trial{operations: 2, close: freeing(a), run: func(seed uint64, n int) error {
		for i := range n {
			word[0] = pattern(seed, i)
			if rank == 0 {
				if err := a.PutNotify(ctx, 1, 0, word, 0); err != nil {
					return err
				}
			}
			if err := a.WaitNotify(ctx, 0); err != nil {
				return err
			}
			if local[0] != word[0] {
				return wrongData(0, local[0], word[0])
			}
			if rank == 1 {
				if err := a.PutNotify(ctx, 0, 0, word, 0); err != nil {
					return err
				}
			}
		}
		return nil
	}}, nil
}

func get(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
	a, err := yonder.Alloc[uint64](ctx, g, window)
	word := make([]uint64, 1)
	return oneSided(g, a, trial{
		prepare: func(seed uint64) { fill(a.Local(), seed) },
		run: func(seed uint64, n int) error {
			for i := range n {
				index := i % window
				if err := a.Get(ctx, target, index, word); err != nil {
					return err
				}
				if want := pattern(seed, index); word[0] != want {
					return wrongData(index, word[0], want)
				}
			}
			return nil
		},
	}), err
}

func startGet(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
	a, err := yonder.Alloc[uint64](ctx, g, window)
	word := make([]uint64, 1)
	return oneSided(g, a, trial{
		prepare: func(seed uint64) { fill(a.Local(), seed) },
		run: func(seed uint64, n int) error {
			for i := range n {
				index := i % window
				if _, err := a.StartGet(target, index, word).Wait(ctx); err != nil {
					return err
				}
				if want := pattern(seed, index); word[0] != want {
					return wrongData(index, word[0], want)
				}
			}
			return nil
		},
	}), err
}

func fetchAdd(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
	a, err := yonder.Alloc[uint64](ctx, g, 1)
	return oneSided(g, a, trial{
		prepare: func(seed uint64) { a.Local()[0] = seed },
		run: func(seed uint64, n int) error {
			for i := range uint64(n) {
				old, err := yonder.FetchAdd(ctx, a, target, 0, 1)
				if err != nil {
					return err
				}
				if old != seed+i {
					return wrongData(0, old, seed+i)
				}
			}
			return nil
		},
	}), err
}

func putRate(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
	a, err := yonder.Alloc[uint64](ctx, g, window)
	words := make([]uint64, window)
	return oneSided(g, a, trial{
		operations: window,
		run: func(seed uint64, n int) error {
			for i := range n {
				first := pattern(seed, i)
				for j := range window {
					words[j] = first + uint64(j)
					if err := a.Put(ctx, target, j, words[j:j+1]); err != nil {
						return err
					}
				}
				if err := a.Flush(ctx, target); err != nil {
					return err
				}
			}
			return nil
		},
		check: func(seed uint64, n int) error { return expectCounting(a.Local(), pattern(seed, n-1)) },
	}), err
}

func put(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	a, err := yonder.Alloc[uint64](ctx, g, row.words())
	src := make([]uint64, row.words())
	return oneSided(g, a, trial{
		prepare: func(seed uint64) { fill(src, seed) },
		run: func(_ uint64, n int) error {
			for range n {
				if err := a.Put(ctx, target, 0, src); err != nil {
					return err
				}
				if err := a.Flush(ctx, target); err != nil {
					return err
				}
			}
			return nil
		},
		check: func(seed uint64, _ int) error { return expectFilled(a.Local(), seed) },
	}), err
}

func accumulate(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	a, err := yonder.Alloc[float64](ctx, g, row.words())
	src := make([]float64, row.words())
	return oneSided(g, a, trial{
		prepare: func(seed uint64) {
			clear(a.Local())
			for i := range src {
				src[i] = term(seed, i)
			}
		},
		run: func(_ uint64, n int) error {
			for range n {
				if err := yonder.Accumulate(ctx, a, target, 0, 1, src); err != nil {
					return err
				}
				if err := a.Flush(ctx, target); err != nil {
					return err
				}
			}
			return nil
		},
		check: func(seed uint64, n int) error {
			return expect(a.Local(), func(i int) float64 { return float64(n) * term(seed, i) })
		},
	}), err
}

func stridedPut(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	a, err := yonder.Alloc[uint64](ctx, g, row.words()*stride)
	src := make([]uint64, row.words())
	return oneSided(g, a, trial{
		prepare: func(seed uint64) { fill(src, seed) },
		run: func(_ uint64, n int) error {
			for range n {
				if err := a.PutStrided(ctx, target, 0, src, yonder.Dim{Count: len(src), Local: 1, Remote: stride}); err != nil {
					return err
				}
				if err := a.Flush(ctx, target); err != nil {
					return err
				}
			}
			return nil
		},
		check: func(seed uint64, _ int) error {
			return expect(a.Local(), func(i int) uint64 {
				if i%stride != 0 {
					return 0
				}
				return pattern(seed, i/stride)
			})
		},
	}), err
}
