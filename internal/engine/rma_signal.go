package engine

import (
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A signal is a store to a 32-bit cell that follows a put. The cells lie in a region of their own, and any rank can set
// one with Atomic. But a short put can travel with its signal in one frame, as it can with a notification: see rma_inline.go.

const (
	cellSize = 4
	// peeksPerScan is how many looks at a link pass between two at the cells.
	peeksPerScan = 16
)

// AcceptSignals names the cells that PutSignal sets after a put to r. Whoever reads them must also poll the lane.
func (r *Region) AcceptSignals(cells *Region) {
	r.lane.lock()
	r.cells = cells
	r.lane.unlock()
}

// PutSignal tries Put and then a store to one of the cells that the region's owner has named. It reports false if it did
// neither.
func (r *Remote) PutSignal(offset int, src []byte, cells *Remote, cell, value uint32) bool {
	h := transport.Header{Meta: wire.Signal, A: r.key, B: uint64(value)<<32 | uint64(cell), C: uint64(offset)}
	return int(cell) < len(cells.mem)/cellSize && r.putInline(h, src, cells)
}

// cellOf returns what a signal's frame names, or nil if that is outside cells.
func cellOf(cells []byte, signal uint64) (cell *uint32, value uint32) {
	if bytes := within(cells, uint64(uint32(signal))*cellSize, cellSize); bytes != nil {
		cell = layout.At[uint32](bytes)
	}
	return cell, uint32(signal >> 32)
}

// signalDirectly does a recalled signal, under the lock.
func (r *Remote) signalDirectly(p *peer, signal uint64) {
	// An exchange, which keeps the look at the watchers behind it.
	if atomic.StoreUint32(cellOf(r.mem, signal)); atomic.LoadUint32(&r.header.Watchers) != 0 {
		r.lane.sendUrgent(p, transport.Header{Meta: wire.Wake})
	}
}

func (r *Region) onSignal(p *peer, signal, offset uint64, payload []byte) {
	if r == nil || r.cells == nil || r.cells.freed {
		return
	}
	if cell, value := cellOf(r.cells.bytes, signal); cell != nil && r.storeInline(p, offset, payload, cell, value) {
		r.signaller = p
	}
}

// TryWaitSignal is the first moments of a wait for some of the cells of a region that accepts signals. It returns the first
// that it finds set, or -1, after which the caller should Watch.
func (r *Region) TryWaitSignal(begin, end int) (found int) {
	l := r.lane
	l.lock()
	if found = -1; !r.freed && !r.cells.freed && l.closed == nil {
		found = r.tryWaitSignal(begin, end)
	}
	l.unlock()
	return found
}

func (r *Region) tryWaitSignal(begin, end int) int {
	l, cells, spins := r.lane, r.cells.bytes, 0
	if l.canPeek() && l.observer == nil {
		spins = l.peekSpins()
	}
	p := r.signaller
	for {
		for i := begin; i < end; i++ {
			if atomic.LoadUint32(layout.At[uint32](cells[i*cellSize:])) != 0 {
				return i
			}
		}
		switch {
		case spins <= 0:
			r.signaller = nil
			return -1
		case p.hasPeeker():
			spins -= peeksPerScan
			if signal, offset, payload, ok := p.peeker.ExpectShort(wire.Signal, r.key, peeksPerScan-1); ok {
				if r.onSignal(p, signal, offset, payload); !l.watches.Empty() {
					l.checkWatches()
				}
			}
		default:
			if spins--; !l.poll() {
				cpu.Pause()
			}
		}
	}
}

// The target acts on a signal's frame at once, while its answer to an earlier get may still be reading its memory. So a
// signal that must follow gets is held at the origin, in their set. It cannot wait in the peer's queue instead: this
// rank's answers to the peer's gets would wait behind it, and the peer may be doing the same.

// Reading reports whether a signal to a world rank must be held, behind the set's gets from it or signals so held.
func (d *RequestSet) Reading(rank int) bool {
	d.lane.lock()
	defer d.lane.unlock()
	a := d.accounts[rank]
	return a != nil && a.blocker() != nil
}

// HoldSignal adds to the set a store to one of some cells, this rank's or another's. Whoever is polling starts it, once the
// set's gets from a world rank have ended. It is dropped if one of the latest requests, as many as vouched, has failed.
func (d *RequestSet) HoldSignal(rank int, cells *Remote, cell int, value uint32, vouched int, mode Mode) {
	l := d.lane
	l.lock()
	defer l.unlock()
	o, a := l.newRareOp(opAtomic), d.activate(rank)
	o.rank = cells.rank
	o.header = transport.Header{
		Meta: wire.Atomic | mode.owner() | uint64(Swap32)<<wire.ExtraShift, A: cells.key, B: uint64(value), C: uint64(cell * cellSize),
	}
	d.enter(a, o.request(), nil, nil)
	e := &a.entries[len(a.entries)-1]
	if e.cells, e.vouched, a.lastSignal = cells, vouched, d.serial; !d.holding {
		w := l.newRareOp(opWatch)
		w.orphan, w.phase, w.condition, d.holding = true, watching, (*heldSignals)(d), true
		// It goes first, so that the same pass finds the watchers that its stores satisfy.
		if first := l.watches.Front(); first != nil {
			l.watches.InsertBefore(&w.node, first)
		} else {
			l.watches.Push(&w.node)
		}
	}
	l.checkWatches()
}

// blocker returns the oldest entry that is an unfinished get or a held signal, or nil.
func (a *account) blocker() *setEntry {
	for a.passed = max(a.passed, a.first); a.passed < len(a.entries); a.passed++ {
		switch e := &a.entries[a.passed]; {
		case e.op == nil:
		case e.cells != nil, e.op.kind == opGet && e.op.phase != done:
			return e
		case e.op.err != nil:
			a.lastFailure = max(a.lastFailure, e.serial)
		}
	}
	return nil
}

type heldSignals RequestSet

func (d *heldSignals) Ready() bool {
	d.holding = false
	for _, a := range d.active {
		e := a.blocker()
		for ; e != nil && e.cells != nil; e = a.blocker() {
			e.release(e.vouched > 0 && a.lastFailure+uint64(e.vouched) >= e.serial)
		}
		d.holding = d.holding || e != nil && e.serial < a.lastSignal
	}
	return !d.holding
}

func (*heldSignals) String() string { return "the data that a notification follows" }

func (e *setEntry) release(dropped bool) {
	o, cells, l := e.op, e.cells, e.op.lane
	e.cells = nil
	switch err := cells.obstacle(); {
	case dropped:
		l.complete(o)
	case err != nil:
		l.fail(o, err)
	case cells.world == l.engine.Rank():
		atomic.StoreUint32(layout.At[uint32](cells.mem[o.header.C:]), uint32(o.header.B))
		l.complete(o)
	default:
		// It asks for an answer, since a wait's flush may have gone before it.
		p := l.peer(cells.world)
		l.noteWrite(p)
		o.covers = p.written
		l.enqueue(p, o)
	}
}
