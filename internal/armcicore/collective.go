package armcicore

import (
	"context"
	"slices"
	"strings"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
)

// Real is the types that reductions work on.
type Real interface {
	~int | ~int32 | ~int64 | ~float32 | ~float64
}

type operator struct {
	name    string
	op      kernel.Op
	purpose engine.Purpose
}

// Each name comes before any that is a prefix of it.
var operators = [...]operator{
	{"+", kernel.Sum, 0}, {"-", kernel.Sum, engine.ForDifference}, {"*", kernel.Prod, 0},
	{"min", kernel.Min, 0}, {"max", kernel.Max, 0},
	{"absmin", kernel.Min, engine.ForMagnitudes}, {"absmax", kernel.Max, engine.ForMagnitudes}, {"abs", kernel.Sum, engine.ForMagnitudes},
	{"&&", kernel.LogicalAnd, 0}, {"||", kernel.LogicalOr, 0}, {"&", kernel.And, 0}, {"|", kernel.Or, 0},
	{"or", kernel.Or, 0}, {"land", kernel.LogicalAnd, 0}, {"lor", kernel.LogicalOr, 0},
	{"band", kernel.And, 0}, {"bor", kernel.Or, 0},
}

// operatorOf matches by prefix, since Fortran's strings have no end mark.
func operatorOf(name string) (operator, bool) {
	for _, o := range &operators {
		if strings.HasPrefix(name, o.name) {
			return o, true
		}
	}
	return operator{}, false
}

// Barrier returns once every member has called it. Their earlier puts and accumulates to each other have then landed.
func (g *Group) Barrier(ctx context.Context) error {
	if err := g.usable("barrier"); err != nil {
		return err
	}
	g.rt.sendHeld()
	return g.team.Barrier(ctx)
}

// member returns a rank's number in the group.
func (g *Group) member(verb string, root int) (int, error) {
	if err := g.usable(verb); err != nil {
		return 0, err
	}
	if root >= 0 {
		if member := g.core.RankOf(root); member >= 0 {
			return member, nil
		}
	}
	return 0, Invalid("%s, rank %d, is not in the group", verb, root)
}

// Broadcast copies the root's data to every other member's.
func (g *Group) Broadcast(ctx context.Context, data []byte, root int) error {
	member, err := g.member("broadcast: the root", root)
	if err != nil {
		return err
	}
	return g.team.Run(ctx, &collective.Args{
		Signature: engine.Signature{Kind: schedule.Broadcast, Element: dtype.Number(kernel.Uint8), Root: member},
		Elem:      1, Dst: data,
	})
}

// Allreduce combines the members' x, element by element, into every member's x.
func Allreduce[T Real](ctx context.Context, g *Group, x []T, op string) error {
	if err := g.usable("allreduce"); err != nil {
		return err
	}
	return reduce(ctx, g, schedule.Allreduce, x, op, 0)
}

// Reduce is Allreduce, but changes only the root's x.
func Reduce[T Real](ctx context.Context, g *Group, x []T, op string, root int) error {
	member, err := g.member("reduce: the root", root)
	if err != nil {
		return err
	}
	return reduce(ctx, g, schedule.Reduce, x, op, member)
}

func reduce[T Real](ctx context.Context, g *Group, kind schedule.Kind, x []T, name string, root int) error {
	o, ok := operatorOf(name)
	if !ok {
		return Invalid("%v: there is no operator %q", kind, name)
	}
	src := x
	if o.purpose != 0 && kind == schedule.Reduce && g.rank != root {
		src = slices.Clone(x)
	}
	switch {
	case o.purpose == engine.ForMagnitudes:
		for i, v := range src {
			src[i] = max(v, -v)
		}
	case o.purpose == engine.ForDifference && g.rank > 0:
		for i, v := range src {
			src[i] = -v
		}
	case len(g.members) == 1 && dtype.NumberOf[T]().Atomic() && (o.op == kernel.LogicalAnd || o.op == kernel.LogicalOr):
		kernel.ReducerFor(dtype.NumberOf[T](), o.op)(kernel.Bytes(x), kernel.Bytes(x), kernel.Bytes(x))
	}
	t := dtype.NumberOf[T]()
	return g.team.Run(ctx, &collective.Args{
		Signature: engine.Signature{Kind: kind, Purpose: o.purpose, Op: o.op, Element: dtype.Number(t), Root: root},
		Elem:      t.Size(), Dst: kernel.Bytes(x), Src: kernel.Bytes(src),
	})
}

// Select gives every member the record with the "min" or "max" key among those that contribute, and returns its
// owner. A record begins with its key, a K. The first member wins a tie. If none contributes, the records stay as they
// are and the owner is -1.
func Select[K Real](ctx context.Context, g *Group, record []byte, op string, contribute bool) (owner int, err error) {
	if err := g.usable("select"); err != nil {
		return -1, err
	}
	o, _ := operatorOf(op)
	if o.name != "min" && o.name != "max" {
		return -1, Invalid(`select: the operator is %q, but must be "min" or "max"`, op)
	}
	if len(record) < dtype.NumberOf[K]().Size() {
		return -1, Invalid("select: a record of %d bytes has no room for its key", len(record))
	}
	// The members agree on the winner, which then sends its record.
	type bid struct {
		key    K
		member int64
	}
	bids := make([]bid, 1)
	copy(kernel.Bytes(bids)[:dtype.NumberOf[K]().Size()], record)
	if bids[0].member = -1; contribute {
		bids[0].member = int64(g.rank)
	}
	purpose := engine.ForSelectMin
	if o.op == kernel.Max {
		purpose = engine.ForSelectMax
	}
	bytes := kernel.Bytes(bids)
	err = g.team.Run(ctx, &collective.Args{
		Signature: engine.Signature{Kind: schedule.Allreduce, Purpose: purpose, Op: engine.UserOp, Element: dtype.Number(dtype.NumberOf[K]())},
		Elem:      len(bytes), Dst: bytes, Src: bytes,
		User: func(dst, left, right []byte) {
			var pair [2]bid
			copy(kernel.Bytes(pair[:1]), left)
			copy(kernel.Bytes(pair[1:]), right)
			l, r := pair[0], pair[1]
			if l.member < 0 || r.member >= 0 && (o.op == kernel.Min && r.key < l.key || o.op == kernel.Max && r.key > l.key) {
				left = right
			}
			copy(dst, left)
		},
	})
	if err != nil || bids[0].member < 0 {
		return -1, err
	}
	owner = g.AbsoluteID(int(bids[0].member))
	return owner, g.Broadcast(ctx, record, owner)
}
