package armci

import (
	"bytes"
	"context"
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/armcicore"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
)

// A Group (ARMCI_Group) is an ordered set of ranks, with its own allocations and collectives. Members call those in one
// order.
type Group struct{ state armcicore.Group }

func (g *Group) core() *armcicore.Group { return (*armcicore.Group)(unsafe.Pointer(g)) }
func groupOf(g *armcicore.Group) *Group { return (*Group)(unsafe.Pointer(g)) }

// Create (ARMCI_Group_create) makes a group of the given members of g, by their numbers in g. Those listed call it with
// the same list, and none waits for another. Any other rank that calls it gets a group in which its Rank is -1, and whose
// collectives fail.
func (g *Group) Create(members []int) (*Group, error) {
	created, err := g.core().Create(members)
	return groupOf(created), err
}

// Free (ARMCI_Group_free) ends this rank's use of the group, and waits for nobody. Free its allocations first. The world
// cannot be freed.
func (g *Group) Free() { g.core().Free() }

// Rank (ARMCI_Group_rank) returns this rank's number in the group, or -1 if it is not a member.
func (g *Group) Rank() int { return g.core().Rank() }

// Size (ARMCI_Group_size) returns the number of members.
func (g *Group) Size() int { return len(g.core().Members()) }

// AbsoluteID (ARMCI_Absolute_id) returns the world rank of a member, or -1 if there is none such.
func (g *Group) AbsoluteID(member int) int { return g.core().AbsoluteID(member) }

// A Scope is a part of a group.
type Scope int

// The scopes.
const (
	ScopeAll     Scope = iota
	ScopeNode          // the members in this rank's domain
	ScopeMasters       // the first member in each domain
)

// Scope returns a part of g as a group, which is freed with g, for the _scope forms of the collectives.
func (g *Group) Scope(scope Scope) (*Group, error) {
	part, err := g.core().Scope(armcicore.Scope(scope))
	return groupOf(part), err
}

// Bintree (armci_msg_bintree) places the members in a binary tree, in heap order. It returns the world ranks of the root
// and of this rank's parent and children, or -1 for each that there is not.
func (g *Group) Bintree() (root, up, left, right int) { return g.core().Bintree() }

// Barrier (armci_msg_barrier, armci_msg_group_barrier) returns once every member has called it. The puts and accumulates
// that members made to each other before their calls have then landed.
func (g *Group) Barrier(ctx context.Context) error {
	if g.core().Timed(ctx) {
		return g.core().Do(ctx, "barrier", g.core().Barrier)
	}
	return g.core().Barrier(ctx)
}

// Fence (ARMCI_GroupFence) is Runtime.Fence for every member. It waits for no other rank's call.
func (g *Group) Fence(ctx context.Context) error { return g.core().Fence(ctx) }

// An Op is the operator of a reduction.
type Op string

// The operators. The last four are for integers only.
const (
	Sum        Op = "+"
	Difference Op = "-" // the first member's value less all the others'
	Product    Op = "*"
	Min        Op = "min"
	Max        Op = "max"
	AbsSum     Op = "abs" // the sum of the magnitudes
	AbsMin     Op = "absmin"
	AbsMax     Op = "absmax"
	LogicalAnd Op = "&&"
	LogicalOr  Op = "||"
	And        Op = "&"
	Or         Op = "|"
)

// Bcast (armci_msg_bcast, armci_msg_brdcst) copies the data of root, a world rank, to every other member's.
func Bcast[T any](ctx context.Context, g *Group, data []T, root int) error {
	if _, err := dtype.ElementOf[T]("broadcast"); err != nil {
		return err
	}
	if !g.core().Timed(ctx) {
		return g.core().Broadcast(ctx, kernel.Bytes(data), root)
	}
	_, err := resume(ctx, g, fmt.Sprint("broadcast from rank ", root), data, g.AbsoluteID(g.Rank()) == root,
		func(ctx context.Context, data []T) (int, error) {
			return 0, g.core().Broadcast(ctx, kernel.Bytes(data), root)
		})
	return err
}

var seed = maphash.MakeSeed()

