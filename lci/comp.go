package lci

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// A Comp (comp_t) is a completion object. Signal (comp_signal) is called once for each operation that names it, perhaps by several
// goroutines at once, and outside the library's locks. Progress reports its error.
//
// Users may define their own. One with a method Attr() CompAttr can ask for ZeroCopyAM.
//
// A nil Comp makes a post block: it stands for NoPosted and NoRetry, as LCI's COMP_NULL does.
type Comp interface {
	Signal(status Status) error
}

// NullRetry (COMP_NULL_RETRY) is a nil Comp that stands for NoPosted alone, so that the post may answer retry.
var NullRetry Comp = nullRetry{}

type nullRetry struct{}

func (nullRetry) Signal(Status) error { return invalid("NullRetry cannot be signalled") }

func isNull(c Comp) bool {
	_, null := c.(nullRetry)
	return null || c == nil
}

// ErrFull is a signal that a bounded queue or a ready synchronizer has no room for. It wraps yonder.ErrInvalid.
// Progress reports it once, and offers the completion again until it is taken.
var ErrFull = fault.New(fault.ErrInvalid, "the completion object is full")

// Attr returns the attributes in force.
func (a *awaited) Attr() CompAttr { return a.attr }

func (a *awaited) init(rt *Runtime, attr *CompAttr) error {
	a.rt, a.attr = rt, given(attr)
	at, d := &a.attr, &rt.defaults.comp
	at.ZeroCopyAM, at.CQType = at.ZeroCopyAM || d.ZeroCopyAM, cmp.Or(at.CQType, d.CQType)
	switch {
	case rt.freed.Load():
		return freed("runtime")
	case at.CQType > CQArray:
		return invalid("there is no queue of type %d", at.CQType)
	}
	return cmp.Or(
		settle("SyncThreshold", &at.SyncThreshold, d.SyncThreshold),
		settle("CQDefaultLength", &at.CQDefaultLength, d.CQDefaultLength),
	)
}

var errCompFreed = freed("completion object")

// A Handler is a completion object that calls a function.
type Handler struct {
	awaited
	fn func(Status)
}

// AllocHandler (alloc_handler) makes a handler. fn runs inside Progress, a wait or a post, on several goroutines at once
// if several make those calls. It may post, but should not wait for anything outside this package.
func (rt *Runtime) AllocHandler(fn func(Status), attr *CompAttr) (*Handler, error) {
	if fn == nil {
		return nil, invalid("a handler needs a function")
	}
	h := &Handler{fn: fn}
	if err := h.init(rt, attr); err != nil {
		return nil, err
	}
	return h, nil
}

// Signal calls the function.
func (h *Handler) Signal(status Status) error {
	if h.freed.Load() {
		return errCompFreed
	}
	h.fn(status)
	return nil
}

// signal delivers a completion from the device.
func (d *Device) signal(c Comp, status *Status) {
	err := c.Signal(*status)
	if err == nil {
		return
	}
	if !errors.Is(err, ErrFull) {
		_ = d.Release(status) // nobody else can
	} else if first := d.overflow.add(c, status); !first {
		return
	}
	d.inbox.Report(fmt.Errorf("a completion with rank %d and tag %d: %w", status.Rank, status.Tag, err))
}

// overflow holds the completions that full objects have refused.
type overflow struct {
	used    atomic.Bool
	mu      sync.Mutex
	refused []refusal
}

type refusal struct {
	comp   Comp
	status Status
}

func (o *overflow) add(c Comp, status *Status) (first bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.refused = append(o.refused, refusal{c, *status})
	return !o.used.Swap(true)
}

func (o *overflow) retry() (worked bool) { return o.used.Load() && o.offer() }

func (o *overflow) offer() (worked bool) {
	o.mu.Lock()
	offered := o.refused
	o.refused = nil
	o.mu.Unlock()
	kept := offered[:0]
	for i := range offered {
		if r := &offered[i]; errors.Is(r.comp.Signal(r.status), ErrFull) {
			kept = append(kept, *r)
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.refused = append(kept, o.refused...)
	o.used.Store(len(o.refused) > 0)
	return len(kept) < len(offered)
}
