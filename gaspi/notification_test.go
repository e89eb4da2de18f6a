package gaspi_test

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/gaspi"
)

func TestNotificationsAreCells(t *testing.T) {
	const last = 1<<17 - 1
	run(t, 2, func(r rank) {
		words := r.words(0, 1)
		fails(failure(r.NotifyWaitsome(0, 0, last+1, gaspi.Test)), gaspi.ErrTimeout)
		fails(failure(r.NotifyWaitsome(0, 0, 1, -time.Second)), gaspi.ErrTimeout)
		began := time.Now()
		fails(failure(r.NotifyWaitsome(0, 0, 1, brief)), gaspi.ErrTimeout)
		equal(time.Since(began) >= brief, true)
		equal(get(r.NotifyWaitsome(0, 0, 0, block)), -1)
		r.meet()

		must(r.Notify(0, r.right, 9, 1, 0))
		must(r.Notify(0, r.right, 9, 2, 0))
		must(r.Notify(0, r.right, 4, 3, 0))
		must(r.Notify(0, r.right, last, 4, 0))
		equal(get(r.NotifyWaitsome(0, 10, last-9, time.Hour)), last)
		equal(get(r.NotifyWaitsome(0, 0, last+1, gaspi.Test)), 4)
		equal(get(r.NotifyWaitsome(0, 0, last+1, gaspi.Test)), 4)
		equal(get(r.NotifyWaitsome(0, 5, 5, gaspi.Test)), 9)
		fails(failure(r.NotifyWaitsome(0, 5, 4, gaspi.Test)), gaspi.ErrTimeout)
		equal(get(r.NotifyReset(0, 9)), 2)
		equal(get(r.NotifyReset(0, 9)), 0)
		equal(words[0], 0)

		fails(r.Notify(0, r.right, 0, 0, 0), gaspi.ErrNotificationValue)
		fails(r.Notify(0, r.right, last+1, 1, 0), gaspi.ErrNotificationID)
		fails(r.Notify(0, 2, 0, 1, 0), gaspi.ErrRank)
		fails(r.Notify(1, r.right, 0, 1, 0), gaspi.ErrNullPointer)
		fails(failure(r.NotifyWaitsome(0, last, 2, block)), gaspi.ErrNotificationID)
		fails(failure(r.NotifyWaitsome(0, 3, -1, block)), gaspi.ErrNotificationID)
		fails(failure(r.NotifyWaitsome(255, 0, 1, block)), gaspi.ErrSegment)
		fails(failure(r.NotifyReset(0, -1)), gaspi.ErrNotificationID)
		fails(failure(r.NotifyReset(1, 0)), gaspi.ErrNullPointer)
	}, func(c *gaspi.Config) { c.NotificationNum = last + 1 })
}

func TestSegmentsMayHaveNoNotifications(t *testing.T) {
	run(t, 2, func(r rank) {
		r.words(0, 1)
		fails(r.Notify(0, r.right, 0, 1, 0), gaspi.ErrNotificationID)
		equal(get(r.NotifyWaitsome(0, 0, 0, block)), -1)
	}, func(c *gaspi.Config) { c.NotificationNum = 0 })
}

func TestSleepersAllWakeAndOneResets(t *testing.T) {
	const sleepers = 3
	run(t, 2, func(r rank) {
		r.words(0, 1)
		for id, notifier := range []int{1, 0} {
			if r.me == 1 {
				must(failure(yonder.Recv(r.ctx, r.world, 0, 0, []byte{})))
				if notifier == 1 {
					must(r.Notify(0, 0, id, 7, 0))
				}
				continue
			}
			var woken, values atomic.Uint32
			var waking, resetting sync.WaitGroup
			waking.Add(sleepers)
			for range sleepers {
				resetting.Go(func() {
					if got, err := r.NotifyWaitsome(0, id, 1, block); err == nil && got == id {
						woken.Add(1)
					}
					waking.Done()
					waking.Wait()
					value, _ := r.NotifyReset(0, id)
					values.Add(value)
				})
			}
			r.asleep(sleepers)
			must(yonder.Send(r.ctx, r.world, 1, 0, []byte{}))
			if notifier == 0 {
				r.asleep(sleepers)
				must(r.Notify(0, 0, id, 7, 0))
			}
			resetting.Wait()
			equal([]uint32{woken.Load(), values.Load()}, []uint32{sleepers, 7})
		}
	})
}