// resume runs a collective that may outlast ctx's deadline, on a copy of x. If x is an input, a call that repeats it
// has the same values.
func resume[T any](ctx context.Context, g *Group, name string, x []T, input bool, run func(context.Context, []T) (int, error)) (int, error) {
	type result struct {
		x    []T
		rank int
	}
	own, hash := slices.Clone(x), uint64(0)
	if input {
		hash = maphash.Bytes(seed, kernel.Bytes(x))
	}
	r, err := armcicore.ResumeWith(ctx, g.core(), fmt.Sprintf("%s of %d elements", name, len(x)), hash, func(ctx context.Context) (result, error) {
		rank, err := run(ctx, own)
		return result{own, rank}, err
	})
	if err != nil {
		return -1, err
	}
	if !bytes.Equal(kernel.Bytes(x), kernel.Bytes(r.x)) { // Others may be reading what the call only sends.
		copy(x, r.x)
	}
	return r.rank, nil
}

// Gop (armci_msg_gop2, armci_msg_igop, armci_msg_dgop and their kin) combines the members' x, element by element, into
// every member's x.
func Gop[T Real](ctx context.Context, g *Group, x []T, op Op) error {
	if !g.core().Timed(ctx) {
		return armcicore.Allreduce(ctx, g.core(), x, string(op))
	}
	_, err := resume(ctx, g, fmt.Sprintf("allreduce by %q", op), x, true,
		func(ctx context.Context, x []T) (int, error) {
			return 0, armcicore.Allreduce(ctx, g.core(), x, string(op))
		})
	return err
}

// Reduce (armci_msg_reduce) is Gop, but changes only the x of root, a world rank.
func Reduce[T Real](ctx context.Context, g *Group, x []T, op Op, root int) error {
	if !g.core().Timed(ctx) {
		return armcicore.Reduce(ctx, g.core(), x, string(op), root)
	}
	_, err := resume(ctx, g, fmt.Sprintf("reduce to rank %d by %q", root, op), x, true,
		func(ctx context.Context, x []T) (int, error) {
			return 0, armcicore.Reduce(ctx, g.core(), x, string(op), root)
		})
	return err
}

// Select (armci_msg_sel_scope) gives every member the record whose first element is the Min or Max among those of the
// members that contribute, and returns the world rank that it came from. The first member wins a tie. If none contributes,
// the records stay as they are and the rank is -1.
func Select[T Real](ctx context.Context, g *Group, record []T, op Op, contribute bool) (rank int, err error) {
	if !g.core().Timed(ctx) {
		return armcicore.Select[T](ctx, g.core(), kernel.Bytes(record), string(op), contribute)
	}
	return resume(ctx, g, fmt.Sprintf("select by %q", op), record, contribute, func(ctx context.Context, record []T) (int, error) {
		return armcicore.Select[T](ctx, g.core(), kernel.Bytes(record), string(op), contribute)
	})
}

func checkMessage[T any](tag int) error {
	if uint(tag) > math.MaxInt32 {
		return armcicore.Invalid("tag %d is outside 0 to %d", tag, math.MaxInt32)
	}
	_, err := dtype.ElementOf[T]("message")
	return err
}

// Send (armci_msg_snd) sends data to a rank, and returns once data may be reused, which may be only when it has been
// received. Messages to one rank with one tag arrive in order. Tags run from 0 to 2^31-1.
func Send[T any](ctx context.Context, rt *Runtime, tag int, data []T, to int) error {
	if err := checkMessage[T](tag); err != nil {
		return err
	}
	return rt.core().Send(ctx, to, uint32(tag), kernel.Bytes(data))
}

// Recv (armci_msg_rcv) receives the oldest message with a tag from a rank, or yonder.AnyRank, and returns its length and
// sender.
func Recv[T any](ctx context.Context, rt *Runtime, tag int, into []T, from int) (n, sender int, err error) {
	if err := checkMessage[T](tag); err != nil {
		return 0, 0, err
	}
	sender, size, err := rt.core().Receive(ctx, from, uint32(tag), kernel.Bytes(into))
	if err == nil && size%dtype.SizeOf[T]() != 0 {
		err = armcicore.Invalid("receive from rank %d, tag %d: %d bytes are not whole elements of %d", sender, tag, size, dtype.SizeOf[T]())
	}
	return size / dtype.SizeOf[T](), sender, err
}
