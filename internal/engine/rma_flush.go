package engine

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// On a network a write leaves at once, so a flush after it is a second system call and packet. But programs repeat
// themselves: the write that comes as many after the last flush as that one covered asks for the answer itself, and
// the flush then only waits for it. A wrong guess costs one answer, and there is one guess to a flush.

// A forecast is that guess, in a peer's count of writes.
type forecast struct {
	last, next uint64  // what the last flush covered, and what the next is expected to
	early      Request // the flush that a write has asked for, until it is answered or taken over
	landed     uint64  // what such a flush has found landed
}

func (p *peer) flushDue() bool { return p.written == p.forecast.next }

// flushByFrames may take over an early flush if it is for the writes alone.
func (r *Remote) flushByFrames(writesAlone bool) Request {
	l := r.lane
	l.lock()
	defer l.unlock()
	if err := r.obstacle(); err != nil {
		return r.failure(opFlush, err)
	}
	p := l.peer(r.world)
	if f := &p.forecast; writesAlone && p.buffers && p.written > f.last {
		early := f.early
		f.last, f.next, f.early = p.written, 2*p.written-f.last, Request{}
		switch o := early.op; {
		case f.landed == p.written && p.rejected == 0:
			l.acknowledge(p, p.written)
			return Request{}
		case o != nil && o.gen == early.gen && o.covers == p.written:
			o.orphan, o.rank = false, r.rank
			return early
		}
	}
	o := r.newOp(opFlush, p, 0)
	o.header.Meta = wire.Flush
	return l.post(p, o)
}

// expectAck lines up the flush that a write has just asked for.
func (l *Lane) expectAck(p *peer, write *op) {
	o := l.newRareOp(opFlush)
	o.orphan, o.phase, o.peer, o.covers = true, asked, p, write.covers
	p.asked.Push(&o.node)
	p.forecast.early = o.request()
}

// ackIfAsked answers the last frame of such a write.
func (l *Lane) ackIfAsked(p *peer, h transport.Header) {
	if h.Meta&wire.WantsAck != 0 {
		l.sendOrdered(p, transport.Header{Meta: wire.Ack})
	}
}

// FlushAll waits until every write started on this lane has landed. A rank that has failed is an error only if a write
// to it may have been lost.
func (l *Lane) FlushAll(ctx context.Context) error { return l.flushEach(ctx, true) }

// FlushLive is FlushAll for the ranks that are not known to have failed.
func (l *Lane) FlushLive(ctx context.Context) error {
	if l.unflushed.Load() == 0 {
		cpu.Fence()
		return nil
	}
	return l.flushEach(ctx, false)
}

func (l *Lane) flushEach(ctx context.Context, failedToo bool) error {
	var storage [16]Sized
	flushes := storage[:0]
	for rank := range l.gates {
		if gate := l.gates[rank].Load(); gate&^gateFailed != 0 && (failedToo || gate&gateFailed == 0) {
			flushes = append(flushes, Sized{Request: l.Flush(rank)})
		}
	}
	if len(flushes) == 0 {
		cpu.Fence()
		return nil
	}
	return WaitAll(ctx, flushes)
}

// shutGate and openGate keep count of the ranks at which writes may not have landed.
func (l *Lane) shutGate(rank int, why uint32) {
	if l.gates[rank].Or(why)&gateUnflushed == 0 {
		l.unflushed.Add(1)
	}
}

func (l *Lane) openGate(rank int, why uint32) {
	if before := l.gates[rank].And(^why) & gateUnflushed; before != 0 && before&^why == 0 {
		l.unflushed.Add(-1)
	}
}
