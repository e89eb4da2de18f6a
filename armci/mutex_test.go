package armci_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/armci"
	"github.com/yonder-hpc/yonder/internal/armcicore"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/yondertest"
)

// increment loses updates unless its caller holds a mutex, and Unlock completes the put.
func increment(r *rank, p armci.Ptr[int64]) {
	ok(armci.PutValue(r.ctx, must(armci.GetValue(r.ctx, p))+1, p))
}

func (r *rank) mutexState(host int) uint64 {
	part := &armcicore.Part{Remote: &r.Core().Mutexes().State.Parts()[host]}
	return must(part.Rmw(r.ctx, engine.Add64, 0, 0))
}

// awaitChanges waits until so many waiters have joined or left the queue of a rank's first mutex, under one holder.
func (r *rank) awaitChanges(host int, n uint64) {
	for r.mutexState(host)/layout.MutexChange < n {
		runtime.Gosched()
	}
}

func TestAMutexGuardsACounter(t *testing.T) {
	run(t, 4, func(r *rank) {
		const goroutines, rounds = 2, 40
		counters := malloc[int64](r, 2)
		ok(r.CreateMutexes(r.ctx, []int{0, 2, 0, 1}[r.me]))
		var workers sync.WaitGroup
		for range goroutines {
			workers.Go(func() {
				for range rounds {
					for i, m := range [][2]int{{1, 1}, {0, 3}} {
						ok(r.Lock(r.ctx, m[0], m[1]))
						increment(r, counters.At(2).Add(i))
						ok(r.Unlock(r.ctx, m[0], m[1]))
					}
				}
			})
		}
		workers.Wait()
		ok(r.DestroyMutexes(r.ctx))
		if r.me == 2 {
			same(counters.Local(), 4*goroutines*rounds, 4*goroutines*rounds)
		}
	})
}

func TestMutexesAreFirstComeAndWaitersSleep(t *testing.T) {
	run(t, 5, func(r *rank) {
		arrivals, served := []int{0, 3, 1, 4, 2}, malloc[int64](r, 1)
		place := slices.Index(arrivals, r.me)
		ok(r.CreateMutexes(r.ctx, 1))
		if place == 0 {
			ok(r.Lock(r.ctx, 0, 1))
			for i, waiter := range arrivals[1:] {
				r.tell(waiter)
				r.awaitChanges(1, uint64(i+1))
			}
			r.hear(2)
		} else {
			r.hear(0)
			if r.me == 2 {
				go func() {
					e := r.Core().Lane().Engine()
					for asleep := false; !asleep; time.Sleep(time.Millisecond) {
						for _, wait := range e.Waits() {
							asleep = asleep || wait.What == "lock mutex 0 of rank 1"
						}
					}
					r.tell(0)
				}()
			}
			ok(r.Lock(r.ctx, 0, 1))
		}
		equal(must(armci.FetchAdd(r.ctx, served.At(0), 1)), int64(place))
		ok(r.Unlock(r.ctx, 0, 1))
	})
}

func TestAMutexNeedsNothingOfItsHost(t *testing.T) {
	jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
		var guests sync.WaitGroup
		guests.Add(2)
		yondertest.Run(t, 3, body(func(r *rank) {
			counter := malloc[int64](r, 1)
			ok(r.CreateMutexes(r.ctx, 1))
			if r.me == 0 {
				guests.Wait()
				same(counter.Local(), 40)
				return
			}
			defer guests.Done()
			for range 20 {
				ok(r.Lock(r.ctx, 0, 0))
				increment(r, counter.At(0))
				ok(r.Unlock(r.ctx, 0, 0))
			}
		}), transport)
	})
}

func TestMisusedMutexes(t *testing.T) {
	run(t, 2, func(r *rank) {
		fails(r.Lock(r.ctx, 0, 0), yonder.ErrInvalid, "no mutexes")
		fails(r.Unlock(r.ctx, 0, 0), yonder.ErrInvalid, "no mutexes")
		fails(r.DestroyMutexes(r.ctx), yonder.ErrInvalid, "no mutexes")
		fails(r.CreateMutexes(r.ctx, -1), yonder.ErrInvalid, "-1")
		fails(r.CreateMutexes(r.ctx, 1<<60), yonder.ErrNoMemory, "")
		for range 2 {
			ok(r.CreateMutexes(r.ctx, 2*r.me))
			fails(r.CreateMutexes(r.ctx, 1), yonder.ErrInvalid, "not been destroyed")
			fails(r.Lock(r.ctx, 0, 0), yonder.ErrInvalid, "has 0 mutexes")
			fails(r.Lock(r.ctx, 2, 1), yonder.ErrInvalid, "has 2 mutexes")
			fails(r.Unlock(r.ctx, -1, 1), yonder.ErrInvalid, "has 2 mutexes")
			fails(r.Lock(r.ctx, 0, 2), yonder.ErrInvalid, "ranks 0 to 1")
			fails(r.Lock(r.cancelled(), r.me, 1), context.Canceled, "lock mutex")
			fails(r.Unlock(r.ctx, r.me, 1), yonder.ErrInvalid, "does not hold")
			r.barrier()
			ok(r.Lock(r.ctx, r.me, 1))
			r.barrier()
			fails(r.Unlock(r.ctx, r.next, 1), yonder.ErrInvalid, "does not hold")
			ok(r.Unlock(r.ctx, r.me, 1))
			ok(r.DestroyMutexes(r.ctx))
		}
	})
}

