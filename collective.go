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

func move[T any](ctx context.Context, g *Group, kind schedule.Kind, root int, dst, src []T) error {
	element, err := dtype.ElementOf[T](kind.String())
	if err != nil {
		return err
	}
	return g.team().Run(ctx, &collective.Args{
		Signature: engine.Signature{Kind: kind, Element: element, Root: root},
		Elem:      dtype.SizeOf[T](), Dst: kernel.Bytes(dst), Src: kernel.Bytes(src),
	})
}

func reduce[T Number](ctx context.Context, g *Group, kind schedule.Kind, root int, dst, src []T, op Op) error {
	if op < Sum || op > Xor {
		return invalid("%v: there is no operator %d", kind, int(op))
	}
	element, _ := dtype.ElementOf[T]("") // every Number passes
	return g.team().Run(ctx, &collective.Args{
		Signature: engine.Signature{Kind: kind, Op: kernel.Op(op), Element: element, Root: root},
		Elem:      dtype.SizeOf[T](), Dst: kernel.Bytes(dst), Src: kernel.Bytes(src),
	})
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

// ReduceScatter combines the members' src, which has a block of len(dst) for each, and gives member r block r.
func ReduceScatter[T Number](ctx context.Context, g *Group, dst, src []T, op Op) error {
	return reduce(ctx, g, schedule.ReduceScatter, 0, dst, src, op)
}

// Scan gives member r the combination of the src of members 0 to r. dst may be src.
func Scan[T Number](ctx context.Context, g *Group, dst, src []T, op Op) error {
	return reduce(ctx, g, schedule.Scan, 0, dst, src, op)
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

// Exchange sends src[r] to rank r and sets dst[r] to what r sent, in dst[r]'s own memory if its capacity suffices.
// Lengths may all differ, and the parts of src may overlap.
func Exchange[T any](ctx context.Context, g *Group, dst, src [][]T) error {
	element, err := dtype.ElementOf[T]("exchange")
	if err != nil {
		return err
	}
	if len(dst) != g.Size() || len(src) != g.Size() {
		return invalid("exchange: dst has %d parts and src %d, and both need one for each of %d ranks", len(dst), len(src), g.Size())
	}
	return g.team().Exchange(ctx, element,
		func(r int) []byte { return kernel.Bytes(src[r]) },
		func(r int) []byte { return kernel.Bytes(dst[r][:cap(dst[r])]) },
		func(r int, data []byte) {
			if n := len(data) / dtype.SizeOf[T](); n <= cap(dst[r]) {
				dst[r] = dst[r][:n]
			} else {
				dst[r] = kernel.Slice[T](data)
			}
		})
}
