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

// segmentsSent counts the TCP segments with data that this process's open sockets have sent.
func segmentsSent() (n int) {
	for _, entry := range must(os.ReadDir("/proc/self/fd")) {
		if info, err := unix.GetsockoptTCPInfo(must(strconv.Atoi(entry.Name())), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			n += int(info.Data_segs_out)
		}
	}
	return n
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
				least = min(least, segmentsSent()-before)
			}
			ok(r.Fence(r.ctx, 1))
			return least
		}
		var h armci.Handle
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
