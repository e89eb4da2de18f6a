package lci_test

import (
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/lci"
)

// Each rank sends an active message to a completion queue of the next.
func Example() {
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		rt, err := lci.AllocRuntime(ctx, world.Job(), nil)
		if err != nil {
			return err
		}
		queue, err := rt.AllocCQ(nil)
		if err != nil {
			return err
		}
		rcomp, err := rt.RegisterRcomp(queue) // the same number on every rank
		if err != nil {
			return err
		}
		next := (rt.RankMe() + 1) % rt.RankN()
		if _, err := rt.PostAM(ctx, next, []byte("hello"), nil, rcomp, &lci.Options{Tag: 7}); err != nil {
			return err
		}
		status, err := queue.Wait(ctx, nil)
		if err != nil {
			return err
		}
		fmt.Printf("%s from rank %d, tag %d\n", status.Data(), status.Rank, status.Tag)
		return rt.Free(ctx)
	})
	// Output: hello from rank 0, tag 7
}
