package armci

import (
	"context"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/armcicore"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
)

// Real is the types that reductions work on.
type Real interface {
	~int | ~int32 | ~int64 | ~float32 | ~float64
}

// Addend is the types that accumulates work on.
type Addend interface {
	Real | ~complex64 | ~complex128
}

// Put (ARMCI_Put) copies src to dst, and returns once src may be reused.
func Put[T any](ctx context.Context, src []T, dst Ptr[T]) error {
	if dst.part == nil || engine.Ended(ctx) {
		return refusal(ctx, "put to", dst.part)
	}
	bytes := kernel.Bytes(src)
	if len(bytes) == 8 && dst.part.Remote.PutWord(dst.offset, (*[8]byte)(bytes)) {
		return nil
	}
	return dst.part.Remote.Put(dst.offset, bytes, 0).Finish(ctx)
}

// Get (ARMCI_Get) fills dst from src.
func Get[T any](ctx context.Context, src Ptr[T], dst []T) error {
	if src.part == nil || engine.Ended(ctx) {
		return refusal(ctx, "get from", src.part)
	}
	bytes := kernel.Bytes(dst)
	if len(bytes) == 8 && src.part.Remote.GetWord(src.offset, (*[8]byte)(bytes)) {
		return nil
	}
	return src.part.Remote.Get(src.offset, bytes, 0).Finish(ctx)
}

// Acc (ARMCI_Acc) does dst[i] += scale * src[i], atomically per element against other accumulates of the type. It returns
// once src may be reused.
func Acc[T Addend](ctx context.Context, scale T, src []T, dst Ptr[T]) error {
	if dst.part == nil || engine.Ended(ctx) {
		return refusal(ctx, "accumulate to", dst.part)
	}
	bytes := kernel.Bytes(src)
	var how engine.Layout // A literal would be built aside and copied, which stalls.
	how.Shape.Block, how.Element, how.Scale = len(bytes), dtype.NumberOf[T](), kernel.ScalarOf(scale)
	r := dst.part.Remote.Accumulate(dst.offset, bytes, &how, 0)
	if r.Finished() {
		return nil
	}
	_, err := armcicore.Settle(ctx, r)
	return err
}

// NbPut (ARMCI_NbPut) starts a Put.
func NbPut[T any](src []T, dst Ptr[T], handle *Handle) error {
	if h := handle.core(); h.Plain(dst.part) {
		return h.Track(dst.part, dst.part.Remote.Put(dst.offset, kernel.Bytes(src), 0))
	}
	return nonblocking(putting(), src, dst, handle)
}

// NbGet (ARMCI_NbGet) starts a Get.
func NbGet[T any](src Ptr[T], dst []T, handle *Handle) error {
	if h := handle.core(); h.Plain(src.part) {
		return h.Track(src.part, src.part.Remote.Get(src.offset, kernel.Bytes(dst), 0))
	}
	return nonblocking(getting(), dst, src, handle)
}

// NbAcc (ARMCI_NbAcc) starts an Acc.
func NbAcc[T Addend](scale T, src []T, dst Ptr[T], handle *Handle) error {
	return nonblocking(adding(scale), src, dst, handle)
}

func nonblocking[T any](action armcicore.Action, local []T, remote Ptr[T], handle *Handle) error {
	bytes := kernel.Bytes(local)
	return handle.core().Start(remote.part, &action, remote.offset, bytes, kernel.Shape{Block: len(bytes)})
}

// PutValue (ARMCI_PutValueInt, ...Long, ...Float, ...Double) is Put for one value.
func PutValue[T yonder.Number](ctx context.Context, value T, dst Ptr[T]) error {
	if dst.part == nil || engine.Ended(ctx) {
		return refusal(ctx, "put to", dst.part)
	}
	return dst.part.PutValue(ctx, dst.offset, kernel.ScalarOf(value), dtype.SizeOf[T]())
}

// NbPutValue (ARMCI_NbPutValueInt, ...Long, ...Float, ...Double) starts a PutValue.
func NbPutValue[T yonder.Number](value T, dst Ptr[T], handle *Handle) error {
	return handle.core().StartPutValue(dst.part, dst.offset, kernel.ScalarOf(value), dtype.SizeOf[T]())
}

// GetValue (ARMCI_GetValueInt, ...Long, ...Float, ...Double) is Get for one value.
func GetValue[T yonder.Number](ctx context.Context, src Ptr[T]) (T, error) {
	if src.part == nil || engine.Ended(ctx) {
		return 0, refusal(ctx, "get from", src.part)
	}
	value, err := src.part.GetValue(ctx, src.offset, dtype.SizeOf[T]())
	return kernel.Slice[T](value.Bytes())[0], err
}

// FetchAdd (ARMCI_Rmw with ARMCI_FETCH_AND_ADD) adds delta to a word, and returns its old value. It is atomic against
// FetchAdd, Swap and accumulates of the same width, but not against puts, gets or the owner's own accesses.
func FetchAdd[T yonder.Word](ctx context.Context, p Ptr[T], delta T) (T, error) {
	if dtype.SizeOf[T]() == 8 && p.part != nil && !engine.Ended(ctx) {
		if old, ok := p.part.Remote.AddWord(p.offset, uint64(delta)); ok {
			return T(old), nil
		}
	}
	old, err := rmw(ctx, engine.Add32, p.part, p.offset, dtype.SizeOf[T](), uint64(delta))
	return T(old), err
}

// Swap (ARMCI_Rmw with ARMCI_SWAP) stores value in a word, and returns its old value. It is atomic as FetchAdd is.
func Swap[T yonder.Word](ctx context.Context, p Ptr[T], value T) (T, error) {
	old, err := rmw(ctx, engine.Swap32, p.part, p.offset, dtype.SizeOf[T](), uint64(value))
	return T(old), err
}

func rmw(ctx context.Context, op engine.AtomicOp, part *armcicore.Part, offset, width int, operand uint64) (uint64, error) {
	if part == nil || engine.Ended(ctx) {
		return 0, refusal(ctx, "atomic on", part)
	}
	return part.Rmw(ctx, op.OfWidth(width), offset, operand)
}
