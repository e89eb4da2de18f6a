package yonder

import (
	"context"
	"math"
	"math/bits"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// Dim is one dimension of a strided transfer, innermost first: Count steps, Local and Remote elements apart.
// None is implicit: a contiguous run is Dim{Count: n, Local: 1, Remote: 1}, and no dimension at all is one element.
// Counts and strides may be zero, but not negative.
type Dim struct{ Count, Local, Remote int }

// PutStrided is Put for elements that lie at regular steps in src and in the rank's part.
func (a *Array[T]) PutStrided(ctx context.Context, rank, index int, src []T, dims ...Dim) error {
	return a.strided(ctx, put, rank, index, kernel.Bytes(src), dims, kernel.Scalar{}).Finish(ctx)
}

// StartPutStrided starts a PutStrided. src must not change until the request has been waited for.
func (a *Array[T]) StartPutStrided(rank, index int, src []T, dims ...Dim) Request {
	return started(a.strided(context.Background(), put, rank, index, kernel.Bytes(src), dims, kernel.Scalar{}))
}

// GetStrided is Get for elements that lie at regular steps in the rank's part and in dst.
func (a *Array[T]) GetStrided(ctx context.Context, rank, index int, dst []T, dims ...Dim) error {
	return a.strided(ctx, get, rank, index, kernel.Bytes(dst), dims, kernel.Scalar{}).Finish(ctx)
}

// StartGetStrided starts a GetStrided. dst must be left alone until the request has been waited for.
func (a *Array[T]) StartGetStrided(rank, index int, dst []T, dims ...Dim) Request {
	return started(a.strided(context.Background(), get, rank, index, kernel.Bytes(dst), dims, kernel.Scalar{}))
}

// Accumulate does remote[i] += scale * src[i], atomically per element against other accumulates. It returns once src
// may be reused; Flush waits until it is visible.
func Accumulate[T Number](ctx context.Context, a *Array[T], rank, index int, scale T, src []T) error {
	if !a.holds(rank, index, len(src)) || engine.Ended(ctx) {
		return a.refusal(ctx, string(accumulate), rank, index, len(src))
	}
	bytes := kernel.Bytes(src)
	var how engine.Layout // A literal would be built aside and copied, which stalls.
	how.Shape.Block, how.Element, how.Scale = len(bytes), a.number, kernel.ScalarOf(scale)
	return a.parts[rank].Accumulate(index*a.elem, bytes, &how, 0).Finish(ctx)
}

// AccumulateStrided is Accumulate for elements that lie at regular steps in src and in the rank's part.
func AccumulateStrided[T Number](ctx context.Context, a *Array[T], rank, index int, scale T, src []T, dims ...Dim) error {
	return a.strided(ctx, accumulate, rank, index, kernel.Bytes(src), dims, kernel.ScalarOf(scale)).Finish(ctx)
}

type access string

const (
	put        access = "put to"
	get        access = "get from"
	accumulate access = "accumulate to"
)

func (a *array) strided(ctx context.Context, kind access, rank, index int, local []byte, dims []Dim, scale kernel.Scalar) engine.Request {
	var storage [8]kernel.Dim
	shape := kernel.Shape{Block: a.elem, Dims: storage[:0]}
	for _, d := range dims {
		if d.Count < 0 || d.Local < 0 || d.Remote < 0 {
			return engine.Failed(invalid("%s rank %d: %+v has a negative count or stride", kind, rank, d))
		}
		if d.Count != 1 {
			shape.Dims = append(shape.Dims, kernel.Dim{Count: d.Count, Dst: a.bytes(d.Remote), Src: a.bytes(d.Local)})
		}
	}
	_, remoteSpan, localSpan, ok := shape.Measure()
	switch {
	case !ok:
		return engine.Failed(invalid("%s rank %d: the counts and strides overflow", kind, rank))
	case !a.holds(rank, index, remoteSpan/a.elem) || ctx.Err() != nil:
		return engine.Failed(a.refusal(ctx, string(kind), rank, index, remoteSpan/a.elem))
	case localSpan > len(local):
		return engine.Failed(invalid("%s rank %d: the strides reach %d elements into a local slice of %d",
			kind, rank, localSpan/a.elem, len(local)/a.elem))
	}
	part, offset := &a.parts[rank], index*a.elem
	switch kind {
	case put:
		return part.PutStrided(offset, local, shape, 0)
	case get:
		for i, d := range shape.Dims {
			shape.Dims[i].Dst, shape.Dims[i].Src = d.Src, d.Dst
		}
		return part.GetStrided(offset, local, shape, 0)
	}
	return part.Accumulate(offset, local, &engine.Layout{Shape: shape, Element: a.number, Scale: scale}, 0)
}

// bytes converts a stride, and saturates so that the overflow is found.
func (a *array) bytes(elements int) int {
	if high, low := bits.Mul64(uint64(elements), uint64(a.elem)); high == 0 && low <= math.MaxInt {
		return int(low)
	}
	return math.MaxInt
}
