package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestEveryNumberOfRanksGetsTheSameAnswer(t *testing.T) {
	for ranks, unknowns := range map[int]int{2: 1001, 4: 5} {
		var alone strings.Builder
		yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error { return run(ctx, world, unknowns, &alone) })
		jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
			var out strings.Builder
			yondertest.Run(t, ranks, func(ctx context.Context, world *yonder.Group) error {
				return run(ctx, world, unknowns, &out)
			}, transport)
			if out.String() != alone.String() || !strings.HasPrefix(out.String(), "solved") {
				t.Errorf("%d ranks printed %q, and one %q", ranks, &out, &alone)
			}
		})
	}
}

func TestTooFewUnknowns(t *testing.T) {
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		if run(ctx, world, 1, io.Discard) == nil {
			return errors.New("two ranks shared one unknown")
		}
		return nil
	})
}
