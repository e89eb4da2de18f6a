package gaspi_test

import (
	"errors"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/gaspi"
)

func TestGroups(t *testing.T) {
	run(t, 4, func(r rank) {
		equal(get(r.GroupRanks(all)), []int{0, 1, 2, 3})
		must(r.GroupCommit(all, block))
		stranger := r.group(r.right)
		fails(r.GroupCommit(stranger, block), gaspi.ErrGroup)
		fails(r.Barrier(stranger, block), gaspi.ErrGroup)
		fails(r.GroupAdd(stranger, r.right), gaspi.ErrRank)
		fails(r.GroupAdd(9, 4), gaspi.ErrRank)
		fails(r.GroupAdd(9, 0), gaspi.ErrGroup)
		fails(r.GroupDelete(all), gaspi.ErrGroup)
		fails(r.GroupDelete(9), gaspi.ErrGroup)
		fails(failure(r.GroupSize(9)), gaspi.ErrGroup)
		if r.me < 2 {
			must(r.GroupDelete(stranger)) // so the ids of the next group differ between its members
		}

		low := r.me % 2
		pair := r.group(low+2, low)
		equal(pair, gaspi.GroupID(1+r.me/2))
		equal(get(r.GroupRanks(pair)), []int{low, low + 2})
		r.inTurn(func() {
			fails(r.GroupCommit(pair, brief), gaspi.ErrTimeout)
			fails(r.GroupCommit(pair, gaspi.Test), gaspi.ErrTimeout)
		})
		must(r.GroupCommit(pair, block))
		fails(r.GroupAdd(pair, low+1), gaspi.ErrGroup)
		sum := []int{r.me}
		must(gaspi.Allreduce(r.Proc, sum, sum, gaspi.OpSum, pair, block))
		equal(sum[0], 2*low+2)

		must(r.SegmentCreate(0, 8, pair, block))
		must(r.GroupDelete(pair))
		must(r.Notify(0, r.me^2, 0, 1, 0))
		r.take(0, 0)
		fails(r.Notify(0, r.me^1, 0, 1, 0), gaspi.ErrRemoteOffset)

		again, alone := r.group(low, low+2), r.group(r.me)
		for _, g := range []gaspi.GroupID{again, alone} {
			must(r.GroupCommit(g, block))
			must(r.Barrier(g, time.Hour))
		}
		equal(get(r.GroupSize(alone)), 1)
		equal(get(r.GroupNum()), 3+r.me/2)
		if r.me >= 2 {
			fails(failure(r.GroupCreate()), gaspi.ErrManyGroups)
		}
	}, func(c *gaspi.Config) { c.GroupMax = 4 })
}

func checkOperators[T gaspi.Number](r rank, timeout time.Duration) {
	src, dst := []T{T(r.me + 1), T(10 - r.me)}, make([]T, 2)
	for op, want := range [][]T{gaspi.OpMin: {1, 8}, gaspi.OpMax: {3, 10}, gaspi.OpSum: {6, 27}} {
		must(poll(func() error { return gaspi.Allreduce(r.Proc, dst, src, gaspi.Op(op), all, timeout) }))
		equal(dst, want)
	}
}

func TestAllreduce(t *testing.T) {
	run(t, 3, func(r rank) {
		checkOperators[int32](r, block)
		checkOperators[uint32](r, gaspi.Test)
		checkOperators[int64](r, brief)
		checkOperators[uint64](r, block)
		checkOperators[float32](r, gaspi.Test)
		checkOperators[float64](r, []time.Duration{block, gaspi.Test, brief}[r.me])
		must(gaspi.Allreduce[int](r.Proc, nil, nil, gaspi.OpSum, all, block))

		long := make([]int, 256)
		fails(gaspi.Allreduce(r.Proc, long, long, gaspi.OpSum, all, block), gaspi.ErrCount)
		fails(gaspi.Allreduce(r.Proc, long[:1], long[:2], gaspi.OpSum, all, block), gaspi.ErrCount)
		fails(gaspi.Allreduce(r.Proc, long, long, gaspi.OpSum, 3, block), gaspi.ErrGroup)
		fails(gaspi.Allreduce(r.Proc, long[:1], long[:1], 3, all, block), gaspi.ErrFailed)
		fails(gaspi.Allreduce(r.Proc, long[:1], long[:1], gaspi.Op(r.me), all, block), gaspi.ErrFailed, yonder.ErrMismatch)
	})
}

