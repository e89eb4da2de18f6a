package yonder

import (
	"context"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/engine"
)

// A Request is an operation that has been started. It is a small value; the zero Request is complete. Errors in
// starting the operation are reported by Wait.
type Request struct {
	core engine.Sized
}

func started(r engine.Request) Request { return Request{engine.Sized{Request: r}} }

// Status describes a message that was received. Count is in elements.
type Status struct{ Rank, Tag, Count int }

func failed(err error) Request { return started(engine.Failed(err)) }

// Wait ends the request, whatever it returns, and cancels it when ctx ends. To time out without cancelling, select on
// Done. Only a receive has a Status. Waiting again returns ErrClosed, or the same result if the operation was over
// as it started.
func (r Request) Wait(ctx context.Context) (Status, error) {
	if r.core.Finished() {
		return Status{}, nil
	}
	st, err := r.core.Wait(ctx)
	if r.core.Elem == 0 {
		return Status{}, err
	}
	return statusOf(&st, r.core.Elem, err)
}

func statusOf(st *engine.Status, elem int, err error) (Status, error) {
	if err == nil {
		err = st.Whole(elem)
	}
	return Status{Rank: st.Rank, Tag: int(st.Tag), Count: st.Size / elem}, err
}

// Ready reports whether Wait would return at once.
func (r Request) Ready() bool { return r.core.Ready() }

// Done returns a channel that is closed when the request is ready. It must still be ended by Wait.
func (r Request) Done() <-chan struct{} { return r.core.Done() }

// WaitAll ends every request, and returns the first error among them.
func WaitAll(ctx context.Context, requests ...Request) error {
	return engine.WaitAll(ctx, cores(requests))
}

// WaitAny ends one request that is ready, marks its entry, and returns its index and what its Wait would. It skips marked
// entries, as WaitAll does, so it can be called on one slice until none is left. The others stay open, as all do if ctx
// ends first. The index is -1 then, and also, with a nil error, when none is left.
func WaitAny(ctx context.Context, requests ...Request) (int, Status, error) {
	i, r, err := engine.TakeAny(ctx, cores(requests))
	if i < 0 {
		return i, Status{}, err
	}
	st, err := Request{r}.Wait(ctx)
	return i, st, err
}

// cores relies on a Request being its core and nothing more.
func cores(requests []Request) []engine.Sized {
	return unsafe.Slice((*engine.Sized)(unsafe.Pointer(unsafe.SliceData(requests))), len(requests))
}
