package armci

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/armcicore"
)

// A Handle (armci_hdl_t) stands for any number of nonblocking transfers, of any kinds and to any ranks. Its zero value is
// ready (ARMCI_INIT_HANDLE). It is for one goroutine at a time, and must not be copied while in use.
//
// A nonblocking call returns the errors that it finds at once, and leaves the others to Wait. Given a nil handle, it
// leaves them to Runtime.WaitProc and Runtime.WaitAll. Its local buffers must be left alone until then; its other
// arguments may change as soon as it returns.
type Handle struct{ state armcicore.Handle }

func (h *Handle) core() *armcicore.Handle {
	if h == nil {
		return nil
	}
	return &h.state
}

var errNilHandle = armcicore.Invalid("the handle is nil; WaitProc and WaitAll wait for transfers that have none")

// Wait (ARMCI_Wait) returns once the sources of the handle's puts and accumulates may be reused and its gets have
// arrived, with the first error among them. If ctx is cancelled, so are they: it lets go of their buffers, though a put
// may still land. If ctx's deadline passes, they stay pending.
func (h *Handle) Wait(ctx context.Context) error {
	switch {
	case h == nil:
		return errNilHandle
	case h.state.Idle():
		return nil
	}
	return h.state.Wait(ctx)
}

// Test (ARMCI_Test) is Wait if that would return at once, and reports whether it would.
func (h *Handle) Test() (done bool, err error) {
	if h == nil {
		return false, errNilHandle
	}
	return h.state.Test()
}

// SetAggregate (ARMCI_SET_AGGREGATE_HANDLE) has the handle's later transfers held back, where they cross a network, so
// that they leave together: at the rank's next wait, test, fence or barrier, or after 5 ms.
func (h *Handle) SetAggregate() { h.state.Aggregate = true }

// UnsetAggregate (ARMCI_UNSET_AGGREGATE_HANDLE) undoes SetAggregate.
func (h *Handle) UnsetAggregate() { h.state.Aggregate = false }
