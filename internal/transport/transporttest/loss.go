package transporttest

import "github.com/yonder-hpc/yonder/internal/transport"

func (e *end) awaitLoss(rank int) {
	e.job.until("the loss is reported", func() bool { return e.peers[rank].lost }, e.job.ends...)
}

func lostAfterLastFrame(j *job) {
	ends := j.openAll(1)
	a, b, other := ends[0], ends[1], ends[2]
	j.pass(b, a, 8) // Rank 0 never asks for a link.
	accepting := false
	a.accept = func(int) bool { return accepting }
	for size := range 10 {
		b.send(0, size, transport.More, a, b)
	}
	b.flush(a, b)
	j.kill(1)
	j.settle(a)
	accepting = true
	a.awaitLoss(1)
	if got, want := a.peers[1].received, b.peers[0].sent; got != want {
		j.Fatalf("%d of %d flushed frames came before the loss", got, want)
	}
	discards(a, 1)
	j.settle(a)
	j.pass(other, a, 8)
	j.pass(a, other, 8)
}

func lostWithoutTraffic(j *job) {
	settled, hasty := j.openAll(1), j.openAll(2)
	settled[0].link(1)
	j.settle(settled...)
	hasty[0].link(1)
	j.kill(1)
	settled[0].awaitLoss(1)
	hasty[0].awaitLoss(1)
}

func lostBeforeLink(j *job) {
	j.kill(1)
	a := j.open(0, 1)
	a.link(1)
	a.await("the loss is reported", func() bool { return a.peers[1].lost })
	discards(a, 1)
}

func lostWhileFull(j *job) {
	a, b := j.pair(1)
	a.fill(1, a.largest(1))
	b.send(0, 8, 0, a)
	b.flush(a)
	j.kill(1) // It dies with frames unread, which must not destroy the one that it flushed.
	a.await("there is room", func() bool { return a.try(1, a.largest(1), 0) })
	a.awaitLoss(1)
	if a.peers[1].received != b.peers[0].sent {
		j.Error("a flushed frame did not come before the loss")
	}
	a.flush(a)
}

func drop(j *job) {
	cut := func(e, from *end) {
		e.port.Drop(from.rank)
		e.peers[from.rank].dropped = true
		// Either side may call that a loss.
		e.peers[from.rank].killed, from.peers[e.rank].killed = true, true
	}
	a, b := j.pair(1)
	other := j.open(2, 1)
	a.accept = func(from int) bool { return from != 1 }
	b.send(0, 8, 0, b)
	j.settle(a, b)
	cut(a, b)
	a.port.Drop(1)
	b.try(0, 8, 0)
	discards(a, 1)
	j.settle(a, b)
	if b.peers[0].received != 1 {
		j.Error("frames reached a peer that was dropped")
	}
	j.pass(a, other, 8)
	j.pass(other, a, 8)

	// A peer that had not connected yet is kept out too.
	c, d := j.open(0, 2), j.open(1, 2)
	cut(c, d)
	d.try(0, 8, 0)
	j.settle(c, d)
}

// A rank that is dropped across a network would otherwise wait for ever. In shared memory the engine tells it.
func droppedPeerFindsOut(j *job) {
	a, b := j.pair(1)
	if _, shared := a.link(1).(transport.Immediate); shared {
		j.Skip("it shares memory")
	}
	stranger := j.open(2, 1)
	a.send(1, 8, 0, a)
	a.flush(a, b)
	for _, e := range []*end{b, stranger} {
		a.port.Drop(e.rank)
		a.peers[e.rank].dropped, a.peers[e.rank].killed, e.peers[0].killed = true, true, true
		e.link(0)
		e.awaitLoss(0)
	}
	if b.peers[0].received != a.peers[1].sent {
		j.Error("a frame that was flushed before Drop did not come")
	}
}
