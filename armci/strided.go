package armci

import (
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/armcicore"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
)

// MaxStrideLevels is the most strides that a transfer may have on each side.
const MaxStrideLevels = 8

func putting() armcicore.Action { return armcicore.Action{Kind: armcicore.Put} }
func getting() armcicore.Action { return armcicore.Action{Kind: armcicore.Get} }

func adding[T Addend](scale T) armcicore.Action {
	return armcicore.Action{Kind: armcicore.Accumulate, Element: dtype.NumberOf[T](), Scale: kernel.ScalarOf(scale)}
}

type shapeStorage = [armcicore.MaxStrideLevels]kernel.Dim

func blockingStrided[T any](ctx context.Context, action armcicore.Action, local []T, remote Ptr[T], srcStride, dstStride, count []int) error {
	if remote.part == nil || ctx.Err() != nil {
		return refusal(ctx, action.Kind.String(), remote.part)
	}
	shape, err := armcicore.ShapeOf(new(shapeStorage), dtype.SizeOf[T](), count, dstStride, srcStride)
	if err != nil {
		return fmt.Errorf("%v rank %d: %w", action.Kind, remote.Rank(), err)
	}
	return remote.part.Finish(ctx, &action, remote.offset, kernel.Bytes(local), shape)
}

func nonblockingStrided[T any](action armcicore.Action, local []T, remote Ptr[T], srcStride, dstStride, count []int, handle *Handle) error {
	shape, err := armcicore.ShapeOf(new(shapeStorage), dtype.SizeOf[T](), count, dstStride, srcStride)
	if err != nil {
		return fmt.Errorf("%v rank %d: %w", action.Kind, remote.Rank(), err)
	}
	return handle.core().Start(remote.part, &action, remote.offset, kernel.Bytes(local), shape)
}

// PutS (ARMCI_PutS) is Put for blocks that lie at regular steps. A block has count[0] elements. Level k repeats all below
// it count[k] times, srcStride[k-1] elements apart in src and dstStride[k-1] in dst. So count is one longer than the
// strides, which may be empty. A count of zero moves nothing.
func PutS[T any](ctx context.Context, src []T, srcStride []int, dst Ptr[T], dstStride, count []int) error {
	return blockingStrided(ctx, putting(), src, dst, srcStride, dstStride, count)
}

// GetS (ARMCI_GetS) is Get for blocks laid out as in PutS.
func GetS[T any](ctx context.Context, src Ptr[T], srcStride []int, dst []T, dstStride, count []int) error {
	return blockingStrided(ctx, getting(), dst, src, srcStride, dstStride, count)
}

// AccS (ARMCI_AccS) is Acc for blocks laid out as in PutS.
func AccS[T Addend](ctx context.Context, scale T, src []T, srcStride []int, dst Ptr[T], dstStride, count []int) error {
	return blockingStrided(ctx, adding(scale), src, dst, srcStride, dstStride, count)
}

// NbPutS (ARMCI_NbPutS) starts a PutS.
func NbPutS[T any](src []T, srcStride []int, dst Ptr[T], dstStride, count []int, handle *Handle) error {
	return nonblockingStrided(putting(), src, dst, srcStride, dstStride, count, handle)
}

// NbGetS (ARMCI_NbGetS) starts a GetS.
func NbGetS[T any](src Ptr[T], srcStride []int, dst []T, dstStride, count []int, handle *Handle) error {
	return nonblockingStrided(getting(), dst, src, srcStride, dstStride, count, handle)
}

// NbAccS (ARMCI_NbAccS) starts an AccS.
func NbAccS[T Addend](scale T, src []T, srcStride []int, dst Ptr[T], dstStride, count []int, handle *Handle) error {
	return nonblockingStrided(adding(scale), src, dst, srcStride, dstStride, count, handle)
}

// PutSFlag (ARMCI_PutS_flag) is PutS, after which it atomically stores value in flag, on the same rank. Whoever sees that
// value, by an atomic load or by FetchAdd, sees the data.
func PutSFlag[T any](ctx context.Context, src []T, srcStride []int, dst Ptr[T], dstStride, count []int, flag Ptr[int32], value int32) error {
	if dst.part == nil || ctx.Err() != nil {
		return refusal(ctx, "put to", dst.part)
	}
	shape, err := armcicore.ShapeOf(new(shapeStorage), dtype.SizeOf[T](), count, dstStride, srcStride)
	if err != nil {
		return fmt.Errorf("put to rank %d: %w", dst.part.Rank, err)
	}
	return dst.part.PutFlag(ctx, dst.offset, kernel.Bytes(src), shape, armcicore.Segment{Part: flag.part, Offset: flag.offset}, value)
}

// WriteStrided (armci_write_strided) packs the blocks of src, laid out as in PutS, into packed.
func WriteStrided[T yonder.Number](src []T, stride, count []int, packed []T) error {
	return repack(src, stride, count, packed, false)
}

// ReadStrided (armci_read_strided) undoes WriteStrided.
func ReadStrided[T yonder.Number](dst []T, stride, count []int, packed []T) error {
	return repack(dst, stride, count, packed, true)
}

func repack[T yonder.Number](strided []T, stride, count []int, packed []T, unpack bool) error {
	shape, err := armcicore.ShapeOf(new(shapeStorage), dtype.SizeOf[T](), count, stride, stride)
	if err != nil {
		return err
	}
	return armcicore.Repack(kernel.Bytes(strided), shape, kernel.Bytes(packed), unpack)
}
