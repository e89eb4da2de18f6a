// Hello shows the three ways ranks communicate: a message, a one-sided put and a collective.
//
//	yonder run -n 4 ./examples/hello
package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/yonder-hpc/yonder"
)

func main() {
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		return hello(ctx, world, os.Stdout)
	})
}

func hello(ctx context.Context, world *yonder.Group, out io.Writer) error {
	rank, size := world.Rank(), world.Size()
	right, left := (rank+1)%size, (rank+size-1)%size

	// A message. Send may block until it is received, so a ring starts its sends and waits for them later.
	sending := yonder.StartSend(world, right, 0, fmt.Appendf(nil, "hello from rank %d", rank))
	greeting, _, err := yonder.RecvAlloc[byte](ctx, world, left, 0)
	if err != nil {
		return err
	}
	if _, err := sending.Wait(ctx); err != nil {
		return err
	}

	// A put writes into another rank's part of an array, with no call there. Sync makes everyone's puts visible.
	squares, err := yonder.Alloc[int](ctx, world, 1)
	if err != nil {
		return err
	}
	defer squares.Free()
	if err := squares.Put(ctx, right, 0, []int{rank * rank}); err != nil {
		return err
	}
	if err := squares.Sync(ctx); err != nil {
		return err
	}

	// A collective, which every rank calls.
	sum := make([]int, 1)
	if err := yonder.Allreduce(ctx, world, sum, squares.Local(), yonder.Sum); err != nil {
		return err
	}
	if want := (size - 1) * size * (2*size - 1) / 6; sum[0] != want {
		return fmt.Errorf("the squares of the ranks sum to %d, not %d", sum[0], want)
	}
	_, err = fmt.Fprintf(out, "rank %d of %d got %q; the squares of the ranks sum to %d\n", rank, size, greeting, sum[0])
	return err
}
