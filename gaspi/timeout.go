package gaspi

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// A timeout is one of these or a duration. A negative one, as time.Until may give, is Test.
const (
	Block time.Duration = math.MaxInt64 // wait as long as it takes
	Test  time.Duration = 0             // do what can be done at once
)

// A deadline shares one timeout among the waits of a call. Block and Test never read the clock.
type deadline struct {
	timeout, start time.Duration
}

// left returns the timeout to give the engine.
func (d *deadline) left() time.Duration {
	switch {
	case d.timeout == Block:
		return engine.Forever
	case d.timeout <= 0:
		return 0
	case d.start == 0:
		d.start = cpu.Now()
		return d.timeout
	}
	return max(d.timeout-(cpu.Now()-d.start), 0)
}

// outcome turns what a wait in the engine returned into the call's error.
func (s *session) outcome(done bool, err error) error {
	switch {
	case done && err == nil:
		return nil
	case s.ctx.Err() != nil:
		return ErrNotInitialized
	case err != nil:
		return err
	}
	return ErrTimeout
}

var errSegmentGone = fault.New(fault.ErrClosed, "the segment has been deleted, or the job is closed")

// outcomeOn is outcome for a wait that ends with a segment of this rank's.
func (s *session) outcomeOn(seg *segment, done bool, err error) error {
	if !done && seg.ctx.Err() != nil {
		err = errSegmentGone
	}
	return s.outcome(done, err)
}

// A vigil waits for a notification, or else for a request.
type vigil struct {
	request engine.Request
	cells   cellRange
	crowd   *crowd // that it watches for, if any
	found   int

	// With mourner set, it also ends for a death that StateVec has not shown.
	mourner *session
	loss    error
}

var vigils = sync.Pool{New: func() any { return new(vigil) }}

func (v *vigil) Ready() bool {
	if v.crowd != nil {
		v.crowd.ring(v.cells.words)
	}
	if v.cells.words != nil {
		if v.found = v.cells.first(); v.found >= 0 {
			return true
		}
	} else if v.request.Over() {
		return true
	}
	if s := v.mourner; s != nil {
		if deaths, seen := s.everyone.Deaths(), int(s.deathsSeen.Load()); seen < len(deaths) {
			v.loss = deathOf(deaths[seen])
		}
	}
	return v.loss != nil
}

func (v *vigil) String() string {
	if v.cells.words != nil {
		return fmt.Sprintf("waitsome, for notifications %d to %d", v.cells.begin, v.cells.end-1)
	}
	return "passive receive"
}

// keep waits as v describes, on a segment of this rank's, and returns the notification found. Any rank could end the
// wait, so without a timeout it would last for ever if that rank has died. That the others have left does not end it:
// another goroutine of this rank still can.
func (s *session) keep(description vigil, seg *segment, limit *deadline) (found int, err error) {
	v := vigils.Get().(*vigil)
	if *v = description; limit.timeout == Block {
		v.mourner = s
	}
	var region *engine.Region
	if v.cells.words != nil {
		region = seg.cellRegion
	}
	done, err := s.lane.Watch(seg.ctx, limit.left(), v, region)
	if found, err = v.found, s.outcomeOn(seg, done, err); err == nil {
		err = v.loss
	}
	*v = vigil{}
	vigils.Put(v)
	return found, err
}

// turns let one of many goroutines watch, since every poll looks at every vigil. Those without a timeout have a turn of
// their own, because only they report deaths.
type turns struct{ blocking, timed chan struct{} }

func newTurns() turns { return turns{make(chan struct{}, 1), make(chan struct{}, 1)} }

// take waits for the turn, and returns the channel to receive from afterwards. That is nil if instead is closed first.
func (t turns) take(s *session, seg *segment, limit *deadline, instead <-chan struct{}) (chan struct{}, error) {
	turn := t.timed
	if limit.timeout == Block {
		turn = t.blocking
	}
	select {
	case turn <- struct{}{}:
		return turn, nil
	default:
	}
	var expired <-chan time.Time
	if limit.timeout != Block {
		expired = time.After(limit.left())
	}
	select {
	case turn <- struct{}{}:
		return turn, nil
	case <-instead:
		return nil, nil
	case <-expired:
	case <-seg.ctx.Done():
	}
	return nil, s.outcomeOn(seg, false, nil)
}

// An operation is what a repeated call must have in common with one that timed out, to go on with it.
type operation struct {
	kind             operationKind
	atomic           engine.AtomicOp
	rank, offset     int
	segment          *segment
	operand, compare uint64
}

type operationKind uint8

const (
	pinging operationKind = iota
	disconnecting
	killing
	registering
	updating
	printing
)

// mostSuspended bounds the atomics that have timed out and not been repeated.
const mostSuspended = 1 << 16

// suspended keeps the requests of calls that timed out.
type suspended struct {
	count    atomic.Int32
	mu       sync.Mutex
	requests map[operation][]engine.Request
}

func (u *suspended) put(op operation, r engine.Request) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.requests == nil {
		u.requests = map[operation][]engine.Request{}
	}
	u.requests[op] = append(u.requests[op], r)
	u.count.Add(1)
}

func (u *suspended) any() bool { return u.count.Load() != 0 }

func (u *suspended) take(op operation) (r engine.Request, ok bool) {
	if !u.any() {
		return r, false
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	waiting := u.requests[op]
	switch len(waiting) {
	case 0:
		return r, false
	case 1:
		delete(u.requests, op)
	default:
		u.requests[op] = waiting[1:]
	}
	u.count.Add(-1)
	return waiting[0], true
}

// forget lets go of the requests that concern a segment, or all if that is nil.
func (u *suspended) forget(seg *segment) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for op, waiting := range u.requests {
		if seg == nil || op.segment == seg {
			for _, r := range waiting {
				r.Forget()
			}
			delete(u.requests, op)
			u.count.Add(-int32(len(waiting)))
		}
	}
}

// finish waits for a request that no other goroutine has, and ends it, or else suspends it.
func (s *session) finish(op operation, r engine.Request, limit *deadline) (st engine.Status, err error) {
	switch {
	case limit.timeout == Block:
		st, err = r.Wait(s.ctx)
	case r.Await(s.ctx, limit.left()) || s.ctx.Err() != nil:
		st, err = r.End()
	default:
		s.suspended.put(op, r)
		return st, ErrTimeout
	}
	return st, s.outcome(true, err)
}

// resume goes on with op if it timed out earlier, and otherwise starts it.
func (s *session) resume(op operation, limit *deadline, start func() engine.Request) error {
	r, ok := s.suspended.take(op)
	if !ok {
		r = start()
	}
	_, err := s.finish(op, r, limit)
	return err
}
