package yonder

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
)

// FetchAdd adds delta to one element of a rank's part, and returns its old value. It is atomic against the other
// atomics and against Accumulate, whatever transport each caller uses. Put, Get and Local are not.
func FetchAdd[T Word](ctx context.Context, a *Array[T], rank, index int, delta T) (T, error) {
	if dtype.SizeOf[T]() == 8 && a.holds(rank, index, 1) && !engine.Ended(ctx) {
		if old, ok := a.parts[rank].AddWord(index*8, uint64(delta)); ok {
			return T(old), nil
		}
	}
	old, err := a.atomic(ctx, engine.Add32, rank, index, uint64(delta), 0)
	return T(old), err
}

// Swap stores value in one element of a rank's part, and returns its old value. It is atomic as FetchAdd is.
func Swap[T Word](ctx context.Context, a *Array[T], rank, index int, value T) (T, error) {
	old, err := a.atomic(ctx, engine.Swap32, rank, index, uint64(value), 0)
	return T(old), err
}

// CompareAndSwap stores value in one element of a rank's part if that equals old, and returns what it held, which
// is old if it was replaced. It is atomic as FetchAdd is.
func CompareAndSwap[T Word](ctx context.Context, a *Array[T], rank, index int, old, value T) (T, error) {
	held, err := a.atomic(ctx, engine.CompareSwap32, rank, index, uint64(value), uint64(old))
	return T(held), err
}

// atomic gives the operation the width of the array's elements.
func (a *array) atomic(ctx context.Context, op engine.AtomicOp, rank, index int, operand, compare uint64) (uint64, error) {
	if !a.holds(rank, index, 1) || ctx.Err() != nil {
		return 0, a.refusal(ctx, "atomic on", rank, index, 1)
	}
	old, r := a.parts[rank].Atomic(op.OfWidth(a.elem), index*a.elem, operand, compare, 0)
	if r.Finished() {
		return old, nil
	}
	st, err := r.Wait(ctx)
	return st.Value, err
}