func TestDeleteAndTermEndWaits(t *testing.T) {
	runBare(t, 2, func(r rank) {
		r.start()
		r.words(0, 1)
		r.words(1, 1)
		r.inTurn(func() {
			errs := make(chan error)
			go func() { errs <- failure(r.NotifyWaitsome(0, 0, 1, block)) }()
			go func() { errs <- failure(r.PassiveReceive(0, 0, 8, block)) }()
			r.asleep(2)
			must(r.SegmentDelete(0))
			fails(<-errs, gaspi.ErrFailed, yonder.ErrClosed)
			fails(<-errs, gaspi.ErrFailed, yonder.ErrClosed)

			go func() { errs <- failure(r.NotifyWaitsome(1, 0, 1, block)) }()
			go func() { errs <- r.PassiveSend(1, 0, 1, 8, block) }()
			go func() { errs <- r.Barrier(all, block) }()
			r.asleep(3)
			must(r.Term(block))
			for range 3 {
				fails(<-errs, gaspi.ErrNotInitialized)
			}
		})
	})
}

// A short write may travel in one frame with its notification. Whatever follows it must find both done, and the target
// must find them however it looks.
func TestShortNotifiedWritesKeepTheirOrder(t *testing.T) {
	const source, sink, other = 0, 1, 7
	run(t, 2, func(r rank) {
		out, in := r.words(source, 2), r.words(sink, 2)
		random := rand.New(rand.NewPCG(1, 2))
		for i := uint64(1); i <= 3000; i++ {
			at, want, follow := int(i%2), i, random.IntN(90)
			out[at] = i
			must(r.WriteNotify(source, 8*at, r.right, sink, 8*at, 8, at, uint32(i), 0))
			switch follow {
			case 0:
				must(r.Read(source, 8*(1-at), r.right, sink, 8*at, 8, 0))
				must(r.Wait(0, block))
				equal(out[1-at], i)
			case 1:
				want += 5
				equal(get(r.AtomicFetchAdd(sink, 8*at, r.right, 5, block)), i)
				must(r.Notify(sink, r.right, other, 1, 0))
				r.take(sink, other)
			case 2:
				must(r.Wait(0, block))
				r.meet()
				equal(in[at], i)
			case 3:
				equal(get(r.NotifyWaitsome(sink, 0, 1000, block)) <= at, true)
			}
			var value uint32
			for follow == 4 && value == 0 {
				value = get(r.NotifyReset(sink, at))
				runtime.Gosched()
			}
			if value == 0 {
				value = r.take(sink, at)
			}
			equal([]uint64{uint64(value), in[at]}, []uint64{i, want})
			if get(r.QueueSize(0)) > 500 {
				must(r.Wait(0, block))
			}
		}
	})
}

// Both ranks read, so a notification that waited in a link's queue would hold up the answer that the other waits for.
func TestNotificationNeverOvertakesARead(t *testing.T) {
	const n = 1 << 19
	run(t, 2, func(r rank) {
		theirs, mine := r.boundWords(0, n), r.words(1, n+2)
		for round, notify := range []func() error{
			func() error { return r.Notify(1, r.right, 0, 1, 0) },
			func() error { return r.WriteNotify(1, 8*n, r.right, 1, 8*n+8, 8, 0, 1, 0) },
			func() error { return r.WriteListNotify(r.right, []gaspi.Transfer{{Local: 1, Remote: 1}}, 1, 0, 1, 0) },
		} {
			theirs[n-1] = uint64(round + 1)
			r.meet()
			must(r.Read(1, 0, r.right, 0, 0, 8*n, 0))
			must(notify())
			r.take(1, 0)
			theirs[n-1] = 99
			must(r.Wait(0, block))
			equal(mine[n-1], uint64(round+1))
		}
	})
}

func TestACrowdOfWaiters(t *testing.T) {
	const n = 100
	run(t, 2, func(r rank) {
		r.words(0, 1)
		found, ended := make(chan int), make(chan error, n)
		for i := 0; i < n && r.me == 0; i++ {
			go func() {
				timeout := []time.Duration{block, time.Hour, brief}[i%3]
				must(poll(func() error {
					id, err := r.NotifyWaitsome(0, 7*i, 1+i%7, timeout)
					if err == nil {
						found <- id
					}
					return err
				}))
				ended <- failure(r.NotifyWaitsome(0, 7*n+i/2, 1, block))
			}()
		}
		for i := range n {
			at := (i * 37) % n
			if r.meet(); r.me == 1 {
				must(r.Notify(0, 0, 7*at+at%7, 1, 0))
				must(r.Wait(0, block))
			} else {
				equal(<-found, 7*at+at%7)
			}
		}
		if r.me == 0 {
			must(r.SegmentDelete(0))
			for range n {
				equal(<-ended != nil, true)
			}
		}
	})
}
