package armci_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/armci"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
)

// A rank is what a test's body gets. Its checks panic, which yondertest reports with the stack.
type rank struct {
	*armci.Runtime
	ctx      context.Context
	job      *yonder.Group
	me, next int
	previous int
}

func body(test func(r *rank)) func(context.Context, *yonder.Group) error {
	return func(ctx context.Context, world *yonder.Group) error {
		rt, err := armci.Init(ctx, world.Job())
		if err != nil {
			return err
		}
		me, n := rt.Rank(), rt.Size()
		test(&rank{rt, ctx, world, me, (me + 1) % n, (me + n - 1) % n})
		return nil
	}
}

func run(t *testing.T, n int, test func(r *rank)) {
	t.Helper()
	jobtest.Run(t, n, body(func(r *rank) {
		test(r)
		ok(r.Finalize(r.ctx))
	}))
}

func (r *rank) barrier() { ok(r.Barrier(r.ctx)) }

func (r *rank) cancelled() context.Context {
	ctx, cancel := context.WithCancel(r.ctx)
	cancel()
	return ctx
}

// tell and hear order two ranks without a collective.
func (r *rank) tell(to int)   { ok(yonder.Send[byte](r.ctx, r.job, to, 0, nil)) }
func (r *rank) hear(from int) { must(yonder.Recv[byte](r.ctx, r.job, from, 0, nil)) }

func malloc[T any](r *rank, n int) *armci.Allocation[T] {
	return must(armci.Malloc[T](r.ctx, r.World(), n))
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	ok(err)
	return v
}

func errorOf[T any](_ T, err error) error { return err }

func fails(err, kind error, text string) {
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		panic(fmt.Sprintf("got error %v, want %v with %q", err, kind, text))
	}
}

func names(err, kind error, rank int) {
	if e, is := errors.AsType[*yonder.RankError](err); !is || e.WorldRank != rank || !errors.Is(err, kind) {
		panic(fmt.Sprintf("got error %v, want %v for rank %d", err, kind, rank))
	}
}

func equal[T comparable](got, want T) {
	if got != want {
		panic(fmt.Sprintf("got %v, want %v", got, want))
	}
}

func same[T comparable](got []T, want ...T) {
	if !slices.Equal(got, want) {
		panic(fmt.Sprintf("got %.200s, want %.200s", fmt.Sprint(got), fmt.Sprint(want)))
	}
}

func counting(first, n int) []int64 {
	s := make([]int64, n)
	for i := range s {
		s[i] = int64(first + i)
	}
	return s
}