func TestTimedOutCollectivesResume(t *testing.T) {
	run(t, 3, func(r rank) {
		sum := []int{r.me + 1}
		allreduce := func(timeout time.Duration) error { return gaspi.Allreduce(r.Proc, sum, sum, gaspi.OpSum, all, timeout) }
		r.inTurn(func() {
			fails(allreduce(gaspi.Test), gaspi.ErrTimeout)
			fails(allreduce(brief), gaspi.ErrTimeout)
			equal(sum[0], 1)
			fails(gaspi.Allreduce(r.Proc, sum, sum, gaspi.OpMax, all, block), gaspi.ErrActiveCollective)
			fails(gaspi.AllreduceUser(r.Proc, sum, sum, func(_, _, _ []int) error { return nil }, all, block), gaspi.ErrActiveCollective)
		})
		must(allreduce(block))
		equal(sum[0], 6)

		r.inTurn(func() {
			fails(r.Barrier(all, brief), gaspi.ErrTimeout)
			fails(r.Barrier(all, gaspi.Test), gaspi.ErrTimeout)
		})
		must(r.Barrier(all, block))
		must(allreduce(block))
		equal(sum[0], 18)
		equal(get(r.StateVec()), make([]gaspi.State, 3))
	})
}

func TestKindsOfCollectiveOverlapInAnyOrder(t *testing.T) {
	run(t, 3, func(r rank) {
		sum := []int{r.me + 1}
		calls := []func(time.Duration) error{
			func(timeout time.Duration) error { return r.Barrier(all, timeout) },
			func(timeout time.Duration) error { return gaspi.Allreduce(r.Proc, sum, sum, gaspi.OpSum, all, timeout) },
			func(timeout time.Duration) error { return r.SegmentCreate(0, 8, all, timeout) },
		}
		fails(calls[r.me](gaspi.Test), gaspi.ErrTimeout)
		if r.meet(); r.me == 2 {
			fails(r.SegmentCreate(0, 16, all, block), gaspi.ErrActiveCollective)
			fails(r.SegmentUse(0, make([]byte, 8), all, block), gaspi.ErrActiveCollective)
		}
		done := make(chan error)
		for _, call := range calls {
			go func() { done <- call(block) }()
		}
		must(errors.Join(<-done, <-done, <-done))
		equal([]int{sum[0], get(r.SegmentSize(0, r.left))}, []int{6, 8})
	})
}

func TestGroupsRunConcurrentlyButEachOneAtATime(t *testing.T) {
	run(t, 2, func(r rank) {
		other := r.group(0, 1)
		must(r.GroupCommit(other, block))
		first := make(chan error, 1)
		if r.me == 0 {
			go func() { first <- r.Barrier(all, block) }()
			r.asleep(1)
			fails(r.Barrier(all, block), gaspi.ErrActiveCollective)
		}
		must(r.Barrier(other, block))
		if r.me == 1 {
			first <- r.Barrier(all, block)
		}
		must(<-first)
	})
}

func TestAllreduceUser(t *testing.T) {
	type interval struct{ low, high float64 }
	run(t, 3, func(r rank) {
		src, dst := make([]interval, 8192), make([]interval, 8192)
		for i := range src {
			src[i] = interval{float64(i - r.me), float64(i + r.me)}
		}
		hull := func(result, left, right []interval) error {
			equal(len(result), len(src))
			clear(result) // which would spoil an operand that it overlapped
			for i := range result {
				result[i] = interval{min(left[i].low, right[i].low), max(left[i].high, right[i].high)}
			}
			return nil
		}
		r.inTurn(func() { fails(gaspi.AllreduceUser(r.Proc, dst, src, hull, all, brief), gaspi.ErrTimeout) })
		must(poll(func() error { return gaspi.AllreduceUser(r.Proc, dst, src, hull, all, gaspi.Test) }))
		equal([]interval{dst[0], dst[8191]}, []interval{{-2, 2}, {8189, 8193}})

		long := make([]interval, 8193)
		fails(gaspi.AllreduceUser(r.Proc, long, long, hull, all, block), gaspi.ErrSize)
		fails(gaspi.AllreduceUser(r.Proc, dst, src, nil, all, block), gaspi.ErrNullPointer)
		fails(gaspi.AllreduceUser(r.Proc, []string{""}, []string{""}, nil, all, block), gaspi.ErrFailed, yonder.ErrInvalid)
		bytes, idle := make([]byte, 16385), func(_, _, _ []byte) error { return nil }
		fails(r.AllreduceBytes(bytes, bytes, 1, idle, all, block), gaspi.ErrCount)
		fails(r.AllreduceBytes(bytes, bytes, 2, idle, all, block), gaspi.ErrSize)
		must(r.AllreduceBytes(nil, nil, 1, idle, all, block))

		for _, cause := range []error{errors.New("no"), gaspi.ErrTimeout} {
			g := r.group(0, 1, 2)
			must(r.GroupCommit(g, block))
			err := gaspi.AllreduceUser(r.Proc, dst, src, func(_, _, _ []interval) error { return cause }, g, block)
			fails(err, gaspi.ErrFailed)
			equal(errors.Is(err, gaspi.ErrTimeout), false)
		}
	}, func(c *gaspi.Config) { c.AllreduceElemMax = 16384 })
}
