package lci

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/engine"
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
	listed bool // in a completion object, under its lock
	status Status
}

var spareWaiters = sync.Pool{New: func() any {
	w := new(waiter)
	w.node.Value = w
	return w
}}

type phrase string

func (p phrase) String() string { return string(p) }

func newWaiter(d *Device, what fmt.Stringer, anyone bool) *waiter {
	w := spareWaiters.Get().(*waiter)
	w.device, w.What, w.Anyone = d, what, anyone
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
	waiters list.List[waiter]
}

// unlockAndWait waits for whoever calls next to signal. An error is the status's, or the wait's own.
func (a *awaited) unlockAndWait(ctx context.Context, d *Device, what fmt.Stringer) (Status, error) {
	w := newWaiter(d, what, true)
	w.listed = true
	a.waiters.Push(&w.node)
	a.mu.Unlock()
	if err := w.wait(ctx); err != nil {
		a.mu.Lock()
		listed := w.listed
		if listed {
			a.waiters.Remove(&w.node)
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

// next takes out the oldest waiter, if any. The caller holds the lock, and signals it afterwards.
func (a *awaited) next() *waiter {
	w := a.waiters.Pop()
	if w != nil {
		w.listed = false
	}
	return w
}

// dismissAndUnlock ends every wait with err.
func (a *awaited) dismissAndUnlock(err error) {
	var leaving list.List[waiter]
	for w := a.next(); w != nil; w = a.next() {
		leaving.Push(&w.node)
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
func (a *awaited) until(ctx context.Context, opt *WaitOptions, what fmt.Stringer, ready func() bool) error {
	for {
		d, err := a.rt.waitDevice(opt)
		a.mu.Lock()
		switch {
		case a.freed.Load():
			err = errCompFreed
		case ready():
			err = nil
		case err == nil:
			if _, err := a.unlockAndWait(ctx, d, what); err != nil {
				return err
			}
			continue
		}
		a.mu.Unlock()
		return err
	}
}
