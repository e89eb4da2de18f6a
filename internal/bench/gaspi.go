package bench

import (
	"context"
	"errors"
	"slices"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/gaspi"
)

// Each of these rows does the work of one of the typed API's.
func gaspiRows() []Row {
	return slices.Concat(
		[]Row{
			{Name: "gaspi/write-notify", Shape: pair, Bytes: wordSize, Path: OneWay, setup: onGASPI(1, gaspiWriteNotify)},
			{Name: "gaspi/read", Shape: pair, Bytes: wordSize, Path: Remote, setup: onGASPI(window, gaspiRead)},
			{Name: "gaspi/fetch-add", Shape: pair, Bytes: wordSize, Path: Remote, setup: onGASPI(1, gaspiFetchAdd)},
			{Name: "gaspi/write-rate", Shape: pair, Bytes: wordSize, setup: onGASPI(window, gaspiWriteRate)},
		},
		bySize(Row{Name: "gaspi/write", Shape: pair, Path: Remote, setup: onGASPI(0, gaspiWrite)}, 3000, mib),
		[]Row{
			{Name: "gaspi/barrier", Shape: pair, Path: OneWay, setup: onGASPI(1, gaspiBarrier)},
			{Name: "gaspi/allreduce", Shape: pair, Bytes: wordSize, Path: OneWay, setup: onGASPI(1, gaspiAllreduce)},
		},
	)
}

// onGASPI sets up a trial over segment 0, which has the given words or else the row's.
func onGASPI(words int, build func(p *gaspi.Proc, segment []uint64) trial) func(context.Context, *yonder.Group, Row) (trial, error) {
	return func(_ context.Context, g *yonder.Group, row Row) (trial, error) {
		p := gaspi.New(g.Job())
		if err := p.Init(gaspi.Block); err != nil {
			return trial{}, err
		}
		if err := p.SegmentCreate(0, max(words*wordSize, row.Bytes), gaspi.GroupAll, gaspi.Block); err != nil {
			return trial{}, err
		}
		segment, err := gaspi.SegmentOf[uint64](p, 0)
		t := build(p, segment)
		t.close = func() error { return errors.Join(p.Barrier(gaspi.GroupAll, gaspi.Block), p.Term(gaspi.Block)) }
		return t, err
	}
}

func gaspiWriteNotify(p *gaspi.Proc, segment []uint64) trial {
	// The word that leaves is in a segment of its own, or it would share a cache line with the one that arrives.
	rank, word := p.Rank(), make([]uint64, 1)
	bindErr := p.SegmentBind(1, gaspi.Bytes(word))
	send := func() error {
		err := p.WriteNotify(1, 0, 1-rank, 0, 0, wordSize, 0, 1, 0)
		if err != nil && errors.Is(err, gaspi.ErrQueueFull) {
			if err = p.Wait(0, gaspi.Block); err == nil {
				err = p.WriteNotify(1, 0, 1-rank, 0, 0, wordSize, 0, 1, 0)
			}
		}
		return err
	}
	return trial{operations: 2, run: func(seed uint64, n int) error {
		if bindErr != nil {
			return bindErr
		}
		for i := range n {
			want := pattern(seed, i)
			if rank == 0 {
				word[0] = want
				if err := send(); err != nil {
					return err
				}
			}
			if _, err := p.NotifyWaitsome(0, 0, 1, gaspi.Block); err != nil {
				return err
			}
			if _, err := p.NotifyReset(0, 0); err != nil {
				return err
			}
			got := segment[0]
			if rank == 1 { // even if it is wrong, since nothing else would end the peer's wait
				word[0] = got
				if err := send(); err != nil {
					return err
				}
			}
			if got != want {
				return wrongData(0, got, want)
			}
		}
		return p.Wait(0, gaspi.Block)
	}}
}

func gaspiRead(p *gaspi.Proc, segment []uint64) trial {
	return gaspiOneSided(p, trial{
		prepare: func(seed uint64) { fill(segment, seed) },
		run: func(seed uint64, n int) error {
			for i := range n {
				index := i % window
				if err := p.Read(0, 0, target, 0, index*wordSize, wordSize, 0); err != nil {
					return err
				}
				if err := p.Wait(0, gaspi.Block); err != nil {
					return err
				}
				if want := pattern(seed, index); segment[0] != want {
					return wrongData(index, segment[0], want)
				}
			}
			return nil
		},
	})
}

func gaspiOneSided(p *gaspi.Proc, t trial) trial {
	if p.Rank() == target {
		t.run = func(uint64, int) error { return nil }
	} else {
		t.check = nil
	}
	return t
}

func gaspiFetchAdd(p *gaspi.Proc, segment []uint64) trial {
	return gaspiOneSided(p, trial{
		prepare: func(seed uint64) { segment[0] = seed },
		run: func(seed uint64, n int) error {
			for i := range uint64(n) {
				old, err := p.AtomicFetchAdd(0, 0, target, 1, gaspi.Block)
				if err != nil {
					return err
				}
				if old != seed+i {
					return wrongData(0, old, seed+i)
				}
			}
			return nil
		},
	})
}

func gaspiWriteRate(p *gaspi.Proc, segment []uint64) trial {
	return gaspiOneSided(p, trial{
		operations: window,
		run: func(seed uint64, n int) error {
			for i := range n {
				first := pattern(seed, i)
				for j := range window {
					segment[j] = first + uint64(j)
					if err := p.Write(0, j*wordSize, target, 0, j*wordSize, wordSize, 0); err != nil {
						return err
					}
				}
				if err := p.Wait(0, gaspi.Block); err != nil {
					return err
				}
			}
			return nil
		},
		check: func(seed uint64, n int) error { return expectCounting(segment, pattern(seed, n-1)) },
	})
}

func gaspiWrite(p *gaspi.Proc, segment []uint64) trial {
	return gaspiOneSided(p, trial{
		prepare: func(seed uint64) {
			if p.Rank() != target {
				fill(segment, seed)
			}
		},
		run: func(_ uint64, n int) error {
			for range n {
				if err := p.Write(0, 0, target, 0, 0, len(segment)*wordSize, 0); err != nil {
					return err
				}
				if err := p.Wait(0, gaspi.Block); err != nil {
					return err
				}
			}
			return nil
		},
		check: func(seed uint64, _ int) error { return expectFilled(segment, seed) },
	})
}

func gaspiBarrier(p *gaspi.Proc, _ []uint64) trial {
	return trial{run: func(_ uint64, n int) error {
		for range n {
			if err := p.Barrier(gaspi.GroupAll, gaspi.Block); err != nil {
				return err
			}
		}
		return nil
	}}
}

func gaspiAllreduce(p *gaspi.Proc, _ []uint64) trial {
	dst, src := make([]float64, 1), make([]float64, 1)
	return trial{run: func(_ uint64, n int) error {
		for i := range n {
			src[0] = float64(i + 1)
			if err := gaspi.Allreduce(p, dst, src, gaspi.OpSum, gaspi.GroupAll, gaspi.Block); err != nil {
				return err
			}
			if want := float64((i + 1) * p.Num()); dst[0] != want {
				return wrongData(0, dst[0], want)
			}
		}
		return nil
	}}
}
