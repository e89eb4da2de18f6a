package armci_test

import (
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/armci"
)

// Each rank draws a number from a counter on rank 0, and adds that multiple of a row to a sum there. Under
// `yonder run -n 3` it prints [3 6 60 600].
func Example() {
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		rt, err := armci.Init(ctx, world.Job())
		if err != nil {
			return err
		}
		cells, err := armci.Malloc[int64](ctx, rt.World(), 4)
		if err != nil {
			return err
		}
		counter, sums := cells.At(0), cells.At(0).Add(1)
		turn, err := armci.FetchAdd(ctx, counter, 1)
		if err != nil {
			return err
		}
		if err := armci.Acc(ctx, turn+1, []int64{1, 10, 100}, sums); err != nil {
			return err
		}
		if err := rt.Barrier(ctx); err != nil {
			return err
		}
		if rt.Rank() == 0 {
			fmt.Println(cells.Local())
		}
		return rt.Finalize(ctx)
	})
	// Output: [1 1 10 100]
}
