package bench

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/grid"
)

// solverRows are for package grid. Those whose names end in "plain" do the same work without it.
func solverRows() []Row {
	const face, patch, file = 128 * 128 * wordSize, patchSide * patchSide * wordSize, 32 * mib
	return []Row{
		{Name: "ghosts/first", Twin: "ghosts-first", Shape: pair, Bytes: face, Path: OneWay, setup: ghosts(0)},
		{Name: "ghosts/last", Twin: "ghosts-last", Shape: pair, Bytes: face, Path: OneWay, setup: ghosts(2)},
		{Name: "patch/get", Shape: pair, Bytes: patch, Path: Remote, setup: patchGet},
		{Name: "patch/get-plain", Shape: pair, Bytes: patch, Path: Remote, setup: stridedGet},
		{Name: "file/save", Shape: pair, Bytes: file, setup: files(true, false)},
		{Name: "file/save-plain", Shape: pair, Bytes: file, setup: files(true, true)},
		{Name: "file/load", Shape: pair, Bytes: file, setup: files(false, false)},
		{Name: "file/load-plain", Shape: pair, Bytes: file, setup: files(false, true)},
	}
}

// ghosts updates two cubes that meet along a dimension, in a face of the row's bytes.
func ghosts(along int) func(context.Context, *yonder.Group, Row) (trial, error) {
	return func(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
		side := int(math.Sqrt(float64(row.words())))
		shape, blocks := []int{side, side, side}, []int{1, 1, 1}
		shape[along], blocks[along] = 2*side, 2
		a, err := grid.New[float64](ctx, g, shape, grid.WithBlocks(blocks...), grid.WithGhosts(1))
		if err != nil {
			return trial{}, err
		}
		data, strides := a.Local()
		across, me := slices.Delete(slices.Clone(strides), along, along+1), g.Rank()
		cell := func(layer, i int) *float64 {
			return &data[layer*strides[along]+(1+i/side)*across[0]+(1+i%side)*across[1]]
		}
		edge, ghost := []int{side, 1}[me], []int{side + 1, 0}[me]
		return trial{
			prepare: func(seed uint64) {
				for i := range row.words() {
					*cell(edge, i) = term(2*seed+uint64(me), i)
				}
			},
			run: func(_ uint64, n int) (err error) {
				for ; n > 0 && err == nil; n-- {
					err = a.UpdateGhosts(ctx)
				}
				return err
			},
			check: func(seed uint64, _ int) error {
				for i := range row.words() {
					if got, want := *cell(ghost, i), term(2*seed+uint64(1-me), i); got != want {
						return wrongData(i, got, want)
					}
				}
				return nil
			},
			close: func() error { a.Free(); return nil },
		}, nil
	}
}

const patchSide, blockSide = 16, 64

// cornerTrial has rank 0 get the first rows and columns of rank 1's block, in get's own loop.
func cornerTrial(g *yonder.Group, local []uint64, free func(), get func(into []uint64, n int) error) trial {
	into := make([]uint64, patchSide*patchSide)
	t := trial{prepare: func(seed uint64) { fill(local, seed) }, close: func() error { free(); return nil }}
	if t.run = func(uint64, int) error { return nil }; g.Rank() == 0 {
		t.run = func(_ uint64, n int) error { return get(into, n) }
		t.check = func(seed uint64, _ int) error {
			return expect(into, func(i int) uint64 { return pattern(seed, i/patchSide*blockSide+i%patchSide) })
		}
	}
	return t
}

func patchGet(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
	a, err := grid.New[uint64](ctx, g, []int{2 * blockSide, blockSide})
	if err != nil {
		return trial{}, err
	}
	local, _ := a.Local()
	return cornerTrial(g, local, a.Free, func(into []uint64, n int) (err error) {
		for ; n > 0 && err == nil; n-- {
			err = a.Get(ctx, []int{blockSide, 0}, []int{blockSide + patchSide, patchSide}, into)
		}
		return err
	}), nil
}

func stridedGet(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
	a, err := yonder.Alloc[uint64](ctx, g, blockSide*blockSide)
	if err != nil {
		return trial{}, err
	}
	return cornerTrial(g, a.Local(), a.Free, func(into []uint64, n int) (err error) {
		for ; n > 0 && err == nil; n-- {
			err = a.GetStrided(ctx, 1, 0, into,
				yonder.Dim{Count: patchSide, Local: 1, Remote: 1}, yonder.Dim{Count: patchSide, Local: patchSide, Remote: blockSide})
		}
		return err
	}), nil
}

// files saves or loads the row's bytes in the folder for temporary files. Plainly, each rank has a file of its own, which
// it writes afresh and syncs, or reads, in one call.
func files(save, plainly bool) func(context.Context, *yonder.Group, Row) (trial, error) {
	return func(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
		a, err := grid.New[uint64](ctx, g, []int{row.words()})
		nonce := []uint64{rand.Uint64()}
		if err = cmp.Or(err, yonder.Broadcast(ctx, g, 0, nonce)); err != nil {
			return trial{}, err
		}
		data, _ := a.Local()
		name := filepath.Join(os.TempDir(), fmt.Sprintf("yonder-bench-%x.npy", nonce[0]))
		write, read := func() error { return grid.Save(ctx, a, name) }, func() error { return grid.LoadInto(ctx, a, name) }
		if plainly {
			name += fmt.Sprint(g.Rank())
			bytes := unsafe.Slice((*byte)(unsafe.Pointer(&data[0])), len(data)*wordSize)
			write = func() error { return cmp.Or(writePlainly(name, bytes), g.Barrier(ctx)) }
			read = func() error { return cmp.Or(readPlainly(name, bytes), g.Barrier(ctx)) }
		}
		var prepared error
		return trial{
			prepare: func(seed uint64) {
				if fill(data, seed); !save {
					prepared = write()
					clear(data)
				}
			},
			run: func(_ uint64, n int) error {
				err := prepared
				for ; n > 0 && err == nil; n-- {
					err = map[bool]func() error{true: write, false: read}[save]()
				}
				return err
			},
			check: func(seed uint64, _ int) error {
				if save {
					clear(data)
					if err := read(); err != nil {
						return err
					}
				}
				return expectFilled(data, seed)
			},
			close: func() error {
				a.Free()
				return os.RemoveAll(name)
			},
		}, nil
	}
}

func writePlainly(name string, data []byte) error {
	_ = os.Remove(name) // the first time, there is none
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return cmp.Or(err, file.Sync(), file.Close())
}

func readPlainly(name string, data []byte) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	_, err = file.ReadAt(data, 0)
	return cmp.Or(err, file.Close())
}
