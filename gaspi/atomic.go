package gaspi

import (
	"time"

	"github.com/yonder-hpc/yonder/internal/engine"
)

const wordSize = 8

// AtomicFetchAdd (gaspi_atomic_fetch_add) adds delta to the word at offset, a multiple of 8, in a rank's segment, and
// returns its old value. It belongs to no queue. After ErrTimeout, the next call with the same arguments goes on with the
// same addition.
func (p *Proc) AtomicFetchAdd(segment SegmentID, offset, rank int, delta uint64, timeout time.Duration) (uint64, error) {
	s := p.live.Load()
	if seg := s.lookup(segment, rank); seg != nil && offset%wordSize == 0 && !s.suspended.any() {
		if old, ok := seg.data.AddWord(offset, delta); ok {
			return old, nil
		}
	}
	old, err := p.atomic(engine.Add64, segment, offset, rank, delta, 0, timeout)
	return old, in("fetch and add", err)
}

// AtomicCompareSwap (gaspi_atomic_compare_swap) stores value in such a word if it equals comparator, and returns what it
// held.
func (p *Proc) AtomicCompareSwap(segment SegmentID, offset, rank int, comparator, value uint64, timeout time.Duration) (uint64, error) {
	old, err := p.atomic(engine.CompareSwap64, segment, offset, rank, value, comparator, timeout)
	return old, in("compare and swap", err)
}

func (p *Proc) atomic(how engine.AtomicOp, id SegmentID, offset, rank int, operand, compare uint64, timeout time.Duration) (uint64, error) {
	s := p.live.Load()
	if s == nil {
		return 0, ErrNotInitialized
	}
	seg, err := s.locate(id, rank, offset, wordSize, ErrRemoteOffset)
	if err != nil {
		return 0, err
	}
	if offset%wordSize != 0 {
		return 0, ErrUnaligned.errorf("offset %d is not a multiple of %d", offset, wordSize)
	}
	op := operation{updating, how, rank, offset, seg, operand, compare}
	r, resumed := s.suspended.take(op)
	if !resumed {
		if timeout != Block && s.suspended.count.Load() >= mostSuspended {
			return 0, ErrQueueFull.errorf("%d atomics have timed out, and have not been repeated", mostSuspended)
		}
		var old uint64
		if old, r = seg.data.Atomic(how, offset, operand, compare, 0); r.Finished() {
			return old, nil
		}
	}
	st, err := s.finish(op, r, &deadline{timeout: timeout})
	return st.Value, err
}
