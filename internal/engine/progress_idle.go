package engine

import (
	"context"
	"time"
)

// A wait calls its context's idle function this often while it polls, and while it sleeps.
const pollingIdleEvery, sleepingIdleEvery = 50 * time.Microsecond, time.Millisecond

type idleKey struct{}

// WithIdle returns a context under which a long wait calls f now and then, on the goroutine that waits and outside the
// lane's lock. It is for a program with another library that moves only when it is called.
func WithIdle(ctx context.Context, f func()) context.Context {
	return context.WithValue(ctx, idleKey{}, f)
}

func idleOf(ctx context.Context) func() {
	f, _ := ctx.Value(idleKey{}).(func())
	return f
}

// An idler paces those calls for a wait that polls.
type idler struct {
	f    func()
	last time.Duration
}

func (i *idler) turn(l *Lane, now time.Duration) {
	if i.f != nil && now-i.last > pollingIdleEvery {
		i.last = now
		l.unlock()
		i.f()
		l.lock()
	}
}
