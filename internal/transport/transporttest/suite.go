// Package transporttest is the conformance suite that every transport passes unchanged.
package transporttest

import (
	"bytes"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// patience is how long something that must happen may take before the test calls it a hang.
const patience = 20 * time.Second

// Run checks a transport against the promises of package transport. Connect returns the n ranks of a new job, in
// order and ready for Open. The suite closes each of them once, after its ports. It counts the process's goroutines,
// descriptors and allocations, so no other test may run in parallel.
func Run(t *testing.T, connect func(t *testing.T, n int) []transport.Transport) {
	for i, c := range []struct {
		name  string
		ranks int
		check func(*job)
	}{
		{"NameAndLimits", 2, nameAndLimits},
		{"EverySize", 2, everySize},
		{"BothConnectAtOnce", 2, bothConnectAtOnce},
		{"AllToAll", 7, allToAll},
		{"RefusalAndResumption", 3, refusalAndResumption},
		{"HeldFramesShowInBuffered", 2, heldFramesShowInBuffered},
		{"Stream", 2, stream},
		{"DeliverDeclines", 3, deliverDeclines},
		{"SendFromDeliver", 3, sendFromDeliver},
		{"NoAllocation", 2, noAllocation},
		{"WakeForFrame", 3, wakeForFrame},
		{"BusyPeerHidesNobody", 5, busyPeerHidesNobody},
		{"RacingHandOffs", 2, racingHandOffs},
		{"WakeForRoom", 2, wakeForRoom},
		{"WakeForLoss", 2, wakeForLoss},
		{"IndependentLanes", 2, independentLanes},
		{"FramesBeforeOpen", 2, framesBeforeOpen},
		{"ClosedPortIsNoLoss", 3, closedPortIsNoLoss},
		{"ThousandLanes", 2, thousandLanes},
		{"LostAfterLastFrame", 3, lostAfterLastFrame},
		{"LostWithoutTraffic", 2, lostWithoutTraffic},
		{"LostBeforeLink", 2, lostBeforeLink},
		{"LostWhileFull", 2, lostWhileFull},
		{"Drop", 3, drop},
		{"DroppedPeerFindsOut", 3, droppedPeerFindsOut},
		{"Immediate", 2, immediate},
		{"Expect", 2, expectFrames},
		{"ReplyAndClaim", 2, replyAndClaim},
		{"Loans", 2, loans},
		{"Transfers", 2, transfers},
		{"WithdrawAndRecall", 2, withdrawAndRecall},
		{"DropEndsRDMA", 2, dropEndsRDMA},
	} {
		t.Run(c.name, func(t *testing.T) {
			if i > 0 { // The first job pays for what the runtime and libraries set up once.
				forbidLeaks(t)
			}
			j := &job{T: t, ranks: connect(t, c.ranks)}
			defer j.close()
			c.check(j)
		})
	}
}

func forbidLeaks(t *testing.T) {
	goroutines, before := goleak.IgnoreCurrent(), descriptors(t)
	t.Cleanup(func() {
		goleak.VerifyNone(t, goroutines)
		if after := descriptors(t); after > before {
			t.Errorf("%d descriptors were open before the job, and %d after it", before, after)
		}
	})
}

func descriptors(t *testing.T) int {
	open, err := os.ReadDir("/dev/fd")
	if err != nil {
		t.Fatal(err)
	}
	return len(open)
}

// mappings is 0 where the system does not list them.
func mappings() int {
	list, _ := os.ReadFile("/proc/self/maps")
	return bytes.Count(list, []byte("\n"))
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// A job is the ranks of one test, and their open ports.
type job struct {
	*testing.T
	ranks []transport.Transport // nil once killed
	ends  []*end
}

func (j *job) open(rank int, lane transport.LaneID) *end {
	j.Helper()
	e := newEnd(j, rank, lane)
	port, err := j.ranks[rank].Open(lane, e)
	if err != nil {
		j.Fatalf("rank %d opening lane %d: %v", rank, lane, err)
	}
	e.port = port
	j.ends = append(j.ends, e)
	return e
}

func (j *job) openAll(lane transport.LaneID) []*end {
	j.Helper()
	ends := make([]*end, len(j.ranks))
	for rank := range ends {
		ends[rank] = j.open(rank, lane)
	}
	return ends
}

// pair opens a lane on ranks 0 and 1, and passes a frame each way so that they are connected.
func (j *job) pair(lane transport.LaneID) (a, b *end) {
	j.Helper()
	a, b = j.open(0, lane), j.open(1, lane)
	j.pass(a, b, 8)
	j.pass(b, a, 8)
	return a, b
}

// pass sends one frame and waits for its delivery.
func (j *job) pass(from, to *end, size int) {
	j.Helper()
	from.send(to.rank, size, 0, from, to)
	j.arrive(from, to)
}

// arrive waits until everything that one end has sent to another is delivered.
func (j *job) arrive(from, to *end) {
	j.Helper()
	j.until("the frames arrive", func() bool { return to.peers[from.rank].received == from.peers[to.rank].sent }, from, to)
}

// until polls the given ends, and only those, until done.
func (j *job) until(what string, done func() bool, ends ...*end) {
	j.Helper()
	deadline := time.Now().Add(patience)
	for idle := 0; !done(); idle++ {
		for _, e := range ends {
			if e.poll() {
				idle = 0
			}
		}
		switch {
		case j.Failed():
			j.FailNow()
		case time.Now().After(deadline):
			j.Fatalf("hang: waited %v until %s", patience, what)
		case idle > 8:
			time.Sleep(20 * time.Microsecond)
		default:
			runtime.Gosched()
		}
	}
}

// settle gives something that must not happen the time to happen.
func (j *job) settle(ends ...*end) {
	j.Helper()
	start := time.Now()
	j.until("time passes", func() bool { return time.Since(start) > 30*time.Millisecond }, ends...)
}

// together runs each end on a goroutine of its own.
func together(ends []*end, run func(*end)) {
	var group sync.WaitGroup
	for _, e := range ends {
		group.Go(func() { run(e) })
	}
	group.Wait()
	if j := ends[0].job; j.Failed() {
		j.FailNow()
	}
}

func (j *job) kill(rank int) {
	for _, e := range j.ends {
		e.peers[rank].killed = true
	}
	for i := len(j.ends) - 1; i >= 0; i-- {
		if j.ends[i].rank == rank {
			j.ends[i].close()
		}
	}
	if err := j.ranks[rank].Close(); err != nil {
		j.Errorf("closing rank %d: %v", rank, err)
	}
	j.ranks[rank] = nil
}

func (j *job) close() {
	for rank, t := range j.ranks {
		if t != nil {
			j.kill(rank)
		}
	}
}
