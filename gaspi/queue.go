package gaspi

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/gaspicore/mirror"
)

// A QueueID names a queue on this rank.
type QueueID uint8

// A queue is a set of requests that are waited for together. All of a rank's queues share one lane.
type queue struct {
	// mu is held for the whole of a post, and never while waiting. So a post needs no other locked instruction for
	// its counts, and its local segment cannot be freed under it.
	mu     cpu.Lock
	slots  *mirror.Slots
	reaped uint64 // slots ever given back
	counts [transferCounters]uint64

	requests *engine.RequestSet // those that did not finish as they were posted
	mode     engine.Mode        // has that set hear of the writes that a target refuses
	// unflushed lists the ranks where writes may not have landed, each once: see isUnflushed.
	unflushed   []int
	isUnflushed []bool

	legs []leg // scratch for a post

	_ [cpu.LineSize]byte
}

func (s *session) openQueues() {
	slots := new([QueueMax]mirror.Slots)
	if m := s.proc.mirror; m != nil {
		slots = m.Slots()
	}
	for i := range s.queues {
		q := &s.queues[i]
		if q.slots, q.requests, q.isUnflushed = new(mirror.Slots), s.lane.NewRequestSet(), make([]bool, s.size); i < QueueMax {
			q.slots = &slots[i]
		}
		if i < s.config.QueueNum {
			s.openQueue(q)
		}
	}
}

func (s *session) openQueue(q *queue) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.mode = q.requests.Own()
	atomic.StoreUint32(&q.slots.Depth, uint32(s.config.QueueSizeMax))
}

func (s *session) closeQueue(q *queue) {
	atomic.StoreUint32(&q.slots.Depth, 0)
	s.purge(q)
}

// queue returns one that is never open if id is beyond them all.
func (s *session) queue(id QueueID) *queue { return &s.queues[min(id, QueueMax)] }

func (q *queue) depth() uint32 { return atomic.LoadUint32(&q.slots.Depth) }

func (q *queue) size() uint32 {
	return atomic.LoadUint32(&q.slots.Posted) + atomic.LoadUint32(&q.slots.Direct)
}

func (q *queue) check(id QueueID) error {
	if q.depth() == 0 {
		return ErrQueue.errorf("there is no queue %d", id)
	}
	return nil
}

// take takes n slots, and reports false if there are too few.
func (q *queue) take(n uint32) bool {
	slots := q.slots
	taken := slots.Posted + n // only the lock's holder writes that
	if taken+atomic.LoadUint32(&slots.Direct) > atomic.LoadUint32(&slots.Depth) {
		return false
	}
	cpu.Publish32(&slots.Posted, taken)
	return true
}

// posted returns how many slots have ever been taken.
func (q *queue) posted() uint64 { return q.reaped + uint64(q.slots.Posted) }

// reap gives back the slots taken before posted.
func (q *queue) reap(posted uint64) {
	if posted > q.reaped {
		cpu.Publish32(&q.slots.Posted, uint32(q.posted()-posted))
		q.reaped = posted
	}
	if atomic.LoadUint32(&q.slots.Direct) != 0 {
		atomic.StoreUint32(&q.slots.Direct, 0)
	}
	if q.slots.Reading != 0 && q.requests.Idle() {
		cpu.Publish32(&q.slots.Reading, 0)
	}
}

// track keeps a request for Wait, and reports false if it failed to start. local is the region that it uses, if any.
func (q *queue) track(rank int, r engine.Request, local *engine.Region) bool {
	if !r.Finished() {
		q.requests.AddUsing(rank, r, local)
	}
	return r.Err() == nil
}

// read is track for a read that has not Finished.
func (q *queue) read(rank int, r engine.Request, local *segment) {
	cpu.Publish32(&q.slots.Reading, 1)
	q.requests.AddUsing(rank, r, local.dataRegion)
}

// reading reports whether a notification would overtake a read from a rank.
func (q *queue) reading(rank int) bool { return q.slots.Reading != 0 && q.requests.Reading(rank) }

// wrote is track for a request that changes a rank's memory.
func (q *queue) wrote(rank int, r engine.Request, local *engine.Region, target *engine.Remote) bool {
	if r.Finished() && !target.Unsettled() {
		return true
	}
	if !q.isUnflushed[rank] {
		q.isUnflushed[rank], q.unflushed = true, append(q.unflushed, rank)
	}
	return q.track(rank, r, local)
}

