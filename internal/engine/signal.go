package engine

import (
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A signal is a store to a 32-bit cell that follows a put. The cells lie in a region of their own, and any rank can set
// one with Atomic. But a short put can travel with its signal in one frame, as it can with a notification: see carry.go.

const (
	cellSize = 4
	// glimpseEvery is how many looks at a link pass between two at the cells.
	glimpseEvery = 16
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
	h := transport.Header{Meta: frameSignal, A: r.key, B: uint64(value)<<32 | uint64(cell), C: uint64(offset)}
	return int(cell) < len(cells.mem)/cellSize && r.carry(h, src, cells)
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
		r.lane.tell(p, transport.Header{Meta: frameNudge})
	}
}

func (r *Region) onSignal(p *peer, signal, offset uint64, payload []byte) {
	if r == nil || r.cells == nil || r.cells.freed {
		return
	}
	if cell, value := cellOf(r.cells.bytes, signal); cell != nil && r.storeCarried(p, offset, payload, cell, value) {
		r.signaller = p
	}
}

// Glimpse is the first moments of a wait for some of the cells of a region that accepts signals. It returns the first
// that it finds set, or -1, after which the caller should Watch.
func (r *Region) Glimpse(begin, end int) (found int) {
	l := r.lane
	l.lock()
	if found = -1; !r.freed && !r.cells.freed && l.closed == nil {
		found = r.glimpse(begin, end)
	}
	l.unlock()
	return found
}

func (r *Region) glimpse(begin, end int) int {
	l, cells, spins := r.lane, r.cells.bytes, 0
	if l.unhurried() && l.observer == nil {
		spins = l.expectSpins()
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
		case p.hasInlet():
			spins -= glimpseEvery
			if signal, offset, payload, ok := p.inlet.ExpectShort(frameSignal, r.key, glimpseEvery-1); ok {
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
