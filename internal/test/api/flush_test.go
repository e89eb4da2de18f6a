package api_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
)

// A write may ask for the answer that the next flush is expected to want. Whether or not that guess is right, a third
// rank must see every write once the flush has returned.
func TestFlushCoversEveryRhythmOfWrites(t *testing.T) {
	const writer, target, reader, longest = 0, 2, 1, 150_000
	jobtest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
		a, err := yonder.Alloc[int](ctx, world, longest)
		random, writes, data := rand.New(rand.NewPCG(3, 4)), 1, make([]int, longest)
		for round := 1; round <= 150 && err == nil; round++ {
			if random.IntN(4) == 0 {
				writes = 1 + random.IntN(3)
			}
			n, kind, polls := []int{1, 300, 9000, longest}[random.IntN(4)], random.IntN(3), random.IntN(3) == 0
			for w := 1; w <= writes && world.Rank() == writer; w++ {
				data[n-1] = round*10 + w
				switch {
				case kind == 1:
					err = errors.Join(err, a.PutStrided(ctx, target, n/2, data[n/2:], yonder.Dim{Count: 2, Local: (n - 1) - n/2, Remote: (n - 1) - n/2}))
				case kind == 2 && w > 1:
					data[n-1] = 1
					err = errors.Join(err, yonder.Accumulate(ctx, a, target, 0, 1, data[:n]))
				default:
					err = errors.Join(err, a.Put(ctx, target, 0, data[:n]))
				}
			}
			if polls {
				err = errors.Join(err, world.Barrier(ctx))
			}
			switch got := []int{0}; world.Rank() {
			case writer:
				err = errors.Join(err, a.Flush(ctx, target), yonder.Send(ctx, world, reader, 0, got))
			case reader:
				err = errors.Join(err, second(yonder.Recv(ctx, world, writer, 0, got)), a.Get(ctx, target, n-1, got),
					same("the last word", got, []int{round*10 + writes}))
			}
			err = errors.Join(err, world.Barrier(ctx))
		}
		return err
	})
}
