package engine

import (
	"context"
	"fmt"
	"time"
)

// A Condition is something that polling can bring about. Ready runs under the lane's lock, on any goroutine: it must
// be quick and may call only what says that it is for this use. String says what is awaited.
type Condition interface {
	Ready() bool
	fmt.Stringer
}

// Watch makes progress until c holds, ctx ends or the timeout passes, and reports whether c holds. It fails if the
// lane closes. If c reads words that peers change with atomics, region is where they lie; otherwise it is nil.
// Whoever makes c true in any other way, outside the lane's polling, calls Recheck.
func (l *Lane) Watch(ctx context.Context, timeout time.Duration, c Condition, region *Region) (bool, error) {
	l.lock()
	defer l.unlock()
	if l.closed != nil {
		return false, l.closed
	}
	return l.watch(ctx, timeout, c, region)
}

func (l *Lane) watch(ctx context.Context, timeout time.Duration, c Condition, region *Region) (bool, error) {
	switch {
	case region != nil && region.freed:
		return false, closedError("region")
	case c.Ready():
		return true, nil
	case l.stopped:
		return false, l.closed
	case timeout == 0:
		l.pollOnce()
		return (region == nil || !region.freed) && c.Ready(), nil
	}
	o := l.newRareOp(opWatch)
	o.phase, o.condition, o.region = watching, c, region
	l.watches.Push(&o.node)
	if !l.await(ctx, o, timeout) {
		l.watches.Remove(&o.node)
		l.recycle(o)
		return false, nil
	}
	err := l.end(o, nil)
	return err == nil, err
}

// Recheck wakes the goroutines in Watch whose conditions now hold.
func (l *Lane) Recheck() {
	l.lock()
	l.checkWatches()
	l.unlock()
}

func (l *Lane) checkWatches() (worked bool) {
	l.checkLocked()
	for n := l.watches.Front(); n != nil; {
		o := n.Value
		n = n.Next()
		if o.condition.Ready() {
			l.watches.Remove(&o.node)
			l.complete(o)
			worked = true
		}
	}
	return worked
}

// until is a Condition for the engine's own rare waits.
type until struct {
	what  string
	ready func() bool
}

func (u *until) Ready() bool    { return u.ready() }
func (u *until) String() string { return u.what }

func (l *Lane) waitUntil(ctx context.Context, what string, ready func() bool) error {
	if l.closed != nil {
		return l.closed
	}
	ok, err := l.watch(ctx, Forever, &until{what, ready}, nil)
	if !ok && err == nil {
		err = ctx.Err()
	}
	return err
}
