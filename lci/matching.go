package lci

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/match"
)

// A MatchingPolicy says what a send and a receive must agree on, besides the engine and the policy itself.
type MatchingPolicy uint8

// The policies.
const (
	MatchRankTag MatchingPolicy = iota
	MatchRankOnly
	MatchTagOnly
	MatchNone
	policies = 4
)

func (p MatchingPolicy) usesRank() bool { return p <= MatchRankOnly }

// key leaves out what the policy ignores. No key has a wildcard, so matching is by equality.
func (p MatchingPolicy) key(rank int, tag uint64) (k match.Key) {
	if p.usesRank() {
		k.Source = rank
	}
	if p == MatchRankTag || p == MatchTagOnly {
		k.Tag = tag
	}
	return k
}

// A MatchingEngine (matching_engine_t) pairs sends with receives, whatever devices they use. It pairs with the engine
// that each other rank made at the same place in its order of remote completions.
type MatchingEngine struct {
	rt    *Runtime
	attr  MatchingEngineAttr
	first Rcomp // of one for each policy
	freed atomic.Bool
	// A queue's index may look at an entry that has left it, so one is reused only under the same lock.
	spareReceives, spareMessages sync.Pool

	mu       sync.Mutex // taken after a lane's lock, never before
	receives [policies]match.Queue[receive]
	messages [policies]match.Queue[unexpected]
	waiting  uint32 // receives and messages under MatchRankTag; read without the lock
	inserted [2]match.Queue[insertion]
}

// An unexpected message is still the lane's, and its sender's credit stays spent, which bounds how many there are.
type unexpected struct {
	entry   match.Entry[unexpected]
	message *engine.Message
	device  *Device
}

// AllocMatchingEngine (alloc_matching_engine) makes a matching engine, which takes four numbers for remote completions.
func (rt *Runtime) AllocMatchingEngine(attr *MatchingEngineAttr) (*MatchingEngine, error) {
	first, err := rt.ReserveRcomps(policies)
	if err != nil {
		return nil, err
	}
	e := &MatchingEngine{rt: rt, attr: given(attr), first: first}
	rt.mu.Lock()
	rt.engines[e] = true
	rt.mu.Unlock()
	for p := range MatchingPolicy(policies) {
		if err := rt.rcomps.replace(first+Rcomp(p), &target{matching: e, policy: p}); err != nil {
			return nil, err
		}
	}
	return e, nil
}

// Free (free_matching_engine) frees the engine. Its receives complete with ErrClosed, and its messages are dropped.
func (e *MatchingEngine) Free() error {
	if e.freed.Swap(true) {
		return errEngineFreed
	}
	for p := range Rcomp(policies) {
		_ = e.rt.rcomps.replace(e.first+p, nil) // they are the engine's alone
	}
	e.rt.mu.Lock()
	delete(e.rt.engines, e)
	e.rt.mu.Unlock()
	e.dropMessages(nil)
	for _, r := range e.takeReceives(func(*receive) bool { return true }) {
		r.fail(errEngineFreed)
	}
	return nil
}

var errEngineFreed = freed("matching engine")

// Attr returns the attributes in force.
func (e *MatchingEngine) Attr() MatchingEngineAttr { return e.attr }

func (rt *Runtime) engineFor(e *MatchingEngine) (*MatchingEngine, error) {
	switch e = cmp.Or(e, rt.matching); {
	case e == nil:
		return nil, invalid("no matching engine was named, and the runtime has no default one")
	case e.rt != rt:
		return nil, invalid("the matching engine belongs to another runtime")
	case e.freed.Load():
		return nil, errEngineFreed
	}
	return e, nil
}

// unlock is for whoever may have changed the queues.
func (e *MatchingEngine) unlock() {
	cpu.Publish32(&e.waiting, uint32(e.receives[MatchRankTag].Len()+e.messages[MatchRankTag].Len()))
	e.mu.Unlock()
}

