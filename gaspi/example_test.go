package gaspi_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/gaspi"
)

// Each rank writes its number to its right neighbour. Start it with `yonder run -n 4 .`; without a launcher there is one
// rank, which is its own neighbour.
func Example() {
	yonder.Main(func(_ context.Context, world *yonder.Group) error {
		p := gaspi.New(world.Job())
		if err := p.Init(gaspi.Block); err != nil {
			return err
		}
		if err := p.SegmentCreate(0, 16, gaspi.GroupAll, gaspi.Block); err != nil {
			return err
		}
		words, err := gaspi.SegmentOf[int64](p, 0)
		if err != nil {
			return err
		}
		words[0] = int64(p.Rank())
		// 8 bytes from offset 0 here to offset 8 there; then notification 0 becomes 1; on queue 0.
		if err := p.WriteNotify(0, 0, (p.Rank()+1)%p.Num(), 0, 8, 8, 0, 1, 0); err != nil {
			return err
		}
		if _, err := p.NotifyWaitsome(0, 0, 1, gaspi.Block); err != nil {
			return err
		}
		fmt.Println("my left neighbour is", words[1])
		return p.Term(gaspi.Block)
	})
	// Output: my left neighbour is 0
}

// A call that times out is repeated, with other work in between.
func ExampleAllreduce() {
	yonder.Main(func(_ context.Context, world *yonder.Group) error {
		p := gaspi.New(world.Job())
		if err := p.Init(gaspi.Block); err != nil {
			return err
		}
		ranks := []int{1}
		for {
			err := gaspi.Allreduce(p, ranks, ranks, gaspi.OpSum, gaspi.GroupAll, gaspi.Test)
			if !errors.Is(err, gaspi.ErrTimeout) {
				fmt.Println("ranks:", ranks[0])
				return errors.Join(err, p.Term(gaspi.Block))
			}
		}
	})
	// Output: ranks: 1
}
