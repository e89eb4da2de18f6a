// Troubled goes wrong in the way that its argument names.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/yonder-hpc/yonder"
)

func main() {
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		if err := world.Barrier(ctx); err != nil {
			return err
		}
		if world.Rank() != 2 {
			return world.Barrier(ctx)
		}
		if os.Args[1] == "fail" {
			return errors.New("out of luck")
		}
		fmt.Println("about to hang")
		_, err := yonder.Recv(ctx, world, 0, 7, make([]int, 1))
		return err
	})
}