// drain is Wait on any queue, open or not.
func (s *session) drain(q *queue, limit *deadline) error {
	q.mu.Lock()
	posted := q.posted()
	for _, rank := range q.unflushed {
		q.isUnflushed[rank] = false
		q.track(rank, s.lane.Flush(rank), nil)
	}
	q.unflushed = q.unflushed[:0]
	over, err := true, error(nil)
	if !q.requests.Idle() {
		q.mu.Unlock()
		over, err = q.requests.Await(s.ctx, limit.left())
		q.mu.Lock()
	}
	if over {
		q.reap(posted)
	}
	if err = s.outcome(over, err); err == nil && s.proc.counting() {
		q.counts[CounterWait]++
	}
	q.mu.Unlock()
	return err
}

var errPurged = errors.New("the queue was purged")

func (s *session) purge(q *queue) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.requests.Cancel(errPurged)
	_, _ = q.requests.Await(s.ctx, 0) // which forgets the errors
	clear(q.isUnflushed)
	q.unflushed = q.unflushed[:0]
	if q.reap(q.posted()); q.depth() != 0 {
		q.mode = q.requests.Own()
	}
}

// letGo cancels what uses a segment that is being deleted, and all that was posted after it.
func (q *queue) letGo(seg *segment) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.requests.Idle() {
		q.requests.CancelUsers(seg.dataRegion, ErrFailed.errorf("segment %d was deleted while a request was using it", seg.card.ID))
	}
}

// Wait (gaspi_wait) returns once all that any goroutine had posted to the queue is done: sources may be reused, and data has
// landed, here or at its target. It reports the first of those requests that failed, and empties the queue even then.
func (p *Proc) Wait(queue QueueID, timeout time.Duration) error {
	const operation = "wait"
	s := p.live.Load()
	if s == nil {
		return in(operation, ErrNotInitialized)
	}
	q := s.queue(queue)
	if verbosity, slots := p.verbosity.Load(), q.slots; verbosity < countTimes && q.mu.TryLock() {
		if len(q.unflushed) == 0 && q.requests.Idle() && atomic.LoadUint32(&slots.Direct) == 0 && q.depth() != 0 {
			q.reaped += uint64(slots.Posted)
			if cpu.Publish32(&slots.Posted, 0); verbosity >= countEvents {
				q.counts[CounterWait]++
			}
			q.mu.Unlock()
			return nil
		}
		q.mu.Unlock()
	}
	if err := q.check(queue); err != nil {
		return in(operation, err)
	}
	began := p.stopwatch()
	err := s.drain(q, &deadline{timeout: timeout})
	s.timed(CounterWaitTime, began)
	return in(operation, err)
}

// onQueue runs f on an open queue, with the tables to itself.
func (p *Proc) onQueue(operation string, id QueueID, f func(s *session, q *queue)) error {
	return p.call(operation, func(s *session) error {
		return s.edit(func() error {
			q := s.queue(id)
			err := q.check(id)
			if err == nil {
				f(s, q)
			}
			return err
		})
	})
}

// QueueCreate (gaspi_queue_create) makes a queue, with the lowest free id.
func (p *Proc) QueueCreate() (QueueID, error) {
	return query(p, "create queue", func(s *session) (id QueueID, err error) {
		err = s.edit(func() error {
			for id = range QueueID(QueueMax) {
				if q := s.queue(id); q.depth() == 0 {
					s.openQueue(q)
					return nil
				}
			}
			return ErrFailed.errorf("all %d queues are in use", QueueMax)
		})
		return id, err
	})
}

// QueueDelete (gaspi_queue_delete) purges a queue, and frees its id.
func (p *Proc) QueueDelete(queue QueueID) error {
	return p.onQueue("delete queue", queue, (*session).closeQueue)
}

// QueuePurge (gaspi_queue_purge) empties a queue without waiting, and forgets its errors. Its unfinished requests stop using
// this rank's memory, and may have had all of their effect, some or none.
func (p *Proc) QueuePurge(queue QueueID) error {
	return p.onQueue("purge queue", queue, (*session).purge)
}

// QueueSize (gaspi_queue_size) returns the number of requests, finished or not, that no Wait has taken from the queue.
func (p *Proc) QueueSize(queue QueueID) (int, error) {
	return query(p, "queue size", func(s *session) (int, error) {
		q := s.queue(queue)
		return int(q.size()), q.check(queue)
	})
}

// QueueNum (gaspi_queue_num) returns the number of queues.
func (p *Proc) QueueNum() (int, error) {
	return query(p, "count queues", func(s *session) (n int, _ error) {
		for i := range s.queues {
			if s.queues[i].depth() != 0 {
				n++
			}
		}
		return n, nil
	})
}
