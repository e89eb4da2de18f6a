package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/grid"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestSolvesAndRestartsOnOtherRanks(t *testing.T) {
	const n = 9
	for _, ranks := range [][2]int{{1, 2}, {8, 5}, {17, 7}} {
		file := filepath.Join(t.TempDir(), "cg.npy")
		for run, size := range ranks {
			yondertest.Run(t, size, func(ctx context.Context, world *yonder.Group) error {
				steps, _, err := solve(ctx, world, n, file)
				if err == nil && (steps == 0) != (run == 1) {
					return fmt.Errorf("run %d took %d steps", run, steps)
				}
				return err
			})
		}
		yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
			if _, _, err := solve(ctx, world, n+1, file); !errors.Is(err, yonder.ErrMismatch) {
				return fmt.Errorf("a file of another size gave %w", err)
			}
			a, err := grid.Load[float64](ctx, world, file, grid.WithGhosts(1))
			if err != nil {
				return err
			}
			x, s := a.Local()
			for i := range n * n * n {
				c := (1+i/n/n)*s[0] + (1+i/n%n)*s[1] + 1 + i%n
				if got := 6*x[c] - x[c-1] - x[c+1] - x[c-s[1]] - x[c+s[1]] - x[c-s[0]] - x[c+s[0]]; !(math.Abs(got-1) < 1e-6) {
					return fmt.Errorf("the equation at point %d gives %v", i, got)
				}
			}
			return nil
		})
	}
}
