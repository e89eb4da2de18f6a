package armcicore

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/engine"
)

// A Handle gathers any number of nonblocking transfers. Its zero value is idle. It is for one goroutine at a time, and
// must not be copied while in use.
type Handle struct {
	// Aggregate holds transfers back, so that they leave together.
	Aggregate bool

	rt       *Runtime // nil while there is nothing to wait for or to send
	unsent   bool
	inFlight bool
	batch    engine.Batch
}

// Mode is how to start a transfer for h, which may be nil.
func (h *Handle) Mode() engine.Mode {
	if h != nil && h.Aggregate {
		return engine.More
	}
	return 0
}

// Admit says why h, which may be nil, cannot take a transfer with p.
func (h *Handle) Admit(p *Part) error {
	if h != nil && h.rt != nil && h.rt != p.rt {
		return errForeignHandle
	}
	return nil
}

var errForeignHandle = Invalid("the handle has transfers of another runtime")

// Track gives h a transfer with p that was started with its Mode, or reports why that could not start. If h is nil, the
// transfer is left to WaitProc and WaitAll.
func (h *Handle) Track(p *Part, r engine.Request) error {
	if r.Finished() && (h == nil || !h.Aggregate) {
		return nil
	}
	return h.track(p, r, h.Mode())
}

func (h *Handle) track(p *Part, r engine.Request, mode engine.Mode) error {
	if err := r.Err(); err != nil {
		return err
	}
	var batch *engine.Batch
	if h != nil {
		if !r.Finished() {
			h.rt, h.inFlight, batch = p.rt, true, &h.batch
		}
		if mode == engine.More && (h.inFlight || p.Remote.Mapped() == nil) {
			h.rt, h.unsent = p.rt, true
		}
	}
	if !r.Finished() {
		p.rt.ledger.Add(p.Rank, r, batch)
	}
	return nil
}

// Idle reports whether Wait has nothing to do.
func (h *Handle) Idle() bool { return h.rt == nil }

func (h *Handle) send() {
	if h.unsent {
		h.unsent = false
		h.rt.lane.Push()
	}
}

// Wait ends the handle's transfers, and returns the first error among them. It cancels them when ctx ends.
func (h *Handle) Wait(ctx context.Context) (err error) {
	if h.send(); h.inFlight {
		err = h.rt.ledger.Wait(ctx, &h.batch)
	}
	h.rt, h.inFlight = nil, false
	return err
}

// Test is Wait if that would return at once.
func (h *Handle) Test() (done bool, err error) {
	if h.send(); h.inFlight {
		if done, err = h.rt.ledger.Test(&h.batch); !done {
			return false, nil
		}
	}
	h.rt, h.inFlight = nil, false
	return true, err
}
