package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/gaspi"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestVerifies(t *testing.T) {
	for _, ranks := range []int{1, 2, 5} {
		var out strings.Builder
		yondertest.Run(t, ranks, func(_ context.Context, world *yonder.Group) error { return run(world.Job(), 7, 9, &out) })
		if !strings.Contains(out.String(), "verified") {
			t.Errorf("%d ranks printed %q", ranks, &out)
		}
	}
}

func TestRefusesBadFlagsAndAnUntransposedMatrix(t *testing.T) {
	yondertest.Run(t, 1, func(_ context.Context, world *yonder.Group) error {
		if run(world.Job(), 0, 1, io.Discard) == nil || run(world.Job(), 1, -1, io.Discard) == nil {
			return errors.New("a bad flag passed")
		}
		p := gaspi.New(world.Job())
		if err := p.Init(gaspi.Block); err != nil {
			return err
		}
		m, err := newMatrix(p, 3)
		if err != nil {
			return err
		}
		for i := range m.rows {
			m.rows[i]++
		}
		if m.check(1) == nil {
			return errors.New("the check passed")
		}
		return p.Term(gaspi.Block)
	})
}
