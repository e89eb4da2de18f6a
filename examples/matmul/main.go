// Matmul multiplies two square matrices whose tiles of rows are dealt out among the ranks, with ARMCI. Ranks draw tasks
// from a shared counter, so a fast one does more. A task fetches a tile of each factor by strided gets, and adds their
// product to the result by a strided accumulate. It checks every element.
//
//	yonder run -n 4 ./examples/matmul -size 600 -tile 64
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/armci"
)

func main() {
	size := flag.Int("size", 600, "rows and columns of each matrix")
	tile := flag.Int("tile", 64, "rows and columns of a tile")
	flag.Parse()
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		if flag.NArg() > 0 {
			return fmt.Errorf("unexpected argument %q", flag.Arg(0))
		}
		return matmul(ctx, world.Job(), *size, *tile, os.Stdout)
	})
}

// The factors hold small integers, so their product is exact in any order, and has a closed form.
func left(i, k int) float64  { return float64(i + k) }
func right(k, j int) float64 { return float64(k - 2*j) }

func product(n, i, j int) float64 {
	sum, squares := n*(n-1)/2, (n-1)*n*(2*n-1)/6
	return float64(squares + (i-2*j)*sum - 2*n*i*j)
}

func matmul(ctx context.Context, job *yonder.Job, size, tile int, out io.Writer) error {
	const maxSize = 1 << 15
	if size < 1 || size > maxSize || tile < 1 {
		return fmt.Errorf("-size is %d and -tile %d, but they must be positive, and -size at most %d", size, tile, maxSize)
	}
	rt, err := armci.Init(ctx, job)
	if err != nil {
		return err
	}
	defer rt.Cleanup()
	var a, b, c matrix
	for _, m := range []*matrix{&a, &b, &c} {
		if *m, err = newMatrix(ctx, rt, size, min(tile, size)); err != nil {
			return err
		}
	}
	a.eachLocal(func(i, j int, element *float64) { *element = left(i, j) })
	b.eachLocal(func(i, j int, element *float64) { *element = right(i, j) })
	tasks, err := multiply(ctx, rt, c, a, b)
	if err != nil {
		return err
	}
	if err := verify(ctx, rt, c); err != nil {
		return err
	}
	done := make([]int, rt.Size())
	done[rt.Rank()] = tasks
	if err := armci.Reduce(ctx, rt.World(), done, armci.Sum, 0); err != nil {
		return err
	}
	if rt.Rank() == 0 {
		fmt.Fprintf(out, "%dx%d product verified; tasks by rank: %v\n", size, size, done)
	}
	return rt.Finalize(ctx)
}

// multiply adds a times b to c, and returns how many tasks this rank did.
func multiply(ctx context.Context, rt *armci.Runtime, c, a, b matrix) (tasks int, err error) {
	counter, err := armci.Malloc[int](ctx, rt.World(), 1)
	if err != nil {
		return 0, err
	}
	if err := rt.Barrier(ctx); err != nil {
		return 0, err
	}
	tiles, area := c.tiles(), c.tile*c.tile
	x, y, z := make([]float64, area), make([]float64, area), make([]float64, area)
	here, there := []int{c.tile}, []int{c.size}
	var gets armci.Handle
	for ; ; tasks++ {
		task, err := armci.FetchAdd(ctx, counter.At(0), 1)
		if err != nil {
			return 0, err
		}
		if task >= tiles*tiles*tiles {
			return tasks, errors.Join(rt.Barrier(ctx), counter.Free(ctx))
		}
		i, j, k := task/tiles/tiles, task/tiles%tiles, task%tiles
		rows, columns, depth := c.extent(i), c.extent(j), c.extent(k)
		if err := errors.Join(
			armci.NbGetS(a.at(i, k), there, x, here, []int{depth, rows}, &gets),
			armci.NbGetS(b.at(k, j), there, y, here, []int{columns, depth}, &gets),
			gets.Wait(ctx),
		); err != nil {
			return 0, err
		}
		clear(z)
		for row := range rows {
			sums := z[row*c.tile:][:columns]
			for step, factor := range x[row*c.tile:][:depth] {
				for column, term := range y[step*c.tile:][:columns] {
					sums[column] += factor * term
				}
			}
		}
		if err := armci.AccS(ctx, 1, z, here, c.at(i, j), there, []int{columns, rows}); err != nil {
			return 0, err
		}
	}
}

func verify(ctx context.Context, rt *armci.Runtime, c matrix) error {
	wrong := []int{0}
	c.eachLocal(func(i, j int, element *float64) {
		if *element != product(c.size, i, j) {
			wrong[0]++
		}
	})
	if err := armci.Gop(ctx, rt.World(), wrong, armci.Sum); err != nil || wrong[0] == 0 {
		return err
	}
	return fmt.Errorf("%d elements of the product are wrong", wrong[0])
}
