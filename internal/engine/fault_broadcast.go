package engine

import (
	"time"

	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// broadcast floods the events over a sparse graph, since most pairs of ranks never connect. A rank's neighbours lie a
// power of two away, and are connected from the start, so that each death has witnesses. The nearest live rank on
// either side is always one of them, so the survivors stay connected whoever dies.
type broadcast struct {
	lane       *Lane
	neighbours []neighbour
	agreements map[ID]*agreement

	out        bool // this rank has heard that it counts as failed
	holding    bool // there are departures to tell of
	quietUntil time.Duration
}

type neighbour struct {
	peer *peer
	told int // the serial of the first event that it has not been sent
}

const eventWords = 8

func newBroadcast(l *Lane) *broadcast {
	g := &broadcast{lane: l, agreements: map[ID]*agreement{}}
	me, n := l.engine.Rank(), l.engine.Size()
	for distance := 1; distance < n; distance *= 2 {
		g.addNeighbour((me + distance) % n)
		g.addNeighbour((me - distance + n) % n)
	}
	return g
}

func (g *broadcast) addNeighbour(rank int) {
	for _, n := range g.neighbours {
		if n.peer.rank == rank {
			return
		}
	}
	g.neighbours = append(g.neighbours, neighbour{peer: g.lane.peer(rank)})
}

// departurePause spaces the frames that tell only of departures. When a job ends raggedly every rank has one, and a
// frame for each would cost the square of the job's size.
const departurePause = 4 * time.Millisecond

// relay passes fresh events on, at once unless they can wait for more of their kind, and acts on them.
func (g *broadcast) relay(fresh []event) {
	e, urgent := g.lane.engine, false
	for _, n := range fresh {
		e.weigh(n)
		if n.kind == eventExpelled && !e.HasFailed(n.rank) {
			g.addNeighbour(n.rank) // to tell it, and to see it end
		}
		urgent = urgent || n.kind == eventLeft && n.rank == e.Rank() || n.kind != eventLeft && n.before&left == 0
	}
	if urgent || e.now() >= g.quietUntil {
		g.flood()
	} else if !g.holding {
		g.holding = true
		g.lane.kick()
	}
	for _, a := range inOrder(g.agreements) {
		a.advance()
	}
}

// flood tells each neighbour what it has not had from this rank.
func (g *broadcast) flood() {
	l := g.lane
	me, n := l.engine.Rank(), l.engine.Size()
	g.holding, g.quietUntil = false, l.engine.now()+departurePause
	for _, step := range [...]int{1, n - 1} {
		for rank := (me + step) % n; rank != me; rank = (rank + step) % n {
			if l.engine.stateOf(rank)&(failed|expelled) == 0 {
				g.addNeighbour(rank)
				break
			}
		}
	}
	for i := range g.neighbours {
		if to := &g.neighbours[i]; !to.peer.cut && to.told < l.eventsApplied {
			l.sendEvents(to.peer, l.appliedSince(to.told))
			to.told = l.eventsApplied
		}
	}
	l.engine.trimEvents()
}

func (l *Lane) sendEvents(p *peer, events []event) {
	var payload []byte
	for i, n := range events {
		if n.kind != eventFailed {
			payload = n.encode(payload)
		}
		if len(payload)+eventWords*wire.WordSize > transport.MinPayload || i == len(events)-1 && len(payload) > 0 {
			l.sendUrgent(p, transport.Header{Meta: wire.Events}, payload...)
			payload = nil
		}
	}
}

// An event that ends a rank is one word, since a job has many.
func (n event) encode(b []byte) []byte {
	b = wire.AppendWords(b, uint64(n.kind)|uint64(n.rank)<<8|uint64(n.number)<<32)
	if n.kind <= eventLeft {
		return b
	}
	return wire.AppendWords(b, uint64(n.other), uint64(n.group), n.call,
		n.labels[0].word, n.labels[0].extra, n.labels[1].word, n.labels[1].extra)
}

func decodeEvent(b []byte, ranks int) (n event, rest []byte, ok bool) {
	if len(b) < wire.WordSize {
		return n, nil, false
	}
	first, other, words := wire.Word(b, 0), uint64(0), 1
	n.kind, n.rank, n.number = eventKind(first), int(uint32(first)>>8), uint32(first>>32)
	if n.kind > eventLeft {
		if words = eventWords; len(b) < words*wire.WordSize {
			return n, nil, false
		}
		other, n.group, n.call = wire.Word(b, 1), ID(wire.Word(b, 2)), wire.Word(b, 3)
		n.other, n.labels = int(other), [2]label{{wire.Word(b, 4), wire.Word(b, 5)}, {wire.Word(b, 6), wire.Word(b, 7)}}
	}
	known := n.kind != 0 && n.kind != eventFailed && n.kind < eventBallot
	return n, b[words*wire.WordSize:], known && n.rank < ranks && other < uint64(ranks) && n.kind < eventRevoked == (n.number == 0)
}

func (l *Lane) onEvents(p *peer, payload []byte) {
	switch p.sentEvents = true; {
	case l.broadcast == nil:
		l.violation(p, "events outside the main lane")
	case l.engine.stateOf(p.rank)&expelled != 0: // it has no say any more
	case len(payload) > 0 && eventKind(payload[0]) == eventBallot:
		l.broadcast.onBallot(p, payload)
	default:
		l.broadcast.addNeighbour(p.rank) // it may have adopted this rank in place of a dead one
		l.publishAll(p, payload, nil)
	}
}

// publishAll also appends the events to keep, unless that is nil.
func (l *Lane) publishAll(p *peer, payload []byte, keep *[]event) (ok bool) {
	e := l.engine
	for len(payload) > 0 {
		var n event
		if n, payload, ok = decodeEvent(payload, e.Size()); !ok {
			l.violation(p, "an event that cannot be")
			return false
		}
		switch {
		case n.kind > eventLeft || n.rank != e.Rank():
			e.publish(n)
		case n.kind != eventLeft:
			l.broadcast.out = true
			l.hasEvents.Store(true)
			return false
		}
		if keep != nil {
			*keep = append(*keep, n)
		}
	}
	return true
}
