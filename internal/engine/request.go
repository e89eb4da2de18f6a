package engine

import (
	"context"
	"errors"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// A Request is an operation that has been started. The zero Request has succeeded, so starting one answers in
// one of three ways: Finished, Refused, or neither, in which case it must be ended by Wait, End or Then.
type Request struct {
	op  *op
	gen uint32
}

// Status is the outcome of a receive or an atomic.
type Status struct {
	// Rank is the sender's, in the space's group. Size is the message's, even if that was truncated.
	Rank, Size int
	Tag        uint64
	// Value is the word sent beside the message, or an atomic's old value.
	Value uint64
	// Data is the part of the buffer that was filled.
	Data []byte
}

// Forever is a timeout that never ends.
const Forever time.Duration = -1

var (
	// ErrRefused is what Wait says of an operation refused under NoQueue.
	ErrRefused = errors.New("no room now")
	// ErrCancelled is what End says of an operation that it cut short.
	ErrCancelled = errors.New("cancelled")

	errEnded     = closedError("request")
	errWaitTwice = fault.New(fault.ErrInvalid, "another goroutine is waiting for this request")

	refused     = Failed(ErrRefused)
	closedReady = func() chan struct{} { c := make(chan struct{}); close(c); return c }()
)

// Failed returns a request that has ended with err.
func Failed(err error) Request { return Request{op: &op{phase: done, err: err}} }

// Finished reports whether the operation succeeded as it started, and so needs no ending.
func (r Request) Finished() bool { return r.op == nil }

// Refused reports whether the operation did not start because of NoQueue. It needs no ending.
func (r Request) Refused() bool { return r.op == refused.op }

// Err returns the reason why the operation could not start, if that is so. It then needs no ending.
func (r Request) Err() error {
	if r.op != nil && r.op.lane == nil {
		return r.op.err
	}
	return nil
}

func (r Request) settled() bool { return r.op == nil || r.op.lane == nil }

// Wait ends the request when it completes, or cancels it when ctx ends.
func (r Request) Wait(ctx context.Context) (st Status, err error) {
	if r.settled() {
		return st, r.Err()
	}
	l := r.op.lane
	l.lock()
	if r.usable() == nil && r.op.phase == posted {
		l.peekReceive(r.op)
	}
	err = l.wait(ctx, r, &st)
	l.unlock()
	return st, err
}

// Finish is Wait without the status.
func (r Request) Finish(ctx context.Context) error {
	if r.op == nil {
		return nil
	}
	return r.finish(ctx)
}

func (r Request) finish(ctx context.Context) error {
	_, err := r.Wait(ctx)
	return err
}

func (l *Lane) wait(ctx context.Context, r Request, st *Status) error {
	o := r.op
	if err := r.usable(); err != nil {
		return err
	}
	if o.phase != done && !l.await(ctx, o, Forever) {
		l.abort(o, ctx.Err())
	}
	return l.end(o, st)
}

func (r Request) usable() error {
	switch {
	case r.op.gen != r.gen:
		return errEnded
	case r.op.waiter != nil || r.op.completer != nil:
		return errWaitTwice
	}
	return nil
}

func (l *Lane) end(o *op, st *Status) error {
	err := o.err
	if st != nil {
		o.status(st)
	}
	l.recycle(o)
	return err
}

func (o *op) status(st *Status) {
	switch {
	case o.kind == opReceive && o.source >= 0:
		st.Rank, st.Size, st.Tag, st.Value = o.space.group.RankOf(o.source), o.size, o.tag, o.label.word
		st.Data = o.buf[:min(o.size, len(o.buf))]
	case o.kind == opAtomic:
		st.Value = o.value
	}
}

// Await makes progress until the operation completes, ctx ends or the timeout passes, and reports whether it has
// completed. It neither ends nor cancels the request. With a timeout of zero it polls once.
func (r Request) Await(ctx context.Context, timeout time.Duration) bool {
	if r.settled() {
		return true
	}
	o, l := r.op, r.op.lane
	l.lock()
	defer l.unlock()
	switch {
	case o.gen != r.gen || o.phase == done:
		return true
	case timeout == 0 || o.waiter != nil:
		l.pollOnce()
		return o.gen != r.gen || o.phase == done
	}
	return l.await(ctx, o, timeout)
}

// Ready polls once, and reports whether Wait would return at once.
func (r Request) Ready() bool { return r.Await(context.Background(), 0) }

// End ends the request now, cancelling it with ErrCancelled if it has not completed.
func (r Request) End() (st Status, err error) {
	if r.settled() {
		return st, r.Err()
	}
	l := r.op.lane
	l.lock()
	defer l.unlock()
	if err := r.usable(); err != nil {
		return st, err
	}
	l.abort(r.op, ErrCancelled)
	err = l.end(r.op, &st)
	return st, err
}

// Done is closed when the operation completes. Waiting on it never spins, which suits a goroutine that serves
// rare requests beside a computation.
func (r Request) Done() <-chan struct{} {
	if r.settled() {
		return closedReady
	}
	o, l := r.op, r.op.lane
	l.lock()
	defer l.unlock()
	if o.gen != r.gen || o.phase == done {
		return closedReady
	}
	if o.signal == nil {
		o.rare, o.signal = true, make(chan struct{})
		l.selecting++
		l.rest()
	}
	return o.signal
}

// A Completer is told how an operation ended.
type Completer interface {
	Complete(st Status, err error)
}

// Then hands the request over to c, which is called once, outside the engine's locks: here if the operation never
// was in flight, and otherwise from Lane.Progress.
func (r Request) Then(c Completer) {
	if r.settled() {
		c.Complete(Status{}, r.Err())
		return
	}
	o, l := r.op, r.op.lane
	l.lock()
	if err := r.usable(); err != nil {
		l.unlock()
		c.Complete(Status{}, err)
		return
	}
	o.rare, o.completer = true, c
	if o.phase == done {
		l.finished.Push(&o.node)
		l.unsettled = true
	}
	l.unlock()
}

// Interrupt cuts short a request that was handed over by Then. Its completer is told of cause, or of success if the
// operation had gone too far.
func (r Request) Interrupt(cause error) {
	if r.settled() {
		return
	}
	l := r.op.lane
	l.lock()
	defer l.unlock()
	if r.op.gen == r.gen {
		l.abort(r.op, cause)
	}
}

// Over reports whether the operation has completed or been ended. It is for use in Condition.Ready only, where it lets
// any number of goroutines wait for one request while another may end it. Whoever does so early calls Lane.Recheck.
func (r Request) Over() bool { return r.settled() || r.op.gen != r.gen || r.op.phase == done }

// Forget lets a send go on with nobody to end it or to hear how it went. Its data must never change.
func (r Request) Forget() {
	if !r.settled() {
		l := r.op.lane
		l.lock()
		r.forget()
		l.unlock()
	}
}

func (r Request) forget() {
	switch o := r.op; {
	case r.settled():
	case o.gen != r.gen:
	case o.phase == done:
		o.lane.recycle(o)
	default:
		o.rare, o.orphan = true, true
	}
}
