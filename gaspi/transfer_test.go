package gaspi_test

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/yonder-hpc/yonder/gaspi"
)

func TestWritesAndReads(t *testing.T) {
	run(t, 3, func(r rank) {
		for id, create := range []func(gaspi.SegmentID, int) []uint64{r.words, r.boundWords} {
			seg := gaspi.SegmentID(id)
			words := create(seg, 4)
			words[0] = uint64(100 + r.me)
			must(r.Write(seg, 0, r.right, seg, 8, 8, 0))
			must(r.Write(seg, 0, r.me, seg, 16, 8, 1))
			must(r.Wait(0, block))
			must(poll(func() error { return r.Wait(1, gaspi.Test) }))
			must(r.Barrier(all, block))
			must(r.Read(seg, 24, r.right, seg, 0, 8, 0))
			must(poll(func() error { return r.Wait(0, gaspi.Test) }))
			equal(words, []uint64{uint64(100 + r.me), uint64(100 + r.left), uint64(100 + r.me), uint64(100 + r.right)})
		}
	})
}

func TestLists(t *testing.T) {
	run(t, 3, func(r rank) {
		a, b := r.words(0, 8), r.boundWords(1, 8)
		me, left, right := uint64(10*r.me), uint64(10*r.left), uint64(10*r.right)
		a[0], b[0] = me+1, me+2
		crossed := func(local, remote int) []gaspi.Transfer {
			return []gaspi.Transfer{
				{Local: 0, LocalOffset: local, Remote: 1, RemoteOffset: remote, Size: 8},
				{Local: 1, LocalOffset: local, Remote: 0, RemoteOffset: remote, Size: 8},
				{},
			}
		}
		must(r.WriteList(r.right, crossed(0, 8), 0))
		must(r.WriteListNotify(r.right, crossed(0, 16), 1, 5, 77, 0))
		equal(get(r.QueueSize(0)), 4)
		equal(r.take(1, 5), 77)
		equal([]uint64{a[1], a[2], b[1], b[2]}, []uint64{left + 2, left + 2, left + 1, left + 1})

		must(r.Barrier(all, block))
		must(r.ReadListNotify(r.right, crossed(24, 0), 0, 6, 1))
		equal(r.take(0, 6), 1)
		must(r.ReadList(r.right, crossed(32, 0), 1))
		must(r.Wait(1, block))
		equal([]uint64{a[3], a[4], b[3], b[4]}, []uint64{right + 2, right + 2, right + 1, right + 1})

		// One bad entry stops the whole list.
		bad := append(crossed(0, 40), gaspi.Transfer{RemoteOffset: 64})
		fails(r.WriteList(r.right, bad, 1), gaspi.ErrRemoteOffset)
		fails(r.WriteListNotify(r.right, crossed(0, 40), 0, 1<<16, 1, 1), gaspi.ErrNotificationID)
		fails(r.WriteListNotify(r.right, crossed(0, 40), 0, 0, 0, 1), gaspi.ErrNotificationValue)
		fails(r.ReadListNotify(r.right, crossed(40, 0), 9, 0, 1), gaspi.ErrNullPointer)
		fails(r.ReadList(r.right, nil, 1), gaspi.ErrCount)
		fails(r.WriteList(r.right, make([]gaspi.Transfer, 5), 1), gaspi.ErrCount)
		fails(r.WriteList(r.right, bad, 8), gaspi.ErrQueue)
		equal(get(r.QueueSize(1)), 0)
		must(r.Wait(0, block))
		must(r.Barrier(all, block))
		equal(a[5]+b[5], 0)
	}, func(c *gaspi.Config) { c.RWListElemMax = 4 })
}

