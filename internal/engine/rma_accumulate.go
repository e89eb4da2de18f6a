package engine

import (
	"runtime"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// Aligned word-sized integers accumulate by CPU atomics. The rest use vector code under the region's striped locks, which
// are only ever tried: their holder may be a stopped process.

// lockTries is how often a direct accumulate tries before it leaves the rest to the target, by frames.
const lockTries = 1 << 12

func wholeElements(t kernel.Type, shape kernel.Shape) bool {
	return t.Valid() && shape.Block&(t.Size()-1) == 0
}

// A stripeLock holds the stripes that cover some bytes of a region.
type stripeLock struct {
	header       *layout.RegionHeader
	first, count int
}

func stripesOf(header *layout.RegionHeader, offset, n int) stripeLock {
	first := offset / layout.StripeSize
	return stripeLock{header, first, min((offset+n-1)/layout.StripeSize-first+1, layout.Stripes)}
}

func (s stripeLock) word(i int) *uint32 { return &s.header.Locks[uint(s.first+i)%layout.Stripes] }

func (s stripeLock) try(e *Engine) bool {
	me := uint32(e.Rank() + 1)
	for i := range s.count {
		w := s.word(i)
		if atomic.CompareAndSwapUint32(w, 0, me) {
			continue
		}
		holder := atomic.LoadUint32(w)
		dead := holder != 0 && (int(holder) > e.Size() || e.ended[holder-1].Load() || e.HasFailed(int(holder)-1))
		if !dead || !atomic.CompareAndSwapUint32(w, holder, me) {
			s.count = i
			s.unlock()
			return false
		}
	}
	return true
}

// Ended implements transport.LockSharer.
func (s *sink) Ended(rank int) { s.engine.ended[rank].Store(true) }

func (s stripeLock) insist(e *Engine) bool {
	for i := 1; i <= lockTries; i++ {
		if s.try(e) {
			return true
		}
		if i%256 == 0 {
			runtime.Gosched()
			cpu.Yield()
		}
	}
	return false
}

func (s stripeLock) unlock() {
	for i := range s.count {
		cpu.Publish32(s.word(i), 0)
	}
}

// accumulateInStripe tries a contiguous accumulate that one lock covers, whose checks would otherwise take as long as
// adding a few hundred elements. It reports false if it did nothing.
func (r *Remote) accumulateInStripe(offset int, src []byte, t kernel.Type, scale kernel.Scalar) (done bool) {
	stripe := uint(offset) / layout.StripeSize
	if len(src) == 0 || !t.Valid() || offset < 0 || len(src) > len(r.mem)-offset ||
		uint(offset+len(src)-1)/layout.StripeSize != stripe {
		return false
	}
	dst := r.mem[offset : offset+len(src)]
	if (layout.Address(dst)|uint64(len(src)))&uint64(t.Size()-1) != 0 || kernel.Overlap(dst, src) {
		return false
	}
	g := r.enterFor(len(src))
	if g == nil {
		return false
	}
	lock := &r.header.Locks[stripe%layout.Stripes]
	if done = t.Atomic() || atomic.CompareAndSwapUint32(lock, 0, uint32(r.lane.engine.Rank()+1)); done {
		if kernel.Accumulate(t, dst, src, scale); !t.Atomic() {
			cpu.Publish32(lock, 0)
		}
	}
	g.leave()
	return done
}

// accumulateDirect returns how many of the size bytes it added.
func (r *Remote) accumulateDirect(offset int, remote, local []byte, how *Layout, size int) (moved int) {
	e := r.lane.engine
	switch {
	case how.Shape.Atomic(how.Element, remote):
		how.Shape.Accumulate(how.Element, remote, local, how.Scale)
	case len(how.Shape.Dims) > 0:
		lock := stripesOf(r.header, offset, len(remote))
		if !lock.insist(e) {
			return 0
		}
		how.Shape.Accumulate(how.Element, remote, local, how.Scale)
		lock.unlock()
	default:
		for moved < size {
			// To the end of the stripe, or of the element that straddles it.
			n := layout.StripeSize - (offset+moved)%layout.StripeSize
			n = min((n+how.Element.Size()-1)&-how.Element.Size(), size-moved)
			lock := stripesOf(r.header, offset+moved, n)
			if !lock.insist(e) {
				return moved
			}
			kernel.Accumulate(how.Element, remote[moved:moved+n], local[moved:moved+n], how.Scale)
			lock.unlock()
			moved += n
		}
	}
	return size
}
