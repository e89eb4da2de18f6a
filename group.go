package yonder

import (
	"context"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/join"
)

// A Group is an ordered set of ranks, with its own tags and collectives. A rank is a group rank unless it is named
// WorldRank.
type Group struct {
	joined join.Group
}

// groupOf converts the pointer, as package face does, so that each group has one *Group.
func groupOf(g *join.Group) *Group { return (*Group)(unsafe.Pointer(g)) }

func (g *Group) core() *engine.Group     { return g.joined.Core() }
func (g *Group) messages() *engine.Space { return g.joined.Messages() }
func (g *Group) team() *collective.Team  { return g.joined.Team() }

func (g *Group) derive(core *engine.Group) *Group {
	if core == nil {
		return nil
	}
	return groupOf(g.joined.Job().NewGroup(core))
}

// Job returns the job that the group is part of.
func (g *Group) Job() *Job { return (*Job)(unsafe.Pointer(g.joined.Job())) }

// Rank returns this rank's number in the group.
func (g *Group) Rank() int { return g.core().Rank() }

// Size returns the number of members.
func (g *Group) Size() int { return g.core().Size() }

// WorldRank returns a member's number in the job, or -1 if the group has no such rank.
func (g *Group) WorldRank(rank int) int {
	if rank < 0 || rank >= g.Size() {
		return -1
	}
	return g.core().Members()[rank]
}

// Node is equal for members on one machine, and -1 if the group has no such rank.
func (g *Group) Node(rank int) int {
	if rank = g.WorldRank(rank); rank < 0 {
		return -1
	}
	return g.core().Lane().Engine().Node(rank)
}

// Barrier returns once every member has called it. The puts and accumulates that members made to each other before
// their calls are then visible.
func (g *Group) Barrier(ctx context.Context) error { return g.team().Barrier(ctx) }

// Split is collective, and returns the group of the members that give the same color, ordered by key and then by
// their rank in g. A negative color gets nil.
func (g *Group) Split(ctx context.Context, color, key int) (*Group, error) {
	core, err := g.team().Split(ctx, color, key)
	return g.derive(core), err
}

// Free ends this rank's use of the group, and waits for nobody. Its pending receives and collectives get ErrClosed.
// Its pending sends go on, and so does one-sided access to its arrays. Free on a nil group does nothing.
func (g *Group) Free() {
	if g != nil {
		g.core().Free()
	}
}

// Failed returns the members that this rank knows to have failed, in ascending order. After Shrink, it returns
// the members that were left out.
func (g *Group) Failed() []int { return g.core().Failed() }

// AckFailed is Failed, after which a receive from AnyRank and WaitNotify stop reporting those members.
func (g *Group) AckFailed() []int { return g.core().AckFailed() }
