package lci

import (
	"cmp"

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
// if several make those calls. It may post, but should not wait for anything outside this package. While 128 handlers of a device
// have not returned, the next waits until one has.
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
