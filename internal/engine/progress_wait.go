package engine

import (
	"context"
	"runtime"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

// waiting is how a lane's goroutines share the polling. One polls; the others park and hold no thread.
type waiting struct {
	polling bool

	poller waiter // marks the op of the goroutine that polls
	// standby parked lately and will poll in their turn. sleepers have waited long, and rely on the background.
	standby, sleepers list.List[waiter]
	roused            int // woken, and not yet running
	selecting         int // requests that someone may be waiting for through Done
	pace
}

type waiter struct {
	node  list.Node[waiter]
	queue *list.List[waiter] // nil unless parked
	op    *op
	wake  chan struct{}
	timer *time.Timer
	tired bool
	since time.Duration
	stack []uintptr
}

// A timeLimit turns a timeout into a deadline on first use, so that short waits never read the clock.
type timeLimit struct {
	timeout, deadline time.Duration
}

func (t *timeLimit) left(now time.Duration) time.Duration {
	if t.deadline == 0 {
		t.deadline = now + min(t.timeout, 1<<62)
	}
	return t.deadline - now
}

func (t *timeLimit) over(ctx context.Context, now time.Duration) bool {
	return ctx.Err() != nil || t.timeout >= 0 && t.left(now) <= 0
}

// await waits until o completes, ctx ends or the timeout passes, and reports whether o has completed. It releases the
// lock meanwhile.
func (l *Lane) await(ctx context.Context, o *op, timeout time.Duration) bool {
	if l.engine.cfg.Suspend != nil {
		return l.awaitSimulated(ctx, o, timeout)
	}
	if l.observer != nil {
		defer l.observer.endWait(o, l.observer.beginWait(o))
	}
	limit := timeLimit{timeout: timeout}
	tired := false
	if !l.polling {
		tired = l.pollFor(ctx, o, &limit)
	}
	if o.phase != done && !limit.over(ctx, cpu.Now()) {
		l.awaitParked(ctx, o, &limit, tired)
	}
	if !l.standby.Empty() {
		l.handOver()
	}
	return o.phase == done
}

// handOver finds a poller for those on standby, unless one is on its way.
func (l *Lane) handOver() {
	if !l.polling && l.roused == 0 && !l.standby.Empty() {
		l.wake(l.standby.Front().Value)
	}
}

func (l *Lane) awaitParked(ctx context.Context, o *op, limit *timeLimit, tired bool) {
	w := take(&l.freeWaiters)
	if w == nil {
		w = &waiter{wake: make(chan struct{}, 1)}
		w.node.Value = w
	}
	w.op, w.tired, w.stack = o, tired, w.stack[:0]
	for {
		o.waiter = w
		l.park(ctx, w, limit)
		o.waiter = nil
		if o.phase == done || limit.over(ctx, cpu.Now()) {
			break
		}
		if !w.tired && !l.polling {
			if w.tired = l.pollFor(ctx, o, limit); !w.tired && (o.phase == done || limit.over(ctx, cpu.Now())) {
				break
			}
		}
	}
	if len(w.stack) > 0 && o.phase == done {
		l.learn(cpu.Now() - w.since)
	}
	w.op = nil
	give(&l.freeWaiters, w)
}

// rest leaves the lane to the background goroutine, which arms the ports.
func (l *Lane) rest() {
	if l.stopDozing(); l.polling {
		return
	}
	for w := range l.standby.All {
		w.tired = true
		l.wake(w)
	}
	l.resting = true
	l.kick()
}

func (l *Lane) wake(w *waiter) {
	if w.queue != nil {
		w.queue.Remove(&w.node)
		w.queue = nil
		l.roused++
		w.wake <- struct{}{}
	}
}

func (l *Lane) park(ctx context.Context, w *waiter, limit *timeLimit) {
	w.queue = &l.standby
	if w.tired {
		w.queue = &l.sleepers
		w.noteCaller()
	}
	w.queue.Push(&w.node)
	if w.tired {
		l.handOver()
		if r := w.op.region; r != nil && w.op.kind == opWatch {
			// Writers look for watchers after they write, so look at the words once more after signing in.
			defer r.watch()()
			l.checkWatches()
		}
	}
	var expired <-chan time.Time
	idle := idleOf(ctx)
	switch {
	case idle != nil:
		expired = w.alarm(sleepingIdleEvery)
	case limit.timeout >= 0:
		expired = w.alarm(limit.left(cpu.Now()))
	}

	if l.unlock(); idle != nil {
		idle()
	}
	woken := true
	if cancelled := ctx.Done(); cancelled == nil && expired == nil {
		<-w.wake
	} else {
		select {
		case <-w.wake:
		case <-cancelled:
			woken = false
		case <-expired:
			woken = false
		}
	}
	l.lock()

	if expired != nil {
		w.timer.Stop()
	}
	if w.queue != nil {
		w.queue.Remove(&w.node)
		w.queue = nil
		return
	}
	l.roused--
	if !woken {
		<-w.wake
	}
}

func (w *waiter) alarm(d time.Duration) <-chan time.Time {
	if w.timer == nil {
		w.timer = time.NewTimer(d)
	} else {
		w.timer.Reset(d)
	}
	return w.timer.C
}

func (w *waiter) noteCaller() {
	if len(w.stack) > 0 {
		return
	}
	if w.stack == nil {
		w.stack = make([]uintptr, 24)
	}
	w.since = cpu.Now()
	w.stack = w.stack[:runtime.Callers(4, w.stack[:cap(w.stack)])]
}

func (l *Lane) appendWaits(waits []stuck.Wait) []stuck.Wait {
	l.lockContended()
	defer l.unlock()
	now := cpu.Now()
	unmatched := l.describeUnexpected()
	for w := range l.sleepers.All {
		waits = append(waits, stuck.Wait{
			What: w.op.describeInWorld(), For: now - w.since, Where: stuck.UserCaller(w.stack), Unmatched: unmatched,
		})
		unmatched = ""
	}
	return waits
}
