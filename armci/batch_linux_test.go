package armci_test

import (
	"math"
	"os"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/armci"
	"github.com/yonder-hpc/yonder/yondertest"
)

// segmentsSent counts, by descriptor, the TCP segments with data that this process's open sockets have sent.
func segmentsSent() map[int]int {
	counts := map[int]int{}
	for _, entry := range must(os.ReadDir("/proc/self/fd")) {
		fd := must(strconv.Atoi(entry.Name()))
		if info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			counts[fd] = int(info.Data_segs_out)
		}
	}
	return counts
}

// mostSince leaves out the target's socket, which may have answered the batch's last write by now.
func mostSince(before map[int]int) (most int) {
	for fd, n := range segmentsSent() {
		most = max(most, n-before[fd])
	}
	return most
}

func TestABatchLeavesInOneSegment(t *testing.T) {
	finished := make(chan struct{})
	yondertest.Run(t, 2, body(func(r *rank) {
		const n = 100
		a := malloc[int64](r, n)
		if r.me == 1 {
			<-finished
			same(a.Local(), counting(1, n)...)
			return
		}
		defer close(finished)
		// The lane's own polling may cut a batch in two, so the best of a few counts.
		fewest := func(send func()) int {
			least := math.MaxInt
			for range 10 {
				ok(r.Fence(r.ctx, 1))
				before := segmentsSent()
				send()
				least = min(least, mostSince(before))
			}
			ok(r.Fence(r.ctx, 1))
			return least
		}
		var h armci.Handle
		r.Core().SetHoldTime(time.Hour)
		var vector []armci.Segment[int64]
		for i := range n {
			vector = append(vector, armci.Segment[int64]{Local: counting(i+1, 1), Remote: a.At(1).Add(i)})
		}
		withPauses := func() {
			for i, s := range vector {
				if ok(armci.NbPut(s.Local, s.Remote, &h)); i%25 == 0 {
					time.Sleep(time.Millisecond)
				}
			}
			ok(h.Wait(r.ctx))
		}
		equal(fewest(withPauses) > 1, true)
		h.SetAggregate()
		equal(fewest(withPauses), 1)
		equal(fewest(func() { ok(armci.PutV(r.ctx, vector)) }), 1)
	}), yonder.WithTransport("tcp"))
}
