package engine

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/list"
)

// An InboxWaiter is a goroutine that serves an inbox until it is rung. One of an inbox's waiters watches the lane
// and the others park, so that an arrival wakes only the goroutine that it is for. Whenever some are parked, another
// is watching, delivering or on its way.
type InboxWaiter struct {
	// What says what is awaited.
	What fmt.Stringer
	// Anyone says that any rank could end the wait, which therefore fails as Inbox.Progress does.
	Anyone bool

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

// Reset readies a for one Ring. With a nil inbox it is for Sleep, and otherwise for Wait.
func (a *InboxWaiter) Reset(in *Inbox) {
	if a.wake == nil {
		a.wake, a.node.Value = make(chan struct{}, 1), a
	}
	a.inbox = in
	a.state.Store(waiterAwake)
}

// Rung reports whether Ring has been called.
func (a *InboxWaiter) Rung() bool { return a.state.Load() == waiterRung }

// Ring ends the wait, from any goroutine that holds no lane's lock. The waiter may be reused from then on.
func (a *InboxWaiter) Ring() {
	in := a.inbox
	switch a.state.Swap(waiterRung) {
	case waiterLeading:
		in.lane.Recheck()
	case waiterParked:
		a.rouse(in)
	}
}

func (a *InboxWaiter) rouse(in *Inbox) {
	if in != nil {
		in.roused.Add(1)
	}
	a.wake <- struct{}{}
}

// Sleep waits to be rung without making progress.
func (a *InboxWaiter) Sleep(ctx context.Context) error {
	if a.state.CompareAndSwap(waiterAwake, waiterParked) && !a.park(ctx) {
		return ctx.Err()
	}
	return nil
}

// park reports whether the waiter was roused, rather than cancelled.
func (a *InboxWaiter) park(ctx context.Context) bool {
	if cancelled := ctx.Done(); cancelled != nil {
		select {
		case <-a.wake:
			return true
		case <-cancelled:
			if a.state.CompareAndSwap(waiterParked, waiterAwake) {
				return false
			}
		}
	}
	<-a.wake
	return true
}

// Wait makes progress and deliveries until the waiter is rung, ctx ends or the lane closes.
func (a *InboxWaiter) Wait(ctx context.Context) (err error) {
	in := a.inbox
	l := in.lane
	l.lock()
	for deliveries := 0; err == nil && !a.Rung(); {
		switch {
		case in.hasWork() && (deliveries < callsPerProgress || ctx.Err() == nil):
			// Whoever comes while the lock is free finds nobody watching, and so relies on nobody.
			alone := in.followers.Empty()
			if in.deliver(); alone && a.Rung() {
				return nil
			}
			deliveries++
			l.lock()
		case l.closed != nil:
			err = l.closed
		case a.Anyone && (len(in.errs) > 0 || l.slowPath && in.obstacle(AnyRank) != nil):
			err = in.complaint()
		case ctx.Err() != nil:
			err = ctx.Err()
		case in.led || in.roused.Load() > 0:
			a.follow(ctx)
		case a.state.CompareAndSwap(waiterAwake, waiterLeading):
			in.led = true
			_, _ = l.watch(ctx, Forever, (*leader)(a), nil) // the next round finds out why it ended
			in.led = false
			a.state.CompareAndSwap(waiterLeading, waiterAwake)
		}
	}
	if first := in.followers.Front(); first != nil && !in.led && in.roused.Load() == 0 {
		first.Value.nudge()
	}
	l.unlock()
	return err
}

func (a *InboxWaiter) follow(ctx context.Context) {
	if !a.state.CompareAndSwap(waiterAwake, waiterParked) {
		return
	}
	in := a.inbox
	in.followers.Push(&a.node)
	in.lane.unlock()
	roused := a.park(ctx)
	in.lane.lock()
	in.followers.Remove(&a.node)
	if roused {
		in.roused.Add(-1)
	}
}

// nudge has a parked waiter look around, unless it is about to anyway.
func (a *InboxWaiter) nudge() {
	if a.state.CompareAndSwap(waiterParked, waiterAwake) {
		a.rouse(a.inbox)
	}
}

func (in *Inbox) rouseAll() {
	for a := range in.followers.All {
		a.nudge()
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
