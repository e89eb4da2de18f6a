package armci_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/armci"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestEveryWayToWait(t *testing.T) {
	run(t, 3, func(r *rank) {
		const pieces, size = 40, 2000
		a := malloc[int64](r, pieces*size)
		var plain, aggregate armci.Handle
		aggregate.SetAggregate()
		waits := []func(*armci.Handle) error{
			func(*armci.Handle) error { return r.WaitProc(r.ctx, r.next) },
			func(*armci.Handle) error { return r.WaitAll(r.ctx) },
			func(h *armci.Handle) error { return h.Wait(r.ctx) },
			func(h *armci.Handle) error {
				for {
					if done, err := h.Test(); done {
						return err
					}
				}
			},
		}
		round := 0
		for _, h := range []*armci.Handle{nil, &plain, &aggregate} {
			for i, wait := range waits {
				if round++; h == nil && i >= 2 {
					fails(h.Wait(r.ctx), yonder.ErrInvalid, "nil")
					fails(errorOf(h.Test()), yonder.ErrInvalid, "nil")
					continue
				}
				buffer := counting(round, pieces*size)
				for at := 0; at < len(buffer); at += size {
					ok(armci.NbPut(buffer[at:at+size], a.At(r.next).Add(at), h))
				}
				ok(wait(h))
				clear(buffer)
				for at := 0; at < len(buffer); at += size {
					ok(armci.NbGet(a.At(r.next).Add(at), buffer[at:at+size], h))
				}
				ok(wait(h))
				same(buffer, counting(round, pieces*size)...)
				ok(wait(h))
			}
		}
		fails(r.WaitProc(r.ctx, 3), yonder.ErrInvalid, "ranks 0 to 2")
		fails(r.Fence(r.ctx, -1), yonder.ErrInvalid, "ranks 0 to 2")
	})
}

// The target learns of the fence through a third rank, which the data could not have kept pace with.
func TestFencesCoverEveryKindOfWrite(t *testing.T) {
	run(t, 3, func(r *rank) {
		const n = 300_000
		a := malloc[int64](r, n+2)
		ok(r.CreateMutexes(r.ctx, 1))
		for round, fence := range []func() error{
			func() error { return r.Fence(r.ctx, 2) },
			func() error { return r.AllFence(r.ctx) },
			func() error { return r.World().Fence(r.ctx) },
			func() error { return errors.Join(r.Lock(r.ctx, 0, 0), r.Unlock(r.ctx, 0, 0)) },
		} {
			want := counting(round+1, n+2)
			switch r.me {
			case 0:
				var h armci.Handle
				h.SetAggregate()
				ok(armci.NbPut(want[2:], a.At(2).Add(2), nil))
				ok(armci.NbPutValue(want[0], a.At(2), &h))
				ok(armci.NbAcc(1, []int64{want[1] - int64(min(round, 1)*(round+1))}, a.At(2).Add(1), &h))
				ok(fence())
				r.tell(1)
				r.hear(2)
				ok(h.Wait(r.ctx))
			case 1:
				r.hear(0)
				r.tell(2)
			case 2:
				r.hear(1)
				same(a.Local(), want...)
				r.tell(0)
			}
		}
	})
}

func TestAnAggregateHandleTakesAnyMix(t *testing.T) {
	run(t, 3, func(r *rank) {
		a, b := malloc[int64](r, 6), malloc[int64](r, 2)
		copy(b.Local(), counting(10*r.me, 2))
		r.barrier()
		var h, other armci.Handle
		h.SetAggregate()
		other.SetAggregate()
		p, got, stride, count := a.At(r.next), make([]int64, 2), []int{2}, []int{1, 2}
		ok(armci.NbPutValue(9, p.Add(5), &other))
		ok(armci.NbPutS([]int64{1, 2}, []int{1}, p, stride, count, &h))
		stride[0] = 3
		ok(armci.NbAccS(10, []int64{1, 2}, []int{1}, p, stride, count, &h))
		clear(count)
		ok(armci.NbGet(b.At(r.previous), got, &h))
		ok(armci.NbPutV([]armci.Segment[int64]{{[]int64{3}, p.Add(1)}, {[]int64{4}, p.Add(1)}}, &h))
		ok(armci.NbPutValue(5, p.Add(4), &h))
		fails(armci.NbPutValue(5, p.Add(6), &h), yonder.ErrBounds, "outside")
		ok(h.Wait(r.ctx))
		same(got, counting(10*r.previous, 2)...)
		ok(other.Wait(r.ctx))
		r.barrier()
		same(a.Local(), 11, 4, 2, 20, 5, 9)
	})
}

func TestAnAggregateHandleHoldsItsTransfersBack(t *testing.T) {
	yondertest.Run(t, 2, body(func(r *rank) {
		a := malloc[int64](r, 1)
		p := a.At(r.next)
		var h armci.Handle
		r.Core().SetHoldTime(time.Hour)
		h.SetAggregate()
		for i := range int64(2) {
			ok(armci.NbPutValue(i+1, p, &h))
			equal(must(armci.GetValue(r.ctx, p)), i)
			ok(h.Wait(r.ctx))
		}
		h.UnsetAggregate()
		ok(armci.NbPutValue(3, p, &h))
		equal(must(armci.GetValue(r.ctx, p)), 3)

		h.SetAggregate()
		ok(armci.NbPutValue(4, p, &h))
		second := must(armci.Init(r.ctx, r.job.Job()))
		fails(armci.NbPutValue(1, must(armci.Malloc[int64](r.ctx, second.World(), 1)).At(0), &h), yonder.ErrInvalid, "another runtime")
		r.Cleanup()
		fails(h.Wait(r.ctx), yonder.ErrClosed, "put to")
	}), yonder.WithTransport("tcp"))
}

