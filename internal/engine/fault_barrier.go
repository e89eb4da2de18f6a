package engine

import (
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// An asyncBarrier opens once every member of a group has entered it or failed. Nobody waits at it, and it takes no part in
// the order of collectives. Arrivals go up a binomial tree and the release comes down. Once a member has failed the
// tree is cut, so everyone tells everyone.
//
// A barrier is made before any member can have a use for entering it, so one that is not found has opened.
type asyncBarrier struct {
	id       ID
	group    *Group
	children int // yet to arrive
	heard    map[int]bool
	// treeOnly is for the barrier of closing, where the event log already tells everyone.
	treeOnly     bool
	skipsLeavers bool // members that have left count as failed
	// forsaken says that some members may never make it. Then one that lacks it is asked, and releases the others.
	forsaken                   bool
	entered, reported, shouted bool
	opened                     bool
	then                       func()
	tally                      tally   // of this member's subtree, or once opened of the group
	window                     *Window // whose memory it holds back, if any
}

func (l *Lane) newAsyncBarrier(id ID, g *Group) *asyncBarrier {
	t := &asyncBarrier{id: id, group: g}
	for range t.eachChild {
		t.children++
	}
	g.holds++
	l.barriers[id] = t
	return t
}

func (t *asyncBarrier) eachChild(yield func(rank int) bool) {
	me, n := t.group.rank, t.group.Size()
	for bit := 1; me&bit == 0 && me+bit < n; bit *= 2 {
		if !yield(t.group.members[me+bit]) {
			return
		}
	}
}

func (t *asyncBarrier) parent() *peer {
	g := t.group
	return g.lane.peer(g.members[g.rank&(g.rank-1)])
}

func (t *asyncBarrier) enter() {
	if t.entered = true; t.forsaken {
		for child := range t.eachChild {
			t.group.lane.sendUrgent(t.group.lane.peer(child), transport.Header{Meta: wire.Arrive, A: uint64(t.id), B: 1})
		}
	}
	t.check()
}

func (t *asyncBarrier) check() {
	g := t.group
	l := g.lane
	if !t.entered || t.opened {
		return
	}
	if t.children == 0 && !t.reported {
		if t.reported = true; g.rank == 0 {
			t.open()
			return
		}
		l.sendUrgent(t.parent(), transport.Header{Meta: wire.Arrive, A: uint64(t.id), C: uint64(t.tally)})
	}
	absent, some := failed, len(g.failed) > 0
	if t.skipsLeavers {
		absent, some = failed|left, g.gone > 0
	}
	if !some || t.treeOnly {
		return
	}
	missing := false
	for i, rank := range g.members {
		if i == g.rank || l.states[rank]&absent != 0 {
			continue
		}
		if !t.shouted {
			l.sendUrgent(l.peer(rank), transport.Header{Meta: wire.Arrive, A: uint64(t.id), B: 1})
		}
		missing = missing || !t.heard[rank]
	}
	if t.shouted = true; !missing {
		t.open()
	}
}

func (t *asyncBarrier) open() {
	l := t.group.lane
	t.opened = true
	delete(l.barriers, t.id)
	for child := range t.eachChild {
		l.sendUrgent(l.peer(child), transport.Header{Meta: wire.Release, A: uint64(t.id), C: uint64(t.tally)})
	}
	if t.forsaken && !t.reported && t.group.rank > 0 {
		l.sendUrgent(t.parent(), transport.Header{Meta: wire.Release, A: uint64(t.id)})
	}
	t.group.drop()
	if t.then != nil {
		t.then()
	}
}

func (l *Lane) onArrive(p *peer, h transport.Header) {
	t := l.barriers[ID(h.A)]
	switch {
	case t == nil:
		l.sendUrgent(p, transport.Header{Meta: wire.Release, A: h.A})
		return
	case h.B == 0:
		t.children--
		t.tally.add(tally(h.C))
	case t.heard == nil:
		t.heard = map[int]bool{p.rank: true}
	default:
		t.heard[p.rank] = true
	}
	t.check()
}

func (l *Lane) onRelease(h transport.Header) {
	if t := l.barriers[ID(h.A)]; t != nil && t.entered {
		t.tally = tally(h.C)
		t.open()
	}
}