func TestCleanupEndsALock(t *testing.T) {
	jobtest.Run(t, 2, body(func(r *rank) {
		ok(r.CreateMutexes(r.ctx, 1))
		ok(r.Lock(r.ctx, 0, r.next))
		result := make(chan error)
		go func() { result <- r.Lock(r.ctx, 0, r.next) }()
		r.awaitChanges(r.next, 1)
		r.Cleanup()
		fails(<-result, yonder.ErrClosed, "lock")
	}))
}

func TestCancellingLeavesAMutexUsable(t *testing.T) {
	run(t, 4, func(r *rank) {
		counter, entered := malloc[int64](r, 1), []int64{0}
		ok(r.CreateMutexes(r.ctx, 1))
		if r.me == 0 {
			ok(r.Lock(r.ctx, 0, 1))
		}
		r.barrier()
		if r.me != 0 {
			ctx, cancel := context.WithTimeout(r.ctx, 5*time.Millisecond)
			defer cancel()
			fails(r.Lock(ctx, 0, 1), context.DeadlineExceeded, "lock mutex 0 of rank 1")
		}
		r.barrier()
		if r.me == 0 {
			ok(r.Unlock(r.ctx, 0, 1))
		}
		for i := range 150 {
			ctx, cancel := context.WithTimeout(r.ctx, time.Duration(1+rand.IntN(1<<(i%11)))*time.Microsecond)
			err := r.Lock(ctx, 0, 1)
			if err == nil {
				increment(r, counter.At(2))
				entered[0]++
				err = r.Unlock(ctx, 0, 1)
			}
			if cancel(); !errors.Is(err, context.DeadlineExceeded) {
				ok(err)
			}
		}
		ok(r.Lock(r.ctx, 0, 1))
		ok(r.Unlock(r.ctx, 0, 1))
		r.barrier()
		ok(armci.Gop(r.ctx, r.World(), entered, armci.Sum))
		equal(must(armci.GetValue(r.ctx, counter.At(2))), entered[0])
	})
}

func TestTheEndOfAHolderOrHostIsNamed(t *testing.T) {
	for name, c := range map[string]struct {
		holder, ender int
		kind          error
	}{
		"the holder dies":   {1, 1, yonder.ErrRankFailed},
		"the holder closes": {1, 1, yonder.ErrRankLeft},
		"the host dies":     {1, 0, yonder.ErrRankFailed},
	} {
		t.Run(name, func(t *testing.T) {
			jobtest.Run(t, 4, body(func(r *rank) {
				ok(r.CreateMutexes(r.ctx, 2))
				if r.me == c.holder {
					ok(r.Lock(r.ctx, 0, 0))
				}
				r.barrier()
				if r.me == c.ender {
					if r.awaitChanges(0, 3); errors.Is(c.kind, yonder.ErrRankFailed) {
						yondertest.Kill(r.job)
					}
					return
				}
				for range 2 {
					names(r.Lock(r.ctx, 0, 0), c.kind, c.ender)
				}
				if c.ender != 0 {
					ok(r.Lock(r.ctx, 1, 0))
					ok(r.Unlock(r.ctx, 1, 0))
				}
			}))
		})
	}
}

func TestADeadWaiterOnlyLosesItsTurn(t *testing.T) {
	jobtest.Run(t, 4, body(func(r *rank) {
		ok(r.CreateMutexes(r.ctx, 1))
		switch r.me {
		case 0:
			ok(r.Lock(r.ctx, 0, 0))
			r.tell(2)
			r.hear(2)
			ok(r.Unlock(r.ctx, 0, 0))
		case 2:
			r.hear(0)
			result := make(chan error)
			go func() { result <- r.Lock(r.ctx, 0, 0) }()
			r.awaitChanges(0, 1)
			r.tell(1)
			r.tell(3)
			r.awaitChanges(0, 3)
			r.Cleanup() // leaves its ticket behind, so that it dies with the mutex on offer
			fails(<-result, yonder.ErrClosed, "")
			r.tell(0)
			r.hear(1)
			yondertest.Kill(r.job)
		default:
			r.hear(2)
			if r.me == 1 {
				go func() {
					r.awaitOffer(0, 2)
					r.tell(2)
				}()
			}
			ok(r.Lock(r.ctx, 0, 0))
			ok(r.Unlock(r.ctx, 0, 0))
		}
	}))
}

func (r *rank) awaitOffer(host, waiter int) {
	for r.mutexState(host)%layout.MutexChange != layout.MutexOffered|uint64(waiter+1) {
		runtime.Gosched()
	}
}

func TestADeathAtAnyMomentHangsNobody(t *testing.T) {
	for range testenv.Scale(1, 5) {
		jobtest.Run(t, 4, body(func(r *rank) {
			const victim = 2
			inside := malloc[int64](r, 1)
			ok(r.CreateMutexes(r.ctx, 1))
			if r.me == victim {
				for peer := range r.Size() - 1 {
					r.hear((victim + 1 + peer) % r.Size())
				}
				time.AfterFunc(rand.N(2*time.Millisecond), func() { yondertest.Kill(r.job) })
				for r.Lock(r.ctx, 0, 0) == nil && r.Unlock(r.ctx, 0, 0) == nil {
					runtime.Gosched()
				}
				<-r.ctx.Done()
				return
			}
			r.tell(victim)
			for after := 0; after < 10; after += len(r.job.Failed()) {
				if err := r.Lock(r.ctx, 0, 0); err != nil {
					names(err, yonder.ErrRankFailed, victim)
					return
				}
				equal(must(armci.Swap(r.ctx, inside.At(1), 1)), 0)
				equal(must(armci.Swap(r.ctx, inside.At(1), 0)), 1)
				ok(r.Unlock(r.ctx, 0, 0))
				runtime.Gosched()
			}
		}))
	}
}
