package gaspi_test

import (
	"runtime"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/gaspi"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

func TestSegmentTable(t *testing.T) {
	run(t, 2, func(r rank) {
		memory := make([]byte, 10)
		must(r.SegmentAlloc(2, 100))
		must(r.SegmentBind(0, memory[1:]))
		equal(get(r.SegmentList()), []gaspi.SegmentID{0, 2})
		equal(get(r.SegmentAvailLocal()), 1)
		equal(get(r.Segment(2)), make([]byte, 100))
		equal(layout.Address(get(r.Segment(2)))%64, 0)
		equal(&get(r.Segment(0))[0] == &memory[1], true)
		equal(get(r.SegmentSize(0, r.me)), 9)
		equal(len(get(gaspi.SegmentOf[[3]float64](r.Proc, 2))), 4)

		fails(failure(gaspi.SegmentOf[*int](r.Proc, 2)), gaspi.ErrFailed, yonder.ErrInvalid)
		fails(r.SegmentAlloc(1, 0), gaspi.ErrSegmentSize)
		fails(r.SegmentAlloc(1, -1), gaspi.ErrSegmentSize)
		fails(r.SegmentBind(1, nil), gaspi.ErrSegmentSize)
		fails(r.SegmentCreate(1, 0, all, block), gaspi.ErrSegmentSize)
		fails(r.SegmentUse(2, memory, all, block), gaspi.ErrSegment)
		fails(r.SegmentCreate(1, 8, 5, block), gaspi.ErrGroup)
		fails(r.SegmentAlloc(2, 8), gaspi.ErrSegment)
		fails(r.SegmentAlloc(3, 8), gaspi.ErrSegment)
		fails(r.SegmentAlloc(1, 1<<55), gaspi.ErrMemory, yonder.ErrNoMemory)
		fails(r.SegmentDelete(1), gaspi.ErrNullPointer)
		fails(failure(r.SegmentSize(2, r.right)), gaspi.ErrSegmentSize)
		fails(r.SegmentRegister(2, 2, block), gaspi.ErrRank)

		must(r.SegmentAlloc(1, 1))
		equal(get(r.SegmentNum()), 3)
		fails(r.SegmentAlloc(1, 1), gaspi.ErrManySegments)
		fails(failure(r.SegmentAvailLocal()), gaspi.ErrManySegments)

		memory[1] = 7
		must(r.SegmentDelete(0))
		equal(memory[1], 7)
		equal(get(r.SegmentAvailLocal()), 0)
		fails(r.SegmentDelete(0), gaspi.ErrSegmentSize)
		fails(failure(r.Segment(0)), gaspi.ErrSegmentSize)
		fails(r.SegmentRegister(0, r.right, block), gaspi.ErrSegmentSize)
		fails(r.Write(0, 0, r.me, 2, 0, 1, 0), gaspi.ErrLocalOffset)
	}, func(c *gaspi.Config) { c.SegmentMax = 3 })
}

func TestRegisterNeedsNoCallOfTheTarget(t *testing.T) {
	run(t, 3, func(r rank) {
		if r.me == 0 {
			must(r.SegmentAlloc(7, 24))
			must(poll(func() error { return r.SegmentRegister(7, 1, gaspi.Test) }))
			must(r.SegmentRegister(7, 1, block))
			must(r.SegmentRegister(7, 0, gaspi.Test))
			equal(r.take(7, 0), 5)
		}
		for r.me == 1 && failure(r.SegmentSize(7, 0)) != nil {
			runtime.Gosched()
		}
		if r.me == 1 {
			equal(get(r.SegmentSize(7, 0)), 24)
			equal(get(r.SegmentNum()), 0)
			must(r.Notify(7, 0, 0, 5, 0))
		}
		r.meet()
		if r.me == 2 {
			fails(r.Notify(7, 0, 0, 5, 0), gaspi.ErrNullPointer)
		}
	})
}

func TestIDsAreReused(t *testing.T) {
	run(t, 3, func(r rank) {
		for round := range 20 {
			size := 16 + 8*round + r.me
			if round%2 == 0 {
				must(r.SegmentCreate(0, size, all, block))
			} else {
				must(r.SegmentAlloc(0, size))
				must(r.SegmentRegister(0, r.left, block))
				must(r.Barrier(all, block))
			}
			equal(get(r.SegmentSize(0, r.right)), 16+8*round+r.right)
			bytes := get(r.Segment(0))
			bytes[0] = byte(round + 1)
			must(r.WriteNotify(0, 0, r.right, 0, 1, 1, 0, 1, 0))
			must(r.Wait(0, block))
			r.take(0, 0)
			equal(bytes[1], byte(round+1))
			must(r.SegmentDelete(0))
		}
	}, func(c *gaspi.Config) { c.NotificationNum = 1 })
}

func TestCreateResumesAndFailsOnAll(t *testing.T) {
	run(t, 3, func(r rank) {
		r.inTurn(func() {
			fails(r.SegmentCreate(0, 8, all, gaspi.Test), gaspi.ErrTimeout)
			fails(r.SegmentCreate(0, 8, all, brief), gaspi.ErrTimeout)
			fails(r.SegmentCreate(1, 8, all, block), gaspi.ErrActiveCollective)
		})
		must(poll(func() error { return r.SegmentCreate(0, 8, all, gaspi.Test) }))
		equal(get(r.SegmentSize(0, r.right)), 8)
		equal(get(r.StatisticCounterGet(gaspi.CounterSegmentCreate)), 1)

		size := 8
		if r.me == 2 {
			size = 1 << 55
		}
		fails(r.SegmentCreate(1, size, all, block), gaspi.ErrMemory, yonder.ErrNoMemory)
		equal(get(r.SegmentList()), []gaspi.SegmentID{0})
		r.words(1, 1)
	})
}

func TestPeersSegmentsOutliveOwn(t *testing.T) {
	run(t, 2, func(r rank) {
		r.words(0, 1)
		r.boundWords(1, 1)
		if r.me == 0 {
			must(r.SegmentDelete(0))
			must(r.SegmentDelete(1))
			must(r.Notify(0, 1, 0, 3, 0))
			must(r.Wait(0, block))
			return
		}
		equal(r.take(0, 0), 3)
		must(r.ReadNotify(0, 0, 0, 1, 0, 8, 1, 0))
		fails(r.Wait(0, block), gaspi.ErrFailed, yonder.ErrClosed)
		equal(get(r.NotifyReset(0, 1)), 0)
		must(r.Read(0, 0, 0, 0, 0, 8, 0))
		fails(r.Wait(0, block), gaspi.ErrFailed, yonder.ErrClosed)
		must(r.Write(0, 0, 0, 1, 0, 8, 0))
		fails(r.Wait(0, block), gaspi.ErrFailed, yonder.ErrClosed)
		must(r.Wait(0, block))
	})
}

// Either the read lands before the delete, or it is cancelled and reported. It never lands afterwards.
func TestDeleteStopsTransfersInFlight(t *testing.T) {
	const n = 1 << 20
	run(t, 2, func(r rank) {
		source := r.boundWords(0, n)
		source[n-1] = 1
		must(r.Barrier(all, block))
		sink := make([]uint64, n)
		must(r.SegmentBind(1, gaspi.Bytes(sink)))
		must(r.Read(1, 0, r.right, 0, 0, 8*n, 0))
		must(r.SegmentDelete(1))
		landed := sink[n-1] == 1
		sink[n-1] = 2
		equal(r.Wait(0, block) == nil, landed)
		must(r.Ping(r.right, block))
		equal(sink[n-1], 2)
	})
}