// Under the race detector, this also shows that a cancelled Wait leaves the buffers alone.
func TestCancellingAWait(t *testing.T) {
	run(t, 2, func(r *rank) {
		const n = 1 << 20
		a, buffer := malloc[int64](r, n), make([]int64, n)
		var h armci.Handle
		for _, wait := range []func(context.Context) error{h.Wait, r.WaitAll} {
			ok(armci.NbGet(a.At(r.next), buffer, &h))
			if err := errors.Join(wait(r.cancelled()), h.Wait(r.ctx)); err != nil {
				fails(err, context.Canceled, "get from rank")
			}
			for i := range buffer {
				buffer[i] = 1
			}
			equal(must(armci.GetValue(r.ctx, a.At(r.next))), 0)
			equal(slices.Contains(buffer, 0), false)
			equal(must(h.Test()), true)
		}
	})
}

func TestGoroutinesWaitForAllAtOnce(t *testing.T) {
	run(t, 2, func(r *rank) {
		a := malloc[int64](r, 100)
		copy(a.Local(), counting(1, 100))
		r.barrier()
		var workers sync.WaitGroup
		for worker := range 4 {
			workers.Go(func() {
				h := []*armci.Handle{nil, new(armci.Handle)}[worker%2]
				for range 50 {
					got := make([]int64, 100)
					ok(armci.NbGet(a.At(r.next), got, h))
					ok(r.WaitAll(r.ctx))
					same(got, counting(1, 100)...)
				}
			})
		}
		workers.Wait()
	})
}

func TestAWaitNamesARankThatDiedMeanwhile(t *testing.T) {
	yondertest.Run(t, 2, body(func(r *rank) {
		a := malloc[int64](r, 1)
		if r.me == 1 {
			r.hear(0)
			yondertest.Kill(r.job)
			return
		}
		var h armci.Handle
		h.SetAggregate()
		r.Core().SetHoldTime(time.Hour)
		ok(armci.NbGet(a.At(1), make([]int64, 1), &h))
		r.tell(1)
		names(errorOf(yonder.Recv[byte](r.ctx, r.job, 1, 0, nil)), yonder.ErrRankFailed, 1)
		names(h.Wait(r.ctx), yonder.ErrRankFailed, 1)
		ok(h.Wait(r.ctx))
	}), yonder.WithTransport("tcp"))
}

func TestHeldTransfersLeaveWhileTheirRankWaitsElsewhere(t *testing.T) {
	yondertest.Run(t, 2, body(func(r *rank) {
		a := malloc[int64](r, 1)
		if r.me == 0 {
			var h armci.Handle
			h.SetAggregate()
			ok(armci.NbAcc(1, []int64{1}, a.At(1), &h))
			r.hear(1)
			ok(h.Wait(r.ctx))
			return
		}
		for must(armci.FetchAdd(r.ctx, a.At(1), 0)) == 0 {
			runtime.Gosched()
		}
		r.tell(0)
	}), yonder.WithTransport("tcp"))
}

func TestAProgramThatNeverWaitsIsHeldBack(t *testing.T) {
	yondertest.Run(t, 2, body(func(r *rank) {
		const n = 1 << 15
		a, got := malloc[int64](r, 1), make([]int64, n)
		a.Local()[0] = 7
		if r.barrier(); r.me == 0 {
			var h armci.Handle
			h.SetAggregate()
			r.Core().SetHoldTime(time.Hour)
			for i := range got {
				ok(armci.NbGet(a.At(1), got[i:i+1], &h))
			}
			equal(slices.Min(got), 7)
			ok(h.Wait(r.ctx))
		}
		ok(r.Finalize(r.ctx))
	}), yonder.WithTransport("tcp"))
}

func TestABarrierCompletesWrites(t *testing.T) {
	run(t, 3, func(r *rank) {
		const n = 50_000
		a, pair := malloc[int64](r, n), must(r.World().Create([]int{2, 0}))
		var h armci.Handle
		h.SetAggregate()
		r.Core().SetHoldTime(time.Hour)
		for round, g := range []*armci.Group{r.World(), pair} {
			if r.me == 0 {
				ok(armci.NbPut(counting(round, n)[1:], a.At(2).Add(1), nil))
				ok(armci.NbPutValue(int64(round), a.At(2), &h))
			}
			if g.Rank() >= 0 {
				ok(g.Barrier(r.ctx))
			}
			if r.me == 2 {
				same(a.Local(), counting(round, n)...)
			}
			r.barrier()
		}
	})
}

func TestNotifications(t *testing.T) {
	jobtest.Run(t, 3, body(func(r *rank) {
		const n = 20_000
		a := malloc[int64](r, 3*n)
		for i := range 3 {
			ok(armci.NbPut(counting(i, n), a.At(r.next).Add(i*n), nil))
			equal(must(r.Notify(r.ctx, r.next)), i+1)
		}
		for i := range 3 {
			equal(must(r.NotifyWait(r.ctx, r.previous)), i+1)
			same(a.Local()[i*n:][:n], counting(i, n)...)
		}
		fails(errorOf(r.NotifyWait(r.cancelled(), r.previous)), context.Canceled, "notification")
		fails(errorOf(r.Notify(r.ctx, 3)), yonder.ErrInvalid, "ranks 0 to 2")
		ok(r.WaitAll(r.ctx))
		if r.barrier(); r.me == 0 {
			equal(must(r.NotifyWait(r.ctx, 2)), 4)
			names(errorOf(r.NotifyWait(r.ctx, 2)), yonder.ErrRankLeft, 2)
		} else if r.me == 2 {
			must(r.Notify(r.ctx, 0))
		}
	}))
}
