package gaspi

import (
	"slices"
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

	flights []flight // unfinished from landed on, oldest first
	landed  int
	dropped uint64 // flights that were before the first
	// unflushed lists the ranks where writes may not have landed, each once: see isUnflushed.
	unflushed   []int
	isUnflushed []bool
	err         error // the first since the last Wait

	// Scratch for a post.
	legs  []leg
	reads []engine.Request

	_ [cpu.LineSize]byte
}

// A flight is a request that did not finish as it was posted.
type flight struct {
	request engine.Request
	local   *segment // whose memory it uses, if any
}

func (s *session) openQueues() {
	slots := new([QueueMax]mirror.Slots)
	if m := s.proc.settings.Mirror; m != nil {
		slots = m.Slots()
	}
	for i := range slots {
		s.queues[i].slots = &slots[i]
		if i < s.config.QueueNum {
			s.openQueue(&s.queues[i])
		}
	}
	s.queues[QueueMax].slots = new(mirror.Slots)
}

func (s *session) openQueue(q *queue) {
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
		return noQueue(id)
	}
	return nil
}

func noQueue(id QueueID) error { return ErrQueue.errorf("there is no queue %d", id) }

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
}

// track keeps a request for Wait, and reports false if it failed to start.
func (q *queue) track(r engine.Request, local *segment) bool {
	if err := r.Err(); err != nil {
		q.fail(err)
		return false
	}
	if !r.Finished() {
		q.flights = append(q.flights, flight{r, local})
	}
	return true
}

func (q *queue) fail(err error) {
	if q.err == nil {
		q.err = err
	}
}

// wrote is track for a request that changes a rank's memory.
func (q *queue) wrote(r engine.Request, local *segment, target *engine.Remote, rank int) bool {
	if r.Finished() && !target.Unsettled() {
		return true
	}
	if missing := rank + 1 - len(q.isUnflushed); missing > 0 {
		q.isUnflushed = append(q.isUnflushed, make([]bool, missing)...)
	}
	if !q.isUnflushed[rank] {
		q.isUnflushed[rank], q.unflushed = true, append(q.unflushed, rank)
	}
	return q.track(r, local)
}

// land ends the oldest flight.
func (q *queue) land() error {
	_, err := q.flights[q.landed].request.End()
	q.flights[q.landed] = flight{}
	if q.landed++; q.landed > len(q.flights)/2 {
		q.flights = slices.Delete(q.flights, 0, q.landed)
		q.dropped, q.landed = q.dropped+uint64(q.landed), 0
	}
	return err
}

// drain is Wait on any queue, open or not.
func (s *session) drain(q *queue, limit *deadline) error {
	q.mu.Lock()
	posted := q.posted()
	if len(q.flights)+len(q.unflushed) > 0 {
		if err := s.awaitFlights(q, limit); err != nil {
			q.mu.Unlock()
			return err
		}
	}
	q.reap(posted)
	err := q.err
	if err != nil {
		q.err = nil
	} else if s.proc.counting() {
		q.counts[CounterWait]++
	}
	q.mu.Unlock()
	return err
}

// awaitFlights releases the queue's lock while it waits, for what was posted before it began.
func (s *session) awaitFlights(q *queue, limit *deadline) error {
	for _, rank := range q.unflushed {
		q.isUnflushed[rank] = false
		q.track(s.lane.Flush(rank), nil)
	}
	q.unflushed = q.unflushed[:0]
	goal := q.dropped + uint64(len(q.flights))
	for {
		oldest := q.dropped + uint64(q.landed)
		if oldest >= goal {
			return nil
		}
		r := q.flights[q.landed].request
		q.mu.Unlock()
		_, err := s.keep(vigil{what: "wait for a queue", request: r}, nil, limit)
		q.mu.Lock()
		if err != nil {
			return err
		}
		if q.dropped+uint64(q.landed) == oldest {
			q.fail(q.land())
		}
	}
}

func (s *session) purge(q *queue) {
	q.mu.Lock()
	q.cancelFrom(q.landed)
	for len(q.flights) > 0 {
		_ = q.land()
	}
	clear(q.isUnflushed)
	q.unflushed, q.err = q.unflushed[:0], nil
	q.reap(q.posted())
	q.mu.Unlock()
	s.lane.Recheck()
}

// letGo cancels what uses a segment that is being deleted, and all that was posted after it.
func (q *queue) letGo(seg *segment) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if first := slices.IndexFunc(q.flights, func(f flight) bool { return f.local == seg && !f.request.Ready() }); first >= 0 {
		q.cancelFrom(first)
		q.fail(ErrFailed.errorf("segment %d was deleted while a request was using it", seg.card.ID))
	}
}

// cancelFrom ends the flights from first on. The newest go first, or a notification could leave without its data.
func (q *queue) cancelFrom(first int) {
	for _, f := range slices.Backward(q.flights[first:]) {
		_, _ = f.request.End()
	}
}

// Wait returns once all that any goroutine had posted to the queue is done: sources may be reused, and data has landed,
// here or at its target. It reports the first of those requests that failed, and empties the queue even then.
func (p *Proc) Wait(queue QueueID, timeout time.Duration) error {
	const operation = "wait"
	s := p.live.Load()
	if s == nil {
		return in(operation, ErrNotInitialized)
	}
	q := s.queue(queue)
	if verbosity, slots := p.verbosity.Load(), q.slots; verbosity < countTimes && q.mu.TryLock() {
		if len(q.flights)|len(q.unflushed) == 0 && q.err == nil && atomic.LoadUint32(&slots.Direct) == 0 && q.depth() != 0 {
			q.reaped += uint64(slots.Posted)
			if cpu.Publish32(&slots.Posted, 0); verbosity >= countEvents {
				q.counts[CounterWait]++
			}
			q.mu.Unlock()
			return nil
		}
		q.mu.Unlock()
	}
	if q.depth() == 0 {
		return in(operation, noQueue(queue))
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

// QueueCreate makes a queue, with the lowest free id.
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

// QueueDelete purges a queue, and frees its id.
func (p *Proc) QueueDelete(queue QueueID) error {
	return p.onQueue("delete queue", queue, (*session).closeQueue)
}

// QueuePurge empties a queue without waiting, and forgets its errors. Its unfinished requests stop using this rank's
// memory, and may have had all of their effect, some or none.
func (p *Proc) QueuePurge(queue QueueID) error {
	return p.onQueue("purge queue", queue, (*session).purge)
}

// QueueSize returns the number of requests, finished or not, that no Wait has taken from the queue.
func (p *Proc) QueueSize(queue QueueID) (int, error) {
	return query(p, "queue size", func(s *session) (int, error) {
		q := s.queue(queue)
		return int(q.size()), q.check(queue)
	})
}

// QueueNum returns the number of queues.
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
