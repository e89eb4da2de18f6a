package transporttest

import (
	"runtime"

	"github.com/yonder-hpc/yonder/internal/transport"
)

func independentLanes(j *job) {
	stuck, unread := j.pair(1)
	stuck.fill(1, transport.MinPayload)
	var ends []*end
	for lane := range transport.LaneID(3) {
		ends = append(ends, j.openAll((lane+1)<<32|1)...) // All 64 bits of an id count.
	}
	exchange(j, ends, 200, 16<<10)
	j.arrive(stuck, unread)
}

func framesBeforeOpen(j *job) {
	for rank := range 2 {
		lane := transport.LaneID(rank)
		early := j.open(rank, lane)
		for size := range 5 {
			early.send(1-rank, size, 0, early)
		}
		j.settle(early)
		early.fill(1-rank, transport.MinPayload)
		late := j.open(1-rank, lane)
		j.until("the late port wakes", func() bool { return !late.port.Arm() || len(late.wakes) > 0 }, early)
		j.arrive(early, late)
		j.pass(late, early, 8)
	}
}

// discards checks that a link takes far more than it could hold.
func discards(e *end, to int) {
	for total := 0; total < 32<<20; total += e.largest(to) {
		e.send(to, e.largest(to), 0, e.job.ends...)
	}
	e.flush(e.job.ends...)
}

func closedPortIsNoLoss(j *job) {
	control, controlPeer := j.pair(1)
	a, b := j.pair(2)
	a.send(1, 8, 0, a) // Unread frames must not spoil the closing.
	a.flush(a, b)
	a.send(1, 8, 0, a)
	a.port.Flush()
	for range 20 {
		b.send(0, 1000, transport.More, a, b)
	}
	b.flush(a)
	b.close()
	j.until("what was flushed arrives", func() bool { return a.peers[1].received == b.peers[0].sent }, j.ends...)
	discards(a, 1)
	discards(j.open(2, 2), 1) // This one connects only after the port has closed.
	j.settle(j.ends...)
	j.pass(control, controlPeer, 8)
}

func thousandLanes(j *job) {
	j.pair(0)
	cycle := func(from, to transport.LaneID) {
		for lane := from; lane < to; lane++ {
			ends := j.openAll(lane)
			first, second := ends[lane%2], ends[1-lane%2]
			switch lane % 5 {
			case 0: // Never used.
			case 1: // Closed while connecting, with a frame on its way.
				first.try(second.rank, 8, 0)
			default:
				j.pass(ends[0], ends[1], 8)
			}
			first.close()
			second.poll()
			second.close()
			for _, e := range j.ends {
				e.poll()
			}
			runtime.Gosched()
		}
	}
	cycle(1, 51)
	j.settle(j.ends...)
	open, mapped, running, heap := descriptors(j.T), mappings(), runtime.NumGoroutine(), liveHeap()
	cycle(51, 1051)
	const slack = 50 // for pools, and far below one in five lanes
	j.until("the descriptors are closed", func() bool { return descriptors(j.T) < open+slack }, j.ends...)
	j.until("the goroutines end", func() bool { return runtime.NumGoroutine() < running+slack }, j.ends...)
	j.until("the mappings are removed", func() bool { return mappings() < mapped+2*slack }, j.ends...)
	j.until("the memory is freed", func() bool { return liveHeap() < heap+1<<20 }, j.ends...)
}
