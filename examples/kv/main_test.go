package main

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestVerifiesOnAnyRanks(t *testing.T) {
	for _, ranks := range []int{1, 2, 5, 17} {
		var out strings.Builder
		yondertest.Run(t, ranks, func(ctx context.Context, world *yonder.Group) error {
			return errors.Join(kv(ctx, world, 1, &out), kv(ctx, world, 300, &out))
		})
		if strings.Count(out.String(), "verified") != 2 {
			t.Errorf("%d ranks printed %q", ranks, &out)
		}
	}
}

func TestAWrongRecordFailsTheCheck(t *testing.T) {
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		table, err := newTable[record](ctx, world)
		if err != nil {
			return err
		}
		defer table.free()
		_, _, err = table.do(ctx, put, "a", record{Tags: []string{"wrong"}})
		if readAndRemove(ctx, table, "a", record{}) == nil || readAndRemove(ctx, table, "b", record{}) == nil {
			t.Error("a wrong or missing record passed")
		}
		return err
	})
}
