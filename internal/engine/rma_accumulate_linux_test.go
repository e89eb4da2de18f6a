package engine_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/yondertest"
)

// One goroutine of a rank holds a stripe, so another's accumulate goes in a frame, and then the rank dies. The frame
// waits for the stripe, and the report of the death comes after the frame.
func TestDeathOfAStripesHolderBehindItsOwnFrame(t *testing.T) {
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		a, err := yonder.Alloc[float64](ctx, world, 1)
		if err != nil {
			return err
		}
		header := (*layout.RegionHeader)(unsafe.Add(unsafe.Pointer(&a.Local()[0]), -layout.RegionHeaderSize))
		atomic.StoreUint32(&header.Locks[0], 2)
		if world.Rank() == 1 {
			err = second(yonder.Recv(ctx, world, 0, 0, []int{}))
			if err = errors.Join(err, yonder.Accumulate(ctx, a, 0, 0, 1, []float64{1})); err != nil {
				return err
			}
			yondertest.Kill(world)
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		err = errors.Join(yonder.Send(ctx, world, 1, 0, []int{}), second(yonder.Recv(ctx, world, 1, 0, []int{})))
		if !errors.Is(err, yonder.ErrRankFailed) {
			return fmt.Errorf("the death went unnoticed: %w", err)
		}
		return nil
	}, yonder.WithTransport("shm"))
}

func second[T any](_ T, err error) error { return err }
