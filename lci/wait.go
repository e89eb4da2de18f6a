package lci

import (
	"container/heap"
	"context"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/observe"
)

// WaitOptions are the optional arguments of a wait on a completion object.
type WaitOptions struct {
	// Device is where to make progress meanwhile: the runtime's default. The wait fails as its Progress would.
	Device *Device
	// NoProgress leaves progress to other goroutines.
	NoProgress bool
}

func (rt *Runtime) waitDevice(opt *WaitOptions) (*Device, error) {
	switch {
	case opt == nil:
		return rt.deviceFor(nil, nil)
	case opt.NoProgress:
		return nil, nil
	}
	return rt.deviceFor(opt.Device, nil)
}

// A waiter is the completion object of one goroutine's one wait.
type waiter struct {
	engine.InboxWaiter
	device *Device // nil if it makes no progress
	node   list.Node[waiter]
	status Status

	// Under the lock of the completion object that it waits on.
	wanted int64  // of a counter
	ticket uint64 // which orders those that want the same
	index  int    // among the object's waiters, or -1
}

var spareWaiters = sync.Pool{New: func() any {
	w := new(waiter)
	w.node.Value = w
	return w
}}

type phrase string

func (p phrase) String() string { return string(p) }

func newWaiter(d *Device, what fmt.Stringer, kind observe.Kind) *waiter {
	w := spareWaiters.Get().(*waiter)
	w.device, w.What, w.Kind, w.Anyone = d, what, kind, false
	if d == nil {
		w.Reset(nil)
	} else {
		w.Reset(d.inbox)
	}
	return w
}

func (w *waiter) Signal(status Status) error {
	w.status = status
	w.Ring()
	return nil
}

func (w *waiter) wait(ctx context.Context) error {
	if w.device == nil {
		return w.Sleep(ctx)
	}
	w.device.overflow.retry()
	return w.Wait(ctx)
}

// result waits for an operation. If the wait fails, it repeats interrupt until the operation has let go of its buffers.
func (w *waiter) result(ctx context.Context, interrupt func(cause error)) (Status, error) {
	if err := w.wait(ctx); err != nil {
		for !w.Rung() {
			interrupt(err)
			w.device.inbox.Deliver()
			runtime.Gosched()
		}
	}
	return w.finish()
}

// finish recycles the waiter, and returns its status.
func (w *waiter) finish() (Status, error) {
	status := w.status
	w.device, w.What, w.status = nil, nil, Status{}
	spareWaiters.Put(w)
	return status, status.Err
}

// awaited is what the library's own completion objects share.
type awaited struct {
	rt      *Runtime
	attr    CompAttr
	freed   atomic.Bool
	mu      sync.Mutex
	waiters waitQueue
	tickets uint64
}

// A waitQueue is a heap, with the waiter that is due first on top.
type waitQueue []*waiter

func (q waitQueue) Len() int { return len(q) }

func (q waitQueue) Less(i, j int) bool {
	return q[i].wanted < q[j].wanted || q[i].wanted == q[j].wanted && q[i].ticket < q[j].ticket
}

func (q waitQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *waitQueue) Push(w any) {
	w.(*waiter).index = len(*q)
	*q = append(*q, w.(*waiter))
}

func (q *waitQueue) Pop() any {
	last := len(*q) - 1
	w := (*q)[last]
	w.index, (*q)[last], *q = -1, nil, (*q)[:last]
	return w
}

// unlockAndWait waits for whoever calls next to signal. An error is the status's, or the wait's own.
func (a *awaited) unlockAndWait(ctx context.Context, d *Device, wanted int64, what fmt.Stringer) (Status, error) {
	w := newWaiter(d, what, observe.LCIWait)
	a.tickets++
	w.Anyone, w.wanted, w.ticket = true, wanted, a.tickets
	heap.Push(&a.waiters, w)
	a.mu.Unlock()
	if err := w.wait(ctx); err != nil {
		a.mu.Lock()
		listed := w.index >= 0
		if listed {
			heap.Remove(&a.waiters, w.index)
		}
		a.mu.Unlock()
		if listed {
			_, _ = w.finish()
			return Status{Code: Retry}, fmt.Errorf("wait for %v: %w", what, err)
		}
		for !w.Rung() { // the signal is a few instructions away, and must not be lost
			runtime.Gosched()
		}
	}
	return w.finish()
}

// next takes out the waiter that is due first, if any. The caller holds the lock, and signals it afterwards.
func (a *awaited) next() *waiter {
	if len(a.waiters) == 0 {
		return nil
	}
	return heap.Pop(&a.waiters).(*waiter)
}

// dismissAndUnlock ends every wait with err.
func (a *awaited) dismissAndUnlock(err error) { a.wakeAndUnlock(math.MaxInt64, err) }

// wakeAndUnlock ends the waits that want no more than count.
func (a *awaited) wakeAndUnlock(count int64, err error) {
	var leaving list.List[waiter]
	for len(a.waiters) > 0 && a.waiters[0].wanted <= count {
		leaving.Push(&a.next().node)
	}
	a.mu.Unlock()
	for w := leaving.Pop(); w != nil; w = leaving.Pop() {
		_ = w.Signal(Status{Code: Retry, Err: err})
	}
}

// Free (free_comp) makes signals and waits fail, those under way too.
func (a *awaited) Free() error {
	a.mu.Lock()
	again := a.freed.Swap(true)
	a.dismissAndUnlock(errCompFreed)
	if again {
		return errCompFreed
	}
	return nil
}

// until waits for ready, which runs under the lock. Whoever may have made it true dismisses the waiters.
func (a *awaited) until(ctx context.Context, opt *WaitOptions, wanted int64, what fmt.Stringer, ready func() bool) error {
	for {
		d, err := a.rt.waitDevice(opt)
		a.mu.Lock()
		switch {
		case a.freed.Load():
			err = errCompFreed
		case ready():
			err = nil
		case err == nil:
			if _, err := a.unlockAndWait(ctx, d, wanted, what); err != nil {
				return err
			}
			continue
		}
		a.mu.Unlock()
		return err
	}
}
