package lci

import (
	"sync"
	"sync/atomic"
)

// An Rcomp (rcomp_t) names a completion object to other ranks. Zero is none. Numbers are given out in order and never
// reused, so ranks that register alike get the same ones. A rank must have registered one before a message for it is
// delivered.
type Rcomp uint32

// MaxRcomp is the last number that a runtime gives out.
const MaxRcomp Rcomp = 1<<24 - 1

// A target is what a number stands for: a completion object, or one policy of a matching engine.
type target struct {
	comp     Comp
	zeroCopy bool
	matching *MatchingEngine
	policy   MatchingPolicy
}

type rcompTable struct {
	slots atomic.Pointer[[]atomic.Pointer[target]] // read without the lock
	mu    sync.Mutex
	last  Rcomp
}

func (t *rcompTable) find(r Rcomp) *target {
	if slots := t.slots.Load(); slots != nil && int(r) < len(*slots) {
		return (*slots)[r].Load()
	}
	return nil
}

// replace fills an empty slot, or with nil empties a full one.
func (t *rcompTable) replace(r Rcomp, with *target) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch old := t.find(r); {
	case r == 0 || r > t.last:
		return invalid("remote completion %d has not been reserved", r)
	case with != nil && old != nil:
		return invalid("remote completion %d is in use", r)
	case with == nil && old == nil:
		return invalid("remote completion %d is not registered", r)
	}
	slots := given(t.slots.Load())
	if int(r) >= len(slots) {
		grown := make([]atomic.Pointer[target], 2*r)
		for i := range slots {
			grown[i].Store(slots[i].Load())
		}
		slots = grown
		t.slots.Store(&grown)
	}
	slots[r].Store(with)
	return nil
}

// ReserveRcomps (reserve_rcomps) returns the first of n consecutive numbers, for RegisterRcompAt.
func (rt *Runtime) ReserveRcomps(n int) (Rcomp, error) {
	t := &rt.rcomps
	t.mu.Lock()
	defer t.mu.Unlock()
	switch left := int(MaxRcomp - t.last); {
	case rt.freed.Load():
		return 0, freed("runtime")
	case n < 1 || n > left:
		return 0, invalid("cannot reserve %d remote completions, with %d left", n, left)
	}
	t.last += Rcomp(n)
	return t.last - Rcomp(n) + 1, nil
}

var errNoComp = invalid("a remote completion needs a completion object")

// RegisterRcomp (register_rcomp) gives c the next number.
func (rt *Runtime) RegisterRcomp(c Comp) (Rcomp, error) {
	if isNull(c) {
		return 0, errNoComp
	}
	r, err := rt.ReserveRcomps(1)
	if err != nil {
		return 0, err
	}
	return r, rt.RegisterRcompAt(r, c)
}

// RegisterRcompAt (register_rcomp) gives c a number that was reserved.
func (rt *Runtime) RegisterRcompAt(r Rcomp, c Comp) error {
	if isNull(c) {
		return errNoComp
	}
	t := &target{comp: c}
	if described, ok := c.(interface{ Attr() CompAttr }); ok {
		t.zeroCopy = described.Attr().ZeroCopyAM
	}
	return rt.rcomps.replace(r, t)
}

// DeregisterRcomp (deregister_rcomp) clears a number. Messages that still come for it are dropped, and reported by
// Progress.
func (rt *Runtime) DeregisterRcomp(r Rcomp) error {
	if t := rt.rcomps.find(r); t != nil && t.matching != nil {
		return invalid("remote completion %d belongs to a matching engine", r)
	}
	return rt.rcomps.replace(r, nil)
}
