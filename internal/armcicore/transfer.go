package armcicore

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/bits"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// MaxStrideLevels is the most strides that a transfer has on each side.
const MaxStrideLevels = 8

// A Kind is what a transfer does.
type Kind uint8

// The kinds.
const (
	Put Kind = iota
	Get
	Accumulate
)

func (k Kind) String() string { return [...]string{"put to", "get from", "accumulate to"}[k] }

// An Action is a Kind with what an accumulate needs.
type Action struct {
	Kind    Kind
	Element kernel.Type
	Scale   kernel.Scalar
}

// Start begins a transfer, which the caller ends or gives to Handle.Track.
func (p *Part) Start(action *Action, offset int, local []byte, shape kernel.Shape, mode engine.Mode) engine.Request {
	switch contiguous := len(shape.Dims) == 0 && uint(shape.Block) <= uint(len(local)); {
	case action.Kind == Accumulate:
		return p.Remote.Accumulate(offset, local, &engine.Layout{Shape: shape, Element: action.Element, Scale: action.Scale}, mode)
	case action.Kind == Put && contiguous:
		return p.Remote.Put(offset, local[:shape.Block], mode)
	case action.Kind == Put:
		return p.Remote.PutStrided(offset, local, shape, mode)
	case contiguous:
		return p.Remote.Get(offset, local[:shape.Block], mode)
	}
	return p.Remote.GetStrided(offset, local, shape, mode)
}

// unit is what an action's lengths must be multiples of.
func (a *Action) unit() int {
	if a.Kind == Accumulate {
		return a.Element.Size()
	}
	return 1
}

// Finish is Start and a wait.
func (p *Part) Finish(ctx context.Context, action *Action, offset int, local []byte, shape kernel.Shape) error {
	r := p.Start(action, offset, local, shape, 0)
	if action.Kind != Accumulate || r.Finished() {
		return r.Finish(ctx)
	}
	_, err := Settle(ctx, r)
	return err
}

// accepts reports whether a transfer lies within both its sides.
func (p *Part) accepts(action *Action, offset int, local []byte, shape kernel.Shape) bool {
	_, remoteSpan, localSpan, ok := shape.Measure()
	if action.Kind == Get {
		remoteSpan, localSpan = localSpan, remoteSpan
	}
	return ok && localSpan <= len(local) && shape.Block%action.unit() == 0 && (Segment{Part: p, Offset: offset}).check(action.Kind, remoteSpan) == nil
}

// ShapeOf turns ARMCI's counts and strides, in units of so many bytes, into a shape that lies in storage.
func ShapeOf[I int | int32](storage *[MaxStrideLevels]kernel.Dim, unit int, count, dstStride, srcStride []I) (kernel.Shape, error) {
	levels := len(count) - 1
	if levels < 0 || levels > MaxStrideLevels || len(dstStride) != levels || len(srcStride) != levels {
		return kernel.Shape{}, Invalid("there are %d counts, %d source strides and %d destination strides, but must be "+
			"0 to %d strides on each side and one count more", len(count), len(srcStride), len(dstStride), MaxStrideLevels)
	}
	for i := range levels {
		storage[i] = kernel.Dim{Count: int(count[i+1]), Dst: Scaled(int(dstStride[i]), unit), Src: Scaled(int(srcStride[i]), unit)}
	}
	return kernel.Shape{Block: Scaled(int(count[0]), unit), Dims: storage[:levels]}, nil
}

// Scaled returns n times unit, but keeps a negative n and saturates, so that later checks find either.
func Scaled(n, unit int) int {
	if n < 0 {
		return n
	}
	if high, low := bits.Mul64(uint64(n), uint64(unit)); high == 0 && low <= math.MaxInt {
		return int(low)
	}
	return math.MaxInt
}

// Repack copies between memory laid out by the shape and packed, which has no gaps. Both of the shape's sides must
// have the same strides.
func Repack(strided []byte, shape kernel.Shape, packed []byte, unpack bool) error {
	size, span, _, ok := shape.Measure()
	switch {
	case !ok:
		return Invalid("a count or stride is negative, or they overflow")
	case span > len(strided) || size > len(packed):
		return Invalid("the strides reach %d bytes into a buffer of %d, and pack into %d bytes of %d", span, len(strided), size, len(packed))
	case size == 0:
	case unpack:
		shape.Unpack(strided, packed[:size], 0)
	default:
		shape.Pack(packed[:size], strided, 0)
	}
	return nil
}

