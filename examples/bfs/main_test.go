package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestVerifiesOnAnyRanks(t *testing.T) {
	for _, ranks := range []int{1, 2, 5, 17} {
		var out strings.Builder
		yondertest.Run(t, ranks, func(ctx context.Context, world *yonder.Group) error {
			return errors.Join(bfs(ctx, world, graph{1, 0}, &out), bfs(ctx, world, graph{60, 1}, &out), bfs(ctx, world, graph{10_000, 6}, &out))
		})
		if strings.Count(out.String(), "verified") != 3 {
			t.Errorf("%d ranks printed %q", ranks, &out)
		}
	}
}

func TestRefusesAWrongDepthAndBadFlags(t *testing.T) {
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		g := graph{100, 4}
		depths := g.depths()
		depths[57]++
		if _, err := check(ctx, world, depths, g.depths()); err == nil || !strings.Contains(err.Error(), "vertex 57") {
			t.Errorf("the check said %v", err)
		}
		if bfs(ctx, world, graph{0, 1}, io.Discard) == nil {
			t.Error("a graph without vertices was accepted")
		}
		return nil
	})
}
