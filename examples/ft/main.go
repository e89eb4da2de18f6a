// FT is the 3-D Fourier transform of the NAS Parallel Benchmarks. It solves a diffusion equation in frequency space,
// and transposes the grid between ranks with one-sided puts.
//
//	yonder run -n 4 ./examples/ft -class S
//	yonder run -n 3 ./examples/ft -grid 48x20x36 -steps 4
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/yonder-hpc/yonder"
)

func main() {
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		out := io.Discard
		if world.Rank() == 0 {
			out = os.Stdout
		}
		p, err := parseProblem(os.Args[1:], out)
		switch {
		case err == nil:
			return run(ctx, world, p, out)
		case world.Rank() == 0 && !errors.Is(err, flag.ErrHelp):
			return err // one rank is enough to say it, and to fail the job
		}
		return nil
	})
}

func run(ctx context.Context, world *yonder.Group, p problem, out io.Writer) error {
	fmt.Fprintf(out, "FT: grid %dx%dx%d, steps %d, ranks %d\n", p.nx, p.ny, p.nz, p.steps, world.Size())
	s, err := newSolver(ctx, world, p)
	if err != nil {
		return err
	}
	defer s.free()

	start := time.Now()
	if err := s.forward(ctx); err != nil {
		return err
	}
	var wrong error
	for step := 1; step <= p.steps; step++ {
		sum, err := s.step(ctx, step)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "checksum %d %.12e %.12e\n", step, real(sum), imag(sum))
		wrong = errors.Join(wrong, p.check(step, sum))
	}

	times := []time.Duration{time.Since(start), s.communicating}
	if err := yonder.Reduce(ctx, world, 0, times, times, yonder.Sum); err != nil || world.Rank() != 0 {
		return err
	}
	fmt.Fprintf(out, "time %.3f s, %.1f%% of it communicating\n",
		times[0].Seconds()/float64(world.Size()), 100*times[1].Seconds()/times[0].Seconds())
	if wrong != nil {
		fmt.Fprintf(out, "class %s failed verification\n", p.class)
	} else if p.class != "" {
		fmt.Fprintf(out, "class %s verified\n", p.class)
	}
	return wrong
}
