package grid_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/grid"
	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/yondertest"
)

// each visits the indexes of a patch in row-major order.
func each(lo, hi []int, visit func(index []int)) {
	index := make([]int, len(lo))
	var from func(d int)
	from = func(d int) {
		if d == len(lo) {
			visit(index)
			return
		}
		for index[d] = lo[d]; index[d] < hi[d]; index[d]++ {
			from(d + 1)
		}
	}
	from(0)
}

// A model is a plain serial array, of which every rank keeps its own copy.
type model struct {
	shape, periodic []int
	ghosts          int
	corners         bool
	cells           []int
}

func (m *model) at(index []int) *int {
	flat := 0
	for d, i := range index {
		flat = flat*m.shape[d] + i
	}
	return &m.cells[flat]
}

func (m *model) drawPatch(r *rand.Rand) (lo, hi []int, cells []*int) {
	for _, n := range m.shape {
		a, b := r.IntN(n+1), r.IntN(n+1)
		if r.IntN(8) > 0 {
			a, b = min(a, b, max(n-1, 0)), min(max(a, b)+1, n)
		}
		lo, hi = append(lo, min(a, b)), append(hi, max(a, b))
	}
	each(lo, hi, func(index []int) { cells = append(cells, m.at(index)) })
	return lo, hi, cells
}

func drawModel(r *rand.Rand, ranks int) (*model, []grid.Option) {
	dims := []int{1, 1, 2, 2, 2, 3, 3, 4, 8}[r.IntN(9)]
	m := &model{ghosts: r.IntN(2 + 6/dims), corners: r.IntN(2) == 0}
	blocks, cells := make([]int, dims), 1
	for d := range dims {
		m.shape = append(m.shape, min(r.IntN(30), 1)*(1+r.IntN(24/dims-1)))
		if cells *= m.shape[d]; r.IntN(2) == 0 {
			m.periodic = append(m.periodic, d)
		}
	}
	if r.IntN(3) == 0 {
		blocks[r.IntN(dims)] = ranks
	}
	m.cells = make([]int, cells)
	opts := []grid.Option{grid.WithBlocks(blocks...), grid.WithGhosts(m.ghosts), grid.WithPeriodic(m.periodic...)}
	if !m.corners {
		opts = append(opts, grid.WithoutCorners())
	}
	return m, opts
}

// eachLocal visits a rank's cells and ghosts, with the model's cell that each mirrors, or nil if it is the program's.
func (m *model) eachLocal(a *grid.Array[int], rank int, visit func(cell, mirrored *int, ghost bool)) {
	lo, hi := a.Block(rank)
	data, strides := a.Local()
	from, to, wrapped := slices.Clone(lo), slices.Clone(hi), make([]int, len(lo))
	for d := range lo {
		from[d], to[d] = lo[d]-m.ghosts, hi[d]+m.ghosts
	}
	each(from, to, func(index []int) {
		at, outside, exists := 0, 0, true
		for d, i := range index {
			if at += (i - from[d]) * strides[d]; i < lo[d] || i >= hi[d] {
				outside++
			}
			if n := m.shape[d]; n > 0 && slices.Contains(m.periodic, d) {
				i = (i%n + n) % n
			}
			wrapped[d], exists = i, exists && i >= 0 && i < m.shape[d]
		}
		if exists && (m.corners || outside < 2) {
			visit(&data[at], m.at(wrapped), outside > 0)
		} else {
			visit(&data[at], nil, true)
		}
	})
}

