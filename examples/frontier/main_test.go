package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/lci"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestVerifiesOnAnyRanks(t *testing.T) {
	for _, g := range []graph{{1, 0}, {500, 1}, {20_000, 6}} {
		for _, ranks := range []int{1, 2, 5} {
			var out strings.Builder
			yondertest.Run(t, ranks, func(ctx context.Context, world *yonder.Group) error {
				return bfs(ctx, world.Job(), g, 8, &out)
			})
			if !strings.Contains(out.String(), "verified") {
				t.Errorf("%d ranks printed %q for %+v", ranks, &out, g)
			}
		}
	}
}

func TestOneWrongDepthFailsTheCheck(t *testing.T) {
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		g := graph{100, 4}
		rt, err := lci.AllocRuntime(ctx, world.Job(), nil)
		if err != nil {
			return err
		}
		s, err := newSearch(rt, g)
		if err != nil {
			return err
		}
		if _, err := s.run(ctx, 2); err != nil {
			return err
		}
		s.depths[57].Add(1)
		if _, err := s.check(g.depths()); err == nil || !strings.Contains(err.Error(), "vertex 57") {
			t.Errorf("the check said %v", err)
		}
		return rt.Free(ctx)
	})
}

func TestRefusesBadFlags(t *testing.T) {
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		if bfs(ctx, world.Job(), graph{0, 1}, 1, io.Discard) == nil || bfs(ctx, world.Job(), graph{1, 1}, 0, io.Discard) == nil {
			return errors.New("no vertices or no goroutines were accepted")
		}
		return nil
	})
}
