package armcicore

import (
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/collective/mutex"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// CreateMutexes is collective, and makes the one set of mutexes, of which this rank hosts count.
func (rt *Runtime) CreateMutexes(ctx context.Context, count int) error {
	switch {
	case rt.closed.Load():
		return fmt.Errorf("create mutexes: %w", ErrFinalized)
	case count < 0:
		return Invalid("create mutexes: a rank cannot host %d", count)
	case rt.mutexes.Load() != nil:
		return Invalid("create mutexes: the last set has not been destroyed")
	}
	set, err := mutex.New(ctx, rt.world.team, count)
	if err != nil {
		return fmt.Errorf("create mutexes: %w", err)
	}
	if rt.mutexes.Store(set); rt.closed.Load() {
		rt.freeMutexes()
	}
	return nil
}

// DestroyMutexes is collective. The set is gone even if it fails.
func (rt *Runtime) DestroyMutexes(ctx context.Context) error {
	if rt.mutexes.Load() == nil {
		return rt.noMutexes("destroy mutexes")
	}
	defer rt.freeMutexes()
	return rt.world.Barrier(ctx)
}

func (rt *Runtime) freeMutexes() {
	if set := rt.mutexes.Swap(nil); set != nil {
		set.Free()
	}
}

func (rt *Runtime) noMutexes(verb string) error {
	if rt.closed.Load() {
		return fmt.Errorf("%s: %w", verb, ErrFinalized)
	}
	return Invalid("%s: no mutexes have been created", verb)
}

// Mutexes returns the set, or nil. layout.Mutex says how to lock and unlock one that is mapped without the engine.
func (rt *Runtime) Mutexes() *mutex.Set { return rt.mutexes.Load() }

// Lock waits for one of a rank's mutexes.
func (rt *Runtime) Lock(ctx context.Context, index, rank int) error {
	if set := rt.mutexes.Load(); set != nil {
		return set.Lock(ctx, rank, index)
	}
	return rt.noMutexes("lock")
}

// Unlock is AllFence, and then releases one of a rank's mutexes.
func (rt *Runtime) Unlock(ctx context.Context, index, rank int) error {
	if set := rt.mutexes.Load(); set != nil {
		rt.sendHeld(nil, engine.AnyRank)
		return set.Unlock(ctx, rank, index)
	}
	return rt.noMutexes("unlock")
}
