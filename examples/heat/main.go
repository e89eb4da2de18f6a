// Heat lets a square plate cool, with its edges held at zero. The plate is a grid, and each rank steps its own block after
// updating the ghost cells around it. It checks the result against the analytic solution, and draws it.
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
	"github.com/yonder-hpc/yonder/grid"
)

// diffusion is the time step times the diffusivity, over the squared spacing. The scheme is stable up to 1/4.
const diffusion = 0.2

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
	if size < 1 || size > maxSize {
		return fmt.Errorf("-size is %d, but must be from 1 to %d", size, maxSize)
	}
	if steps < 0 {
		return fmt.Errorf("-steps is %d, but cannot be negative", steps)
	}
	plate, err := cool(ctx, world, size, steps)
	if err != nil {
		return err
	}
	defer plate.Free()
	// Rank 0 reads the whole plate while the others go their way.
	if err := plate.Sync(ctx); err != nil || world.Rank() != 0 {
		return err
	}
	field := make([][]float64, size)
	for y := range field {
		field[y] = make([]float64, size)
		if err := plate.Get(ctx, []int{y, 0}, []int{y + 1, size}, field[y]); err != nil {
			return err
		}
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

// cool returns the plate after some steps. Its outermost ghosts stay zero, and are the edges.
func cool(ctx context.Context, world *yonder.Group, size, steps int) (_ *grid.Array[float64], err error) {
	var plates [2]*grid.Array[float64] // for even and for odd steps
	for i := range plates {
		if plates[i], err = grid.New[float64](ctx, world, []int{size, size}, grid.WithGhosts(1), grid.WithoutCorners()); err != nil {
			return nil, err
		}
	}
	defer plates[(steps+1)%2].Free()
	lo, hi := plates[0].Block(world.Rank())
	start, strides := plates[0].Local()
	rows, columns, down := hi[0]-lo[0], hi[1]-lo[1], strides[0]
	row := make([]float64, size)
	for y := range rows {
		solution(row, lo[0]+y, 0)
		copy(start[(y+1)*down+1:], row[lo[1]:hi[1]])
	}
	for step := range steps {
		if err := plates[step%2].UpdateGhosts(ctx); err != nil {
			return nil, err
		}
		u, _ := plates[step%2].Local()
		next, _ := plates[(step+1)%2].Local()
		for y := 1; y <= rows; y++ {
			for c := y*down + 1; c <= y*down+columns; c++ {
				next[c] = u[c] + diffusion*(u[c-down]+u[c+down]+u[c-1]+u[c+1]-4*u[c])
			}
		}
	}
	return plates[steps%2], nil
}
