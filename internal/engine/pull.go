package engine

import (
	"math/bits"
	"time"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// A long message within a machine can be streamed through the ring, with both cores copying at once, or pulled from
// the sender's memory in one copy. Which is faster depends on the caches that the two cores share and on whether both
// are running, and changes when the scheduler moves them. So each is timed, and the slower is tried now and then.
const (
	pullPiece  = 4 << 20
	retryEvery = 64
)

type pathCosts struct {
	denied  bool
	classes [4]pathClass // by size, a factor of four apart
}

type pathClass struct {
	streamed, pulled float32 // time per byte; zero until tried
	count            uint32
}

func (c *pathCosts) class(size int) *pathClass {
	return &c.classes[min(bits.Len(uint(size)>>19)+1, 2*len(c.classes)-1)/2]
}

func (c *pathCosts) choosePull(size int) bool {
	k := c.class(size)
	k.count++
	if k.count <= 4 {
		return k.count%2 == 1 // twice each, since the first use of either faults its pages in
	}
	return k.pulled < k.streamed != (k.count%retryEvery == 0)
}

func (c *pathCosts) record(m *Message, now time.Duration) {
	k := c.class(m.expected)
	cost := &k.streamed
	if m.state == pulling {
		cost = &k.pulled
	}
	// Noise only ever adds time, so believe a lower figure at once and a higher one slowly.
	if sample := float32(now-m.began) / float32(m.expected); *cost == 0 || sample < *cost {
		*cost = sample
	} else {
		*cost += (min(sample, 2**cost) - *cost) / 4
	}
}

// fetch gets the data of an announced message that a receive has matched.
func (l *Lane) fetch(m *Message) {
	p := m.from
	if m.loan.Ticket != 0 && m.folder == nil && m.expected > 0 && !p.paths.denied {
		m.began = l.engine.now()
		if p.paths.choosePull(m.expected) {
			m.state, m.got = pulling, 0
			l.pulls.Push(&m.node)
			l.unsettled = true
			return
		}
	}
	if !l.read(m) {
		l.grant(m)
	}
}

// stopFetching leaves the receive's buffer alone from now on.
func (l *Lane) stopFetching(m *Message) {
	if m.state == reading {
		m.stopReading()
	} else {
		l.pulls.Remove(&m.node)
	}
}

// pull reads the next piece of a message from its sender's memory.
func (l *Lane) pull(m *Message) {
	p := m.from
	n := min(m.expected-m.got, pullPiece)
	if !p.lender.Read(m.loan, m.got, m.into[m.got:m.got+n]) {
		l.pulls.Remove(&m.node)
		p.paths.denied, m.began = true, 0
		l.grant(m)
		return
	}
	if m.got += n; m.got < m.expected {
		return
	}
	l.pulls.Remove(&m.node)
	if !p.lender.Take(m.loan) {
		// Why the sender took it back decides what the receive may match next, so wait to be told.
		m.state, m.got = filling, 0
		return
	}
	l.tell(p, transport.Header{Meta: frameTaken, A: m.id})
	l.arrived(m)
}
