// Overlap solves a banded linear system by Jacobi iteration with package photon. The allreduce that measures each
// sweep's change runs behind the next sweep and its puts, so no rank stops for it.
//
//	yonder run -n 4 ./examples/overlap
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/photon"
)

func main() {
	unknowns := flag.Int("n", 1_000_000, "number of unknowns")
	flag.Parse()
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		return run(ctx, world, *unknowns, os.Stdout)
	})
}

func run(ctx context.Context, world *yonder.Group, unknowns int, out io.Writer) error {
	if unknowns < world.Size() {
		return fmt.Errorf("%d unknowns are too few for %d ranks", unknowns, world.Size())
	}
	p, err := photon.Init(world.Job(), photon.Config{})
	if err != nil {
		return err
	}
	s, err := newSolver(ctx, p, unknowns)
	if err != nil {
		return err
	}
	sweeps, err := s.solve(ctx)
	if err != nil {
		return err
	}
	worst, err := s.worstError(ctx, sweeps)
	if err != nil {
		return err
	}
	if !(worst <= allowedError) {
		return fmt.Errorf("after %d sweeps an unknown is off by %g", sweeps, worst)
	}
	if p.Rank() == 0 {
		fmt.Fprintf(out, "solved for %d unknowns in %d sweeps, to within %.1e\n", unknowns, sweeps, worst)
	}
	return p.Finalize(ctx)
}
