package engine

import (
	"math/bits"
	"slices"
	"time"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// A way is how a long message moves within a machine. Which is fastest depends on the caches that the two cores share
// and on whether both are running, and changes when the scheduler moves them. So each is timed, and the slower ones are
// tried now and then.
type way uint8

const (
	throughCache  way = iota // streamed through the ring, with both cores copying at once
	throughMemory            // likewise, but written past the sender's cache, which a distant core is slow to read
	pulled                   // read from the sender's memory in one copy
	ways
)

const (
	pullPiece  = 4 << 20
	retryEvery = 32
)

type wayCosts struct {
	denied        bool
	plain, folded [4]wayClass // by size, a factor of four apart
}

type wayClass struct {
	costs [ways]float32 // time per byte; zero until tried
	count uint32
}

func (c *wayCosts) class(m *Message) *wayClass {
	classes := &c.plain
	if m.folder != nil {
		classes = &c.folded
	}
	return &classes[min(bits.Len(uint(m.expected)>>19)+1, 2*len(classes)-1)/2]
}

// choose picks one of the first n ways.
func (k *wayClass) choose(n uint32) way {
	if k.count++; k.count <= 2*n {
		return way(k.count % n) // twice each, since a first use faults pages in
	}
	best := uint32(slices.Index(k.costs[:], slices.Min(k.costs[:n])))
	if k.count%retryEvery == 0 {
		best += 1 + k.count/retryEvery%(n-1)
	}
	return way(best % n)
}

func (c *wayCosts) record(m *Message, now time.Duration) {
	cost := &c.class(m).costs[m.way]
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
	if m.way = throughCache; p.inlet != nil && m.expected > l.engine.cfg.EagerLimit {
		choices := ways
		if m.loan.Ticket == 0 || m.folder != nil || p.ways.denied {
			choices = pulled
		}
		if m.way, m.began = p.ways.class(m).choose(uint32(choices)), l.engine.now(); m.way == pulled {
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
		p.ways.denied, m.began = true, 0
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
