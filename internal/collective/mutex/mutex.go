// Package mutex has first-come locks that lie in the memory of a group's members, and need nothing of their hosts but
// atomics. A mutex is held by a rank, so any of its goroutines may unlock it.
//
// One word names the holder, and each step of the protocol is one atomic, so whoever reads that word after a death
// can tell what became of the mutex. A dead waiter loses its turn. A dead holder may have left the guarded data half
// written, so Lock fails from then on, naming it.
package mutex

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// A Set is some mutexes on each member of a group.
type Set struct {
	// State holds the mutexes, layout.MutexSize apart.
	State *engine.Window

	group *engine.Group
	// bells has a counter for each member, raised when it is offered a mutex. It is a window of its own because every
	// atomic on a region wakes those who watch it.
	bells *engine.Window
	turns sync.Map // by mutex, a channel that admits one of this rank's goroutines to its one ticket
}

// New is collective, and makes a set of which this member hosts count, which must not be negative.
func New(ctx context.Context, t *collective.Team, count int) (_ *Set, err error) {
	s := &Set{group: t.Group()}
	size := layout.MutexSize(s.group.Size())
	if s.State, err = t.Alloc(ctx, dtype.Opaque(size), min(count, math.MaxInt/size)*size); err != nil {
		return nil, err
	}
	if s.bells, err = t.Alloc(ctx, dtype.Opaque(size), wordSize); err != nil {
		s.State.Free()
		return nil, err
	}
	return s, nil
}

// Free ends this rank's use of the mutexes, and its waits for them.
func (s *Set) Free() {
	s.State.Free()
	s.bells.Free()
	s.group.Lane().Recheck()
}

// A mutex has four fields at most, so that the compiler keeps it in registers.
type mutex struct {
	set         *Set
	host        *engine.Remote
	rank, start int
}

func (s *Set) find(host, index int) (mutex, error) {
	if uint(host) >= uint(s.group.Size()) {
		return mutex{}, fault.New(fault.ErrInvalid, "the group has ranks 0 to %d", s.group.Size()-1)
	}
	part, size := &s.State.Parts()[host], layout.MutexSize(s.group.Size())
	if uint(index) >= uint(part.Size()) || index*size >= part.Size() {
		return mutex{}, fault.New(fault.ErrInvalid, "that rank has %d mutexes", part.Size()/size)
	}
	return mutex{s, part, host, index * size}, nil
}

// me is this rank as the state word names it.
func (m mutex) me() uint64 { return uint64(m.set.group.Rank() + 1) }

// Lock waits for one of a member's mutexes. If it fails, this rank neither holds the mutex nor waits for it.
func (s *Set) Lock(ctx context.Context, host, index int) error {
	m, err := s.find(host, index)
	if err == nil {
		err = m.lock(ctx)
	}
	if err != nil {
		return fmt.Errorf("lock mutex %d of rank %d: %w", index, host, err)
	}
	return nil
}

// TryLock is Lock, unless some rank holds the mutex.
func (s *Set) TryLock(ctx context.Context, host, index int) (locked bool, err error) {
	if m, err := s.find(host, index); err == nil {
		state, err := m.load(0)
		if holder := int(state&layout.MutexHolder) - 1; err == nil && uint(holder) < uint(s.group.Size()) && s.group.Ending(holder) == nil {
			return false, nil
		}
	}
	err = s.Lock(ctx, host, index)
	return err == nil, err
}

// Unlock releases a mutex once this rank's writes on the lane have landed. If ctx is cancelled, or its deadline is
// long past, that goes on without the caller.
func (s *Set) Unlock(ctx context.Context, host, index int) error {
	m, err := s.find(host, index)
	if err == nil {
		err = m.unlock(ctx)
	}
	if err != nil {
		return fmt.Errorf("unlock mutex %d of rank %d: %w", index, host, err)
	}
	return nil
}