func play(ctx context.Context, g *yonder.Group, seed uint64, file string) (err error) {
	r, me := rand.New(rand.NewPCG(seed, uint64(g.Size()))), g.Rank()
	m, opts := drawModel(r, g.Size())
	a, err := grid.New[int](ctx, g, m.shape, opts...)
	if err != nil {
		return err
	}
	defer a.Free()
	check := func(e error) {
		if e != nil && err == nil {
			err = fmt.Errorf("shape %v, ghosts %d, corners %t, periodic %v: %w", m.shape, m.ghosts, m.corners, m.periodic, e)
		}
	}
	owned := 0
	for rank := range g.Size() {
		lo, hi := a.Block(rank)
		each(lo, hi, func(index []int) {
			if owned++; a.Owner(index...) != rank {
				check(fmt.Errorf("%v is in block %d, but its owner is %d", index, rank, a.Owner(index...)))
			}
		})
	}
	if owned != len(m.cells) {
		check(fmt.Errorf("the blocks hold %d cells", owned))
	}

	// Nothing but the updates themselves keeps the ranks in step here.
	const boundary = -7
	for round := range 4 {
		for i := range m.cells {
			m.cells[i] = r.IntN(1000)
		}
		m.eachLocal(a, me, func(cell, mirrored *int, ghost bool) {
			if *cell = boundary; !ghost {
				*cell = *mirrored
			}
		})
		if (round+me)%2 == 0 {
			check(a.UpdateGhosts(ctx))
		} else {
			check(errors.Join(a.StartGhosts(ctx), a.WaitGhosts(ctx)))
		}
		m.eachLocal(a, me, func(cell, mirrored *int, _ bool) {
			if mirrored == nil && *cell != boundary || mirrored != nil && *cell != *mirrored {
				check(fmt.Errorf("update %d left a wrong cell", round))
			}
		})
	}

	for range 2 {
		check(a.Sync(ctx))
		lo, hi, cells := m.drawPatch(r)
		values := r.Perm(len(cells))
		if r.IntN(g.Size()) == me {
			check(a.Put(ctx, lo, hi, values))
		}
		for i, cell := range cells {
			*cell = values[i]
		}
		check(a.Sync(ctx))
		lo, hi, cells = m.drawPatch(r)
		values = r.Perm(len(cells))
		check(errors.Join(grid.Accumulate(ctx, a, lo, hi, me+1, values), a.Sync(ctx)))
		for i, cell := range cells {
			*cell += values[i] * g.Size() * (g.Size() + 1) / 2
		}
		lo, hi, cells = m.drawPatch(rand.New(rand.NewPCG(r.Uint64(), uint64(me))))
		values = make([]int, len(cells))
		if check(a.Get(ctx, lo, hi, values)); !slices.EqualFunc(values, cells, func(v int, cell *int) bool { return v == *cell }) {
			check(fmt.Errorf("the patch %v to %v is wrong", lo, hi))
		}
	}

	if seed%4 != 0 {
		return err
	}
	check(grid.Save(ctx, a, file))
	loaded, loadErr := grid.Load[int](ctx, g, file)
	if check(loadErr); loadErr == nil {
		defer loaded.Free()
		all := make([]int, len(m.cells))
		if check(loaded.Get(ctx, make([]int, len(m.shape)), loaded.Shape(), all)); !slices.Equal(all, m.cells) {
			check(errors.New("the file came back different"))
		}
	}
	return err
}

func TestAgainstASerialArray(t *testing.T) {
	for _, ranks := range []int{1, 2, 5, 6, 7, 17} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			first := uint64(0)
			jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
				if ranks > 5 && strings.HasSuffix(t.Name(), "ofi") {
					testenv.Long(t)
				}
				file, seeds := t.TempDir()+"/a.npy", uint64(2+testenv.Scale(16, 120)/ranks)
				yondertest.Run(t, ranks, func(ctx context.Context, g *yonder.Group) error {
					for seed := first; seed < first+seeds; seed++ {
						if err := play(ctx, g, seed, file); err != nil {
							return fmt.Errorf("seed %d: %w", seed, err)
						}
					}
					return nil
				}, transport)
				first += seeds
			})
		})
	}
}

func TestFacesOfSeveralSlabs(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, g *yonder.Group) error {
		m := &model{shape: []int{50, 45, 4}, periodic: []int{2}, ghosts: 1, corners: true, cells: rand.New(rand.NewPCG(1, 1)).Perm(9000)}
		a, err := grid.New[int](ctx, g, m.shape, grid.WithBlocks(1, 1, 2), grid.WithGhosts(1), grid.WithPeriodic(2))
		if err != nil {
			return err
		}
		if g.Rank() == 0 {
			err = a.Put(ctx, []int{0, 0, 0}, m.shape, m.cells)
		}
		err = errors.Join(err, a.Sync(ctx), a.UpdateGhosts(ctx))
		m.eachLocal(a, g.Rank(), func(cell, mirrored *int, _ bool) {
			if mirrored != nil && *cell != *mirrored {
				err = errors.New("a wrong cell")
			}
		})
		return err
	})
}

func TestBlocksHaveTheLeastSurface(t *testing.T) {
	yondertest.Run(t, 12, func(ctx context.Context, g *yonder.Group) error {
		for _, c := range []struct{ shape, blocks, want []int }{
			{[]int{12, 12, 12}, []int{0, 0, 0}, []int{4, 6, 6}},
			{[]int{12, 1200}, []int{0, 0}, []int{12, 100}},
			{[]int{12, 12, 12}, []int{1, 0, 0}, []int{12, 3, 4}},
			{[]int{2, 6}, []int{0, 0}, []int{1, 1}},
		} {
			a, err := grid.New[byte](ctx, g, c.shape, grid.WithBlocks(c.blocks...))
			if err != nil {
				return err
			}
			if _, hi := a.Block(0); !slices.Equal(hi, c.want) {
				return fmt.Errorf("%v has blocks of %v", c, hi)
			}
		}
		return nil
	})
}

func wantError(err, cause error, words ...string) error {
	if !errors.Is(err, cause) || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(err.Error(), w) }) {
		return fmt.Errorf("got %q, want %w with %q", fmt.Sprint(err), cause, words)
	}
	return nil
}

