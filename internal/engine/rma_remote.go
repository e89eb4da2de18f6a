package engine

import (
	"fmt"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// A Remote is a region, of another rank or of this one, as this rank reaches it. Offsets count bytes.
//
// Where the region is mapped, an operation is a copy or a CPU atomic, takes no lock and has finished when it returns.
// Otherwise it travels in frames. Either way, what one goroutine starts towards one rank on a lane takes effect in
// order, save that a get may see a later write. A write completes when its source may be reused.
type Remote struct {
	mem     []byte // nil unless mapped
	life    *lifetime
	gate    *atomic.Uint32
	hazards *hazards
	header  *layout.RegionHeader

	lane        *Lane
	size        int
	key         uint64
	world, rank int // rank is for errors
	attached    bool
}

// Any bit in a rank's gate sends operations on it through the lane.
const (
	gateFailed = 1 << iota
	// gateWrites says that writes sent in frames may not have landed, so that a direct one would overtake them.
	gateWrites
	// gateObserved sends them to where they are counted.
	gateObserved
	// gateInline says that a put may still be on its way inside a notification.
	gateInline
	// gateBarred says that the rank refuses some set's signals, which a direct one would get round.
	gateBarred

	gateUnflushed = gateWrites | gateInline
)

// Size returns the region's length.
func (r *Remote) Size() int { return r.size }

// Mapped returns the region's memory if this rank can touch it directly, or nil.
func (r *Remote) Mapped() []byte { return r.mem }

// enter begins a direct operation, or returns nil if there cannot be one now.
func (r *Remote) enter() *hazard {
	if r.header == nil {
		return nil
	}
	g := r.hazards.first()
	if !g.try(r.life.id) {
		g = r.hazards.enter(r.life.id)
	}
	if !r.direct() {
		if g.leave(); r.recall() {
			return r.enter()
		}
		return nil
	}
	return g
}

// enterFor is enter for an operation on n bytes that never waits. A short one pins its goroutine in place of a hazard
// pointer, whose fence would keep scattered accesses from missing the cache together.
func (r *Remote) enterFor(n int) *hazard {
	if n <= maxPinned && r.header != nil {
		if cpu.Pin(); r.direct() {
			return &pinned
		}
		cpu.Unpin()
	}
	return r.enter()
}

// direct reports, under a hazard pointer, whether the mapping may be used. A region that its owner has freed reads as zeros
// here, so it is left to frames, which get an error from the owner.
func (r *Remote) direct() bool { return r.gate.Load() == 0 && r.live() }

// readable is direct for an operation that ends with readCounts, which looks whether the owner has freed the region.
func (r *Remote) readable() bool { return r.gate.Load() == 0 && !r.life.closed.Load() }

// live reports, under a hazard pointer or the lock, whether a mapped region is still there.
func (r *Remote) live() bool { return !r.life.closed.Load() && atomic.LoadUint32(&r.header.Live) != 0 }

// readCounts reports whether what was just read is the region's. An owner in another process does not see the hazard
// pointer: it clears Live and then gives the memory back. The caller then asks by frames, for the error.
func (r *Remote) readCounts() bool {
	cpu.LoadFence()
	return atomic.LoadUint32(&r.header.Live) != 0
}

// leaveAfterRead ends a direct operation with readCounts.
func (r *Remote) leaveAfterRead(g *hazard) bool {
	counts := r.readCounts()
	g.leave()
	return counts
}

func (r *Remote) holds(offset, n int) bool { return offset >= 0 && n <= r.size-offset }

// PutWord tries Put for eight bytes on a mapped region, where the calls that Put makes would cost more than the copy.
// It reports false if it did nothing.
func (r *Remote) PutWord(offset int, src *[8]byte) bool {
	if offset < 0 || offset > len(r.mem)-8 {
		return false
	}
	cpu.Pin()
	done := r.direct()
	if done {
		*(*[8]byte)(r.mem[offset:]) = *src
	}
	cpu.Unpin()
	return done
}

// GetWord is the counterpart of PutWord.
func (r *Remote) GetWord(offset int, dst *[8]byte) bool {
	if offset < 0 || offset > len(r.mem)-8 {
		return false
	}
	cpu.Pin()
	done := r.readable()
	if done {
		word := [8]byte(r.mem[offset:])
		if done = r.readCounts(); done {
			*dst = word
		}
	}
	cpu.Unpin()
	return done
}

// Put copies src to the region.
func (r *Remote) Put(offset int, src []byte, mode Mode) Request {
	if !r.holds(offset, len(src)) {
		return r.outside(opPut, offset, len(src))
	}
	if g := r.enterFor(len(src)); g != nil {
		kernel.Copy(r.mem[offset:offset+len(src)], src)
		g.leave()
		return Request{}
	}
	if r.observed() {
		return r.observePut(offset, src, mode)
	}
	if r.aliases(src, offset, len(src)) {
		return r.PutStrided(offset, src, kernel.Shape{Block: len(src)}, mode)
	}
	return r.byFrames(opPut, offset, src, &Layout{Shape: kernel.Shape{Block: len(src)}}, len(src), 0, mode)
}

// Get fills dst from the region.
func (r *Remote) Get(offset int, dst []byte, mode Mode) Request {
	if !r.holds(offset, len(dst)) {
		return r.outside(opGet, offset, len(dst))
	}
	if g := r.enterFor(len(dst)); g != nil {
		if kernel.Copy(dst, r.mem[offset:offset+len(dst)]); r.leaveAfterRead(g) {
			return Request{}
		}
	}
	if r.observed() {
		return r.observeGet(offset, dst, mode)
	}
	if r.aliases(dst, offset, len(dst)) {
		return r.GetStrided(offset, dst, kernel.Shape{Block: len(dst)}, mode)
	}
	return r.byFrames(opGet, offset, dst, &Layout{Shape: kernel.Shape{Block: len(dst)}}, len(dst), 0, mode)
}

// A Layout describes a strided transfer or an accumulate. Dst and Src in its shape follow the data: for a get, Src
// strides are the region's. The shape is simplified in place, and not kept.
type Layout struct {
	Shape kernel.Shape
	// For an accumulate.
	Element kernel.Type
	Scale   kernel.Scalar
}

// PutStrided copies from src to the region.
func (r *Remote) PutStrided(offset int, src []byte, shape kernel.Shape, mode Mode) Request {
	return r.transfer(opPut, offset, src, &Layout{Shape: shape}, mode)
}

// GetStrided copies from the region to dst.
func (r *Remote) GetStrided(offset int, dst []byte, shape kernel.Shape, mode Mode) Request {
	return r.transfer(opGet, offset, dst, &Layout{Shape: shape}, mode)
}

// Accumulate adds Scale times src to the region, atomically per element against other accumulates of the type, and
// for aligned 32- and 64-bit integers against atomics.
func (r *Remote) Accumulate(offset int, src []byte, how *Layout, mode Mode) Request {
	if len(how.Shape.Dims) == 0 && how.Shape.Block == len(src) && r.accumulateInStripe(offset, src, how.Element, how.Scale) {
		return Request{}
	}
	return r.transfer(opAccumulate, offset, src, how, mode)
}

func (r *Remote) transfer(kind opKind, offset int, local []byte, how *Layout, mode Mode) Request {
	size, remoteSpan, localSpan, ok := how.Shape.Measure()
	if kind == opGet {
		remoteSpan, localSpan = localSpan, remoteSpan
	}
	switch {
	case !ok:
		return r.invalid(kind, "a count or stride is negative, or they overflow")
	case !r.holds(offset, remoteSpan):
		return r.outside(kind, offset, remoteSpan)
	case localSpan > len(local):
		return r.invalid(kind, "the strides reach %d bytes into a local buffer of %d", localSpan, len(local))
	case kind == opAccumulate && !wholeElements(how.Element, how.Shape):
		return r.invalid(kind, "the length must be a multiple of the element's size")
	case size == 0:
		return r.byFrames(kind, offset, nil, how, 0, 0, mode)
	case kind == opGet && r.aliases(local[:localSpan], offset, remoteSpan):
		return r.transferAside(kind, offset, local, how, size, remoteSpan, mode)
	case kind != opGet && r.aliases(local[:localSpan], offset, remoteSpan):
		return r.transferAside(kind, offset, local, how, size, localSpan, mode)
	}
	if shape := &how.Shape; len(shape.Dims) > 0 {
		// Storing the result whole would move the caller's dimensions to the heap.
		simple := shape.Simplify()
		shape.Block = simple.Block
		shape.Dims = shape.Dims[:len(simple.Dims)]
	}
	moved := 0
	if g := r.enter(); g != nil {
		remote := r.mem[offset : offset+remoteSpan]
		switch moved = size; kind {
		case opPut:
			how.Shape.Copy(remote, local)
		case opGet:
			how.Shape.Copy(local, remote)
			if !r.readCounts() {
				moved = 0
			}
		default:
			moved = r.accumulateDirect(offset, remote, local, how, size)
		}
		if g.leave(); moved == size {
			return Request{}
		}
		mode &^= NoQueue
	}
	if r.observed() {
		return r.observeTransfer(kind, offset, local, how, size, mode)
	}
	return r.byFrames(kind, offset, local[:localSpan], how, size, moved, mode)
}

func (r *Remote) failure(kind opKind, err error) Request {
	return Failed(fmt.Errorf("%s rank %d: %w", opVerbs[kind], r.rank, err))
}

func (r *Remote) invalid(kind opKind, format string, args ...any) Request {
	return r.failure(kind, fault.New(fault.ErrInvalid, format, args...))
}

func (r *Remote) outside(kind opKind, offset, n int) Request {
	return r.failure(kind, fault.New(fault.ErrBounds, "%d bytes at offset %d are outside its %d", n, offset, r.size))
}

// Flush completes once every write started towards the region's rank on this lane has landed. It reports any that
// the target rejected.
func (r *Remote) Flush() Request {
	if r.gate.Load() == 0 && !r.life.closed.Load() {
		cpu.Fence()
		return Request{}
	}
	if r.recall() {
		return r.Flush()
	}
	if r.observed() {
		return r.observeFlush()
	}
	return r.flushByFrames(true)
}

// Flush is Remote.Flush for a world rank.
func (l *Lane) Flush(rank int) Request {
	r := l.Refer(rank, Handle{})
	return r.Flush()
}

// Ping completes once a world rank has acted on all that was started towards it on this lane, and has answered.
func (l *Lane) Ping(rank int) Request {
	r := l.Refer(rank, Handle{})
	return r.flushByFrames(false)
}