func (m mutex) lock(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	state, r := m.host.Atomic(engine.CompareSwap64, m.start, m.me(), 0, 0)
	if !r.Finished() {
		if !r.Await(ctx, engine.Forever) {
			go m.undoLock(r)
			return ctx.Err()
		}
		st, err := r.End()
		if err != nil {
			return err
		}
		state = st.Value
	}
	if state == 0 {
		return nil
	}
	return m.queue(ctx)
}

func (m mutex) undoLock(r engine.Request) {
	if state, err := outcome(0, r); err == nil && state == 0 {
		m.unlockUnseen()
	}
}

// unlockUnseen is unlock with nobody to tell. What makes it fail is the end of the host or of this rank, which the
// waiters hear of by themselves.
func (m mutex) unlockUnseen() { _ = m.unlock(context.Background()) }

func (m mutex) unlock(ctx context.Context) error {
	flushErr := m.set.group.Lane().FlushLive(ctx)
	if flushErr != nil && ctx.Err() != nil {
		return linger(ctx, func() error { return m.unlock(context.Background()) })
	}
	state, r := m.host.Atomic(engine.CompareSwap64, m.start, 0, m.me(), 0)
	if !r.Finished() && !r.Await(ctx, engine.Forever) {
		return m.lingerOver(ctx, r, flushErr)
	}
	return m.released(ctx, state, r, flushErr)
}

// lingerOver is apart from unlock, whose variables its closure would move to the heap.
func (m mutex) lingerOver(ctx context.Context, r engine.Request, flushErr error) error {
	return linger(ctx, func() error { return m.released(context.Background(), 0, r, flushErr) })
}

// released acts on the answer to an attempt to free the mutex.
func (m mutex) released(ctx context.Context, old uint64, r engine.Request, flushErr error) error {
	state, err := outcome(old, r)
	switch {
	case err != nil:
		return err
	case state == m.me():
	case !m.heldHere(state):
		return fault.New(fault.ErrInvalid, "this rank does not hold it")
	case ctx.Done() == nil || m.direct():
		err = m.pass(state)
	default:
		err = linger(ctx, func() error { return m.pass(state) })
	}
	if err == nil && !errors.Is(flushErr, fault.ErrRankFailed) {
		return flushErr
	}
	return err
}

// grace is how long an unlock outlasts its deadline, so that its caller seldom has to wonder whether to repeat it.
const grace = time.Second

// linger runs the rest of an unlock, which goes on even if the caller cannot wait for it.
func linger(ctx context.Context, rest func() error) error {
	result := make(chan error, 1)
	go func() { result <- rest() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		select {
		case err := <-result:
			return err
		case <-time.After(grace):
		}
	}
	return ctx.Err()
}

func (m mutex) heldHere(state uint64) bool {
	return state&(layout.MutexHolder|layout.MutexOffered) == m.me()
}

// outcome waits for the old value of an atomic.
func outcome(old uint64, r engine.Request) (uint64, error) {
	if r.Finished() {
		return old, nil
	}
	st, err := r.Wait(context.Background())
	return st.Value, err
}

// step runs some exchanges with the host, which must not be cut short. If ctx ends first they go on without the
// caller, and then abandoned gets their result.
func (m mutex) step(ctx context.Context, run func() (bool, error), abandoned func(bool)) (bool, error) {
	if ctx.Done() == nil || m.direct() {
		return run()
	}
	type result struct {
		held bool
		err  error
	}
	results := make(chan result)
	go func() {
		held, err := run()
		select {
		case results <- result{held, err}:
		case <-ctx.Done():
			abandoned(held)
		}
	}()
	select {
	case r := <-results:
		return r.held, r.err
	case <-ctx.Done():
		return false, abandonedError{ctx.Err()}
	}
}

func (m mutex) direct() bool { return m.host.Mapped() != nil && !m.host.Unsettled() }

// An abandonedError is the context's, from a step that is still running.
type abandonedError struct{ error }

func (e abandonedError) Unwrap() error { return e.error }
