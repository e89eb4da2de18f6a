package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/yonder-hpc/yonder"
)

// coldBytes is more than any cache holds.
const coldBytes = 96 * mib

// programRows are what programs do between their loops of computing, where the other rows repeat one call.
func programRows() []Row {
	rows := bySize(Row{Name: "exchange", Twin: "exchange", Shape: pair, setup: exchange}, 8, 64*kib, mib)
	rows = append(rows, bySize(Row{Name: "cold", Twin: "cold", Shape: pair, setup: coldPingPong}, 64*kib, mib)...)
	rows = append(rows, Row{Name: "from-array/1MiB", Twin: "pingpong", Shape: pair, Bytes: mib, Path: OneWay, setup: arrayPingPong})
	for _, work := range []int{100, 1000, 10_000} {
		rows = append(rows, Row{Name: fmt.Sprintf("step/%dus", work), Twin: "step", Shape: pair, Bytes: 8 * kib, Backlog: work, setup: solverStep})
	}
	return append(rows, Row{Name: "ft-transpose", Twin: "ft-transpose", Shape: pair, Bytes: 64 * mib, setup: ftTranspose})
}

func swap(ctx context.Context, g *yonder.Group, in, out []uint64) error {
	peer := 1 - g.Rank()
	return yonder.WaitAll(ctx, yonder.StartRecv(g, peer, timedTag, in), yonder.StartSend(g, peer, timedTag, out))
}

// exchange has both ranks send at once what they last received.
func exchange(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	out, in := make([]uint64, row.words()), make([]uint64, row.words())
	return trial{
		prepare: func(seed uint64) { fill(out, seed) },
		run: func(_ uint64, n int) error {
			for range n {
				if err := swap(ctx, g, in, out); err != nil {
					return err
				}
				in[0]++
				out, in = in, out
			}
			return nil
		},
		check: func(seed uint64, n int) error {
			out[0] -= uint64(n)
			return expectFilled(out, seed)
		},
	}, nil
}

// coldPingPong sends from, and receives into, memory that was last touched long ago.
func coldPingPong(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	memory, words, at := make([]uint64, coldBytes/wordSize), row.words(), 0
	for i := range memory {
		memory[i] = 1
	}
	next := func() []uint64 {
		if at += words; at+words > len(memory) {
			at = 0
		}
		return memory[at : at+words]
	}
	return trial{operations: 2, run: func(seed uint64, n int) error {
		for hop := range 2 * n {
			buffer := next()
			var err error
			if want := pattern(seed, hop); hop%2 == g.Rank() {
				buffer[words-1] = want
				err = yonder.Send(ctx, g, 1-g.Rank(), timedTag, buffer)
			} else if _, err = yonder.Recv(ctx, g, 1-g.Rank(), timedTag, buffer); err == nil && buffer[words-1] != want {
				err = wrongData(words-1, buffer[words-1], want)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}}, nil
}

// arrayPingPong is pingPong with buffers that lie in an array.
func arrayPingPong(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	a, err := yonder.Alloc[uint64](ctx, g, 2*row.words())
	if err != nil {
		return trial{}, err
	}
	t := pingPongBetween(ctx, g, a.Local()[:row.words()], a.Local()[row.words():])
	t.close = freeing(a)
	return t, nil
}

// solverStep computes, swaps a face, computes and sums a number, with the ranks taking turns at being late. Its figure is
// the time beyond the late rank's computing, of which Backlog gives the microseconds.
func solverStep(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	work, out, in := time.Duration(row.Backlog)*time.Microsecond, make([]uint64, row.words()), make([]uint64, row.words())
	compute := func(turn int) {
		for start := time.Now(); time.Since(start) < work/time.Duration(1+(turn+g.Rank())%2); {
			continue
		}
	}
	sum := []float64{0}
	return trial{computing: 2 * work, run: func(seed uint64, n int) error {
		for i := range n {
			compute(int(seed) + i)
			out[0] = pattern(seed, i)
			err := swap(ctx, g, in, out)
			compute(int(seed) + i + 1)
			sum[0] = term(seed, i)
			if err = errors.Join(err, yonder.Allreduce(ctx, g, sum, sum, yonder.Sum)); err != nil {
				return err
			}
			if in[0] != out[0] || sum[0] != 2*term(seed, i) {
				return wrongData(0, in[0], out[0])
			}
		}
		return nil
	}}, nil
}

// ftTranspose is one transpose of examples/ft at class A: a strided put to each rank for each plane, and a sync.
func ftTranspose(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
	const nx, ny, nz = 256, 256, 128
	const mine, rows = nz / 2, ny / 2
	spectrum, err := yonder.Alloc[complex128](ctx, g, rows*nz*nx)
	if err != nil {
		return trial{}, err
	}
	space, me := make([]complex128, mine*ny*nx), g.Rank()
	mark := func(seed uint64, z, y int) complex128 { return complex(term(seed, z*ny+y), 0) }
	for i := range space {
		space[i] = 1
	}
	return trial{
		prepare: func(seed uint64) {
			for i := range mine * ny {
				space[i*nx] = mark(seed, me*mine+i/ny, i%ny)
			}
		},
		run: func(_ uint64, n int) (err error) {
			for range n {
				for i := 0; i < 2*mine && err == nil; i++ {
					z, rank := i/2, (me+i)%2
					err = spectrum.PutStrided(ctx, rank, (me*mine+z)*nx, space[(z*ny+rank*rows)*nx:][:rows*nx],
						yonder.Dim{Count: nx, Local: 1, Remote: 1}, yonder.Dim{Count: rows, Local: nx, Remote: nz * nx})
				}
				err = errors.Join(err, spectrum.Sync(ctx))
			}
			return err
		},
		check: func(seed uint64, _ int) error {
			for i := range rows * nz {
				if got, want := spectrum.Local()[i*nx], mark(seed, i%nz, me*rows+i/nz); got != want {
					return wrongData(i*nx, real(got), real(want))
				}
			}
			return nil
		},
		close: freeing(spectrum),
	}, nil
}
