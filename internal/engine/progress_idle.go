package engine

import (
	"context"
	"time"
)

// A wait calls its context's idle function this often while it sleeps.
const sleepingIdleEvery = time.Millisecond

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
