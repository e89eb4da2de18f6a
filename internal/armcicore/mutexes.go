package armcicore

import (
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/collective/mutex"
)

// Mutexes are some mutexes on each member of a group.
type Mutexes struct {
	*mutex.Set
	group *Group
}

// NewMutexes is collective, and makes a set of which this member hosts count.
func (g *Group) NewMutexes(ctx context.Context, count int) (*Mutexes, error) {
	if err := g.usable("create mutexes"); err != nil {
		return nil, err
	}
	if count < 0 {
		return nil, Invalid("create mutexes: a rank cannot host %d", count)
	}
	set, err := mutex.New(ctx, g.team, count)
	if err != nil {
		return nil, fmt.Errorf("create mutexes: %w", err)
	}
	rt, m := g.rt, &Mutexes{set, g}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if rt.closed.Load() {
		set.Free()
		return nil, fmt.Errorf("create mutexes: %w", ErrFinalized)
	}
	rt.mutexSets[m] = struct{}{}
	return m, nil
}

// Destroy is collective. The set is gone even if it fails.
func (m *Mutexes) Destroy(ctx context.Context) error {
	err := m.group.Barrier(ctx)
	m.Free()
	rt := m.group.rt
	rt.mu.Lock()
	defer rt.mu.Unlock()
	delete(rt.mutexSets, m)
	return err
}

// Host returns the number by which the set knows a rank. It sends what aggregate handles hold, for the call that follows.
func (m *Mutexes) Host(rank int) (int, error) {
	m.group.rt.sendHeld()
	return m.group.member("the mutex's host", rank)
}

// CreateMutexes is NewMutexes for the runtime's one set, which spans the world.
func (rt *Runtime) CreateMutexes(ctx context.Context, count int) error {
	if rt.Mutexes() != nil {
		return Invalid("create mutexes: the last set has not been destroyed")
	}
	m, err := rt.world.NewMutexes(ctx, count)
	rt.mutexes.Store(m)
	return err
}

// DestroyMutexes is Destroy for that set.
func (rt *Runtime) DestroyMutexes(ctx context.Context) error {
	m := rt.Mutexes()
	if m == nil {
		return rt.noMutexes("destroy mutexes")
	}
	defer rt.mutexes.Store(nil)
	return m.Destroy(ctx)
}

func (rt *Runtime) noMutexes(verb string) error {
	if rt.closed.Load() {
		return fmt.Errorf("%s: %w", verb, ErrFinalized)
	}
	return Invalid("%s: no mutexes have been created", verb)
}

// Mutexes returns that set, or nil. layout.Mutex says how to lock and unlock one that is mapped without the engine.
func (rt *Runtime) Mutexes() *Mutexes {
	if rt.closed.Load() {
		return nil
	}
	return rt.mutexes.Load()
}

// Lock waits for one of a rank's mutexes.
func (rt *Runtime) Lock(ctx context.Context, index, rank int) error {
	if m := rt.Mutexes(); m != nil {
		rt.sendHeld()
		return m.Lock(ctx, rank, index)
	}
	return rt.noMutexes("lock")
}

// Unlock is AllFence, and then releases one of a rank's mutexes.
func (rt *Runtime) Unlock(ctx context.Context, index, rank int) error {
	if m := rt.Mutexes(); m != nil {
		rt.sendHeld()
		return inDoubt(ctx, m.Unlock(ctx, rank, index))
	}
	return rt.noMutexes("unlock")
}
