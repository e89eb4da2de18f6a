package engine

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/observe"
)

// An InboxWaiter is a goroutine that serves an inbox until it is rung. One of an inbox's waiters watches the lane
// and the others park, so that an arrival wakes only the goroutine that it is for. Whenever some are parked, another
// is watching, delivering or on its way.
type InboxWaiter struct {
	// What says what is awaited.
	What fmt.Stringer
	// Anyone says that any rank could end the wait, which therefore fails as Inbox.Progress does.
	Anyone bool
	// Kind is what the time counts as.
	Kind observe.Kind

	inbox *Inbox
	state atomic.Uint32
	node  list.Node[InboxWaiter]
	wake  chan struct{}
}

const (
	waiterAwake = iota
	waiterLeading
	waiterParked
	waiterRung
)

// Reset readies the waiter for one Ring. With a nil inbox it is for Sleep, and otherwise for Wait.
func (w *InboxWaiter) Reset(in *Inbox) {
	if w.wake == nil {
		w.wake, w.node.Value = make(chan struct{}, 1), w
	}
	w.inbox = in
	w.state.Store(waiterAwake)
}

// Rung reports whether Ring has been called.
func (w *InboxWaiter) Rung() bool { return w.state.Load() == waiterRung }

// Ring ends the wait, from any goroutine that holds no lane's lock. The waiter may be reused from then on.
func (w *InboxWaiter) Ring() {
	in := w.inbox
	switch w.state.Swap(waiterRung) {
	case waiterLeading:
		in.lane.Recheck()
	case waiterParked:
		w.rouse(in)
	}
}

func (w *InboxWaiter) rouse(in *Inbox) {
	if in != nil {
		in.roused.Add(1)
	}
	w.wake <- struct{}{}
}

// Sleep waits to be rung without making progress.
func (w *InboxWaiter) Sleep(ctx context.Context) error {
	if w.state.CompareAndSwap(waiterAwake, waiterParked) && !w.park(ctx) {
		return ctx.Err()
	}
	return nil
}

// park reports whether the waiter was roused, rather than cancelled.
func (w *InboxWaiter) park(ctx context.Context) bool {
	if cancelled := ctx.Done(); cancelled != nil {
		select {
		case <-w.wake:
			return true
		case <-cancelled:
			if w.state.CompareAndSwap(waiterParked, waiterAwake) {
				return false
			}
		}
	}
	<-w.wake
	return true
}

// Wait makes progress and deliveries until the waiter is rung, ctx ends or the lane closes.
func (w *InboxWaiter) Wait(ctx context.Context) (err error) {
	in := w.inbox
	l := in.lane
	l.lock()
	for deliveries := 0; err == nil && !w.Rung(); {
		switch {
		case in.hasWork() && (deliveries < callsPerProgress || ctx.Err() == nil):
			// Whoever comes while the lock is free finds nobody watching, and so relies on nobody.
			alone := in.followers.Empty()
			if in.deliverAndUnlock(); alone && w.Rung() {
				return nil
			}
			deliveries++
			l.lock()
		case l.closed != nil:
			err = l.closed
		case w.Anyone && (len(in.errs) > 0 || l.slowPath && in.obstacle(AnyRank) != nil):
			err = in.nextError()
		case ctx.Err() != nil:
			err = ctx.Err()
		case in.led || in.roused.Load() > 0:
			w.follow(ctx)
		case w.state.CompareAndSwap(waiterAwake, waiterLeading):
			in.led = true
			_, _ = l.watch(ctx, Forever, (*leader)(w), nil) // the next round finds out why it ended
			in.led = false
			w.state.CompareAndSwap(waiterLeading, waiterAwake)
		}
	}
	if first := in.followers.Front(); first != nil && !in.led && in.roused.Load() == 0 {
		first.Value.nudge()
	}
	l.unlock()
	return err
}

func (w *InboxWaiter) follow(ctx context.Context) {
	if !w.state.CompareAndSwap(waiterAwake, waiterParked) {
		return
	}
	in := w.inbox
	in.followers.Push(&w.node)
	in.lane.unlock()
	roused := w.park(ctx)
	in.lane.lock()
	in.followers.Remove(&w.node)
	if roused {
		in.roused.Add(-1)
	}
}

// nudge has a parked waiter look around, unless it is about to anyway.
func (w *InboxWaiter) nudge() {
	if w.state.CompareAndSwap(waiterParked, waiterAwake) {
		w.rouse(w.inbox)
	}
}

func (in *Inbox) rouseAll() {
	for w := range in.followers.All {
		w.nudge()
	}
}

// leader is the Condition of the waiter that watches.
type leader InboxWaiter

func (v *leader) Ready() bool {
	in := v.inbox
	return in.hasWork() || (*InboxWaiter)(v).Rung() || v.Anyone && len(in.errs) > 0 ||
		in.lane.slowPath && v.Anyone && in.obstacle(AnyRank) != nil
}

func (v *leader) String() string { return v.What.String() }

func (v *leader) CountsAs() observe.Kind { return v.Kind }
