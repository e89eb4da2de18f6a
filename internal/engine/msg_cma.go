package engine

import (
	"math/bits"
	"time"

	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A long message within a machine can be streamed through the ring, with both cores copying at once, or pulled from
// the sender's memory in one copy. Which is faster depends on the caches that the two cores share and on whether both
// are running, and changes when the scheduler moves them. So each is timed, and the slower is tried now and then.
const (
	cmaPiece   = 4 << 20
	retryEvery = 64
)

type pathCosts struct {
	denied  bool
	classes [4]pathClass // by size, a factor of four apart
}

type pathClass struct {
	streamed, read float32 // time per byte; zero until tried
	count          uint32
}

func (c *pathCosts) class(size int) *pathClass {
	return &c.classes[min(bits.Len(uint(size)>>19)+1, 2*len(c.classes)-1)/2]
}

func (c *pathCosts) chooseCMA(size int) bool {
	k := c.class(size)
	k.count++
	if k.count <= 4 {
		return k.count%2 == 1 // twice each, since the first use of either faults its pages in
	}
	return k.read < k.streamed != (k.count%retryEvery == 0)
}

func (c *pathCosts) record(m *Message, now time.Duration) {
	k := c.class(m.expected)
	cost := &k.streamed
	if m.state == readingCMA {
		cost = &k.read
	}
	// Noise only ever adds time, so believe a lower figure at once and a higher one slowly.
	if sample := float32(now-m.began) / float32(m.expected); *cost == 0 || sample < *cost {
		*cost = sample
	} else {
		*cost += (min(sample, 2**cost) - *cost) / 4
	}
}

// fetch gets the data of a rendezvous message that a receive has matched.
func (l *Lane) fetch(m *Message) {
	p := m.from
	if m.loan.Ticket != 0 && m.fused == nil && m.expected > 0 && !p.paths.denied {
		m.began = l.engine.now()
		if p.paths.chooseCMA(m.expected) {
			m.state, m.got = readingCMA, 0
			l.cmaReads.Push(&m.node)
			l.unsettled = true
			return
		}
	}
	if !l.startRDMARead(m) {
		l.sendCTS(m)
	}
}

// stopFetching leaves the receive's buffer alone from now on.
func (l *Lane) stopFetching(m *Message) {
	if m.state == readingRDMA {
		m.stopReading()
	} else {
		l.cmaReads.Remove(&m.node)
	}
}

// readCMA reads the next piece of a message from its sender's memory.
func (l *Lane) readCMA(m *Message) {
	p := m.from
	n := min(m.expected-m.got, cmaPiece)
	if !p.cma.Read(m.loan, m.got, m.into[m.got:m.got+n]) {
		l.cmaReads.Remove(&m.node)
		p.paths.denied, m.began = true, 0
		l.sendCTS(m)
		return
	}
	if m.got += n; m.got < m.expected {
		return
	}
	l.cmaReads.Remove(&m.node)
	if !p.cma.Take(m.loan) {
		// Why the sender took it back decides what the receive may match next, so wait to be told.
		m.state, m.got = filling, 0
		return
	}
	l.sendUrgent(p, transport.Header{Meta: wire.FIN, A: m.id})
	l.arrived(m)
}
