package engine

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// An AtomicOp is an operation on a word together with the word's width.
type AtomicOp uint8

// The atomics. Each yields the old value. The low bit says that the word has 64 bits.
const (
	Add32 AtomicOp = iota
	Add64
	Swap32
	Swap64
	CompareSwap32
	CompareSwap64

	// From here on there are four for each operator of UpdateOp: signed or not, in each width.
	firstUpdate
	atomicOps = firstUpdate + 4*AtomicOp(kernel.Xor-kernel.Sum)
)

// UpdateOp returns the atomic that combines its operand into a word of an atomic type, with an operator up to Xor.
func UpdateOp(t kernel.Type, op kernel.Op) AtomicOp {
	if op == kernel.Sum {
		return Add32.OfWidth(t.Size())
	}
	return firstUpdate + 4*AtomicOp(op-kernel.Prod) + AtomicOp(slices.Index(updateTypes[:], t))
}

var updateTypes = [...]kernel.Type{kernel.Int32, kernel.Int64, kernel.Uint32, kernel.Uint64}

// Width returns the size of the word in bytes.
func (a AtomicOp) Width() int { return 4 << (a & 1) }

// OfWidth returns the same operation on a word of 4 or 8 bytes.
func (a AtomicOp) OfWidth(bytes int) AtomicOp { return a&^1 | AtomicOp(bytes>>3) }

func (a AtomicOp) apply(word []byte, operand, compare uint64) uint64 {
	switch a {
	case Add64:
		return atomic.AddUint64(layout.At[uint64](word), operand) - operand
	case Swap64:
		return atomic.SwapUint64(layout.At[uint64](word), operand)
	case Add32:
		return uint64(atomic.AddUint32(layout.At[uint32](word), uint32(operand)) - uint32(operand))
	case Swap32:
		return uint64(atomic.SwapUint32(layout.At[uint32](word), uint32(operand)))
	case CompareSwap64:
		for p := layout.At[uint64](word); ; {
			if old := atomic.LoadUint64(p); old != compare || atomic.CompareAndSwapUint64(p, old, operand) {
				return old
			}
		}
	case CompareSwap32:
		for p := layout.At[uint32](word); ; {
			if old := atomic.LoadUint32(p); uint64(old) != compare&math.MaxUint32 || atomic.CompareAndSwapUint32(p, old, uint32(operand)) {
				return uint64(old)
			}
		}
	}
	return kernel.FetchUpdate(updateTypes[(a-firstUpdate)%4], kernel.Prod+kernel.Op(a-firstUpdate)/4, word, operand)
}

func aligned(word []byte, width int) bool { return layout.Address(word)&uint64(width-1) == 0 }

// Atomic changes a word of the region after this goroutine's earlier writes to its rank, and wakes the goroutines there
// that watch the region. With NoReply it is thus a signal. The old value is returned if the request has finished, and
// is in its Status otherwise.
func (r *Remote) Atomic(a AtomicOp, offset int, operand, compare uint64, mode Mode) (uint64, Request) {
	width := a.Width()
	if !r.holds(offset, width) {
		return 0, r.outside(opAtomic, offset, width)
	}
	if g := r.enterFor(width); g != nil {
		word := r.mem[offset : offset+width]
		if !aligned(word, width) {
			g.leave()
			return 0, r.failure(opAtomic, misaligned.err())
		}
		old := a.apply(word, operand, compare)
		watched := atomic.LoadUint32(&r.header.Watchers) != 0
		if r.leaveAfterRead(g) {
			if watched {
				r.lane.WakeRank(r.world)
			}
			return old, Request{}
		}
	}
	if r.observed() {
		return r.observeAtomic(a, offset, operand, compare, mode)
	}
	return 0, r.atomicByFrames(a, offset, operand, compare, mode)
}

// AddWord tries Atomic with Add64 on a mapped region, as PutWord does for Put.
func (r *Remote) AddWord(offset int, delta uint64) (old uint64, ok bool) {
	if offset < 0 || offset > len(r.mem)-8 || !aligned(r.mem[offset:], 8) {
		return 0, false
	}
	if cpu.Pin(); !r.readable() {
		cpu.Unpin()
		return 0, false
	}
	old = atomic.AddUint64(layout.At[uint64](r.mem[offset:]), delta) - delta
	watched := atomic.LoadUint32(&r.header.Watchers) != 0
	ok = r.readCounts()
	if cpu.Unpin(); ok && watched {
		r.lane.WakeRank(r.world)
	}
	return old, ok
}

// WakeRank makes a world rank poll this lane, and so look at what its goroutines watch.
func (l *Lane) WakeRank(rank int) {
	l.lock()
	defer l.unlock()
	if p := l.peer(rank); p.urgent.Empty() {
		l.sendUrgent(p, transport.Header{Meta: wire.Wake})
	}
}

func (l *Lane) onAtomic(p *peer, h transport.Header, payload []byte) {
	a := AtomicOp(h.Meta >> wire.ExtraShift)
	if a >= atomicOps || len(payload) != wire.WordSize {
		l.violation(p, "an atomic that cannot be")
		return
	}
	var old uint64
	target, why := l.locate(p, h, a.Width())
	if why == 0 && !aligned(target, a.Width()) {
		why = misaligned
	}
	if len(p.barred) > 0 && p.barred[h.Meta>>wire.OwnerShift] {
		why = barred
	}
	if why == 0 {
		old = a.apply(target, h.B, wire.Word(payload, 0))
	}
	if h.Meta&wire.NoReply == 0 {
		l.sendOrdered(p, transport.Header{Meta: wire.Ack, A: old, B: uint64(why)})
	} else {
		l.rejectOwned(p, h, why)
		l.ackIfAsked(p, h)
	}
}