func TestBadArguments(t *testing.T) {
	yondertest.Run(t, 2, func(ctx context.Context, g *yonder.Group) error {
		create := func(shape []int, opts ...grid.Option) error {
			_, err := grid.New[int](ctx, g, shape, opts...)
			return err
		}
		square := []int{4, 4}
		a, err := grid.New[int](ctx, g, square, grid.WithGhosts(1))
		if err != nil {
			return err
		}
		ones := slices.Repeat([]int{1}, 20)
		errs := []error{
			wantError(create(nil), yonder.ErrInvalid, "0 dimensions"),
			wantError(create(ones[:9]), yonder.ErrInvalid, "9 dimensions"),
			wantError(create([]int{-g.Rank()}), yonder.ErrInvalid, "negative"),
			wantError(create([]int{4 + g.Rank()}), yonder.ErrMismatch, "[4]", "[5]"),
			wantError(create(square, grid.WithBlocks(3, 0)), yonder.ErrInvalid, "2 ranks"),
			wantError(create(square, grid.WithBlocks(2)), yonder.ErrInvalid, "2 dimensions"),
			wantError(create(square, grid.WithPeriodic(2)), yonder.ErrInvalid, "periodic"),
			wantError(create(square, grid.WithGhosts(-1)), yonder.ErrInvalid, "ghosts"),
			wantError(create(square, grid.WithGhosts(math.MaxInt)), yonder.ErrNoMemory),
			wantError(create([]int{1 << 32, 1 << 32}), yonder.ErrNoMemory),
			wantError(create([]int{1 << 25, 1 << 25}), yonder.ErrNoMemory),
			wantError(a.Put(ctx, []int{0, 0}, []int{5, 4}, ones), yonder.ErrBounds, "dimension 0"),
			wantError(a.Put(ctx, []int{0, 0}, square, ones[:15]), yonder.ErrInvalid, "16", "15"),
			wantError(a.Put(ctx, []int{0}, []int{4}, ones[:4]), yonder.ErrInvalid, "2 dimensions"),
			wantError(a.Get(ctx, []int{2, 2}, []int{1, 1}, ones[:1]), yonder.ErrInvalid, "ends before"),
			wantError(a.WaitGhosts(ctx), yonder.ErrInvalid),
			a.StartGhosts(ctx), wantError(a.StartGhosts(ctx), yonder.ErrInvalid), a.WaitGhosts(ctx), a.Sync(ctx),
		}
		data, _ := a.Local()
		if lo, _ := a.Block(2); slices.Max(data) != 0 || lo != nil || a.Owner(4, 0) != -1 || a.Owner(0) != -1 {
			errs = append(errs, errors.New("a refused call wrote, or a bad rank or index got an answer"))
		}
		a.Free()
		return errors.Join(append(errs,
			wantError(a.UpdateGhosts(ctx), yonder.ErrClosed), wantError(a.Get(ctx, square, square, nil), yonder.ErrClosed))...)
	})
}

// The ranks that are no neighbours of the culprit must hear of it too, while those between are still running.
func TestAFailedUpdateStopsEveryMember(t *testing.T) {
	for _, cause := range []error{yonder.ErrRankFailed, yonder.ErrClosed} {
		jobtest.Run(t, 4, func(ctx context.Context, g *yonder.Group) error {
			a, err := grid.New[int](ctx, g, []int{8}, grid.WithGhosts(1))
			if err != nil {
				return err
			}
			defer a.Free()
			rest, err := g.Split(ctx, min(g.Rank(), 1), 0)
			for range 3 { // by when the furthest rank is out of the split
				err = errors.Join(err, a.UpdateGhosts(ctx))
			}
			if g.Rank() == 0 && errors.Is(cause, yonder.ErrRankFailed) {
				yondertest.Kill(g)
				return nil
			} else if g.Rank() == 0 {
				ended, cancel := context.WithCancel(ctx)
				cancel()
				return errors.Join(err, wantError(a.UpdateGhosts(ended), context.Canceled), g.Barrier(ctx))
			}
			for err == nil {
				err = a.UpdateGhosts(ctx)
			}
			if errors.Is(cause, yonder.ErrClosed) {
				return errors.Join(wantError(err, cause), g.Barrier(ctx))
			}
			return errors.Join(wantError(err, cause, "rank 0"), rest.Barrier(ctx))
		})
	}
}

func TestUpdatesAndGetsDoNotAllocate(t *testing.T) {
	if cpu.Race {
		t.Skip("the race detector allocates")
	}
	for _, transport := range []string{"auto", "tcp"} {
		yondertest.Run(t, 2, func(ctx context.Context, g *yonder.Group) error {
			a, err := grid.New[float64](ctx, g, []int{8, 8, 8}, grid.WithGhosts(1), grid.WithPeriodic(0, 2))
			const calls = 500
			var before, after runtime.MemStats
			for i, into := -calls/4, make([]float64, 1); i < calls && err == nil; i++ {
				if i == 0 {
					runtime.ReadMemStats(&before)
				}
				if err = a.UpdateGhosts(ctx); err == nil {
					err = a.Get(ctx, []int{4 * g.Rank(), 0, 0}, []int{4*g.Rank() + 1, 1, 1}, into)
				}
			}
			if runtime.ReadMemStats(&after); after.Mallocs-before.Mallocs >= calls/2 {
				return fmt.Errorf("%d allocations in %d rounds", after.Mallocs-before.Mallocs, calls)
			}
			return errors.Join(err, g.Barrier(ctx))
		}, yonder.WithTransport(transport))
	}
}
