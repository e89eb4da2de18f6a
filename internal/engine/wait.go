package engine

import (
	"context"
	"runtime"
	"time"

	"github.com/yonder-hpc/yonder/internal/cpu"
	"github.com/yonder-hpc/yonder/internal/list"
	"github.com/yonder-hpc/yonder/internal/stuck"
)

const (
	// maxSpin is the most polls between two yields of the core.
	maxSpin = 1024
	// networkPollCost is how many polls of shared memory take as long as one that asks the kernel.
	networkPollCost = 16
	// patience is how long the poller goes on after the last sign of life, before it sleeps.
	patience = time.Millisecond
	// A yield that takes longer than this ran another thread, so spinning would hold that one up.
	slowYield = 1500 * time.Nanosecond
	// goYieldEvery spaces the calls to runtime.Gosched, each of which wakes another thread.
	goYieldEvery = 100 * time.Microsecond
	// hogMemory is how long a lane remembers that it shares its core with a computation.
	hogMemory = 50 * time.Millisecond
)

// waiting is how a lane's goroutines share the polling. One polls; the others park and hold no thread.
type waiting struct {
	polling bool
	poller  waiter // marks the op of the goroutine that polls
	spin    int
	// standby parked lately and will poll in their turn. sleepers have waited long, and rely on the background.
	standby, sleepers    list.List[waiter]
	roused               int // woken, and not yet running
	selecting            int // requests that someone may be waiting for through Done
	misses               uint
	hoggedUntil, lastHog time.Duration
	glances              uint
	pollCost             int // of one poll, in polls of shared memory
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
		l.rouse(l.standby.Front().Value)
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
			if w.tired = l.pollFor(ctx, o, limit); !w.tired {
				break
			}
		}
	}
	w.op = nil
	give(&l.freeWaiters, w)
}

// pollFor polls until o completes or the limit is reached, or else until nothing has happened for so long that it is
// time to sleep, which it reports.
func (l *Lane) pollFor(ctx context.Context, o *op, limit *timeLimit) (tired bool) {
	l.polling, o.waiter = true, &l.poller
	var lively, goYielded time.Duration
	for {
		worked := l.spinFor(o)
		if o.phase == done {
			break
		}
		now := cpu.Now()
		if goYielded == 0 {
			goYielded = now
		}
		if worked || lively == 0 {
			lively = now
		}
		if limit.over(ctx, now) {
			break
		}
		if tired = now-lively > patience || !worked && now < l.hoggedUntil; tired {
			break
		}
		goYield := l.roused > 0 || l.engine.cfg.Tokens != nil || now-goYielded > goYieldEvery
		if goYield {
			goYielded = now
		}
		l.yield(goYield, !worked, now)
	}
	l.polling, o.waiter = false, nil
	if tired {
		l.rest()
	}
	return tired
}

// spinFor polls a few times, and stops early for o or for another goroutine that has something to do.
func (l *Lane) spinFor(o *op) (worked bool) {
	for left := l.spin; o.phase != done; left -= l.pollCost {
		if l.poll() {
			worked = true
			left -= maxSpin / 16
		} else if l.roused > 0 {
			break
		}
		if left <= 0 || l.contended.Load() != 0 {
			break
		}
	}
	return worked
}

// yield lets others have the lock, and perhaps the P and the core. How long the core was gone tells whether it is
// shared, and so how long to spin next time.
func (l *Lane) yield(toGoroutines, toThreads bool, now time.Duration) {
	l.unlock()
	if l.contended.Load() != 0 {
		toGoroutines, toThreads = !l.lockTaken(), false
	}
	if toGoroutines {
		runtime.Gosched()
		now = cpu.Now()
	}
	var took time.Duration
	if toThreads {
		cpu.Yield()
		took = cpu.Now() - now
	}
	l.lock()
	switch {
	case !toThreads:
	case took > patience:
		l.spin, l.hoggedUntil = 0, l.noteHog(now+took)
	case took > slowYield:
		l.spin /= 8
	default:
		l.spin = min(l.spin+l.spin/2+1, maxSpin)
	}
}

// noteHog records that a yield cost a whole time slice. If that keeps happening the core is shared with a
// computation, and sleeping is better: a thread that wakes goes ahead of it, and one that yields goes behind.
func (l *Lane) noteHog(now time.Duration) (until time.Duration) {
	again := now-l.lastHog < 2*hogMemory
	l.lastHog = now
	if again && l.engine.cfg.Tokens == nil {
		return now + hogMemory
	}
	return 0
}

// lockTaken waits a moment for a goroutine that is spinning on the lock to get it.
func (l *Lane) lockTaken() bool {
	for range 512 {
		if l.contended.Load() == 0 {
			return true
		}
	}
	return false
}

// glance polls once for a caller that may be looping, and now and then lets others run if nothing happens.
func (l *Lane) glance() bool {
	if l.poll() {
		l.misses = 0
		return true
	}
	if l.misses++; int(l.misses)*l.pollCost > l.spin && l.engine.cfg.Clock == nil {
		l.misses = 0
		l.glances++
		l.yield(l.roused > 0 || l.engine.cfg.Tokens != nil || l.glances%16 == 0, true, cpu.Now())
	}
	return false
}

// rest leaves the lane to the background goroutine, which arms the ports.
func (l *Lane) rest() {
	if l.polling {
		return
	}
	for w := range l.standby.All {
		w.tired = true
		l.rouse(w)
	}
	l.resting = true
	l.kick()
}

func (l *Lane) rouse(w *waiter) {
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
	if limit.timeout >= 0 {
		expired = w.alarm(limit.left(cpu.Now()))
	}

	l.unlock()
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
	for w := range l.sleepers.All {
		waits = append(waits, stuck.Wait{What: w.op.describe(), For: now - w.since, Where: userCaller(w.stack)})
	}
	return waits
}