// arrive returns the oldest receive for a message, or keeps the message. It reports false if the engine has been freed.
func (e *MatchingEngine) arrive(d *Device, m *engine.Message, policy MatchingPolicy, key match.Key) (r *receive, ok bool) {
	e.mu.Lock()
	if r = e.receives[policy].FindReceive(key); r != nil {
		e.receives[policy].Remove(&r.entry)
		r.via = d
	} else if e.freed.Load() {
		e.mu.Unlock()
		return nil, false
	} else {
		e.keep(d, m, policy, key)
	}
	e.unlock()
	return r, true
}

func (e *MatchingEngine) keep(d *Device, m *engine.Message, policy MatchingPolicy, key match.Key) {
	u, ok := e.spareMessages.Get().(*unexpected)
	if !ok {
		u = new(unexpected)
		u.entry.Init(u)
	}
	u.entry.Key, u.message, u.device = key, m, d
	e.messages[policy].Push(&u.entry)
}

// expect returns the oldest message for a receive, or else keeps the receive unless it is hopeless.
func (e *MatchingEngine) expect(r *receive, hopeless error) (m *engine.Message, err error) {
	e.mu.Lock()
	if u := e.messages[r.policy].FindMessage(r.entry.Key); u != nil {
		e.messages[r.policy].Remove(&u.entry)
		m, r.via = u.message, u.device
		u.message, u.device = nil, nil
		e.spareMessages.Put(u)
	} else if e.freed.Load() {
		err = errEngineFreed
	} else if err = hopeless; err == nil {
		e.receives[r.policy].Push(&r.entry)
	}
	e.unlock()
	return m, err
}

func (e *MatchingEngine) takeReceives(wanted func(*receive) bool) (taken []*receive) {
	e.mu.Lock()
	defer e.unlock()
	for p := range e.receives {
		for r := range e.receives[p].All {
			if wanted(r) {
				e.receives[p].Remove(&r.entry)
				taken = append(taken, r)
			}
		}
	}
	return taken
}

// failHopeless ends the receives posted on a device whose source, a rank or AnySource, has an error.
func (e *MatchingEngine) failHopeless(d *Device, hopeless map[int]error) {
	for _, r := range e.takeReceives(func(r *receive) bool { return r.device == d && hopeless[r.source()] != nil }) {
		r.fail(hopeless[r.source()])
	}
}

// dropMessages drops those that came by a device, or with nil all of them.
func (e *MatchingEngine) dropMessages(d *Device) {
	var dropped []*engine.Message
	e.mu.Lock()
	for p := range e.messages {
		for u := range e.messages[p].All {
			if d == nil || u.device == d {
				e.messages[p].Remove(&u.entry)
				dropped = append(dropped, u.message)
			}
		}
	}
	e.unlock()
	for _, m := range dropped {
		m.Release()
	}
}

// An EntryType is a side of a direct insert.
type EntryType uint8

// The sides.
const (
	EntrySend EntryType = iota
	EntryRecv
)

type insertion struct {
	entry match.Entry[insertion]
	value any
}

// Insert (matching_engine_insert) removes and returns the oldest value of the other side with this key, or else stores
// value and returns nil. Inserted values never meet posted sends and receives.
func (e *MatchingEngine) Insert(key uint64, value any, side EntryType) (any, error) {
	switch {
	case value == nil || side > EntryRecv:
		return nil, invalid("an insert needs a value, and EntrySend or EntryRecv")
	case e.freed.Load():
		return nil, errEngineFreed
	}
	halves := match.Key{Source: int(key >> 32), Tag: uint64(uint32(key))} // so that no key is a wildcard
	e.mu.Lock()
	defer e.mu.Unlock()
	if other := e.inserted[1-side].FindMessage(halves); other != nil {
		e.inserted[1-side].Remove(&other.entry)
		return other.value, nil
	}
	in := &insertion{value: value}
	in.entry.Init(in)
	in.entry.Key = halves
	e.inserted[side].Push(&in.entry)
	return nil, nil
}
