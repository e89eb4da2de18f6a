package engine

import (
	"slices"
	"time"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// gossip floods the news over a sparse graph, since most pairs of ranks never connect. A rank's neighbours lie a
// power of two away, and are connected from the start, so that each death has witnesses. The nearest live rank on
// either side is always one of them, so the survivors stay connected whoever dies.
type gossip struct {
	lane       *Lane
	neighbours []neighbour
	agreements map[ID]*agreement

	holding    bool // there are departures to tell of
	quietUntil time.Duration
}

type neighbour struct {
	peer *peer
	told int // how much of the log
}

const noticeWords = 8

func newGossip(l *Lane) *gossip {
	g := &gossip{lane: l, agreements: map[ID]*agreement{}}
	me, n := l.engine.Rank(), l.engine.Size()
	for distance := 1; distance < n; distance *= 2 {
		g.befriend((me + distance) % n)
		g.befriend((me - distance + n) % n)
	}
	return g
}

func (g *gossip) befriend(rank int) {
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

// relay passes fresh news on, at once unless it can wait for more of its kind, and has the agreements act on it.
func (g *gossip) relay(fresh []notice) {
	e := g.lane.engine
	urgent := slices.ContainsFunc(fresh, func(n notice) bool {
		return n.kind == noticeLeft && n.rank == e.Rank() || n.kind != noticeLeft && n.before&left == 0
	})
	if urgent || e.now() >= g.quietUntil {
		g.spread()
	} else if !g.holding {
		g.holding = true
		g.lane.kick()
	}
	if slices.ContainsFunc(fresh, func(n notice) bool { return n.kind <= noticeLeft }) {
		for _, a := range inOrder(g.agreements) {
			a.advance()
		}
	}
}

// spread tells each neighbour what it has not had from this rank.
func (g *gossip) spread() {
	l := g.lane
	me, n := l.engine.Rank(), l.engine.Size()
	g.holding, g.quietUntil = false, l.engine.now()+departurePause
	for _, step := range [...]int{1, n - 1} {
		for rank := (me + step) % n; rank != me; rank = (rank + step) % n {
			if l.fates[rank]&failed == 0 {
				g.befriend(rank)
				break
			}
		}
	}
	log := l.engine.newsSince(0)[:l.newsApplied]
	for i := range g.neighbours {
		to := &g.neighbours[i]
		for to.told < len(log) && !to.peer.cut {
			var payload []byte
			for ; to.told < len(log) && len(payload)+noticeWords*wordSize <= transport.MinPayload; to.told++ {
				payload = log[to.told].encode(payload)
			}
			l.tell(to.peer, transport.Header{Meta: frameNews}, payload...)
		}
	}
}

// A notice about a rank is one word, since a job has many.
func (n notice) encode(b []byte) []byte {
	b = appendWords(b, uint64(n.kind)|uint64(n.rank)<<8)
	if n.kind <= noticeLeft {
		return b
	}
	return appendWords(b, uint64(n.other), uint64(n.group), n.call,
		n.labels[0].word, n.labels[0].extra, n.labels[1].word, n.labels[1].extra)
}

func decodeNotice(b []byte, ranks int) (n notice, rest []byte, ok bool) {
	if len(b) < wordSize {
		return n, nil, false
	}
	first, other, words := word(b, 0), uint64(0), 1
	n.kind, n.rank = noticeKind(first), int(first>>8)
	if n.kind > noticeLeft {
		if words = noticeWords; len(b) < words*wordSize {
			return n, nil, false
		}
		other, n.group, n.call = word(b, 1), ID(word(b, 2)), word(b, 3)
		n.other, n.labels = int(other), [2]label{{word(b, 4), word(b, 5)}, {word(b, 6), word(b, 7)}}
	}
	return n, b[words*wordSize:], n.kind != 0 && n.kind <= noticeCancelled && n.rank < ranks && other < uint64(ranks)
}

func (l *Lane) onNews(p *peer, payload []byte) {
	switch {
	case l.gossip == nil:
		l.violation(p, "news outside the main lane")
	case len(payload) > 0 && noticeKind(payload[0]) == noticeBallot:
		l.gossip.onBallot(p, payload)
	default:
		l.gossip.befriend(p.rank) // it may have adopted this rank in place of a dead one
		l.publishAll(p, payload, nil)
	}
}

// publishAll also appends the notices to keep, unless that is nil.
func (l *Lane) publishAll(p *peer, payload []byte, keep *[]notice) (ok bool) {
	e := l.engine
	for len(payload) > 0 {
		var n notice
		if n, payload, ok = decodeNotice(payload, e.Size()); !ok {
			l.violation(p, "a notice that cannot be")
			return false
		}
		if n.kind > noticeLeft || n.rank != e.Rank() {
			e.publish(n)
		}
		if keep != nil {
			*keep = append(*keep, n)
		}
	}
	return true
}