func TestBadTransfersAreRefusedInOrder(t *testing.T) {
	run(t, 2, func(r rank) {
		r.words(0, 8)
		must(r.SegmentAlloc(1, 64))
		for _, c := range []struct {
			gaspi.Transfer
			rank  int
			queue gaspi.QueueID
			want  gaspi.Code
		}{
			{gaspi.Transfer{Local: 255, Remote: 9}, 7, 99, gaspi.ErrSegment},
			{gaspi.Transfer{Local: 9, Remote: 255}, 7, 99, gaspi.ErrNullPointer},
			{gaspi.Transfer{LocalOffset: 64, Remote: 9}, 7, 99, gaspi.ErrLocalOffset},
			{gaspi.Transfer{LocalOffset: -1, Size: 1}, r.right, 0, gaspi.ErrLocalOffset},
			{gaspi.Transfer{LocalOffset: 60, Size: 5, Remote: 9}, 7, 99, gaspi.ErrTransferSize},
			{gaspi.Transfer{Size: -1}, r.right, 0, gaspi.ErrTransferSize},
			{gaspi.Transfer{LocalOffset: 1, Size: math.MaxInt}, r.right, 0, gaspi.ErrTransferSize},
			{gaspi.Transfer{Remote: 9}, 7, 99, gaspi.ErrNullPointer},
			{gaspi.Transfer{RemoteOffset: 64}, 2, 99, gaspi.ErrRank},
			{gaspi.Transfer{Size: 8}, -1, 0, gaspi.ErrRank},
			{gaspi.Transfer{RemoteOffset: 64}, r.right, 99, gaspi.ErrRemoteOffset},
			{gaspi.Transfer{Remote: 1, Size: 8}, r.right, 0, gaspi.ErrRemoteOffset},
			{gaspi.Transfer{RemoteOffset: 60, Size: 5}, r.right, 99, gaspi.ErrTransferSize},
			{gaspi.Transfer{Size: 33}, r.right, 99, gaspi.ErrQueue},
			{gaspi.Transfer{Size: 8}, r.right, 8, gaspi.ErrQueue},
			{gaspi.Transfer{Size: 33}, r.right, 0, gaspi.ErrTransferSize},
		} {
			fails(r.Write(c.Local, c.LocalOffset, c.rank, c.Remote, c.RemoteOffset, c.Size, c.queue), c.want)
			fails(r.Read(c.Local, c.LocalOffset, c.rank, c.Remote, c.RemoteOffset, c.Size, c.queue), c.want)
			fails(r.WriteNotify(c.Local, c.LocalOffset, c.rank, c.Remote, c.RemoteOffset, c.Size, 0, 0, c.queue), c.want)
			fails(r.ReadNotify(c.Local, c.LocalOffset, c.rank, c.Remote, c.RemoteOffset, c.Size, -1, c.queue), c.want)
		}
		fails(r.WriteNotify(0, 0, r.right, 0, 0, 8, -1, 0, 0), gaspi.ErrNotificationValue)
		fails(r.WriteNotify(0, 0, r.right, 0, 0, 8, -1, 1, 0), gaspi.ErrNotificationID)
		fails(r.ReadNotify(0, 0, r.right, 0, 0, 8, 1<<16, 0), gaspi.ErrNotificationID)
		equal(get(r.QueueSize(0)), 0)
	}, func(c *gaspi.Config) { c.TransferSizeMax = 32 })
}

func TestEmptyTransfersTakeNoSlotButNotify(t *testing.T) {
	run(t, 2, func(r rank) {
		r.words(0, 1)
		must(r.Write(0, 0, r.right, 0, 0, 0, 0))
		must(r.Read(0, 0, r.right, 0, 0, 0, 0))
		must(r.WriteList(r.right, make([]gaspi.Transfer, 3), 0))
		must(r.ReadNotify(0, 0, r.right, 0, 0, 0, 1, 0))
		equal(get(r.QueueSize(0)), 0)
		must(r.WriteNotify(0, 0, r.right, 0, 0, 0, 2, 9, 0))
		equal(r.take(0, 1), 1)
		equal(r.take(0, 2), 9)
	})
}

func TestAListTakesASlotForEachTransfer(t *testing.T) {
	run(t, 2, func(r rank) {
		r.words(0, 2)
		list := slices.Repeat([]gaspi.Transfer{{RemoteOffset: 8, Size: 8}, {}}, 5)
		must(r.ReadList(r.right, list[:6], 0))
		equal(get(r.QueueSize(0)), 3)
		fails(r.ReadList(r.right, list[:4], 0), gaspi.ErrQueueFull)
		must(r.Wait(0, gaspi.Block))
		must(r.ReadList(r.right, list, 0))
		equal(get(r.QueueSize(0)), 4)
		must(r.Wait(0, gaspi.Block))
	}, func(c *gaspi.Config) { c.QueueSizeMax = 4 })
}

func TestWaitsomeFindsTheLowestOfALongRange(t *testing.T) {
	run(t, 1, func(r rank) {
		r.words(0, 1)
		for id := 1000; id >= 3; id-- {
			must(r.Notify(0, 0, id, 1, 0))
			must(r.Wait(0, gaspi.Block))
			equal(get(r.NotifyWaitsome(0, 3, 998, gaspi.Test)), id)
		}
	})
}

