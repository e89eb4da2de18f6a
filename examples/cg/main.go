// Cg solves Poisson's equation in a cube by conjugate gradients, and checks the residual. It saves the solution for
// NumPy, and starts from that file if it exists, on any number of ranks: yonder run -n 4 ./examples/cg -size 64
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/grid"
)

func main() {
	size, file := flag.Int("size", 64, "points along each side"), flag.String("file", "cg.npy", "the solution")
	flag.Parse()
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		began := time.Now()
		steps, residual, err := solve(ctx, world, *size, *file)
		if err == nil && world.Rank() == 0 {
			fmt.Printf("verified after %d steps in %.3f s: the residual is %.1e; wrote %s\n", steps, time.Since(began).Seconds(), residual, *file)
		}
		return err
	})
}

func solve(ctx context.Context, world *yonder.Group, n int, file string) (steps int, residual float64, err error) {
	a, err := grid.New[float64](ctx, world, []int{n, n, n}, grid.WithGhosts(1), grid.WithoutCorners())
	if err != nil {
		return 0, 0, err
	}
	defer a.Free()
	if err := grid.LoadInto(ctx, a, file); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, 0, err
	}
	p, _ := a.Local() // the other vectors are laid out alike, and r and q stay zero at the ghosts
	x, r, q := slices.Clone(p), make([]float64, len(p)), make([]float64, len(p))
	_, rr, err := apply(ctx, world, a, r, 1, -1)
	copy(p, r)
	for goal := 1e-16 * float64(n*n*n); err == nil && rr > goal && steps < 20*n; steps++ {
		pq, _, applyErr := apply(ctx, world, a, q, 0, 1)
		alpha, before, sum := rr/pq, rr, 0.0
		for i := range r {
			r[i] -= alpha * q[i]
			sum += r[i] * r[i]
		}
		rr, err = yonder.AllreduceOne(ctx, world, sum, yonder.Sum)
		for i, beta := 0, rr/before; i < len(p); i++ {
			x[i], p[i] = x[i]+alpha*p[i], r[i]+beta*p[i]
		}
		err = errors.Join(applyErr, err)
	}
	if copy(p, x); err == nil {
		_, rr, err = apply(ctx, world, a, r, 1, -1)
	}
	if residual = math.Sqrt(rr / float64(n*n*n)); err != nil || !(residual < 2e-8) {
		return steps, residual, errors.Join(err, fmt.Errorf("the residual is %.1e after %d steps", residual, steps))
	}
	return steps, residual, grid.Save(ctx, a, file)
}

// apply sets out to source + sign·Ap, where a holds p, and returns p·out and out·out. The cells that need no ghosts
// are done while those are on their way.
func apply(ctx context.Context, g *yonder.Group, a *grid.Array[float64], out []float64, source, sign float64) (po, oo float64, err error) {
	p, s := a.Local()
	lo, hi := a.Block(g.Rank())
	ni, nj, nk, dots := hi[0]-lo[0], hi[1]-lo[1], hi[2]-lo[2], make([]float64, 2)
	for half, step := range []func(context.Context) error{a.StartGhosts, a.WaitGhosts} {
		if err := step(ctx); err != nil {
			return 0, 0, err
		}
		for row := range ni * nj {
			i, j := 1+row/nj, 1+row%nj
			spans := [2][2][2]int{1: {{0, nk}}} // of the row, by half
			if 1 < i && i < ni && 1 < j && j < nj && nk > 2 {
				spans = [2][2][2]int{{{1, nk - 1}}, {{0, 1}, {nk - 1, nk}}}
			}
			for _, span := range spans[half] {
				po, oo = stencil(out, p, i*s[0]+j*s[1]+1+span[0], span[1]-span[0], s, source, sign)
				dots[0], dots[1] = dots[0]+po, dots[1]+oo
			}
		}
	}
	err = yonder.Allreduce(ctx, g, dots, dots, yonder.Sum)
	return dots[0], dots[1], err
}

func stencil(out, p []float64, first, n int, s []int, source, sign float64) (po, oo float64) {
	for c, x, y := first, s[0], s[1]; c < first+n; c++ {
		v := source + sign*(6*p[c]-p[c-1]-p[c+1]-p[c-y]-p[c+y]-p[c-x]-p[c+x])
		out[c], po, oo = v, po+p[c]*v, oo+v*v
	}
	return po, oo
}
