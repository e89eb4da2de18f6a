package transporttest

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/yonder-hpc/yonder/internal/transport"
)

func nameAndLimits(j *job) {
	if j.ranks[0].Name() == "" || j.ranks[0].Name() != j.ranks[1].Name() {
		j.Errorf("the ranks name their transport %q and %q", j.ranks[0].Name(), j.ranks[1].Name())
	}
	ends := j.openAll(0)
	a, b := ends[0], ends[1]
	limits := a.link(1).Limits()
	if limits.Chunk < transport.MinPayload || limits.Chunk > limits.Payload || limits.Chunk%64 != 0 || limits.Payload%64 != 0 {
		j.Errorf("bad limits %+v", limits)
	}
	for range 3 {
		j.pass(a, b, limits.Payload)
		a.peers[1].link = nil // Asking again gives the same way.
		if now := a.link(1).Limits(); now != limits {
			j.Errorf("the limits changed from %+v to %+v", limits, now)
		}
	}
	j.until("Poll reports that nothing moves", func() bool { return !a.poll() && !b.poll() })
}

// sizes lists every small size, and those around each power of two up to the limit.
func sizes(limit int) []int {
	var list []int
	for size := range 260 {
		list = append(list, size)
	}
	for power := 512; power < 2*limit; power *= 2 {
		for _, size := range []int{power - 41, power - 40, power - 32, power - 1, power, power + 1, power + power/3} {
			list = append(list, min(size, limit))
		}
	}
	return list
}

// someSize is mostly small, and now and then anything up to the limit.
func someSize(r *rand.Rand, limit int) int {
	return r.IntN(limit>>r.IntN(12) + 1)
}

func everySize(j *job) {
	ends := j.openAll(1<<64 - 1)
	a, b := ends[0], ends[1]
	for _, size := range sizes(a.largest(1)) {
		j.pass(a, b, size)
	}
	for _, flags := range []uint64{0, transport.More} {
		for _, size := range sizes(b.largest(0)) {
			b.send(0, size, flags, a, b)
		}
	}
	j.arrive(b, a)
}

// exchange has every end send count frames to every other, all at once.
func exchange(j *job, ends []*end, count, limit int) {
	var finished atomic.Int32
	together(ends, func(e *end) {
		r := rand.New(rand.NewPCG(uint64(e.lane), uint64(e.rank)))
		for range count {
			for to := range j.ranks {
				if to != e.rank {
					e.send(to, someSize(r, min(limit, e.largest(to))), r.Uint64()&flagBits, e)
				}
			}
		}
		for from := range j.ranks {
			j.until("every frame arrives", func() bool { return from == e.rank || e.peers[from].received == e.peers[from].sent }, e)
		}
		finished.Add(1)
		j.until("every rank finishes", func() bool { return int(finished.Load()) == len(ends) }, e)
	})
}

func bothConnectAtOnce(j *job) {
	for lane := range transport.LaneID(60) {
		ends := j.openAll(lane)
		exchange(j, ends, 10, 256)
		ends[0].close()
		ends[1].close()
	}
}

func allToAll(j *job) {
	ends := j.openAll(1)
	for _, e := range ends[:len(ends)/2] {
		e.place = func(int) bool { return true }
	}
	exchange(j, ends, 100, 128<<10)
}

func refusalAndResumption(j *job) {
	a, b := j.pair(1)
	other := j.open(2, 1)
	for _, size := range []int{200, a.largest(1), transport.MinPayload - 1} {
		a.fill(1, size)
		j.pass(a, other, 8) // A full link holds up neither another link nor the opposite direction.
		b.send(0, 8, 0, a)
		j.until("the reply arrives", func() bool { b.port.Flush(); return a.peers[1].received == b.peers[0].sent }, a)
		j.pass(a, b, size)
	}
}

func heldFramesShowInBuffered(j *job) {
	a, b := j.pair(1)
	for _, release := range []func() bool{a.port.Flush, a.poll} {
		for _, flags := range []uint64{0, transport.More} {
			for _, burst := range []int{1, 2, 10} {
				for range burst {
					a.send(1, 8, flags, a, b)
				}
				j.until("nothing is buffered", func() bool {
					if !a.port.Buffered() {
						return true
					}
					release()
					return false
				}, b)
				j.until("the frames arrive without their sender", func() bool { return b.peers[0].received == a.peers[1].sent }, b)
			}
		}
	}
}

func stream(j *job) {
	a, b := j.pair(1)
	r := rand.New(rand.NewPCG(1, 2))
	for _, b.place = range []func(int) bool{
		nil,
		func(int) bool { return true },
		func(offset int) bool { return offset == 0 }, // The destination is withdrawn in mid-frame.
		func(int) bool { return r.IntN(2) == 0 },
	} {
		for _, size := range sizes(a.largest(1)) {
			a.send(1, size, transport.Stream, a, b)
			a.send(1, r.IntN(20), 0, a, b)
		}
		for range 40 { // Enough to fill the link, so that frames are cut at odd places.
			a.send(1, a.largest(1)-r.IntN(64), transport.Stream, a, b)
		}
		j.arrive(a, b)
	}
}

func deliverDeclines(j *job) {
	a, b := j.pair(1)
	other := j.open(2, 1)
	offers := 0
	b.accept = func(from int) bool {
		if from == 0 {
			offers++
		}
		return from != 0
	}
	a.send(1, 100, 0, a, b)
	a.send(1, 0, 0, a, b)
	j.until("the frame is offered", func() bool { return offers > 0 }, a, b)
	j.pass(other, b, 8)
	for range 100 {
		before := offers
		if b.poll(); offers == before {
			j.Fatal("a Poll did not offer the declined frame again")
		}
	}
	r := rand.New(rand.NewPCG(3, 4))
	b.accept = func(int) bool { return r.IntN(3) > 0 }
	for range 300 {
		a.send(1, someSize(r, a.largest(1)), r.Uint64()&flagBits, a, b)
	}
	j.arrive(a, b)
}

func sendFromDeliver(j *job) {
	a, b := j.pair(1)
	other := j.open(2, 1)
	const count = 500
	// Rank 1 answers each frame, and passes one on to a rank to which it has no link yet.
	b.accept = func(int) bool {
		number := b.peers[0].received
		return (b.peers[0].sent > number || b.try(0, number*37%b.largest(0), 0)) && b.try(2, 8, 0)
	}
	for i := range count {
		a.send(1, i, 0, a, b, other)
	}
	j.until("the answers arrive", func() bool { return a.peers[1].received == count+1 && other.peers[1].received == count }, a, b, other)

	b.accept = func(int) bool { return b.try(0, 8, transport.More) }
	a.send(1, 8, 0, a)
	j.arrive(a, b)
	j.until("the answer leaves with the Poll that caused it", func() bool { return a.peers[1].received == count+2 }, a)
}

func noAllocation(j *job) {
	a, b := j.pair(1)
	b.place = func(int) bool { return true }
	round := func() {
		for _, size := range [...]int{0, 8, 8, 1000, a.link(1).Limits().Chunk} {
			a.send(1, size, transport.Stream, a, b)
			b.send(0, size, transport.More, a, b)
		}
		b.port.Flush()
		j.arrive(a, b)
		j.arrive(b, a)
	}
	for range 100 {
		round()
	}
	if n := testing.AllocsPerRun(100, round); n != 0 {
		j.Errorf("%v allocations in a round of 10 frames", n)
	}
}
