package engine

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"
)

// awaitSimulated is await for an engine that has a Config.Suspend. It leaves all polling to Lane.BackgroundTurn.
func (l *Lane) awaitSimulated(ctx context.Context, o *op, timeout time.Duration) bool {
	e := l.engine
	deadline := Forever
	if timeout >= 0 {
		deadline = e.now() + timeout
	}
	if l.observer != nil {
		defer l.observer.endWait(o, l.observer.beginWait(o))
	}
	if o.kind == opWatch && o.region != nil {
		defer o.region.watch()()
	}
	l.rest()
	l.unlock()
	e.cfg.Suspend(Suspension{ctx, o, deadline})
	l.lock()
	return o.phase == done
}

// A Suspension is a blocking call that a simulation holds up.
type Suspension struct {
	ctx context.Context
	op  *op
	// Deadline is by Config.Clock, or Forever.
	Deadline time.Duration
}

// Over reports whether the call should go on.
func (s Suspension) Over() bool {
	return s.op.phase == done || s.ctx.Err() != nil || s.Deadline != Forever && s.op.lane.engine.now() >= s.Deadline
}

// String says what the call waits for.
func (s Suspension) String() string { return s.op.describe() }

// Kicked reports, once, that the lane's background goroutine would have been woken, and so that BackgroundTurn is due.
func (l *Lane) Kicked() bool {
	select {
	case <-l.kicks:
		return true
	default:
		return false
	}
}

// inOrder ranges over a map by ascending key, so that a simulation can be replayed. The loop may delete any entry.
func inOrder[K cmp.Ordered, V any](m map[K]V) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		if len(m) == 0 {
			return
		}
		for _, k := range slices.Sorted(maps.Keys(m)) {
			if v, ok := m[k]; ok && !yield(k, v) {
				return
			}
		}
	}
}
