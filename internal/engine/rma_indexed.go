package engine

import (
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// An Indexing says which elements of a region an operation touches, and what a write does to them. The caller has checked
// that they lie in the region and are as many as the local buffer has.
type Indexing struct {
	// Indexes count elements of Size bytes. They are nil for an update of consecutive elements from Offset on.
	Indexes      []int
	Size, Offset int
	// Op is zero for a put or a get, and otherwise defined on Element.
	Element kernel.Type
	Op      kernel.Op
}

// MaxScattered is the largest element that Scatter takes. It fits in any frame, beside its index.
const MaxScattered = transport.MinPayload / 2

// lockedElements is how many elements of an update share one turn at the stripes' locks.
const lockedElements = 4096

// Scatter puts or updates elements in order. An update is atomic per element, as Accumulate is.
func (r *Remote) Scatter(src []byte, how *Indexing) Request {
	if how.Op != 0 {
		return r.indexed(opAccumulate, src, how)
	}
	return r.indexed(opPut, src, how)
}

// Gather gets elements.
func (r *Remote) Gather(dst []byte, how *Indexing) Request { return r.indexed(opGet, dst, how) }

func (r *Remote) indexed(kind opKind, local []byte, how *Indexing) Request {
	if r.observed() {
		plain := r.unobserved()
		return r.count(observedKinds[kind], len(local), plain.indexed(kind, local, how))
	}
	if indexes := kernel.Bytes(how.Indexes); kind == opGet && kernel.Overlap(indexes, local) || kind != opGet && kernel.Overlap(indexes, r.mem) {
		how.Indexes = slices.Clone(how.Indexes)
	}
	aliased, moved := kernel.Overlap(local, r.mem), 0
	if aliased && kind != opGet {
		local = append(alignedBytes(len(local))[:0], local...)
	}
	if g := r.enter(); g != nil {
		if kind != opGet {
			moved = r.scatterDirect(local, how)
			g.leave()
		} else if how.gather(local, r.mem, aliased); r.leaveAfterRead(g) {
			moved = len(local)
		}
		if moved == len(local) {
			return Request{}
		}
	}
	return r.indexedByFrames(kind, local, how, moved)
}

func (how *Indexing) gather(dst, region []byte, aliased bool) {
	if !aliased {
		kernel.Gather(dst, region, how.Indexes, how.Size)
		return
	}
	aside := make([]byte, len(dst))
	kernel.Gather(aside, region, how.Indexes, how.Size)
	copy(dst, aside)
}

// scatterDirect returns how many bytes of src it has written.
func (r *Remote) scatterDirect(src []byte, how *Indexing) (moved int) {
	if !how.needsLock() {
		how.apply(r.mem, src)
		return len(src)
	}
	for moved < len(src) {
		data := src[moved:min(moved+lockedElements*how.Size, len(src))]
		piece := how.piece(moved, len(data))
		lock := piece.stripes(r.header, len(data))
		if !lock.insist(r.lane.engine) {
			break
		}
		piece.apply(r.mem, data)
		lock.unlock()
		moved += len(data)
	}
	return moved
}

func (how *Indexing) needsLock() bool { return how.Op != 0 && !how.Element.Atomic() }

// piece returns the indexing of n bytes of the local buffer.
func (how *Indexing) piece(from, n int) Indexing {
	piece := *how
	if how.Indexes == nil {
		piece.Offset += from
	} else {
		piece.Indexes = how.Indexes[from/how.Size : (from+n)/how.Size]
	}
	return piece
}

func (how *Indexing) stripes(header *layout.RegionHeader, n int) stripeLock {
	if how.Indexes == nil {
		return stripesOf(header, how.Offset, n)
	}
	low := slices.Min(how.Indexes)
	return stripesOf(header, low*how.Size, (slices.Max(how.Indexes)+1-low)*how.Size)
}

func (how *Indexing) apply(region, data []byte) {
	if how.Op == 0 {
		kernel.Scatter(region, data, how.Indexes, how.Size)
	} else {
		kernel.Update(how.Element, how.Op, region[how.Offset:], data, how.Indexes)
	}
}

func (r *Remote) indexedByFrames(kind opKind, local []byte, how *Indexing, moved int) Request {
	l := r.lane
	l.lock()
	defer l.unlock()
	if err := r.obstacle(); err != nil {
		return r.failure(kind, err)
	}
	if len(local) == 0 {
		return Request{}
	}
	p := l.peer(r.world)
	h := transport.Header{Meta: wire.Gather, A: r.key, B: uint64(how.Size)}
	if kind != opGet {
		h.Meta = wire.Scatter | uint64(how.Size<<16|int(how.Op)<<8|int(how.Element))<<wire.ExtraShift
		if l.noteWrite(p); p.flushDue() {
			h.Meta |= wire.WantsAck
		}
	}
	o := r.newOp(kind, p, 0)
	o.header, o.buf, o.size, o.moved, o.indexing = h, local, len(local), moved, *how
	return l.post(p, o)
}

func (l *Lane) emitScatter(p *peer, o *op) bool {
	size := o.indexing.Size
	most := p.chunk / size * size
	if o.indexing.Indexes != nil {
		most = p.chunk / (size + wire.WordSize) * size
	}
	for stop := o.moved + burst; o.moved < min(stop, o.size); {
		h, n := o.header, min(o.size-o.moved, most)
		piece, payload := o.indexing.piece(o.moved, n), o.buf[o.moved:o.moved+n]
		if h.B, h.C = uint64(len(piece.Indexes)), uint64(piece.Offset); h.B > 0 {
			l.scratch = append(append(l.scratch[:0], kernel.Bytes(piece.Indexes)...), payload...)
			payload = l.scratch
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

func readScatter(h transport.Header, payload []byte) (how Indexing, data []byte, ok bool) {
	extra := h.Meta >> wire.ExtraShift
	how = Indexing{Size: int(extra >> 16), Offset: int(h.C), Element: kernel.Type(extra), Op: kernel.Op(extra >> 8)}
	if how.Size == 0 || how.Size > MaxScattered || h.B > uint64(len(payload)/wire.WordSize) {
		return how, nil, false
	}
	how.Indexes, data = kernel.Slice[int](payload[:h.B*wire.WordSize]), payload[h.B*wire.WordSize:]
	if how.Op != 0 && (how.Op > kernel.Xor || kernel.ReducerFor(how.Element, how.Op) == nil || how.Size != how.Element.Size()) {
		return how, nil, false
	}
	if h.B == 0 {
		return how, data, how.Op != 0 && len(data) > 0 && (how.Offset|len(data))%how.Size == 0
	}
	return how, data, how.Offset == 0 && len(data) == len(how.Indexes)*how.Size
}

// onScatter reports false if the frame must wait for a lock.
func (l *Lane) onScatter(p *peer, h transport.Header, payload []byte) bool {
	how, data, ok := readScatter(h, payload)
	if !ok {
		l.violation(p, "an indexed write that cannot be")
		return true
	}
	r, why := l.locateIndexed(p, h.A, &how)
	switch {
	case why != 0:
	case how.Indexes == nil && within(r.bytes, h.C, len(data)) == nil:
		why = outOfBounds
	case how.needsLock():
		lock := how.stripes(r.header, len(data))
		if !lock.try(l.engine) {
			return false
		}
		how.apply(r.bytes, data)
		lock.unlock()
	case how.Op != 0 && !aligned(r.bytes, how.Size):
		why = misaligned
	default:
		how.apply(r.bytes, data)
	}
	l.reject(p, why)
	l.ackIfAsked(p, h)
	return true
}

func (l *Lane) locateIndexed(p *peer, key uint64, how *Indexing) (*Region, rejection) {
	switch r := l.region(p, key); {
	case r == nil:
		return nil, unknownRegion
	case kernel.InRange(how.Indexes, len(r.bytes)/how.Size) >= 0:
		return nil, outOfBounds
	default:
		return r, 0
	}
}

// emitGather sends the indexes, and counts them in o.moved until the reply begins.
func (l *Lane) emitGather(p *peer, o *op) bool {
	indexes := o.indexing.Indexes
	for stop := o.moved + burst/wire.WordSize; o.moved < stop; {
		h, n := o.header, min(len(indexes)-o.moved, p.chunk/wire.WordSize)
		if h.C = uint64(o.moved); o.moved+n < len(indexes) {
			h.Meta |= wire.NoReply
		}
		if !p.send(h, kernel.Bytes(indexes[o.moved:o.moved+n])) {
			return false
		}
		if o.moved += n; o.moved == len(indexes) {
			o.moved = 0
			return true
		}
	}
	return false
}

// onGather answers only once it has every index, since a get that is cancelled half way expects no answer.
func (l *Lane) onGather(p *peer, h transport.Header, payload []byte) {
	if h.C == 0 {
		p.gathering, l.spareIndexes = l.spareIndexes[:0], nil
	}
	count := uint64(len(p.gathering) + len(payload)/wire.WordSize)
	if h.C != uint64(len(p.gathering)) || count == h.C || h.B == 0 || h.B > maxRegion/count {
		l.violation(p, "an indexed get that cannot be")
		return
	}
	if p.gathering = append(p.gathering, kernel.Slice[int](payload)...); h.Meta&wire.NoReply != 0 {
		return
	}
	how := Indexing{Indexes: p.gathering, Size: int(h.B)}
	p.gathering = nil
	r, why := l.locateIndexed(p, h.A, &how)
	if why != 0 {
		l.sendOrdered(p, transport.Header{Meta: wire.Ack, B: uint64(why)})
		return
	}
	o := l.newRareOp(opReply)
	o.orphan, o.buf, o.size, o.region, o.indexing = true, r.bytes, len(how.Indexes)*how.Size, r, how
	if p.rank == l.engine.Rank() { // The reply may land in the region itself.
		o.buf, o.indexing = make([]byte, o.size), Indexing{}
		how.gather(o.buf, r.bytes, false)
	}
	l.enqueue(p, o)
}

func (l *Lane) emitGathered(p *peer, o *op) bool {
	indexes, size := o.indexing.Indexes, o.indexing.Size
	for stop := o.moved + burst; o.moved < min(stop, o.size); {
		var payload []byte
		if first := o.moved / size; size > p.chunk {
			payload = o.buf[indexes[first]*size:][o.moved%size : size]
			payload = payload[:min(len(payload), p.chunk)]
		} else {
			n := min(len(indexes)-first, p.chunk/size)
			l.scratch = slices.Grow(l.scratch[:0], n*size)[:n*size]
			payload = l.scratch
			kernel.Gather(payload, o.buf, indexes[first:first+n], size)
		}
		if !p.send(transport.Header{Meta: wire.Reply, C: uint64(o.moved)}, payload) {
			return false
		}
		o.moved += len(payload)
	}
	if o.moved == o.size && cap(indexes)*wire.WordSize <= pooledBytes {
		l.spareIndexes = indexes
	}
	return o.moved == o.size
}
