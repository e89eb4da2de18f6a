package engine

import (
	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// burst is how much of one operation is sent before other goroutines get a turn at the lock.
const burst = 1 << 20

// longestPiece bounds the frames of a stream within a machine, where longer ones save nothing.
const longestPiece = 32 << 10

// enqueue sends as much of o as fits behind what went before, and leaves the rest to pump.
func (l *Lane) enqueue(p *peer, o *op) {
	o.peer = p
	if o.phase != streaming {
		o.phase = queued
	}
	if p.out.Empty() && l.emit(p, o) {
		l.emitted(p, o)
		return
	}
	p.out.Push(&o.node)
	l.backlog(p)
	if o.byRDMA {
		p.startFollowers()
	}
}

// post is enqueue for a user's operation.
func (l *Lane) post(p *peer, o *op) Request {
	p.used = true
	if o.mode&NoQueue != 0 && !p.out.Empty() {
		l.recycle(o)
		return refused
	}
	l.enqueue(p, o)
	switch {
	case o.phase == done && o.err == nil:
		l.recycle(o)
		return Request{}
	case o.mode&NoQueue != 0 && o.phase == queued && o.moved == 0:
		p.out.Remove(&o.node)
		l.recycle(o)
		return refused
	}
	return o.request()
}

func (l *Lane) backlog(p *peer) {
	l.unsettled = true
	if !p.backlogged {
		p.backlogged = true
		l.backlogged = append(l.backlogged, p)
	}
}

// sendOrdered sends a frame of the engine's own in its turn. The payload is not copied.
func (l *Lane) sendOrdered(p *peer, h transport.Header, payload ...byte) {
	l.sendOwn(p, &p.out, h, payload)
}

// sendUrgent sends one ahead of any long transfer.
func (l *Lane) sendUrgent(p *peer, h transport.Header, payload ...byte) {
	l.sendOwn(p, &p.urgent, h, payload)
}

func (l *Lane) sendOwn(p *peer, queue *list.List[op], h transport.Header, payload []byte) {
	if p.cut || queue.Empty() && p.send(h, payload) {
		return
	}
	o := l.newRareOp(opFrame)
	o.orphan, o.phase, o.peer, o.header, o.buf = true, queued, p, h, payload
	queue.Push(&o.node)
	l.backlog(p)
}

// pump sends what links had no room for, and reports whether anything left.
func (l *Lane) pump() (worked bool) {
	// Completing an op may backlog another peer, so the slice can grow under this loop.
	for i := 0; i < len(l.backlogged); {
		p := l.backlogged[i]
		if l.pumpQueue(p, &p.urgent) {
			worked = true
		}
		if l.pumpQueue(p, &p.out) {
			worked = true
		}
		if p.backlogs != nil && p.envelopes > 0 {
			p.flowBacklogs()
			worked = true
		}
		if !p.reads.Empty() && l.finishReads(p) {
			worked = true
		}
		if p.urgent.Empty() && p.out.Empty() && p.reads.Empty() {
			last := len(l.backlogged) - 1
			p.backlogged, l.backlogged[i], l.backlogged = false, l.backlogged[last], l.backlogged[:last]
		} else {
			i++
		}
	}
	return worked
}

func (l *Lane) pumpQueue(p *peer, queue *list.List[op]) (worked bool) {
	for sent := 0; !queue.Empty() && sent < burst; {
		o := queue.Front().Value
		moved, phase := o.moved, o.phase
		if !l.emit(p, o) {
			return worked || o.moved != moved || o.phase != phase
		}
		sent += o.moved - moved + envelopeCost
		queue.Remove(&o.node)
		l.emitted(p, o)
		worked = true
	}
	return worked
}

// emit sends o's next frames, and reports whether none is left.
func (l *Lane) emit(p *peer, o *op) bool {
	if o.byRDMA {
		if delivered := l.advanceRDMA(p, o); o.byRDMA {
			return delivered
		}
	}
	switch o.kind {
	case opSend:
		return l.emitMessage(p, o)
	case opPut, opAccumulate:
		return l.emitWrite(p, o)
	case opReply:
		return l.emitReply(p, o)
	case opGet:
		return l.emitGet(p, o)
	case opAtomic:
		l.scratch = wire.AppendWords(l.scratch[:0], o.compare)
		return p.send(o.header, l.scratch)
	}
	return p.send(o.header, o.buf)
}

// emitted moves an op on once its last frame has left.
func (l *Lane) emitted(p *peer, o *op) {
	switch {
	case o.phase == rendezvous:
	case o.phase == inRDMA:
		l.complete(o)
	case o.kind == opGet, o.kind == opFlush, o.kind == opAtomic && o.mode&NoReply == 0:
		o.phase = asked
		p.asked.Push(&o.node)
	default:
		if o.header.Meta&wire.WantsAck != 0 {
			l.expectAck(p, o)
		}
		l.complete(o)
	}
}

// stream sends data from o.moved on in frames of h's kind, each with its offset added to C. Even no data is a frame.
func (p *peer) stream(o *op, h transport.Header, data []byte) bool {
	h.Meta |= transport.Stream
	// Each piece costs the receiver a wait, but it is idle for the whole of the first.
	base, piece := h.C, max(p.chunk, min(len(data)/16, p.payload/2)&^(cpu.LineSize-1))
	if !p.buffers {
		piece = min(piece, longestPiece)
	}
	for stop := o.moved + burst; o.moved < stop; {
		n := min(len(data)-o.moved, piece)
		h.C = base + uint64(o.moved)
		if !p.send(h, data[o.moved:o.moved+n]) {
			return false
		}
		if o.moved += n; o.moved == len(data) {
			return true
		}
	}
	return false
}
