package engine

import (
	"math"
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// This file carries one-sided transfers in frames: the origin's emit functions and the target's handlers.

// A rejection is why a target did not do what it was asked.
type rejection uint8

const (
	unknownRegion rejection = iota + 1
	outOfBounds
	misaligned
	barred // see rma_refusal.go
)

func (r rejection) err() error {
	switch r {
	case unknownRegion:
		return fault.New(fault.ErrClosed, "the target has no such region, or has freed it")
	case barred:
		return fault.New(fault.ErrClosed, "the target has rejected a write that the signal follows")
	case outOfBounds:
		return fault.New(fault.ErrBounds, "the range is outside the target's region")
	}
	return fault.New(fault.ErrInvalid, "the address is not a multiple of the element's size")
}

func (l *Lane) reject(p *peer, why rejection) {
	if why != 0 {
		l.sendOrdered(p, transport.Header{Meta: wire.Reject, B: uint64(why)})
	}
}

// locate returns the n bytes that a frame names.
func (l *Lane) locate(p *peer, h transport.Header, n int) ([]byte, rejection) {
	r := l.region(p, h.A)
	if r == nil {
		return nil, unknownRegion
	}
	target := within(r.bytes, h.C, n)
	if target == nil {
		return nil, outOfBounds
	}
	return target, 0
}

// A shape travels as the scale, the block, the number of dimensions, and each one's count and stride at the target.
const shapeWords = 4

func (l *Lane) shapePayload(o *op) []byte {
	l.scratch = l.scratch[:0]
	if o.header.Meta&wire.Shaped == 0 {
		return l.scratch
	}
	l.scratch = wire.AppendWords(l.scratch, o.scale.Low, o.scale.High, uint64(o.shape.Block), uint64(len(o.shape.Dims)))
	for _, d := range o.shape.Dims {
		stride := d.Dst
		if o.kind == opGet {
			stride = d.Src
		}
		l.scratch = wire.AppendWords(l.scratch, uint64(d.Count), uint64(stride))
	}
	return l.scratch
}

// readShape appends the dimensions to dims. The target's stride stands on both sides.
func readShape(payload []byte, dims []kernel.Dim) (how Layout, size, span int, rest []byte, ok bool) {
	if len(payload) < shapeWords*wire.WordSize {
		return how, 0, 0, nil, false
	}
	n := wire.Word(payload, 3)
	if n > uint64(len(payload)/wire.WordSize-shapeWords)/2 {
		return how, 0, 0, nil, false
	}
	for i := range int(n) {
		stride := int(wire.Word(payload, shapeWords+2*i+1))
		dims = append(dims, kernel.Dim{Count: int(wire.Word(payload, shapeWords+2*i)), Dst: stride, Src: stride})
	}
	how.Scale = kernel.Scalar{Low: wire.Word(payload, 0), High: wire.Word(payload, 1)}
	how.Shape = kernel.Shape{Block: int(wire.Word(payload, 2)), Dims: dims}
	size, span, _, ok = how.Shape.Measure()
	return how, size, span, payload[(shapeWords+2*n)*wire.WordSize:], ok && size > 0
}

// pack appends as much of o's data, from o.moved on, as fits in a chunk with what is in prefix. Frames hold whole
// elements, since both lengths are multiples of the largest.
func (l *Lane) pack(prefix []byte, p *peer, o *op) (payload []byte, n int) {
	n = min(o.size-o.moved, p.chunk-len(prefix))
	l.scratch = slices.Grow(prefix, n)[:len(prefix)+n]
	o.shape.Pack(l.scratch[len(prefix):], o.buf, o.moved)
	return l.scratch, n
}

func (l *Lane) emitGet(p *peer, o *op) bool {
	if o.header.Meta&wire.KindMask == wire.Gather {
		return l.emitGather(p, o)
	}
	return p.send(o.header, l.shapePayload(o))
}

func (l *Lane) emitWrite(p *peer, o *op) bool {
	switch o.header.Meta & wire.KindMask {
	case wire.Put:
		return p.stream(o, o.header, o.buf)
	case wire.Scatter:
		return l.emitScatter(p, o)
	}
	for stop := o.moved + burst; o.moved < min(stop, o.size); {
		h, n := o.header, min(o.size-o.moved, p.chunk)
		var payload []byte
		if h.Meta&wire.Shaped != 0 {
			h.B = uint64(o.moved)
			payload, n = l.pack(l.shapePayload(o), p, o)
		} else {
			h.C += uint64(o.moved)
			payload = o.buf[o.moved : o.moved+n]
		}
		if o.moved+n < o.size {
			h.Meta &^= wire.WantsAck
		}
		if !p.send(h, payload) {
			return false
		}
		o.moved += n
	}
	return o.moved == o.size
}

func (l *Lane) onPut(p *peer, h transport.Header, payload []byte) {
	target, why := l.locate(p, h, len(payload))
	land(target, payload)
	if l.rejectOwned(p, h, why); h.C+uint64(len(payload)) == h.B {
		l.ackIfAsked(p, h)
	}
}

// onPacked reports false if the frame must wait for a lock.
func (l *Lane) onPacked(p *peer, h transport.Header, data []byte) bool {
	var dims [8]kernel.Dim
	element := kernel.Type(h.Meta >> wire.ExtraShift)
	how, size, span, ok := Layout{Shape: kernel.Shape{Block: len(data)}}, len(data), len(data), len(data) > 0
	if h.Meta&wire.Shaped != 0 {
		how, size, span, data, ok = readShape(data, dims[:0])
	} else if element.Valid() {
		how.Scale = element.One()
	}
	ok = ok && h.B <= uint64(size) && len(data) <= size-int(h.B)
	if ok && element != 0 {
		ok = wholeElements(element, how.Shape) && (int(h.B)|len(data))%element.Size() == 0
	}
	if !ok {
		l.violation(p, "a strided write or accumulate that cannot be")
		return true
	}
	target, why := l.locate(p, h, span)
	switch {
	case why != 0:
	case element == 0:
		how.Shape.Unpack(target, data, int(h.B))
	case !how.Shape.Atomic(element, target):
		lock := stripesOf(p.lastRegion.header, int(h.C), span)
		if len(how.Shape.Dims) == 0 && len(data) > 0 {
			lock = stripesOf(lock.header, int(h.C+h.B), len(data))
		}
		if !lock.try(l.engine) {
			return false
		}
		how.Shape.AccumulatePacked(element, target, data, int(h.B), how.Scale)
		lock.unlock()
	default:
		how.Shape.AccumulatePacked(element, target, data, int(h.B), how.Scale)
	}
	l.reject(p, why)
	l.ackIfAsked(p, h)
	return true
}

func (l *Lane) onGet(p *peer, h transport.Header, payload []byte) {
	o := l.newRareOp(opReply)
	o.orphan = true
	size, span, ok := int(h.B), int(h.B), h.B > 0 && h.B <= math.MaxInt64
	if h.Meta&wire.Shaped != 0 {
		var how Layout
		how, size, span, _, ok = readShape(payload, o.shape.Dims)
		o.shape = how.Shape
	}
	if !ok {
		l.recycle(o)
		l.violation(p, "a get that cannot be")
		return
	}
	source, why := l.locate(p, h, span)
	if why != 0 {
		l.recycle(o)
		l.sendOrdered(p, transport.Header{Meta: wire.Ack, B: uint64(why)})
		return
	}
	o.buf, o.size, o.region = source, size, p.lastRegion
	l.enqueue(p, o)
}

func (l *Lane) emitReply(p *peer, o *op) bool {
	switch {
	case o.region.freed:
		l.refusals.note(p, o.region.key)
		return p.send(transport.Header{Meta: wire.Ack, B: uint64(unknownRegion)}, nil)
	case o.indexing.Indexes != nil:
		return l.emitGathered(p, o)
	case len(o.shape.Dims) == 0:
		return p.stream(o, transport.Header{Meta: wire.Reply}, o.buf)
	}
	for stop := o.moved + burst; o.moved < min(stop, o.size); {
		payload, n := l.pack(l.scratch[:0], p, o)
		if !p.send(transport.Header{Meta: wire.Reply, C: uint64(o.moved)}, payload) {
			return false
		}
		o.moved += n
	}
	return o.moved == o.size
}

func (l *Lane) onReply(p *peer, h transport.Header, payload []byte) {
	first := p.asked.Front()
	if first == nil || first.Value.kind != opGet || h.C != uint64(first.Value.moved) ||
		len(payload) > first.Value.size-first.Value.moved {
		l.violation(p, "data that nothing asked for")
		return
	}
	switch o := first.Value; {
	case o.orphan:
	case len(o.shape.Dims) == 0:
		land(o.buf[o.moved:], payload)
	default:
		o.shape.Unpack(o.buf, payload, o.moved)
	}
	if first.Value.moved += len(payload); first.Value.moved == first.Value.size {
		l.answered(p, 0)
	}
}

func (l *Lane) onAck(p *peer, h transport.Header) {
	first := p.asked.Front()
	if first == nil || first.Value.kind == opGet && h.B == 0 {
		l.violation(p, "an answer that nothing asked for")
		return
	}
	first.Value.value = h.A
	l.answered(p, rejection(h.B))
}

// answered completes the oldest request. Its answer shows that every write before it has landed.
func (l *Lane) answered(p *peer, why rejection) {
	o := p.asked.Pop()
	if o.kind == opFlush && !o.orphan {
		why, p.rejected = p.rejected, 0
	}
	if o.request() == p.forecast.early {
		// The gate stays shut, so that the Flush comes to make the next forecast.
		p.forecast.landed = o.covers
	} else {
		l.acknowledge(p, o.covers)
	}
	if why != 0 {
		l.fail(o, why.err())
	} else {
		l.complete(o)
	}
}

// acknowledge records that so many writes have landed.
func (l *Lane) acknowledge(p *peer, writes uint64) {
	// A rejection keeps the gate shut, so that the next Flush comes to report it.
	if p.rejected == 0 && writes > p.acked {
		if p.acked = writes; p.acked == p.written {
			l.openGate(p.rank, gateWrites)
		}
	}
}
