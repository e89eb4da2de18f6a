// Heat lets a square plate cool, with its edges held at zero. Each rank owns a band of rows, and hands its edge rows
// to its neighbours by notified puts. It checks the result against the analytic solution, and draws it.
//
//	yonder run -n 4 ./examples/heat -size 400 -steps 500 -png heat.png
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/yonder-hpc/yonder"
)

func main() {
	size := flag.Int("size", 400, "points along each side")
	steps := flag.Int("steps", 500, "time steps")
	picture := flag.String("png", "heat.png", "the picture to write, or none if empty")
	flag.Parse()
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		if flag.NArg() > 0 {
			return fmt.Errorf("unexpected argument %q", flag.Arg(0))
		}
		return heat(ctx, world, *size, *steps, *picture, os.Stdout)
	})
}

func heat(ctx context.Context, world *yonder.Group, size, steps int, picture string, out io.Writer) error {
	const maxSize = 1 << 15
	if size < world.Size() || size > maxSize {
		return fmt.Errorf("-size is %d, but must be from %d (a row for each rank) to %d", size, world.Size(), maxSize)
	}
	if steps < 0 {
		return fmt.Errorf("-steps is %d, but cannot be negative", steps)
	}
	p, err := newPlate(ctx, world, size)
	if err != nil {
		return err
	}
	defer p.cells.Free()
	for range steps {
		if err := p.exchangeHalos(ctx); err != nil {
			return err
		}
		p.advance()
	}
	field, err := p.collect(ctx)
	if err != nil || world.Rank() != 0 {
		return err
	}
	worst, err := compare(field, steps)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%d steps on %dx%d points verified: within %.1e of the analytic solution\n", steps, size, size, worst)
	if picture == "" {
		return nil
	}
	if err := draw(field, picture); err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, "wrote", picture)
	return err
}
