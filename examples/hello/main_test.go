package main

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestEachRankIsGreetedByItsNeighbour(t *testing.T) {
	for size, sum := range map[int]int{1: 0, 2: 1, 5: 30} {
		yondertest.Run(t, size, func(ctx context.Context, world *yonder.Group) error {
			var out strings.Builder
			if err := hello(ctx, world, &out); err != nil {
				return err
			}
			want := fmt.Sprintf("rank %d of %d got \"hello from rank %d\"; the squares of the ranks sum to %d\n",
				world.Rank(), size, (world.Rank()+size-1)%size, sum)
			if out.String() != want {
				return fmt.Errorf("printed %q, want %q", &out, want)
			}
			return nil
		})
	}
}
