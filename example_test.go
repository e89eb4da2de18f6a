package yonder_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/yonder-hpc/yonder"
)

// These run on any number of ranks. Without a launcher there is one, which is its own neighbour.

func ExampleMain() {
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		ranks := []int{1}
		if err := yonder.Allreduce(ctx, world, ranks, ranks, yonder.Sum); err != nil {
			return err
		}
		fmt.Printf("rank %d of %d\n", world.Rank(), ranks[0])
		return nil
	})
	// Output: rank 0 of 1
}

func ExampleArray_PutNotify() {
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		inbox, err := yonder.Alloc[float64](ctx, world, 2)
		if err != nil {
			return err
		}
		defer inbox.Free()

		const fromLeft = 0
		right := (world.Rank() + 1) % world.Size()
		if err := inbox.PutNotify(ctx, right, 0, []float64{1.5, 2.5}, fromLeft); err != nil {
			return err
		}
		if err := inbox.WaitNotify(ctx, fromLeft); err != nil {
			return err
		}
		fmt.Println(inbox.Local())
		return nil
	})
	// Output: [1.5 2.5]
}

func ExampleArray_GetStrided() {
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		const rows, columns = 3, 4
		matrix, err := yonder.Alloc[int](ctx, world, rows*columns)
		if err != nil {
			return err
		}
		defer matrix.Free()
		for i := range matrix.Local() {
			matrix.Local()[i] = i
		}
		if err := matrix.Sync(ctx); err != nil {
			return err
		}

		// Column 1 of rank 0's matrix.
		column := make([]int, rows)
		err = matrix.GetStrided(ctx, 0, 1, column, yonder.Dim{Count: rows, Local: 1, Remote: columns})
		fmt.Println(column)
		return err
	})
	// Output: [1 5 9]
}

// Ranks draw tasks from a counter on rank 0, which takes no part in that.
func ExampleFetchAdd() {
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		counter, err := yonder.Alloc[int](ctx, world, 1)
		if err != nil {
			return err
		}
		defer counter.Free()
		for {
			task, err := yonder.FetchAdd(ctx, counter, 0, 0, 1)
			if err != nil || task >= 2 {
				return err
			}
			fmt.Println("task", task)
		}
	})
	// Output:
	// task 0
	// task 1
}

// A receive that times out has consumed nothing.
func ExampleRecv() {
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		brief, cancel := context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
		into := make([]byte, 16)
		_, err := yonder.Recv(brief, world, yonder.AnyRank, 7, into)
		fmt.Println(errors.Is(err, context.DeadlineExceeded))

		sending := yonder.StartSend(world, world.Rank(), 7, []byte("hello"))
		status, err := yonder.Recv(ctx, world, yonder.AnyRank, 7, into)
		fmt.Printf("%+v %s\n", status, into[:status.Count])
		return errors.Join(err, yonder.WaitAll(ctx, sending))
	})
	// Output:
	// true
	// {Rank:0 Tag:7 Count:5} hello
}
