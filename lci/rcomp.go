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

// An rcompTable is read without its lock. It is in pages, so that numbers which are no longer in use cost nothing much.
type rcompTable struct {
	pages atomic.Pointer[[]atomic.Pointer[rcompPage]]
	mu    sync.Mutex
	last  Rcomp
}

const rcompsPerPage = 256

type rcompPage struct {
	slots [rcompsPerPage]atomic.Pointer[target]
	used  int
}

func (t *rcompTable) find(r Rcomp) *target {
	if pages := t.pages.Load(); pages != nil && int(r/rcompsPerPage) < len(*pages) {
		if page := (*pages)[r/rcompsPerPage].Load(); page != nil {
			return page.slots[r%rcompsPerPage].Load()
		}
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
	pages, i := given(t.pages.Load()), int(r/rcompsPerPage)
	if i >= len(pages) {
		grown := make([]atomic.Pointer[rcompPage], 2*i+1)
		for j := range pages {
			grown[j].Store(pages[j].Load())
		}
		pages = grown
		t.pages.Store(&grown)
	}
	if pages[i].Load() == nil {
		pages[i].Store(new(rcompPage))
	}
	page := pages[i].Load()
	if page.slots[r%rcompsPerPage].Store(with); with != nil {
		page.used++
	} else if page.used--; page.used == 0 {
		pages[i].Store(nil)
	}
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
