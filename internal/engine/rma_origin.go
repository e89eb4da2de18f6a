package engine

import (
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// obstacle says why nothing can be started. The caller holds the lock.
func (r *Remote) obstacle() error {
	switch l := r.lane; {
	case l.closed != nil:
		return l.closed
	case r.life.closed.Load():
		return closedError("array")
	case l.states[r.world]&failed != 0:
		return l.rankError(r.rank, r.world)
	}
	return nil
}

// byFrames sends a checked transfer of size bytes, of which some may have been moved directly.
func (r *Remote) byFrames(kind opKind, offset int, local []byte, how *Layout, size, moved int, mode Mode) Request {
	l := r.lane
	l.lock()
	defer l.unlock()
	if err := r.obstacle(); err != nil {
		return r.failure(kind, err)
	}
	if size == 0 {
		return Request{}
	}
	p := l.peer(r.world)
	h := transport.Header{Meta: wire.Put | mode.flags() | mode.owner(), A: r.key, C: uint64(offset)}
	strided := len(how.Shape.Dims) > 0
	if kind != opGet {
		l.noteWrite(p)
	}
	if kind == opPut && !strided && size <= p.chunk && p.out.Empty() && !p.flushDue() && p.send(h, local) {
		return Request{}
	}
	o := r.newOp(kind, p, mode)
	o.buf, o.size, o.moved, o.element, o.scale = local, size, moved, how.Element, how.Scale
	o.shape.Block, o.shape.Dims = how.Shape.Block, append(o.shape.Dims, how.Shape.Dims...)
	switch {
	case kind == opGet:
		h.Meta, h.B = wire.Get|mode.flags(), uint64(size)
	case kind == opAccumulate || strided:
		h.Meta = wire.Packed | mode.flags() | uint64(how.Element)<<wire.ExtraShift
	}
	if strided || kind == opAccumulate && how.Scale != how.Element.One() {
		h.Meta |= wire.Shaped
	}
	o.byRDMA = !strided && (kind == opGet || kind == opPut && size > p.chunk) && p.rdma() != nil
	if kind != opGet && p.flushDue() && !o.byRDMA {
		if h.Meta |= wire.WantsAck; h.Meta&wire.KindMask == wire.Put {
			h.B = uint64(offset + size)
		}
	}
	o.header = h
	return l.post(p, o)
}

func (r *Remote) newOp(kind opKind, p *peer, mode Mode) *op {
	o := r.lane.newRareOp(kind)
	o.rank, o.mode, o.covers = r.rank, mode, p.written
	return o
}

func (l *Lane) noteWrite(p *peer) {
	if p.written == p.acked {
		l.shutGate(p.rank, gateWrites)
	}
	p.written++
	p.used = true
}

func (r *Remote) atomicByFrames(a AtomicOp, offset int, operand, compare uint64, mode Mode) Request {
	l := r.lane
	l.lock()
	defer l.unlock()
	if err := r.obstacle(); err != nil {
		return r.failure(opAtomic, err)
	}
	p := l.peer(r.world)
	h := transport.Header{Meta: wire.Atomic | mode.flags() | mode.owner() | uint64(a)<<wire.ExtraShift, A: r.key, B: operand, C: uint64(offset)}
	if l.noteWrite(p); mode&NoReply != 0 {
		if h.Meta |= wire.NoReply; p.flushDue() {
			h.Meta |= wire.WantsAck
		}
	}
	o := r.newOp(opAtomic, p, mode)
	o.header, o.compare = h, compare
	return l.post(p, o)
}

func (r *Remote) notify(id uint16, offset int) Request {
	l := r.lane
	if l.slowPath || r.life.closed.Load() {
		if err := r.obstacle(); err != nil {
			return r.failure(opNotify, err)
		}
		if l.observer != nil {
			l.observer.notifying(r, id)
		}
	}
	p := l.peer(r.world)
	h := transport.Header{Meta: wire.Notify, A: r.key, B: uint64(id), C: uint64(offset)}
	if p.out.Empty() && p.send(h, nil) {
		p.used = true
		return Request{}
	}
	o := r.newOp(opNotify, p, 0)
	o.header = h
	return l.post(p, o)
}
