package photon_test

import (
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/photon"
)

// Each rank puts a number to the next, which learns of it from the remote ID.
func Example() {
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		p, err := photon.Init(world.Job(), photon.Config{})
		if err != nil {
			return err
		}
		inbox := make([]int, 1)
		mine, err := photon.RegisterBuffer(p, inbox)
		if err != nil {
			return err
		}
		gather, err := p.World().CollectiveInit(photon.Allgather, photon.ID{}, photon.NoLCE)
		if err != nil {
			return err
		}
		inboxes := make([]photon.Buffer[int], p.Size())
		if err := photon.CollectiveJoin(ctx, gather, []photon.Buffer[int]{mine}, inboxes, 0, photon.OpNull); err != nil {
			return err
		}

		next := (p.Rank() + 1) % p.Size()
		if err := photon.PutWithCompletion(p, next, []int{42}, inboxes[next], photon.ID{}, photon.IntID(7), photon.NoLCE); err != nil {
			return err
		}
		c, err := p.WaitCompletion(ctx, photon.AnySource, photon.ProbeLedger)
		if err != nil {
			return err
		}
		fmt.Printf("ID %v from rank %d brought %d\n", c.ID, c.Source, inbox[0])
		return p.Finalize(ctx)
	})
	// Output: ID 7 from rank 0 brought 42
}