// PutFlag is a put after which a 32-bit flag on the same rank is set. Whoever sees the flag sees the data.
func (p *Part) PutFlag(ctx context.Context, offset int, src []byte, shape kernel.Shape, flag Segment, value int32) error {
	if err := flag.check(Put, 4); err != nil {
		return fmt.Errorf("flag: %w", err)
	}
	if flag.Offset%4 != 0 {
		return Invalid("flag: put to rank %d: the offset must be a multiple of 4", flag.Part.Rank)
	}
	if flag.Part.Rank != p.Rank || flag.Part.rt != p.rt {
		return Invalid("put to rank %d: the flag is on rank %d, or in another runtime", p.Rank, flag.Part.Rank)
	}
	if err := p.Start(&Action{Kind: Put}, offset, src, shape, engine.More).Finish(ctx); err != nil {
		return err
	}
	_, r := flag.Part.Remote.Atomic(engine.Swap32, flag.Offset, uint64(uint32(value)), 0, engine.NoReply)
	return r.Finish(ctx)
}

// Rmw changes a word and returns its old value.
func (p *Part) Rmw(ctx context.Context, op engine.AtomicOp, offset int, operand uint64) (uint64, error) {
	old, r := p.Remote.Atomic(op, offset, operand, 0, 0)
	if r.Finished() {
		return old, nil
	}
	st, err := Settle(ctx, r)
	return st.Value, err
}

// scalar returns a copy of value to send from, since buffers escape to the heap.
func (rt *Runtime) scalar(value kernel.Scalar) *kernel.Scalar {
	buffer := rt.scalars.Get().(*kernel.Scalar)
	*buffer = value
	return buffer
}

// recycle takes back the buffer of a request, if any. One that the engine still holds is left to the collector.
func (rt *Runtime) recycle(buffer *kernel.Scalar, r engine.Request) {
	if buffer != nil && r.Finished() {
		rt.scalars.Put(buffer)
	}
}

// PutValue puts the first n bytes of value.
func (p *Part) PutValue(ctx context.Context, offset int, value kernel.Scalar, n int) error {
	buffer := p.rt.scalar(value)
	err := p.Remote.Put(offset, buffer.Bytes()[:n], 0).Finish(ctx)
	p.rt.scalars.Put(buffer)
	return err
}

// GetValue returns n bytes, which a scalar must have room for.
func (p *Part) GetValue(ctx context.Context, offset, n int) (kernel.Scalar, error) {
	buffer := p.rt.scalar(kernel.Scalar{})
	err := p.Remote.Get(offset, buffer.Bytes()[:n], 0).Finish(ctx)
	value := *buffer
	p.rt.scalars.Put(buffer)
	return value, err
}

// A Segment is one contiguous piece of a vector transfer.
type Segment struct {
	Part   *Part
	Offset int
	Local  []byte
}

// ErrNilAddress is the error of an address that lies in no part.
var ErrNilAddress = Invalid("the remote address is nil")

func (s Segment) check(kind Kind, n int) error {
	switch p := s.Part; {
	case p == nil:
		return ErrNilAddress
	case p.Allocation.closed():
		return fmt.Errorf("%v rank %d: the allocation is %w", kind, p.Rank, fault.ErrClosed)
	case s.Offset < 0 || n > p.Remote.Size()-s.Offset:
		return fault.New(fault.ErrBounds, "%v rank %d: %d bytes at offset %d are outside its %d", kind, p.Rank, n, s.Offset, p.Remote.Size())
	}
	return nil
}

// StartVector begins a transfer of n segments, in order, for h, which may be nil. It checks all before it starts any.
func StartVector(action *Action, n int, segment func(i int) Segment, h *Handle) (err error) {
	var rt *Runtime
	for i := range n {
		s := segment(i)
		if err = s.check(action.Kind, len(s.Local)); err == nil {
			if len(s.Local)%action.unit() != 0 {
				return Invalid("segment %d: the length must be a multiple of %d", i, action.unit())
			}
			if rt = cmp.Or(rt, s.Part.rt); rt != s.Part.rt {
				return Invalid("segment %d: it lies in another runtime than the first", i)
			}
			err = h.admit(s.Part)
		}
		if err != nil {
			return fmt.Errorf("segment %d: %w", i, err)
		}
	}
	var cork engine.Cork
	var mode engine.Mode
	for i := 0; i < n && err == nil; i++ {
		s := segment(i)
		if mode == 0 && s.Part.Remote.Mapped() == nil && !h.holds(s.Part) {
			cork, mode = rt.lane.Cork(), engine.More
		}
		if err = h.start(s.Part, action, s.Offset, s.Local, kernel.Shape{Block: len(s.Local)}, nil, mode); err == nil && rt.congested() {
			if mode != 0 {
				cork.Uncork()
			}
			mode, err = 0, rt.throttle()
		}
	}
	if mode != 0 {
		cork.Uncork()
	}
	return err
}

// Vector is StartVector and Wait.
func Vector(ctx context.Context, action *Action, n int, segment func(i int) Segment) error {
	if err := ctx.Err(); err != nil || n == 0 {
		return err
	}
	first := segment(0).Part
	if first == nil {
		return fmt.Errorf("segment 0: %w", ErrNilAddress)
	}
	h := first.rt.handles.Get().(*Handle)
	err := StartVector(action, n, segment, h)
	err = cmp.Or(err, h.settle(ctx))
	first.rt.handles.Put(h)
	return err
}
