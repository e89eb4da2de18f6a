package gaspi

import (
	"bytes"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// A cellRange is the notifications from begin up to end.
type cellRange struct {
	words      []uint32
	begin, end int
}

const (
	cellsPerBlock = 256
	// fewCells can be looked at many times in the moment before a wait is set up.
	fewCells = 32
)

var clearBlock [cellsPerBlock * cellSize]byte

// first returns the lowest that is set, or -1. Programs wait on all their cells at once, so it skips clear blocks with
// vector loads, which order nothing. The race detector would object to those.
func (c cellRange) first() int {
	for i := c.begin; i < c.end; {
		end := min(i+cellsPerBlock, c.end)
		if !cpu.Race && end-i == cellsPerBlock && bytes.Equal(kernel.Bytes(c.words[i:end]), clearBlock[:]) {
			i = end
		}
		for ; i < end; i++ {
			if atomic.LoadUint32(&c.words[i]) != 0 {
				return i
			}
		}
	}
	return -1
}

func (seg *segment) checkNotifications(begin, n int) error {
	if count := seg.cells.Size() / cellSize; begin < 0 || n < 0 || n > count-begin {
		return ErrNotificationID.errorf("%d notifications from %d on are outside the %d of segment %d", n, begin, count, seg.card.ID)
	}
	return nil
}

// pinCells finds this rank's segment, and pins it for a look at n of its notifications.
func (s *session) pinCells(id SegmentID, begin, n int) (seg *segment, pin engine.Pin, err error) {
	if s == nil {
		return nil, pin, ErrNotInitialized
	}
	if seg = s.own[id].Load(); seg == nil || uint(begin) > uint(len(seg.words)) || uint(n) > uint(len(seg.words)-begin) {
		if seg, err = s.find(id, s.rank, ErrSegmentSize); err == nil {
			err = seg.checkNotifications(begin, n)
		}
		if err != nil {
			return nil, pin, err
		}
	}
	pin, ok := seg.cells.Pin()
	if !ok {
		err = errSegmentGone
	}
	return seg, pin, err
}

// NotifyWaitsome (gaspi_notify_waitsome) waits until one of n notifications of this rank's segment, from begin on, is not 0,
// and returns the lowest. It resets none. If n is 0 it returns -1 at once.
//
// Under Block it fails, rather than risk waiting for ever, while there is a death that StateVec has not shown.
func (p *Proc) NotifyWaitsome(segment SegmentID, begin, n int, timeout time.Duration) (id int, err error) {
	const operation = "wait for a notification"
	s := p.live.Load()
	seg, pin, err := s.pinCells(segment, begin, n)
	if err != nil {
		return -1, in(operation, err)
	}
	cells := cellRange{seg.words, begin, begin + n}
	id = cells.first()
	if pin.Release(); id >= 0 || n == 0 {
		return id, nil
	}
	began := p.stopwatch()
	if timeout > 0 && n <= fewCells {
		if id = seg.dataRegion.TryWaitSignal(begin, begin+n); id >= 0 {
			s.timed(CounterWaitsomeTime, began)
			return id, nil
		}
	}
	if limit := (deadline{timeout: timeout}); seg.waiters.Add(1) > fewWaiters && timeout > 0 && n <= fewCells {
		id, err = s.waitInCrowd(seg, cells, &limit)
	} else {
		id, err = s.keep(vigil{cells: cells}, seg, &limit)
	}
	seg.waiters.Add(-1)
	if s.timed(CounterWaitsomeTime, began); err != nil {
		return -1, in(operation, err)
	}
	return id, nil
}

// NotifyReset (gaspi_notify_reset) sets a notification of this rank's segment to 0, and returns what it held: of goroutines
// that race, one gets the value. If that is not 0, the data written before it is visible.
func (p *Proc) NotifyReset(segment SegmentID, id int) (value uint32, err error) {
	const operation = "reset a notification"
	s := p.live.Load()
	seg, pin, err := s.pinCells(segment, id, 1)
	if err != nil {
		return 0, in(operation, err)
	}
	// Programs poll with this, and a swap each time would take the line from under the notifier.
	if cell := &seg.words[id]; atomic.LoadUint32(cell) != 0 {
		value = atomic.SwapUint32(cell, 0)
	}
	if pin.Release(); value == 0 {
		s.lane.Poll() // It may be on its way in a frame.
	}
	return value, nil
}
