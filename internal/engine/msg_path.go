package engine

import (
	"time"

	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A path is how a long message crosses a machine. Which is fastest depends on the caches that the two cores share and on
// whether both are running, and changes when the scheduler moves them. Either core may be the one that holds things up,
// so the receiver times whole messages, and now and then sets the path in use against another.
type path uint8

const (
	streamed          path = iota // through the ring, with both cores copying at once
	streamedPastCache             // likewise, but by way of memory: faster between cores that share no cache
	directRead                    // by the receiver alone, from a window or through the kernel
)

// Contests are laid out in bytes of messages, of which one counts for at most half a leg.
const (
	minTimed = 8 << 10
	// A leg is the largest default ring, so that a rival's first leg leaves the caches as it would keep them.
	leg = 1 << 20
	// The holder is timed once in so many legs.
	rest = 7 * leg
	// A rival that lost is tried again after this much for each time that it took longer, within bounds. Trials then cost
	// about 1%. But all are tried at once if the holder's own time changes by the factor upset.
	retryPerLoss, soonestRetry, latestRetry = 192 * leg, 32 * leg, 1024 * leg
	upset                                   = 1.6
	// toWin is how much of the holder's time a rival may take.
	toWin = 0.92
	// pastCacheHandicap stands for what the receiver cannot time: the sender's slower stores, and the memory's bandwidth.
	pastCacheHandicap = 1.2
)

// paths is what a lane has learnt about the way to and from one peer.
type paths struct {
	denied  bool // the kernel does not let this rank read the peer's memory
	advised bool // the peer wants streams written past the cache
	advice  bool // and what this rank has told it
	eager   contest
	// By length, and by what a direct read would be: impossible, through the kernel, or from a window.
	rendezvous [2][3]contest
}

// A contest goes in rounds: a rest, a timed leg on the holder, and if a rival is due an untimed and a timed leg on that.
type contest struct {
	holder, rival path
	at            int    // in this round
	retry         [3]int // how long until each path is due
	usual         float32
	// costs are the least times per byte in the two timed legs, since noise only ever adds.
	costs [2]float32
}

// next returns the path for a message, out of the first n, and where its cost belongs if it is to be timed.
func (c *contest) next(size int, n path) (path, *float32) {
	if c.usual == 0 && c.at >= leg {
		c.at = max(c.at, rest) // The first round rests only until the pages are in.
	}
	if c.at >= rest+3*leg {
		c.decide()
	} else if c.at >= rest+leg && c.rival == c.holder {
		c.pickRival(n)
	}
	at := c.at - rest
	switch c.at += min(size, leg/2); {
	case at < 0:
		return c.holder, nil
	case at < leg:
		return c.holder, &c.costs[0]
	case at < 2*leg:
		return c.rival, nil
	}
	return c.rival, &c.costs[1]
}

func (c *contest) pickRival(n path) {
	if cost := c.costs[0]; cost > upset*c.usual || cost*upset < c.usual {
		c.retry, c.usual = [3]int{}, cost
	}
	for p := range n {
		if c.retry[p] -= c.at; p != c.holder && c.retry[p] <= 0 && c.rival == c.holder {
			c.rival = p
		}
	}
	if c.rival == c.holder {
		c.at, c.costs = 0, [2]float32{}
	}
}

func (c *contest) decide() {
	loser, won, lost := c.rival, c.costs[0], c.costs[1]
	if lost > 0 && lost < toWin*won {
		c.holder, loser, won, lost = c.rival, c.holder, lost, won
	}
	if c.usual, c.retry[loser] = won, soonestRetry; won > 0 {
		c.retry[loser] = int(min(max((lost/won-1)*retryPerLoss, soonestRetry), latestRetry))
	}
	c.rival, c.at, c.costs = c.holder, rest, [2]float32{} // Another rival may be due.
}

func (l *Lane) choosePath(m *Message) {
	ps := &m.from.paths
	read, n := 0, directRead
	if m.loan.Ticket != 0 && m.fused == nil {
		if m.mapped() != nil {
			read, n = 2, directRead+1
		} else if !ps.denied {
			read, n = 1, directRead+1
		}
	}
	c := &ps.rendezvous[min(m.expected/(2*leg), 1)][read]
	if read == 2 && *c == (contest{}) {
		c.holder, c.rival = directRead, directRead
	}
	var timed *float32
	if m.path, timed = c.next(m.expected, n); timed != nil {
		m.startTiming(timed)
	}
}

// timeEager is told of a message whose data is coming unasked, by the path that its sender was last advised of.
func (l *Lane) timeEager(m *Message, begin transport.Header) {
	p := m.from
	if p.cma == nil || m.size < minTimed {
		return
	}
	next, timed := p.paths.eager.next(m.size, directRead)
	switch pastCache := next == streamedPastCache; {
	case pastCache != p.paths.advice:
		h := transport.Header{Meta: wire.Advice}
		if p.paths.advice = pastCache; pastCache {
			h.B = 1
		}
		l.sendUrgent(p, h)
	case timed != nil && pastCache == (begin.Meta&wire.PastCache != 0):
		m.path = next
		m.startTiming(timed)
	}
}

// timing is a message's, while it is being timed.
type timing struct {
	timed          *float32 // where its cost belongs; nil if it is not being timed
	began, copying time.Duration
	answeredRTS    uint64 // the lane's, when it began
}

func (m *Message) startTiming(cost *float32) {
	l := m.space.lane
	m.timing = timing{timed: cost, began: l.engine.now(), answeredRTS: l.answeredRTS}
}

func (m *Message) beginCopy() time.Duration {
	if m.timed == nil {
		return 0
	}
	return m.space.lane.engine.now()
}

func (m *Message) endCopy(began time.Duration) {
	if m.timed != nil {
		m.copying += m.space.lane.engine.now() - began
	}
}

func (m *Message) recordCost() {
	l := m.space.lane
	took := l.engine.now() - m.began
	if l.sentRTS > m.answeredRTS {
		// This rank is sending too, so no core is idle, and what counts is the work of both: for a stream, two copies.
		if took = m.copying; m.path != directRead {
			took *= 2
		}
	}
	cost := float32(took) / float32(m.expected)
	if m.path == streamedPastCache {
		cost *= pastCacheHandicap
	}
	if *m.timed == 0 || cost < *m.timed {
		*m.timed = cost
	}
}
