package yonder

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
)

// Op is the operator of a reduction. Min and Max follow Go's built-in functions, and do not apply to complex numbers.
type Op int

// The operators. And, Or and Xor are bitwise, and for integers only.
const (
	Sum Op = iota + 1
	Prod
	Min
	Max
	And
	Or
	Xor
)

// String returns the operator's name.
func (op Op) String() string {
	if op < Sum || op > Xor {
		return "unknown operator"
	}
	return kernel.Op(op).String()
}

// describe fills a in place, since a literal would be built aside and copied, which stalls.
func describe[T any](a *collective.Args, kind schedule.Kind, root int, dst, src []T) (err error) {
	s := &a.Signature
	if s.Element = dtype.Known((*T)(nil)); s.Element == 0 {
		s.Element, err = dtype.ElementOf[T](kind.String())
	}
	s.Kind, s.Root, a.Elem, a.Dst, a.Src = kind, root, dtype.SizeOf[T](), kernel.Bytes(dst), kernel.Bytes(src)
	return err
}

func (op Op) valid() bool { return op >= Sum && op <= Xor }

func (op Op) refusal(kind schedule.Kind) error {
	return invalid("%v: there is no operator %d", kind, int(op))
}

func move[T any](ctx context.Context, g *Group, kind schedule.Kind, root int, dst, src []T) error {
	var a collective.Args
	if err := describe(&a, kind, root, dst, src); err != nil {
		return err
	}
	return g.team().Run(ctx, &a)
}

func reduce[T Number](ctx context.Context, g *Group, kind schedule.Kind, root int, dst, src []T, op Op) error {
	if !op.valid() {
		return op.refusal(kind)
	}
	var a collective.Args
	_ = describe(&a, kind, root, dst, src) // every Number passes
	a.Signature.Op = kernel.Op(op)
	return g.team().Run(ctx, &a)
}

// Broadcast copies the root's data to every other member's.
func Broadcast[T any](ctx context.Context, g *Group, root int, data []T) error {
	return move(ctx, g, schedule.Broadcast, root, data, nil)
}

// Reduce combines the members' src, element by element, into the root's dst, which may be its src. The others' dst is
// not used.
func Reduce[T Number](ctx context.Context, g *Group, root int, dst, src []T, op Op) error {
	return reduce(ctx, g, schedule.Reduce, root, dst, src, op)
}

// Allreduce combines the members' src, element by element, into every member's dst, which may be its src. Every member
// gets the same bits, and so does every run with the same layout of ranks.
func Allreduce[T Number](ctx context.Context, g *Group, dst, src []T, op Op) error {
	return reduce(ctx, g, schedule.Allreduce, 0, dst, src, op)
}

// AllreduceOne is Allreduce of one number. It does not allocate.
func AllreduceOne[T Number](ctx context.Context, g *Group, v T, op Op) (T, error) {
	if !op.valid() {
		return 0, op.refusal(schedule.Allreduce)
	}
	element, _ := dtype.ElementOf[T]("") // every Number passes
	result, err := g.team().ReduceOne(ctx, kernel.Op(op), element, dtype.SizeOf[T](), kernel.ScalarOf(v))
	if err != nil {
		return 0, err
	}
	return kernel.Slice[T](result.Bytes())[0], nil
}

// ReduceScatter combines the members' src, which has a block of len(dst) for each, and gives member r block r.
func ReduceScatter[T Number](ctx context.Context, g *Group, dst, src []T, op Op) error {
	return reduce(ctx, g, schedule.ReduceScatter, 0, dst, src, op)
}

// Scan gives member r the combination of the src of members 0 to r. dst may be src.
func Scan[T Number](ctx context.Context, g *Group, dst, src []T, op Op) error {
	return reduce(ctx, g, schedule.Scan, 0, dst, src, op)
}

// Exscan gives member r the combination of the src of members 0 to r-1, and member 0 the identity of op: for Min, the
// greatest value or infinity. dst may be src.
func Exscan[T Number](ctx context.Context, g *Group, dst, src []T, op Op) error {
	err := reduce(ctx, g, schedule.Exscan, 0, dst, src, op)
	if err == nil && g.Rank() == 0 {
		identity := kernel.Identity(dtype.NumberOf[T](), kernel.Op(op))
		for i := range dst {
			dst[i] = kernel.Slice[T](identity.Bytes())[0]
		}
	}
	return err
}

// Gather puts member r's src in block r of the root's dst. The others' dst is not used.
func Gather[T any](ctx context.Context, g *Group, root int, dst, src []T) error {
	return move(ctx, g, schedule.Gather, root, dst, src)
}

// Scatter puts block r of the root's src in member r's dst. The others' src is not used.
func Scatter[T any](ctx context.Context, g *Group, root int, dst, src []T) error {
	return move(ctx, g, schedule.Scatter, root, dst, src)
}

// Allgather puts member r's src in block r of every member's dst.
func Allgather[T any](ctx context.Context, g *Group, dst, src []T) error {
	return move(ctx, g, schedule.Allgather, 0, dst, src)
}

// Alltoall puts block j of member i's src in block i of member j's dst.
func Alltoall[T any](ctx context.Context, g *Group, dst, src []T) error {
	return move(ctx, g, schedule.Alltoall, 0, dst, src)
}

// AllreduceFunc is Allreduce with the caller's operator, applied in rank order. combine must be associative, and stores
// left ⊕ right in left. It is called on the caller's goroutine, with matching pieces of the data, and must not keep them.
func AllreduceFunc[T any](ctx context.Context, g *Group, dst, src []T, combine func(left, right []T)) error {
	element, err := dtype.ElementOf[T]("allreduce")
	if err != nil {
		return err
	}
	if combine == nil {
		return invalid("allreduce: the function is nil")
	}
	var spare []T
	return g.team().Run(ctx, &collective.Args{
		Signature: engine.Signature{Kind: schedule.Allreduce, Op: engine.UserOp, Element: element},
		Elem:      dtype.SizeOf[T](), Dst: kernel.Bytes(dst), Src: kernel.Bytes(src),
		User: func(outBytes, leftBytes, rightBytes []byte) {
			out, left, right := kernel.Slice[T](outBytes), kernel.Slice[T](leftBytes), kernel.Slice[T](rightBytes)
			if len(out) == 0 {
				return
			}
			if &out[0] == &right[0] {
				spare = append(spare[:0], right...)
				right = spare
			}
			copy(out, left)
			combine(out, right)
		},
	})
}
