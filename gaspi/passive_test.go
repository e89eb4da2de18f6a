package gaspi_test

import (
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/gaspi"
)

func TestPassiveMessagesComeFromAnyRank(t *testing.T) {
	const most, rounds = 1<<16 - 1, 6
	run(t, 3, func(r rank) {
		must(r.SegmentAlloc(0, 2*most+1))
		bytes := get(r.Segment(0))
		bytes[0], bytes[most-1] = byte(r.me+1), byte(r.me+1)
		sent := make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < rounds && err == nil; i++ {
				err = poll(func() error { return r.PassiveSend(0, 0, 0, most, brief) })
			}
			sent <- err
		}()
		r.inTurn(func() {
			counts := make([]int, 3)
			for range 3 * rounds {
				var from int
				must(poll(func() (err error) {
					from, err = r.PassiveReceive(0, most, most, gaspi.Test)
					return err
				}))
				equal([]byte{bytes[most], bytes[2*most-1]}, []byte{byte(from + 1), byte(from + 1)})
				counts[from]++
			}
			equal(counts, []int{rounds, rounds, rounds})
		})
		must(<-sent)

		fails(r.PassiveSend(0, 0, 0, 0, block), gaspi.ErrTransferSize)
		fails(r.PassiveSend(0, 0, 0, most+1, block), gaspi.ErrTransferSize)
		fails(r.PassiveSend(0, 0, 3, 1, block), gaspi.ErrRank)
		fails(r.PassiveSend(0, len(bytes), 0, 1, block), gaspi.ErrLocalOffset)
		fails(failure(r.PassiveReceive(0, 2*most, 2, block)), gaspi.ErrTransferSize)
		fails(failure(r.PassiveReceive(1, 0, 1, block)), gaspi.ErrNullPointer)
	})
}

func TestPassiveTimeouts(t *testing.T) {
	run(t, 2, func(r rank) {
		words := r.words(0, 3)
		if r.me == 1 {
			fails(failure(r.PassiveReceive(0, 0, 8, brief)), gaspi.ErrTimeout)
			r.meet()
			r.meet()
			equal(get(r.PassiveReceive(0, 8, 8, block)), 0)
			equal(words, []uint64{0, 11, 0})
			fails(failure(r.PassiveReceive(0, 16, 8, block)), gaspi.ErrTransferSize, yonder.ErrTruncated)
			fails(failure(r.PassiveReceive(0, 0, 8, brief)), gaspi.ErrTimeout)
			return
		}
		copy(words, []uint64{10, 11, 12})
		r.meet()
		fails(r.PassiveSend(0, 0, 1, 8, gaspi.Test), gaspi.ErrTimeout)
		must(r.PassiveQueuePurge())
		fails(r.PassiveSend(0, 8, 1, 8, brief), gaspi.ErrTimeout)
		fails(r.PassiveSend(0, 8, 1, 8, gaspi.Test), gaspi.ErrTimeout)
		r.meet()
		must(r.PassiveSend(0, 8, 1, 8, block))
		must(r.PassiveSend(0, 0, 1, 16, block))
	})
}

func TestASendThatTimedOutCanBeFollowedByAnother(t *testing.T) {
	run(t, 2, func(r rank) {
		words := r.words(0, 4)
		if r.me == 1 {
			r.meet()
			for _, want := range []uint64{10, 12, 13} {
				get(r.PassiveReceive(0, 0, 8, block))
				equal(words[0], want)
			}
			return
		}
		copy(words, []uint64{10, 11, 13})
		fails(r.PassiveSend(0, 0, 1, 8, gaspi.Test), gaspi.ErrTimeout)
		fails(r.PassiveSend(0, 8, 1, 8, gaspi.Test), gaspi.ErrTimeout)
		words[1] = 12
		fails(r.PassiveSend(0, 8, 1, 8, gaspi.Test), gaspi.ErrTimeout)
		fails(r.PassiveSend(0, 16, 1, 8, gaspi.Test), gaspi.ErrQueueFull)
		r.meet()
		for _, offset := range []int{16, 8, 0} {
			must(r.PassiveSend(0, offset, 1, 8, block))
		}
	}, func(c *gaspi.Config) { c.PassiveQueueSizeMax = 2 })
}

func TestDeleteEndsPassiveCalls(t *testing.T) {
	run(t, 2, func(r rank) {
		r.words(0, 1)
		r.inTurn(func() {
			done := make(chan error)
			go func() { done <- r.PassiveSend(0, 0, 1, 8, block) }()
			go func() { done <- failure(r.PassiveReceive(0, 0, 8, block)) }()
			r.asleep(2)
			must(r.SegmentDelete(0))
			fails(<-done, gaspi.ErrFailed, yonder.ErrClosed)
			fails(<-done, gaspi.ErrFailed, yonder.ErrClosed)
		})
	})
}
