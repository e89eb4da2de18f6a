package armcicore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/yonder-hpc/yonder/internal/engine"
)

// Cancelling a context abandons a call. A deadline only interrupts it: the call can be repeated, with nothing lost or
// doubled. This file has what that takes for collectives, and for operations that cannot be taken back.

// ErrInDoubt marks the error of an operation that may yet take effect.
var ErrInDoubt = errors.New("it may yet take effect")

// grace is how long an accumulate or atomic outlasts its deadline. They need nothing of the target's program.
const grace = time.Second

func timedOut(ctx context.Context) bool { return errors.Is(ctx.Err(), context.DeadlineExceeded) }

func inDoubt(ctx context.Context, err error) error {
	if err != nil && errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%w: %w", err, ErrInDoubt)
	}
	return err
}

// Settle is Request.Wait for an operation that must not be repeated if it has taken effect.
func Settle(ctx context.Context, r engine.Request) (engine.Status, error) {
	if ctx.Done() != nil && !r.Await(ctx, engine.Forever) && timedOut(ctx) {
		r.Await(context.Background(), grace)
	}
	st, err := r.Wait(ctx)
	return st, inDoubt(ctx, err)
}

// settle is Settle for the transfers of a blocking call, which lets go of their buffers whatever happens.
func (h *Handle) settle(ctx context.Context) error {
	err := h.Wait(ctx)
	if h.Idle() {
		return inDoubt(ctx, err)
	}
	patient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer time.AfterFunc(grace, cancel).Stop()
	if last := h.Wait(patient); !errors.Is(last, context.Canceled) {
		return last
	}
	return inDoubt(ctx, err)
}

// A lateCall is a collective that runs on a goroutine of its own, so that it can outlast its caller's deadline.
type lateCall struct {
	name   string
	input  uint64
	cancel context.CancelFunc
	done   chan struct{}
	result any
	err    error
}

// Timed reports whether a collective on g, which may be nil, must go through Resume.
func (g *Group) Timed(ctx context.Context) bool {
	_, timed := ctx.Deadline()
	return g != nil && (timed || g.late.Load() != nil)
}

// Resume runs a collective, which goes on if ctx's deadline passes. The group's next call takes it up if that has the
// same name, and otherwise waits for it and drops its result. So run must touch none of the caller's memory.
func Resume[T any](ctx context.Context, g *Group, name string, run func(context.Context) (T, error)) (T, error) {
	return ResumeWith(ctx, g, name, 0, run)
}

// ResumeWith is Resume for a call that is the same only if the hash of its input is too.
func ResumeWith[T any](ctx context.Context, g *Group, name string, input uint64, run func(context.Context) (T, error)) (result T, err error) {
	if !g.Timed(ctx) {
		return run(ctx)
	}
	if !g.resuming.TryLock() {
		return result, Invalid("%s: another goroutine is in a collective on this group", name)
	}
	defer g.resuming.Unlock()
	for {
		c := g.late.Load()
		if c == nil {
			detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
			c = &lateCall{name: name, input: input, cancel: cancel, done: make(chan struct{})}
			g.late.Store(c)
			go func() {
				defer close(c.done)
				defer cancel()
				c.result, c.err = run(detached)
			}()
		}
		if !c.await(ctx) {
			return result, fmt.Errorf("%s: %w", name, ctx.Err())
		}
		g.late.Store(nil)
		if result, same := c.result.(T); same && c.name == name && c.input == input {
			return result, c.err
		}
	}
}

// Do is Resume for a collective with no result.
func (g *Group) Do(ctx context.Context, name string, run func(context.Context) error) error {
	_, err := Resume(ctx, g, name, func(ctx context.Context) (struct{}, error) { return struct{}{}, run(ctx) })
	return err
}

func (c *lateCall) await(ctx context.Context) (done bool) {
	select {
	case <-c.done:
	case <-ctx.Done():
		if !timedOut(ctx) {
			c.cancel()
			<-c.done
		}
	}
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}