func TestQueuesFillAndEmpty(t *testing.T) {
	const depth = 5
	run(t, 2, func(r rank) {
		words := r.words(0, 3)
		words[0] = 1
		one := []gaspi.Transfer{{RemoteOffset: 8, Size: 8}}
		must(r.Write(0, 0, r.right, 0, 8, 8, 0))
		must(r.WriteNotify(0, 0, r.right, 0, 8, 8, 0, 1, 0))
		must(r.WriteListNotify(r.right, append(one, one...), 0, 0, 1, 0))
		must(r.Notify(0, r.right, 0, 1, 0))
		equal(get(r.QueueSize(0)), depth)
		fails(r.Write(0, 0, r.right, 0, 16, 8, 0), gaspi.ErrQueueFull)
		fails(r.Read(0, 16, r.right, 0, 0, 8, 0), gaspi.ErrQueueFull)
		fails(r.WriteNotify(0, 0, r.right, 0, 16, 8, 1, 1, 0), gaspi.ErrQueueFull)
		fails(r.Notify(0, r.right, 1, 1, 0), gaspi.ErrQueueFull)
		fails(r.ReadList(r.right, one, 0), gaspi.ErrQueueFull)
		must(r.Notify(0, r.right, 2, 1, 1))
		must(r.Wait(0, block))
		equal([]int{get(r.QueueSize(0)), get(r.QueueSize(1))}, []int{0, 1})
		must(r.QueuePurge(1))
		equal(get(r.QueueSize(1)), 0)
		must(r.Barrier(all, block))
		equal(words, []uint64{1, 1, 0})
		equal(get(r.NotifyReset(0, 1)), 0)
		equal(get(r.StateVec()), make([]gaspi.State, 2))

		for want := gaspi.QueueID(2); want < gaspi.QueueMax; want++ {
			equal(get(r.QueueCreate()), want)
		}
		fails(failure(r.QueueCreate()), gaspi.ErrFailed)
		must(r.QueueDelete(5))
		equal(get(r.QueueNum()), gaspi.QueueMax-1)
		for _, gone := range []gaspi.QueueID{5, gaspi.QueueMax, 255} {
			fails(r.Wait(gone, block), gaspi.ErrQueue)
			fails(r.QueueDelete(gone), gaspi.ErrQueue)
			fails(r.QueuePurge(gone), gaspi.ErrQueue)
			fails(failure(r.QueueSize(gone)), gaspi.ErrQueue)
			fails(r.Notify(0, r.right, 0, 1, gone), gaspi.ErrQueue)
		}
		equal(get(r.QueueCreate()), 5)
		must(r.Notify(0, r.right, 3, 4, 5))
		equal(r.take(0, 3), 4)
	}, func(c *gaspi.Config) { c.QueueSizeMax, c.QueueNum = depth, 2 })
}

// The data goes to mapped memory or through frames, in one piece or many, and the notification to another segment.
func TestNotificationNeverOvertakesData(t *testing.T) {
	const most, signals = 1 << 17, 2
	run(t, 2, func(r rank) {
		segments := [][]uint64{r.words(0, most), r.boundWords(1, most)}
		r.words(signals, 1)
		for round := range 48 {
			seg, n := gaspi.SegmentID(round%2), []int{1, 9, 700, most}[round/2%4]
			words, value := segments[seg][:n], uint32(round+1)
			if r.me == 1 {
				var got uint32
				for round%3 == 0 && got == 0 {
					got = get(r.NotifyReset(signals, 0))
					runtime.Gosched()
				}
				if got == 0 {
					got = r.take(signals, 0)
				}
				equal([]uint64{uint64(got), words[0], words[n/2], words[n-1]}, []uint64{uint64(value), uint64(value), uint64(value), uint64(value)})
				must(r.Notify(signals, 0, 0, 1, 0))
				continue
			}
			words[0], words[n/2], words[n-1] = uint64(value), uint64(value), uint64(value)
			must(r.Write(seg, 0, 1, seg, 0, 8*n, 3))
			must(r.Notify(signals, 1, 0, value, 3))
			r.take(signals, 0)
			must(r.Wait(3, block))
		}
	})
}

func TestReadNotifyFiresWithoutAnotherCall(t *testing.T) {
	const n = 1 << 16
	run(t, 2, func(r rank) {
		source, sink := r.boundWords(0, n), r.words(1, n)
		source[0], source[n-1] = uint64(r.me+1), uint64(r.me+1)
		must(r.Barrier(all, block))
		must(r.ReadNotify(1, 0, r.right, 0, 0, 8*n, 3, 0))
		for get(r.NotifyReset(1, 3)) == 0 {
			runtime.Gosched()
		}
		equal([]uint64{sink[0], sink[n-1]}, []uint64{uint64(r.right + 1), uint64(r.right + 1)})
		must(r.Wait(0, block))
		equal(get(r.NotifyReset(1, 3)), 0)
	})
}

func TestGoroutinesShareAQueue(t *testing.T) {
	const workers, each = 4, 200
	run(t, 2, func(r rank) {
		source, sink := r.words(0, workers*each), r.boundWords(1, workers*each)
		for i := range source {
			source[i] = uint64(i + 1)
		}
		errs := make([]error, workers)
		var posting sync.WaitGroup
		for w := range workers {
			posting.Go(func() {
				for i := w * each; i < (w+1)*each && errs[w] == nil; {
					if errs[w] = r.Write(0, 8*i, r.right, 1, 8*i, 8, 0); errors.Is(errs[w], gaspi.ErrQueueFull) {
						errs[w] = r.Wait(0, block)
					} else {
						i++
					}
				}
			})
		}
		posting.Wait()
		must(errors.Join(errs...))
		must(r.Wait(0, block))
		equal(get(r.QueueSize(0)), 0)
		equal(get(r.StatisticCounterGet(gaspi.CounterWrite)), workers*each)
		must(r.Barrier(all, block))
		equal(sink, source)
	}, func(c *gaspi.Config) { c.QueueSizeMax = 16 })
}
