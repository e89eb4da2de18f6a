package engine

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/list"
)

// An Attendant is a goroutine that serves an inbox until it is rung. One of an inbox's attendants watches the lane
// and the others park, so that an arrival wakes only the goroutine that it is for. Whenever some are parked, another
// is watching, delivering or on its way.
type Attendant struct {
	// What says what is awaited.
	What fmt.Stringer
	// Anyone says that any rank could end the wait, which therefore fails as Inbox.Progress does.
	Anyone bool

	inbox *Inbox
	state atomic.Uint32
	node  list.Node[Attendant]
	wake  chan struct{}
}

const (
	attendantAwake = iota
	attendantWatching
	attendantParked
	attendantRung
)

// Reset readies a for one Ring. With a nil inbox it is for Sleep, and otherwise for Attend.
func (a *Attendant) Reset(in *Inbox) {
	if a.wake == nil {
		a.wake, a.node.Value = make(chan struct{}, 1), a
	}
	a.inbox = in
	a.state.Store(attendantAwake)
}

// Rung reports whether Ring has been called.
func (a *Attendant) Rung() bool { return a.state.Load() == attendantRung }

// Ring ends the wait, from any goroutine that holds no lane's lock. The attendant may be reused from then on.
func (a *Attendant) Ring() {
	in := a.inbox
	switch a.state.Swap(attendantRung) {
	case attendantWatching:
		in.lane.Recheck()
	case attendantParked:
		a.rouse(in)
	}
}

func (a *Attendant) rouse(in *Inbox) {
	if in != nil {
		in.roused.Add(1)
	}
	a.wake <- struct{}{}
}

// Sleep waits to be rung without making progress.
func (a *Attendant) Sleep(ctx context.Context) error {
	if a.state.CompareAndSwap(attendantAwake, attendantParked) && !a.park(ctx) {
		return ctx.Err()
	}
	return nil
}

// park reports whether the attendant was roused, rather than cancelled.
func (a *Attendant) park(ctx context.Context) bool {
	if cancelled := ctx.Done(); cancelled != nil {
		select {
		case <-a.wake:
			return true
		case <-cancelled:
			if a.state.CompareAndSwap(attendantParked, attendantAwake) {
				return false
			}
		}
	}
	<-a.wake
	return true
}

// Attend makes progress and deliveries until the attendant is rung, ctx ends or the lane closes.
func (a *Attendant) Attend(ctx context.Context) (err error) {
	in := a.inbox
	l := in.lane
	l.lock()
	for deliveries := 0; err == nil && !a.Rung(); {
		switch {
		case in.hasWork() && (deliveries < callsPerProgress || ctx.Err() == nil):
			// Whoever comes while the lock is free finds nobody watching, and so relies on nobody.
			alone := in.standby.Empty()
			if in.deliver(); alone && a.Rung() {
				return nil
			}
			deliveries++
			l.lock()
		case l.closed != nil:
			err = l.closed
		case a.Anyone && (len(in.errs) > 0 || l.troubled && in.obstacle(AnyRank) != nil):
			err = in.complaint()
		case ctx.Err() != nil:
			err = ctx.Err()
		case in.led || in.roused.Load() > 0:
			a.standBy(ctx)
		case a.state.CompareAndSwap(attendantAwake, attendantWatching):
			in.led = true
			_, _ = l.watch(ctx, Forever, (*vigil)(a), nil) // the next round finds out why it ended
			in.led = false
			a.state.CompareAndSwap(attendantWatching, attendantAwake)
		}
	}
	if first := in.standby.Front(); first != nil && !in.led && in.roused.Load() == 0 {
		first.Value.nudge()
	}
	l.unlock()
	return err
}

func (a *Attendant) standBy(ctx context.Context) {
	if !a.state.CompareAndSwap(attendantAwake, attendantParked) {
		return
	}
	in := a.inbox
	in.standby.Push(&a.node)
	in.lane.unlock()
	roused := a.park(ctx)
	in.lane.lock()
	in.standby.Remove(&a.node)
	if roused {
		in.roused.Add(-1)
	}
}

// nudge has a parked attendant look around, unless it is about to anyway.
func (a *Attendant) nudge() {
	if a.state.CompareAndSwap(attendantParked, attendantAwake) {
		a.rouse(a.inbox)
	}
}

func (in *Inbox) rouseAll() {
	for a := range in.standby.All {
		a.nudge()
	}
}

// vigil is the Condition of the attendant that watches.
type vigil Attendant

func (v *vigil) Ready() bool {
	in := v.inbox
	return in.hasWork() || (*Attendant)(v).Rung() || v.Anyone && len(in.errs) > 0 ||
		in.lane.troubled && v.Anyone && in.obstacle(AnyRank) != nil
}

func (v *vigil) String() string { return v.What.String() }
