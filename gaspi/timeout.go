package gaspi

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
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

// A vigil waits for a request that other goroutines may wait for or end, or else for a notification.
type vigil struct {
	what    string
	request engine.Request
	cells   cellRange
	found   int

	// With mourner set, it also ends for a death that StateVec has not shown, or when every other rank has gone.
	mourner *session
	loss    error
}

var vigils = sync.Pool{New: func() any { return new(vigil) }}

func (v *vigil) Ready() bool {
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
		} else {
			v.loss = s.everyone.Deserted()
		}
		return v.loss != nil
	}
	return false
}

func (v *vigil) String() string {
	if v.cells.words != nil {
		return fmt.Sprintf("%s, for notifications %d to %d", v.what, v.cells.begin, v.cells.end-1)
	}
	return v.what
}

// keep waits as v describes, and returns the notification found.
func (s *session) keep(description vigil, region *engine.Region, limit *deadline) (found int, err error) {
	v := vigils.Get().(*vigil)
	*v = description
	err = s.outcome(s.lane.Watch(s.ctx, limit.left(), v, region))
	if found = v.found; err == nil {
		err = v.loss
	}
	*v = vigil{}
	vigils.Put(v)
	return found, err
}

// mournerFor is for a wait that any rank could satisfy: it would never end if that rank has died and it has no timeout.
func (s *session) mournerFor(timeout time.Duration) *session {
	if timeout == Block {
		return s
	}
	return nil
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
	killing
	registering
	sending
	updating
	printing
)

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

// cancel ends the chosen requests, and returns them.
func (u *suspended) cancel(chosen func(operation) bool) (ended []engine.Request) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for op, waiting := range u.requests {
		if chosen(op) {
			ended = append(ended, waiting...)
			delete(u.requests, op)
		}
	}
	for _, r := range ended {
		_, _ = r.End()
	}
	u.count.Add(-int32(len(ended)))
	return ended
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
