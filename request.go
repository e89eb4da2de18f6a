package yonder

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/engine"
)

// A Request is an operation that has been started. It is a small value; the zero Request is complete. Errors in
// starting the operation are reported by Wait.
type Request struct {
	core engine.Request
	elem int // the element's size, for a receive
}

// Status describes a message that was received. Count is in elements.
type Status struct{ Rank, Tag, Count int }

func failed(err error) Request { return Request{core: engine.Failed(err)} }

// Wait ends the request, whatever it returns, and cancels it when ctx ends. To time out without cancelling, select on
// Done. Only a receive has a Status. Waiting again returns ErrClosed, or the same result if the operation was over
// as it started.
func (r Request) Wait(ctx context.Context) (Status, error) {
	st, err := r.core.Wait(ctx)
	if r.elem == 0 {
		return Status{}, err
	}
	return statusOf(&st, r.elem, err)
}

func statusOf(st *engine.Status, elem int, err error) (Status, error) {
	status := Status{Rank: st.Rank, Tag: int(st.Tag), Count: st.Size / elem}
	if err == nil && status.Count*elem != st.Size {
		err = invalid("receive from rank %d, tag %d: a message of %d bytes is not a whole number of %d-byte elements",
			st.Rank, st.Tag, st.Size, elem)
	}
	return status, err
}

// Ready reports whether Wait would return at once.
func (r Request) Ready() bool { return r.core.Ready() }

// Done returns a channel that is closed when the request is ready. It must still be ended by Wait.
func (r Request) Done() <-chan struct{} { return r.core.Done() }

// WaitAll ends every request, and returns the first error among them.
func WaitAll(ctx context.Context, requests ...Request) error {
	var batch engine.Batch
	for i := range requests {
		batch.Wait(ctx, requests[i].core)
	}
	return batch.End()
}
