package yonder

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// PutIndexed copies src[i] to element indexes[i] of a rank's part. If any index is out of bounds, nothing is written.
// Repeated indexes apply in order. It completes, and is ordered, as Put is.
func (a *Array[T]) PutIndexed(ctx context.Context, rank int, indexes []int, src []T) error {
	if err := a.checkIndexes(ctx, put, rank, indexes, len(src)); err != nil {
		return err
	}
	if a.elem <= engine.MaxScattered || len(src) == 0 {
		return a.parts[rank].Scatter(kernel.Bytes(src), &engine.Indexing{Indexes: indexes, Size: a.elem}).Finish(ctx)
	}
	// Each element is worth a frame of its own.
	if kernel.Overlap(kernel.Bytes(src), a.parts[rank].Mapped()) {
		src = append([]T(nil), src...)
	}
	for i, index := range indexes {
		if err := a.Put(ctx, rank, index, src[i:i+1]); err != nil {
			return err
		}
	}
	return nil
}

// GetIndexed sets dst[i] to element indexes[i] of a rank's part. If any index is out of bounds, dst is left alone.
func (a *Array[T]) GetIndexed(ctx context.Context, rank int, indexes []int, dst []T) error {
	return a.gather(ctx, rank, indexes, kernel.Bytes(dst)).Finish(ctx)
}

// StartGetIndexed starts a GetIndexed. indexes and dst must be left alone until the request has been waited for.
func (a *Array[T]) StartGetIndexed(rank int, indexes []int, dst []T) Request {
	return started(a.gather(context.Background(), rank, indexes, kernel.Bytes(dst)))
}

func (a *array) gather(ctx context.Context, rank int, indexes []int, dst []byte) engine.Request {
	if err := a.checkIndexes(ctx, get, rank, indexes, len(dst)/a.elem); err != nil {
		return engine.Failed(err)
	}
	return a.parts[rank].Gather(dst, &engine.Indexing{Indexes: indexes, Size: a.elem})
}

func (a *array) checkIndexes(ctx context.Context, kind access, rank int, indexes []int, elements int) error {
	if !a.holds(rank, 0, 0) || a.window.Closed() || engine.Ended(ctx) {
		return a.refusal(ctx, string(kind), rank, 0, 0)
	}
	if len(indexes) != elements {
		return invalid("%s rank %d: there are %d indexes for %d elements", kind, rank, len(indexes), elements)
	}
	if i := kernel.InRange(indexes, a.lengths[rank]); i >= 0 {
		return fault.New(ErrBounds, "%s rank %d: indexes[%d] is %d, which is outside its %d elements",
			kind, rank, i, indexes[i], a.lengths[rank])
	}
	return nil
}

const update access = "update on"

// Update does remote[i] = remote[i] op src[i] from index on, atomically per element against every other update,
// accumulate and atomic of that type. It completes, and is ordered, as Accumulate is.
func Update[T Number](ctx context.Context, a *Array[T], rank, index int, src []T, op Op) error {
	if err := a.checkOperator(rank, op); err != nil {
		return err
	}
	switch {
	case !a.holds(rank, index, len(src)) || engine.Ended(ctx):
		return a.refusal(ctx, string(update), rank, index, len(src))
	case op == Sum:
		return Accumulate(ctx, a, rank, index, 1, src)
	}
	how := engine.Indexing{Size: a.elem, Offset: index * a.elem, Element: a.number, Op: kernel.Op(op)}
	return a.parts[rank].Scatter(kernel.Bytes(src), &how).Finish(ctx)
}

// UpdateIndexed is Update of element indexes[i] with src[i]. If any index is out of bounds, nothing is written. Repeated
// indexes apply in order.
func UpdateIndexed[T Number](ctx context.Context, a *Array[T], rank int, indexes []int, src []T, op Op) error {
	if err := a.checkOperator(rank, op); err != nil {
		return err
	}
	if err := a.checkIndexes(ctx, update, rank, indexes, len(src)); err != nil {
		return err
	}
	how := engine.Indexing{Indexes: indexes, Size: a.elem, Element: a.number, Op: kernel.Op(op)}
	return a.parts[rank].Scatter(kernel.Bytes(src), &how).Finish(ctx)
}

// FetchUpdate is Update of one element, and returns its old value. It is atomic as FetchAdd is.
func FetchUpdate[T Word](ctx context.Context, a *Array[T], rank, index int, value T, op Op) (T, error) {
	if err := a.checkOperator(rank, op); err != nil {
		return 0, err
	}
	old, err := a.atomic(ctx, engine.UpdateOp(a.number, kernel.Op(op)), rank, index, uint64(value), 0)
	return T(old), err
}

func (a *array) checkOperator(rank int, op Op) error {
	if op < Sum || op > Xor {
		return invalid("%s rank %d: there is no operator %d", update, rank, int(op))
	}
	if kernel.ReducerFor(a.number, kernel.Op(op)) == nil {
		return invalid("%s rank %d: the operator %v does not apply to %v", update, rank, op, a.number)
	}
	return nil
}
