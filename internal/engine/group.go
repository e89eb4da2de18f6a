package engine

import (
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// A Group is an ordered set of ranks on one lane, with its own messages and collectives.
type Group struct {
	// These never change, and need no lock.
	lane        *Lane
	id          ID
	members     []int       // world ranks
	ranks       map[int]int // the inverse; nil where members[i] == i
	rank        int
	messages    *Space
	collectives *Space

	spaces  []*Space
	holds   int // the user's, and one for each barrier
	freed   bool
	windows uint64

	faultGroup
	collGroup
}

// NewGroup makes a group of the given world ranks, which must be distinct and include this one. Every member makes
// it with the same id, and none waits for another. The slice is kept.
func (l *Lane) NewGroup(id ID, members []int) (*Group, error) {
	seen := make(map[int]bool, len(members))
	for _, r := range members {
		if r < 0 || r >= l.engine.Size() || seen[r] {
			return nil, fault.New(fault.ErrInvalid, "rank %d is outside the job or listed twice", r)
		}
		seen[r] = true
	}
	rank := slices.Index(members, l.engine.Rank())
	if rank < 0 {
		return nil, fault.New(fault.ErrInvalid, "rank %d is not a member of the group", l.engine.Rank())
	}
	l.lock()
	defer l.unlock()
	if l.closed != nil {
		return nil, l.closed
	}
	if l.retired.has(spaceID(id, 0, messages)) || l.groups[id] != nil {
		return nil, fault.New(fault.ErrInvalid, "this group has been made before")
	}
	return l.newGroup(id, members, rank), nil
}

func (l *Lane) newGroup(id ID, members []int, rank int, ancestors ...ID) *Group {
	g := &Group{lane: l, id: id, members: members, rank: rank, holds: 1, faultGroup: faultGroup{leaver: -1, ancestors: ancestors}}
	if members[len(members)-1] != len(members)-1 || !slices.IsSorted(members) {
		g.ranks = make(map[int]int, len(members))
		for i, r := range members {
			g.ranks[r] = i
		}
	}
	g.messages, g.collectives = g.adopt(0, messages), g.adopt(0, collectives)
	l.groups[id] = g
	for _, n := range l.appliedSince(0) {
		g.apply(n)
	}
	return g
}

// userSpace is set in the id of a group's own space of messages, so that frames show it before the group is made.
const userSpace = 2

func spaceID(group ID, name uint64, policy policy) uint64 {
	id := uint64(group.With(name).With(uint64(policy))) &^ (1 | userSpace)
	switch policy {
	case collectives:
		id |= 1
	case messages:
		id |= userSpace
	}
	return id
}

func (g *Group) adopt(name uint64, policy policy) *Space {
	s := g.lane.openSpace(spaceID(g.id, name, policy))
	if s.group == nil {
		s.group, s.policy = g, policy
		g.spaces = append(g.spaces, s)
		if g.lane.retired.has(s.id) || g.freed {
			s.free(nil)
		}
	}
	return s
}

// Lane returns the lane that carries the group's traffic.
func (g *Group) Lane() *Lane { return g.lane }

// ID returns the id that the group was made with.
func (g *Group) ID() ID { return g.id }

// Rank returns this rank's number in the group.
func (g *Group) Rank() int { return g.rank }

// Size returns the number of members.
func (g *Group) Size() int { return len(g.members) }

// Members returns the members' world ranks, which the caller must not change.
func (g *Group) Members() []int { return g.members }

// RankOf returns a world rank's number in the group, or -1.
func (g *Group) RankOf(worldRank int) int {
	if g.ranks == nil {
		if worldRank >= len(g.members) {
			return -1
		}
		return worldRank
	}
	if r, ok := g.ranks[worldRank]; ok {
		return r
	}
	return -1
}

// Messages returns the group's own space. Revoke interrupts it, and a receive from AnyRank in it reports deaths.
func (g *Group) Messages() *Space { return g.messages }

// Space returns a further space, the same one for the same name. Its operations fail only if the rank that they name
// fails or leaves. A name that has been freed stays so.
func (g *Group) Space(name uint64) *Space {
	g.lane.lock()
	defer g.lane.unlock()
	return g.adopt(name, plain)
}

// Free ends the group's receives and collectives with ErrClosed. Its sends and windows go on.
func (g *Group) Free() {
	l := g.lane
	l.lock()
	defer l.unlock()
	if g.freed {
		return
	}
	g.freed = true
	g.endCalls(closedError("group"))
	for _, s := range g.spaces {
		if s != g.collectives || !g.spoilt() {
			s.free(closedError("group"))
			continue
		}
		// Members that have yet to hear what went wrong must not be refused meanwhile, or they would blame that.
		for m := range s.unexpected.All {
			if m.state != pendingCTS {
				s.unexpected.Remove(&m.entry)
				l.discard(m)
			}
		}
		l.retireLater(s)
	}
	g.spaces = nil
	g.endShrink()
	g.drop()
}

func (g *Group) drop() {
	if g.holds--; g.holds == 0 {
		delete(g.lane.groups, g.id)
	}
}

// Failed returns the members known to have failed, in ascending order. After Shrink, it returns those left out.
func (g *Group) Failed() []int { return g.listFailed(false) }

// AckFailed is Failed, after which waits that any member could satisfy stop reporting those members.
func (g *Group) AckFailed() []int {
	failed := g.listFailed(true)
	ranks := make([]int, len(failed))
	for i, rank := range failed {
		ranks[i] = g.members[rank]
	}
	g.lane.engine.Recovered(ranks)
	return failed
}

func (g *Group) listFailed(ack bool) []int {
	g.lane.lock()
	defer g.lane.unlock()
	if g.lane.hasEvents.Load() && g.lane.closed == nil {
		g.lane.applyEvents()
	}
	if ack {
		g.acked = len(g.failed)
	}
	if g.shrinks > 0 {
		return slices.Clone(g.leftOut)
	}
	return slices.Sorted(slices.Values(g.failed))
}

// Revoke interrupts every member's pending and later messages, collectives and waits for a notification, in
// this group and in those split from it.
func (g *Group) Revoke() {
	l := g.lane
	l.lock()
	defer l.unlock()
	l.engine.publish(event{kind: eventRevoked, rank: l.engine.Rank(), group: g.id})
	l.applyEvents()
}

// apply brings the group up to date with one event.
func (g *Group) apply(n event) {
	switch n.kind {
	case eventFailed, eventLeft:
		r := g.RankOf(n.rank)
		// Once this rank is closing, others' orderly exits look like deaths.
		if r < 0 || r == g.rank || n.kind == eventFailed && g.lane.closed != nil && n.before&left != 0 {
			return
		}
		if n.before == 0 {
			g.gone++
		}
		if n.kind == eventFailed {
			g.failed = append(g.failed, r)
		} else if g.leaver < 0 {
			g.leaver = r
		}
	case eventRevoked:
		g.revoked = g.revoked || n.group == g.id || slices.Contains(g.ancestors, n.group)
	case eventVoid:
		if n.group == g.id {
			g.revoked, g.void = true, true
		}
	case eventMismatch, eventDeserted, eventCancelled:
		if n.group == g.id {
			g.breakFrom(n.call, g.breakError(n))
		}
	}
}

func (g *Group) memberError(rank int) error { return g.lane.rankError(rank, g.members[rank]) }

// interruption is the error of a revoked group.
func (g *Group) interruption() error {
	if len(g.failed) > 0 {
		return g.memberError(g.failed[0])
	}
	return &fault.RankError{Rank: -1, WorldRank: -1, Err: fault.ErrRankFailed}
}

// anyRankError says why a wait that any member could satisfy should end.
func (g *Group) anyRankError() error {
	if g.acked < len(g.failed) {
		return g.memberError(g.failed[g.acked])
	}
	return g.Deserted()
}

// healthy reports whether a group's traffic can take the short cuts, which look for no trouble. Trouble among ranks
// outside it is no bar, so a group made by Shrink is as fast as any.
func (g *Group) healthy() bool {
	l := g.lane
	return !l.slowPath || g.gone == 0 && !g.revoked && g.broken == nil && l.closed == nil && l.observer == nil
}

// Deaths returns the members known to have failed, in the order heard. It is for use in Condition.Ready only.
func (g *Group) Deaths() []int { return g.failed }

// Gone returns how many members have failed or left. It is for use in Condition.Ready only.
func (g *Group) Gone() int { return g.gone }

// Ending returns the error of another member that is known to have failed or left, or nil. It needs no lock.
func (g *Group) Ending(rank int) error {
	switch e, world := g.lane.engine, g.members[rank]; {
	case rank == g.rank:
	case e.HasFailed(world):
		return &fault.RankError{Rank: rank, WorldRank: world, Err: fault.ErrRankFailed}
	case e.HasLeft(world):
		return &fault.RankError{Rank: rank, WorldRank: world, Err: fault.ErrRankLeft}
	}
	return nil
}

// Deserted returns an error if every other member has gone, and one of them by closing. It is for use in
// Condition.Ready only.
func (g *Group) Deserted() error {
	if g.leaver >= 0 && g.gone == len(g.members)-1 {
		return &fault.RankError{Rank: g.leaver, WorldRank: g.members[g.leaver], Err: fault.ErrRankLeft}
	}
	return nil
}
