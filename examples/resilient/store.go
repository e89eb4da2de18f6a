package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/yonder-hpc/yonder"
)

// A rank may begin two checkpoints beyond the last that any other saw complete, and then die. So three are kept.
const slots = 3

// A store keeps each member's cells twice: copy 0 with that member, and copy 1 with the next.
type store struct {
	array       *yonder.Array[float64]
	rank, ranks int
}

func newStore(ctx context.Context, g *yonder.Group) (*store, error) {
	s := &store{rank: g.Rank(), ranks: g.Size()}
	var err error
	s.array, err = yonder.Alloc[float64](ctx, g, 2*slots*s.longest())
	return s, err
}

func (s *store) longest() int { return cells/s.ranks + 1 }

// place says where one copy of a member's cells is.
func (s *store) place(owner, copyNumber, step int) (rank, index int) {
	return (owner + copyNumber) % s.ranks, (2*(step/saveEvery%slots) + copyNumber) * s.longest()
}

func (s *store) save(ctx context.Context, step int, own []float64) error {
	for copyNumber := range 2 {
		rank, index := s.place(s.rank, copyNumber, step)
		if err := s.array.Put(ctx, rank, index, own); err != nil {
			return err
		}
	}
	return s.array.Sync(ctx)
}

// load reads the cells from first on. The array keeps its numbering, and works between live ranks, after Shrink.
func (s *store) load(ctx context.Context, step, first int, into []float64) error {
	for owner := range s.ranks {
		begin, end := share(owner, s.ranks)
		from, to := max(begin, first), min(end, first+len(into))
		for copyNumber := 0; from < to; copyNumber++ {
			if copyNumber == 2 {
				return fmt.Errorf("both copies of cells %d to %d are lost", from, to-1)
			}
			rank, index := s.place(owner, copyNumber, step)
			if err := s.array.Get(ctx, rank, index+from-begin, into[from-first:to-first]); err == nil {
				break
			} else if !errors.Is(err, yonder.ErrRankFailed) {
				return err
			}
		}
	}
	return nil
}
