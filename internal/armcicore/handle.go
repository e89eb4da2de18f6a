package armcicore

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// A Handle gathers any number of nonblocking transfers. Its zero value is idle. It is for one goroutine at a time, and
// must not be copied while in use. A nil one starts transfers that are left to WaitProc and WaitAll.
type Handle struct {
	// Aggregate holds back the transfers with parts that are not mapped, until a wait, a test or a fence.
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
	return h.start(p, action, offset, local, shape, nil, 0)
}

// StartPutValue begins a put of the first n bytes of value.
func (h *Handle) StartPutValue(p *Part, offset int, value kernel.Scalar, n int) error {
	if err := h.admit(p); err != nil {
		return err
	}
	buffer := p.rt.scalar(value)
	return h.start(p, &Action{Kind: Put}, offset, buffer.Bytes(), kernel.Shape{Block: n}, buffer, 0)
}

func (h *Handle) start(p *Part, action *Action, offset int, local []byte, shape kernel.Shape, buffer *kernel.Scalar, mode engine.Mode) error {
	// One that is bound to fail is started at once, so that the caller hears why.
	if h.holds(p) && p.accepts(action, offset, local, shape) {
		h.rt = p.rt
		p.rt.held.add(heldTransfer{h, p, *action, offset, local, shape.Block, nil, buffer}, shape.Dims)
		return nil
	}
	r := p.Start(action, offset, local, shape, mode)
	p.rt.recycle(buffer, r)
	return h.Track(p, r)
}

// Track gives h a transfer with p that has been started, or reports why that could not start.
func (h *Handle) Track(p *Part, r engine.Request) error {
	if r.Finished() {
		return nil
	}
	return h.track(p, r)
}

func (h *Handle) track(p *Part, r engine.Request) error {
	if err := r.Err(); err != nil {
		return err
	}
	var bundle *engine.Bundle
	if h != nil {
		h.rt, bundle = p.rt, &h.bundle
	}
	p.rt.ledger.Add(p.Rank, r, bundle)
	return nil
}

// Idle reports whether Wait has nothing to do.
func (h *Handle) Idle() bool { return h.rt == nil }

// Wait ends the handle's transfers, and returns the first error among them. It cancels them when ctx ends.
func (h *Handle) Wait(ctx context.Context) error {
	rt := h.rt
	if rt == nil {
		return nil
	}
	h.rt = nil
	rt.sendHeld(h, engine.AnyRank)
	return rt.ledger.Wait(ctx, &h.bundle)
}

// Test is Wait if that would return at once.
func (h *Handle) Test() (done bool, err error) {
	if h.rt == nil {
		return true, nil
	}
	h.rt.sendHeld(h, engine.AnyRank)
	if done, err = h.rt.ledger.Test(&h.bundle); done {
		h.rt = nil
	}
	return done, err
}

// heldTransfers are those of all aggregate handles, since a fence on any goroutine covers them.
type heldTransfers struct {
	any  atomic.Bool
	mu   sync.Mutex
	list []heldTransfer
}

type heldTransfer struct {
	handle *Handle
	part   *Part
	action Action
	offset int
	local  []byte
	block  int
	dims   []kernel.Dim // stays with the slot, for reuse
	buffer *kernel.Scalar
}

func (q *heldTransfers) add(t heldTransfer, dims []kernel.Dim) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := len(q.list)
	if n < cap(q.list) {
		t.dims = q.list[:n+1][n].dims
	}
	t.dims = append(t.dims[:0], dims...)
	q.list = append(q.list, t)
	q.any.Store(true)
}

// sendHeld starts the held transfers of a handle, or of all if that is nil, with a rank or engine.AnyRank.
func (rt *Runtime) sendHeld(h *Handle, rank int) {
	if rt.held.any.Load() {
		rt.startHeld(h, rank)
	}
}

func (rt *Runtime) startHeld(h *Handle, rank int) {
	q := &rt.held
	q.mu.Lock()
	defer q.mu.Unlock()
	cork, kept := rt.lane.Cork(), 0
	for i := range q.list {
		t := &q.list[i]
		if h != nil && t.handle != h || rank != engine.AnyRank && t.part.Rank != rank {
			q.list[kept], *t = *t, q.list[kept]
			kept++
			continue
		}
		r := t.part.Start(&t.action, t.offset, t.local, kernel.Shape{Block: t.block, Dims: t.dims}, engine.More)
		if rt.recycle(t.buffer, r); !r.Finished() {
			rt.ledger.Add(t.part.Rank, r, &t.handle.bundle)
		}
		*t = heldTransfer{dims: t.dims}
	}
	cork.Uncork()
	q.list = q.list[:kept]
	q.any.Store(kept > 0)
}
