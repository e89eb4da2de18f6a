package armcicore

import (
	"cmp"

	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// A Group is an ordered set of ranks. One that this rank is not in can only be asked about its members, and freed.
type Group struct {
	rt      *Runtime
	id      engine.ID
	members []int
	rank    int
	core    *engine.Group // nil unless this rank is a member, as is team
	team    *collective.Team

	scopes      [ScopeMasters + 1]*Group
	mallocs     int64
	allocations map[int64]*Allocation // by serial number
	empties     list.List[Allocation] // those with no byte on any member, oldest first

	resuming sync.Mutex
	late     atomic.Pointer[lateCall]
}

var errGroupFreed = fault.New(fault.ErrClosed, "the group has been freed")

// A Scope is a part of a group. The values are those of the C header.
type Scope int

// The scopes.
const (
	ScopeAll     Scope = iota
	ScopeNode          // the members in this rank's domain
	ScopeMasters       // the first member in each domain
)

func (rt *Runtime) newGroup(id engine.ID, members []int) (*Group, error) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return rt.newGroupLocked(id, members)
}

func (rt *Runtime) newGroupLocked(id engine.ID, members []int) (_ *Group, err error) {
	if rt.closed.Load() {
		return nil, ErrFinalized
	}
	g := &Group{rt: rt, id: id, members: members, rank: slices.Index(members, rt.lane.Engine().Rank())}
	if g.rank >= 0 {
		if g.core, err = rt.lane.NewGroup(id, members); err != nil {
			return nil, err
		}
		g.team, g.allocations = collective.NewTeam(g.core), map[int64]*Allocation{}
		rt.groups[g] = struct{}{}
	}
	return g, nil
}

// Create makes a group of the given ranks of g. Only those listed need call it, and none waits for another.
func (g *Group) Create(ranks []int) (*Group, error) {
	members, listed := make([]int, len(ranks)), make(map[int]bool, len(ranks))
	for i, rank := range ranks {
		if members[i] = g.AbsoluteID(rank); members[i] < 0 || listed[rank] {
			return nil, Invalid("create group: rank %d is listed twice, or outside 0 to %d", rank, len(g.members)-1)
		}
		listed[rank] = true
	}
	created, err := g.rt.newGroup(g.rt.lane.Engine().Next(g.rt.world.id.WithRanks(members)), members)
	if err != nil {
		return nil, fmt.Errorf("create group: %w", err)
	}
	return created, nil
}

// Split is collective. It returns the members that give this one's color, unless that is negative, ordered by key.
func (g *Group) Split(ctx context.Context, color, key int) (members []int, err error) {
	if err := g.usable("split"); err != nil {
		return nil, err
	}
	type choice struct{ color, key int }
	choices, err := collective.Share(ctx, g.team, choice{color, key})
	if err != nil || color < 0 {
		return nil, err
	}
	for member, c := range choices {
		if c.color == color {
			members = append(members, member)
		}
	}
	slices.SortStableFunc(members, func(a, b int) int { return cmp.Compare(choices[a].key, choices[b].key) })
	return members, nil
}

// Scope returns a part of g, which lasts as long as g does.
func (g *Group) Scope(scope Scope) (_ *Group, err error) {
	if scope < ScopeAll || scope > ScopeMasters {
		return nil, Invalid("there is no scope %d", scope)
	}
	if scope == ScopeAll {
		return g, nil
	}
	rt := g.rt
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if g.scopes[scope] != nil {
		return g.scopes[scope], nil
	}
	if err := g.usable("scope"); err != nil {
		return nil, err
	}
	if _, live := rt.groups[g]; !live {
		return nil, fmt.Errorf("scope: %w", errGroupFreed)
	}
	var members []int
	seen := map[int]bool{}
	for _, rank := range g.members {
		domain := rt.domains.ID(rank)
		if scope == ScopeNode && domain == rt.domains.mine || scope == ScopeMasters && !seen[domain] {
			members = append(members, rank)
		}
		seen[domain] = true
	}
	g.scopes[scope], err = rt.newGroupLocked(engine.NameID("scope").With(uint64(g.id)).With(uint64(scope)).WithRanks(members), members)
	return g.scopes[scope], err
}

// Free ends the group's collectives, and waits for nobody. It leaves the world alone.
func (g *Group) Free() {
	if g == nil || g.core == nil || g == g.rt.world {
		return
	}
	g.rt.mu.Lock()
	delete(g.rt.groups, g)
	scopes := g.scopes
	g.rt.mu.Unlock()
	g.core.Free()
	for _, scope := range scopes {
		scope.Free()
	}
}

// Fence is Runtime.Fence for every member. This rank need not be one.
func (g *Group) Fence(ctx context.Context) error {
	if g.rt.closed.Load() {
		return fmt.Errorf("fence: %w", ErrFinalized)
	}
	g.rt.sendHeld()
	var flushes []engine.Sized
	for _, rank := range g.members {
		if r := g.rt.peers[rank].Flush(); !r.Finished() {
			flushes = append(flushes, engine.Sized{Request: r})
		}
	}
	return engine.WaitAll(ctx, flushes)
}

// Rank returns this rank's number in the group, or -1.
func (g *Group) Rank() int { return g.rank }

// Members returns the members' ranks, which the caller must not change.
func (g *Group) Members() []int { return g.members }

// AbsoluteID returns the rank of a member, or -1.
func (g *Group) AbsoluteID(member int) int {
	if uint(member) >= uint(len(g.members)) {
		return -1
	}
	return g.members[member]
}

// Bintree returns the ranks of the first member, and of this one's parent and children in heap order, or -1 for each
// that there is not.
func (g *Group) Bintree() (root, up, left, right int) {
	root, up = g.AbsoluteID(0), -1
	if g.rank < 0 {
		return root, -1, -1, -1
	}
	if g.rank > 0 {
		up = g.members[(g.rank-1)/2]
	}
	return root, up, g.AbsoluteID(2*g.rank + 1), g.AbsoluteID(2*g.rank + 2)
}

func (g *Group) usable(verb string) error {
	switch {
	case g == nil:
		return Invalid("%s: the group is nil", verb)
	case g.rt.closed.Load():
		return fmt.Errorf("%s: %w", verb, ErrFinalized)
	case g.rank < 0:
		return Invalid("%s: rank %d is not in the group", verb, g.rt.world.rank)
	}
	return nil
}
