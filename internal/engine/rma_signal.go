package engine

import (
	"slices"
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

// SignalAfter stores value in the aligned word at offset once all the requests have succeeded, whoever is polling then,
// and never if one does not. They must be of the region's lane, and not be ended before the request returned.
func (r *Region) SignalAfter(requests []Request, offset int, value uint32) Request {
	l := r.lane
	l.lock()
	defer l.unlock()
	if l.closed != nil || r.freed {
		return Failed(closedError("region"))
	}
	o := l.newRareOp(opWatch)
	o.phase, o.region = watching, r
	o.condition = &lateSignal{slices.Clone(requests), layout.At[uint32](r.bytes[offset:]), value}
	// It goes first, so that the same pass finds the watchers that it satisfies.
	if first := l.watches.Front(); first != nil {
		l.watches.InsertBefore(&o.node, first)
	} else {
		l.watches.Push(&o.node)
	}
	l.checkWatches()
	return o.request()
}

type lateSignal struct {
	after []Request
	word  *uint32
	value uint32
}

func (s *lateSignal) Ready() bool {
	for ; len(s.after) > 0; s.after = s.after[1:] {
		if r := s.after[0]; !r.succeeded() {
			return r.Over()
		}
	}
	atomic.StoreUint32(s.word, s.value)
	return true
}

func (*lateSignal) String() string { return "the data that a notification follows" }
