package main

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/armci"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestVerifies(t *testing.T) {
	for _, transport := range []string{"auto", "tcp"} {
		for _, c := range []struct{ ranks, size, tile int }{{1, 1, 64}, {3, 37, 5}, {4, 16, 8}} {
			var out strings.Builder
			yondertest.Run(t, c.ranks, func(ctx context.Context, world *yonder.Group) error {
				return matmul(ctx, world.Job(), c.size, c.tile, &out)
			}, yonder.WithTransport(transport))
			if !strings.Contains(out.String(), "verified") {
				t.Errorf("%+v over %s printed %q", c, transport, &out)
			}
		}
	}
}

func TestOneWrongElementFailsEveryRank(t *testing.T) {
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		rt, err := armci.Init(ctx, world.Job())
		if err != nil {
			return err
		}
		c, err := newMatrix(ctx, rt, 5, 2)
		if err != nil {
			return err
		}
		c.eachLocal(func(i, j int, element *float64) {
			if *element = product(5, i, j); i == 3 && j == 4 {
				*element++
			}
		})
		if err := verify(ctx, rt, c); err == nil || !strings.HasPrefix(err.Error(), "1 elements") {
			t.Errorf("got error %v", err)
		}
		return rt.Finalize(ctx)
	})
}

func TestRefusesBadFlags(t *testing.T) {
	for _, c := range [][2]int{{0, 1}, {1 << 40, 1}, {4, 0}} {
		if err := matmul(t.Context(), nil, c[0], c[1], io.Discard); err == nil || !strings.Contains(err.Error(), "-size") {
			t.Errorf("%v: got error %v", c, err)
		}
	}
}
