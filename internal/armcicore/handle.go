package armcicore

import (
	"cmp"
	"context"
	"errors"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// A Handle gathers any number of nonblocking transfers. Its zero value is idle. It is for one goroutine at a time, and
// must not be copied while in use. A nil one starts transfers that are left to WaitProc and WaitAll.
type Handle struct {
	// Aggregate holds back the transfers with parts that are not mapped, for up to holdTime.
	Aggregate bool

	rt     *Runtime // nil while there is nothing to wait for
	bundle engine.Bundle
}

var errForeignHandle = Invalid("the handle has transfers of another runtime")

// Plain reports whether a transfer with p, which may be nil, can be started directly and given to Track.
func (h *Handle) Plain(p *Part) bool {
	return p != nil && (h == nil || !h.Aggregate && (h.rt == nil || h.rt == p.rt))
}

func (h *Handle) admit(p *Part) error {
	switch {
	case p == nil:
		return ErrNilAddress
	case h != nil && h.rt != nil && h.rt != p.rt:
		return errForeignHandle
	}
	return nil
}

func (h *Handle) holds(p *Part) bool { return h != nil && h.Aggregate && p.Remote.Mapped() == nil }

// Start begins a transfer with p, which may be nil. The shape is not kept.
func (h *Handle) Start(p *Part, action *Action, offset int, local []byte, shape kernel.Shape) error {
	if err := h.admit(p); err != nil {
		return err
	}
	return cmp.Or(h.start(p, action, offset, local, shape, nil, 0), p.rt.throttle())
}

// StartPutValue begins a put of the first n bytes of value.
func (h *Handle) StartPutValue(p *Part, offset int, value kernel.Scalar, n int) error {
	if err := h.admit(p); err != nil {
		return err
	}
	buffer := p.rt.scalar(value)
	return cmp.Or(h.start(p, &Action{Kind: Put}, offset, buffer.Bytes(), kernel.Shape{Block: n}, buffer, 0), p.rt.throttle())
}

func (h *Handle) start(p *Part, action *Action, offset int, local []byte, shape kernel.Shape, buffer *kernel.Scalar, mode engine.Mode) error {
	// One that is bound to fail is started at once, so that the caller hears why.
	if h.holds(p) && p.accepts(action, offset, local, shape) {
		h.rt = p.rt
		p.rt.hold(heldTransfer{h, p, *action, offset, local, shape.Block, nil, buffer}, shape.Dims)
		return nil
	}
	r := p.Start(action, offset, local, shape, mode)
	if p.rt.recycle(buffer, r); r.Finished() {
		return nil
	}
	return h.track(p, r)
}

// Track gives h a transfer with p that has been started, or reports why that could not start.
func (h *Handle) Track(p *Part, r engine.Request) error {
	if r.Finished() {
		return nil
	}
	return h.trackAndThrottle(p, r)
}

func (h *Handle) trackAndThrottle(p *Part, r engine.Request) error {
	return cmp.Or(h.track(p, r), p.rt.throttle())
}

func (h *Handle) track(p *Part, r engine.Request) error {
	if err := r.Err(); err != nil {
		return err
	}
	var bundle *engine.Bundle
	if h != nil {
		h.rt, bundle = p.rt, &h.bundle
	}
	p.rt.backlog.Add(1)
	p.rt.requests.Add(p.Rank, r, bundle)
	return nil
}

// maxBacklog bounds the nonblocking transfers of a program that starts them faster than the network takes them.
const maxBacklog = 1 << 15

func (rt *Runtime) congested() bool { return rt.backlog.Load() >= maxBacklog }

// throttle waits for them all now and then, and so reports what WaitAll would.
func (rt *Runtime) throttle() error {
	if !rt.congested() {
		return nil
	}
	rt.backlog.Store(0)
	return rt.WaitAll(context.Background())
}

// Idle reports whether Wait has nothing to do.
func (h *Handle) Idle() bool { return h.rt == nil }

// Wait ends the handle's transfers, and returns the first error among them. It cancels them when ctx is
// cancelled, and leaves them pending when its deadline passes.
func (h *Handle) Wait(ctx context.Context) error {
	rt := h.rt
	if rt == nil {
		return nil
	}
	rt.sendHeld()
	err := rt.requests.Wait(ctx, &h.bundle)
	if !errors.Is(err, context.DeadlineExceeded) {
		h.rt = nil
	}
	return err
}

// Test is Wait if that would return at once.
func (h *Handle) Test() (done bool, err error) {
	if h.rt == nil {
		return true, nil
	}
	h.rt.sendHeld()
	if done, err = h.rt.requests.Test(&h.bundle); done {
		h.rt = nil
	}
	return done, err
}
