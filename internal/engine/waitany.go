package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// taken marks an entry that WaitAny has returned. Waiting for it succeeds at once.
var taken = Failed(nil)

// TakeAny waits until one of the requests is ready, and swaps it for a mark that later calls skip. The caller must end
// it. The index is -1 if there is an error, or no request left.
func TakeAny(ctx context.Context, requests []Sized) (int, Sized, error) {
	i, err := awaitAny(ctx, requests)
	if i < 0 {
		return i, Sized{}, err
	}
	r := requests[i]
	requests[i] = Sized{Request: taken}
	return i, r, nil
}

func awaitAny(ctx context.Context, requests []Sized) (int, error) {
	first := slices.IndexFunc(requests, func(r Sized) bool { return r.Request != taken })
	if first < 0 || requests[first].settled() {
		return first, nil
	}
	l := requests[first].op.lane
	l.lock()
	defer l.unlock()
	for {
		for i := first; i < len(requests); i++ {
			switch r := requests[i].Request; {
			case r == taken:
			case !r.settled() && r.op.lane != l:
				return -1, fault.New(fault.ErrInvalid, "wait for any request: they belong to different jobs")
			case r.Over() || r.usable() != nil:
				return i, nil
			}
		}
		if err := l.awaitFirst(ctx, requests[first:]); err != nil {
			return -1, err
		}
	}
}

// An anyWait is the wait for the first of some requests. They tell it when they complete, so polling never scans them.
type anyWait struct {
	op       *op
	requests []Sized
	tell     func()
}

func (l *Lane) awaitFirst(ctx context.Context, requests []Sized) error {
	w := take(&l.freeAnyWaits)
	if w == nil {
		w = new(anyWait)
		w.tell = func() {
			if w.op != nil && w.op.phase != done {
				l.complete(w.op)
			}
		}
	}
	w.op, w.requests = l.newRareOp(opWatch), requests
	w.op.condition = w
	w.subscribe(w.tell)
	told := l.await(ctx, w.op, Forever)
	w.subscribe(nil)
	l.recycle(w.op)
	w.op, w.requests = nil, nil
	if give(&l.freeAnyWaits, w); !told {
		return fmt.Errorf("wait for any request: %w", ctx.Err())
	}
	return nil
}

func (w *anyWait) subscribe(tell func()) {
	for i := range w.requests {
		if r := w.requests[i].Request; r != taken && r.op.gen == r.gen {
			r.op.rare, r.op.then = true, tell
		}
	}
}

func (w *anyWait) Ready() bool { return w.op.phase == done }

func (w *anyWait) String() string {
	for _, r := range w.requests {
		if !r.Over() {
			return "any of several requests, the first of which is: " + r.op.describeInWorld()
		}
	}
	return "any of several requests"
}
