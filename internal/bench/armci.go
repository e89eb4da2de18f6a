package bench

import (
	"context"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/armci"
)

// Each of these but the last does the work of the row that has its name without the prefix.
func armciRows() []Row {
	return []Row{
		{Name: "armci/get", Shape: pair, Bytes: wordSize, Path: Remote, setup: withARMCI(armciGet)},
		{Name: "armci/fetch-add", Shape: pair, Bytes: wordSize, Path: Remote, setup: withARMCI(armciFetchAdd)},
		{Name: "armci/put-rate", Shape: pair, Bytes: wordSize, setup: withARMCI(armciPutRate)},
		{Name: "armci/put/" + sizeName(3000), Shape: pair, Bytes: 3000, Path: Remote, setup: withARMCI(armciPut)},
		{Name: "armci/accumulate/" + sizeName(oddSize), Shape: pair, Bytes: oddSize, Path: Remote, setup: withARMCI(armciAccumulate)},
		{Name: "armci/strided-put", Shape: pair, Bytes: 1024 * wordSize, Stride: stride, Path: Remote, setup: withARMCI(armciStridedPut)},
		{Name: "armci/lock-unlock", Shape: pair, setup: withARMCI(armciLock)},
	}
}

// withARMCI completes a trial in which rank 0 runs and the target checks.
func withARMCI(setup func(context.Context, *armci.Runtime, Row) (trial, error)) func(context.Context, *yonder.Group, Row) (trial, error) {
	return func(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
		rt, err := armci.Init(ctx, g.Job())
		if err != nil {
			return trial{}, err
		}
		t, err := setup(ctx, rt, row)
		if err != nil {
			rt.Cleanup()
			return trial{}, err
		}
		if g.Rank() == target {
			t.run = func(uint64, int) error { return nil }
		} else {
			t.check = nil
		}
		t.close = func() error {
			rt.Cleanup()
			return nil
		}
		return t, nil
	}
}

func armciGet(ctx context.Context, rt *armci.Runtime, _ Row) (trial, error) {
	a, err := armci.Malloc[uint64](ctx, rt.World(), window)
	word := make([]uint64, 1)
	return trial{
		prepare: func(seed uint64) { fill(a.Local(), seed) },
		run: func(seed uint64, n int) error {
			p := a.At(target)
			for i := range n {
				index := i % window
				if err := armci.Get(ctx, p.Add(index), word); err != nil {
					return err
				}
				if want := pattern(seed, index); word[0] != want {
					return wrongData(index, word[0], want)
				}
			}
			return nil
		},
	}, err
}

func armciFetchAdd(ctx context.Context, rt *armci.Runtime, _ Row) (trial, error) {
	a, err := armci.Malloc[uint64](ctx, rt.World(), 1)
	return trial{
		prepare: func(seed uint64) { a.Local()[0] = seed },
		run: func(seed uint64, n int) error {
			p := a.At(target)
			for i := range uint64(n) {
				old, err := armci.FetchAdd(ctx, p, 1)
				if err != nil {
					return err
				}
				if old != seed+i {
					return wrongData(0, old, seed+i)
				}
			}
			return nil
		},
	}, err
}

func armciPutRate(ctx context.Context, rt *armci.Runtime, _ Row) (trial, error) {
	a, err := armci.Malloc[uint64](ctx, rt.World(), window)
	words := make([]uint64, window)
	return trial{
		operations: window,
		run: func(seed uint64, n int) error {
			p := a.At(target)
			for i := range n {
				first := pattern(seed, i)
				for j := range window {
					words[j] = first + uint64(j)
					if err := armci.Put(ctx, words[j:j+1], p.Add(j)); err != nil {
						return err
					}
				}
				if err := rt.Fence(ctx, target); err != nil {
					return err
				}
			}
			return nil
		},
		check: func(seed uint64, n int) error { return expectCounting(a.Local(), pattern(seed, n-1)) },
	}, err
}

// fenced runs a write and a fence. The indirect call counts against ARMCI.
func fenced(ctx context.Context, rt *armci.Runtime, write func() error) func(uint64, int) error {
	return func(_ uint64, n int) error {
		for range n {
			if err := write(); err != nil {
				return err
			}
			if err := rt.Fence(ctx, target); err != nil {
				return err
			}
		}
		return nil
	}
}

func armciPut(ctx context.Context, rt *armci.Runtime, row Row) (trial, error) {
	a, err := armci.Malloc[uint64](ctx, rt.World(), row.words())
	src := make([]uint64, row.words())
	return trial{
		prepare: func(seed uint64) { fill(src, seed) },
		run:     fenced(ctx, rt, func() error { return armci.Put(ctx, src, a.At(target)) }),
		check:   func(seed uint64, _ int) error { return expectFilled(a.Local(), seed) },
	}, err
}

func armciAccumulate(ctx context.Context, rt *armci.Runtime, row Row) (trial, error) {
	a, err := armci.Malloc[float64](ctx, rt.World(), row.words())
	src := make([]float64, row.words())
	return trial{
		prepare: func(seed uint64) {
			clear(a.Local())
			for i := range src {
				src[i] = term(seed, i)
			}
		},
		run: fenced(ctx, rt, func() error { return armci.Acc(ctx, 1, src, a.At(target)) }),
		check: func(seed uint64, n int) error {
			return expect(a.Local(), func(i int) float64 { return float64(n) * term(seed, i) })
		},
	}, err
}

func armciStridedPut(ctx context.Context, rt *armci.Runtime, row Row) (trial, error) {
	a, err := armci.Malloc[uint64](ctx, rt.World(), row.words()*stride)
	src := make([]uint64, row.words())
	return trial{
		prepare: func(seed uint64) { fill(src, seed) },
		run: fenced(ctx, rt, func() error {
			return armci.PutS(ctx, src, []int{1}, a.At(target), []int{stride}, []int{1, len(src)})
		}),
		check: func(seed uint64, _ int) error {
			return expect(a.Local(), func(i int) uint64 {
				if i%stride != 0 {
					return 0
				}
				return pattern(seed, i/stride)
			})
		},
	}, err
}

func armciLock(ctx context.Context, rt *armci.Runtime, _ Row) (trial, error) {
	return trial{run: func(_ uint64, n int) error {
		for range n {
			if err := rt.Lock(ctx, 0, target); err != nil {
				return err
			}
			if err := rt.Unlock(ctx, 0, target); err != nil {
				return err
			}
		}
		return nil
	}}, rt.CreateMutexes(ctx, 1)
}
