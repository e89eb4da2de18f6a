package lci

import (
	"context"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/engine"
)

// A CQ is a completion queue.
type CQ struct {
	awaited
	ring         []Status // its length is a power of two
	head, length int
	stocked      atomic.Bool // length is not zero; read without the lock
}

// AllocCQ (alloc_cq) makes a completion queue.
func (rt *Runtime) AllocCQ(attr *CompAttr) (*CQ, error) {
	q := &CQ{ring: make([]Status, 16)}
	if err := q.init(rt, attr); err != nil {
		return nil, err
	}
	return q, nil
}

// Signal appends a status.
func (q *CQ) Signal(status Status) (err error) {
	q.mu.Lock()
	if w := q.next(); w != nil {
		q.mu.Unlock()
		w.status = status
		w.Ring()
		return nil
	}
	switch {
	case q.freed.Load():
		err = errCompFreed
	case q.attr.CQType == CQArray && q.length == q.attr.CQDefaultLength:
		err = ErrFull
	default:
		if q.length == len(q.ring) {
			q.grow()
		}
		q.ring[(q.head+q.length)&(len(q.ring)-1)] = status
		if q.length++; q.length == 1 {
			q.stocked.Store(true)
		}
	}
	q.mu.Unlock()
	return err
}

func (q *CQ) grow() {
	ring := make([]Status, 2*len(q.ring))
	copy(ring[copy(ring, q.ring[q.head:]):], q.ring[:q.head])
	q.ring, q.head = ring, 0
}

// Pop (cq_pop) takes the oldest status, or answers retry. It makes no progress.
func (q *CQ) Pop() (status Status, err error) {
	q.mu.Lock()
	q.pop(&status)
	q.mu.Unlock()
	return status, status.Err
}

func (q *CQ) pop(status *Status) {
	switch {
	case q.freed.Load():
		status.Code, status.Err = Retry, errCompFreed
	case q.length == 0:
		status.Code = Retry
	default:
		*status, q.ring[q.head] = q.ring[q.head], Status{}
		q.head = (q.head + 1) & (len(q.ring) - 1)
		if q.length--; q.length == 0 {
			q.stocked.Store(false)
		}
	}
}

// Wait takes the oldest status, and makes progress until there is one. After a millisecond without traffic it sleeps.
// With an error, the status is done if an operation failed, and retry if the wait did.
func (q *CQ) Wait(ctx context.Context, opt *WaitOptions) (status Status, err error) {
	d := q.rt.device
	if opt != nil || d == nil || d.freed() {
		d, err = q.rt.waitDevice(opt)
	}
	if d != nil && !q.stocked.Load() && !q.freed.Load() && !d.overflow.used.Load() {
		status.origin, status.Device = fromInline, d
		value, m, caught := d.inbox.TryWait(engine.Landing{Rank: &status.Rank, Size: &status.Size, Tag: &status.Tag, Short: &status.inline})
		if t := d.rt.rcomps.find(Rcomp(value)); t != nil && value>>kindShift == uint64(kindAM) && m == nil &&
			status.Size <= maxInline && t.comp == Comp(q) && !t.zeroCopy {
			return status, nil
		}
		if caught {
			(*host)(d).Activate(engine.Arrival{Rank: status.Rank, Size: status.Size, Tag: status.Tag, Value: value, Message: m}, status.inline)
		}
		status = Status{}
	}
	q.mu.Lock()
	switch {
	case q.length > 0 || q.freed.Load():
		q.pop(&status)
		err = status.Err
	case err == nil:
		return q.unlockAndWait(ctx, d, 0, phrase("a completion queue"))
	default:
		status.Code = Retry
	}
	q.mu.Unlock()
	return status, err
}
