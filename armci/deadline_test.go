package armci_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/armci"
)

func (r *rank) expired() context.Context {
	ctx, cancel := context.WithDeadline(r.ctx, time.Time{})
	cancel()
	return ctx
}

func TestACollectiveThatTimedOutGoesOn(t *testing.T) {
	run(t, 2, func(r *rank) {
		var a *armci.Allocation[int64]
		x := []int64{int64(r.me + 1)}
		for _, call := range []func(ctx context.Context) error{
			r.Barrier,
			func(ctx context.Context) error { return armci.Gop(ctx, r.World(), x, armci.Sum) },
			func(ctx context.Context) (err error) { a, err = armci.Malloc[int64](ctx, r.World(), 1); return err },
			func(ctx context.Context) error { return a.Free(ctx) },
			func(ctx context.Context) error { return r.CreateMutexes(ctx, 1) },
			r.DestroyMutexes,
		} {
			if r.me == 0 {
				fails(call(r.expired()), context.DeadlineExceeded, "")
				fails(call(r.expired()), context.DeadlineExceeded, "")
				r.tell(1)
			} else {
				r.hear(0)
			}
			ok(call(r.ctx))
		}
		same(x, 3)

		// Another call, be it only with other values, does not get the result of the one that was given up.
		if r.me == 0 {
			fails(armci.Gop(r.expired(), r.World(), []int64{10}, armci.Sum), context.DeadlineExceeded, "allreduce")
			r.tell(1)
		} else {
			r.hear(0)
			given := []int64{20}
			ok(armci.Gop(r.ctx, r.World(), given, armci.Sum))
			same(given, 30)
		}
		ok(armci.Gop(r.ctx, r.World(), x, armci.Sum))
		same(x, 6)
	})
}

func TestAWaitThatTimedOutLeavesItsTransfers(t *testing.T) {
	run(t, 2, func(r *rank) {
		const n = 1 << 18
		a := malloc[int64](r, n)
		copy(a.Local(), counting(1, n))
		r.barrier()
		var h armci.Handle
		for _, wait := range []func(context.Context) error{h.Wait, r.WaitAll} {
			got := make([]int64, n)
			ok(armci.NbGet(a.At(r.next), got, &h))
			if err := wait(r.expired()); !errors.Is(err, context.DeadlineExceeded) {
				ok(err)
			}
			ok(wait(r.ctx))
			same(got, counting(1, n)...)
		}
	})
}
