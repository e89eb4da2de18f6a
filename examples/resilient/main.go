// Resilient solves the heat equation on a rod, loses a rank half way, and still reaches the very same answer.
//
//	yonder run -n 4 --survive ./examples/resilient
//
// Every few steps each rank saves its cells, both in its own part of an array and in its neighbour's. When a rank
// dies, the others shrink the group, share the rod out anew, read the last checkpoint and go on.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/yonder-hpc/yonder"
)

func main() {
	victim := flag.Int("kill", 1, "the rank that dies, or -1 for none")
	when := flag.Int("at", steps/2+7, "the step at which it dies")
	flag.Parse()
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		return solve(ctx, world, os.Stdout, func(step int) error {
			if world.Rank() != *victim || step != *when {
				return nil
			}
			self, err := os.FindProcess(os.Getpid())
			return errors.Join(err, self.Kill())
		})
	})
}

// solve calls beforeStep ahead of each step, which is where a rank can be made to die.
func solve(ctx context.Context, world *yonder.Group, out io.Writer, beforeStep func(step int) error) error {
	if world.Size() > cells {
		return fmt.Errorf("%d ranks are too many for %d cells", world.Size(), cells)
	}
	s := solver{group: world, out: out, beforeStep: beforeStep, latest: -1}
	for {
		err := s.attempt(ctx)
		if !errors.Is(err, yonder.ErrRankFailed) && !errors.Is(err, yonder.ErrRankLeft) {
			return err
		}
		// Shrink also interrupts the ranks that are waiting for this one, so that they come here too.
		survivors, err := s.group.Shrink(ctx)
		if err != nil {
			return err
		}
		if survivors.Rank() == 0 {
			fmt.Fprintf(out, "lost ranks %v of %d\n", s.group.Failed(), s.group.Size())
		}
		s.group = survivors
	}
}

type solver struct {
	group      *yonder.Group
	out        io.Writer
	beforeStep func(step int) error

	stores []*store // one for each attempt; nil where it did not get that far
	latest int      // the last checkpoint that this rank saw complete, as attempt*steps + step
}

// attempt goes from the last checkpoint to the end, unless a rank dies.
func (s *solver) attempt(ctx context.Context) error {
	g, attempt := s.group, len(s.stores)
	s.stores = append(s.stores, nil)
	r := newRod(g)
	step, err := s.restore(ctx, r)
	if err != nil {
		return err
	}
	if s.stores[attempt], err = newStore(ctx, g); err != nil {
		return err
	}
	for ; step < steps; step++ {
		if step%saveEvery == 0 {
			if err := s.stores[attempt].save(ctx, step, r.own()); err != nil {
				return err
			}
			s.latest = attempt*steps + step
		}
		if err := s.beforeStep(step); err != nil {
			return err
		}
		if err := r.exchangeEdges(ctx, g); err != nil {
			return err
		}
		r.advance()
	}
	return s.verify(ctx, r)
}

// restore returns the step to go on from. A checkpoint that any survivor saw complete is complete everywhere.
func (s *solver) restore(ctx context.Context, r *rod) (step int, err error) {
	latest := []int{s.latest}
	if err := yonder.Allreduce(ctx, s.group, latest, latest, yonder.Max); err != nil || latest[0] < 0 {
		return 0, err
	}
	if step = latest[0] % steps; s.group.Rank() == 0 {
		fmt.Fprintf(s.out, "going on from step %d with %d ranks\n", step, s.group.Size())
	}
	return step, s.stores[latest[0]/steps].load(ctx, step, r.first, r.own())
}

func (s *solver) verify(ctx context.Context, r *rod) error {
	wrong := []int{0}
	if !slices.Equal(r.own(), solveAlone()[r.first:][:len(r.own())]) {
		wrong[0] = 1
	}
	if err := yonder.Allreduce(ctx, s.group, wrong, wrong, yonder.Sum); err != nil {
		return err
	}
	if wrong[0] > 0 {
		return fmt.Errorf("%d ranks have another answer than one rank gets alone", wrong[0])
	}
	if s.group.Rank() == 0 {
		fmt.Fprintf(s.out, "verified: after %d steps, %d ranks have the same bits as one rank gets alone\n", steps, s.group.Size())
	}
	return nil
}
