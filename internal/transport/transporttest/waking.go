package transporttest

import (
	"math/rand/v2"
	"time"
)

func wakeForFrame(j *job) {
	a, b := j.pair(1)
	newcomer := j.open(2, 1)
	for _, from := range []*end{a, newcomer, a, newcomer} {
		b.arm()
		b.poll() // Polling does not use up the Arm.
		from.send(1, 8, 0, from)
		from.port.Flush()
		j.until("the armed port wakes", func() bool { return len(b.wakes) > 0 }, from)
		j.arrive(from, b)
	}

	// A frame that came before Arm counts too.
	b.arm()
	b.port.Disarm()
	a.send(1, 8, 0, a)
	j.settle(a)
	select {
	case <-b.wakes:
	default:
	}
	if b.port.Arm() {
		b.sleep("a frame that came earlier is noticed")
	}
	j.arrive(a, b)
}

// A transport may favour the peers that are active. It must notice the others, and wake for all of them.
func busyPeerHidesNobody(j *job) {
	ends := j.openAll(1)
	hub := ends[0]
	spell := func(busy *end) {
		for range 100 {
			j.pass(busy, hub, 8)
		}
	}
	for n := 2; n <= len(ends); n++ {
		for _, busy := range ends[1:n] {
			for _, next := range ends[1:n] {
				spell(busy)
				next.send(0, 8, 0, next, hub)
				j.until("a frame gets past the busy peer", func() bool {
					if next != busy {
						busy.try(0, 8, 0)
					}
					return hub.peers[next.rank].received == next.peers[0].sent
				}, busy, next, hub)
				spell(busy)
				hub.arm()
				next.send(0, 8, 0, next)
				j.until("the armed port wakes", func() bool { return len(hub.wakes) > 0 }, next)
				hub.port.Disarm()
				j.arrive(next, hub)
			}
		}
	}
}

func racingHandOffs(j *job) {
	a, b := j.pair(1)
	together([]*end{a, b}, func(e *end) {
		other := 1 - e.rank
		r := rand.New(rand.NewPCG(5, uint64(e.rank)))
		for round := 1; round <= 3000; round++ {
			// The pause moves the send across the moment at which the peer arms.
			for start, pause := time.Now(), time.Duration(r.IntN(1<<r.IntN(15))); time.Since(start) < pause; {
				continue
			}
			e.await("the peer's turn ends", func() bool { return e.peers[other].received >= round+e.rank })
			e.await("there is room", func() bool { return e.try(other, 8, 0) })
		}
		e.await("the last frame leaves", func() bool { return !e.port.Buffered() })
	})
	j.arrive(b, a)
}

func wakeForRoom(j *job) {
	a, b := j.pair(1)
	for _, size := range []int{500, a.largest(1)} {
		a.fill(1, size)
		total := 2 * a.peers[1].sent
		if size > 500 {
			total = a.peers[1].sent + 50
		}
		together([]*end{a, b}, func(e *end) {
			if e == b {
				time.Sleep(5 * time.Millisecond) // The sender is asleep by the time room appears.
				b.await("every frame arrives", func() bool { return b.peers[0].received == total })
				return
			}
			for a.peers[1].sent < total {
				a.await("there is room", func() bool { return a.try(1, size, 0) })
			}
			a.await("nothing is buffered", func() bool { return !a.port.Buffered() })
		})
	}
}

func wakeForLoss(j *job) {
	a, _ := j.pair(1)
	j.settle(a)
	a.arm()
	j.kill(1)
	a.sleep("the loss is noticed")
	a.await("the loss is reported", func() bool { return a.peers[1].lost })
}
