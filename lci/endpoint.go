package lci

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/observe"
)

// An Endpoint (endpoint_t) is a handle for sending on a device, with its own account of what it has in the backlog.
type Endpoint struct {
	device *Device
	attr   EndpointAttr
	id     engine.ID
	freed  atomic.Bool

	mu      sync.Mutex
	backlog map[int]int // operations, by peer
}

func (d *Device) newEndpoint(attr *EndpointAttr) *Endpoint {
	return &Endpoint{device: d, attr: given(attr), id: d.id.With(d.endpoints.Add(1)), backlog: map[int]int{}}
}

// AllocEndpoint (alloc_endpoint) makes an endpoint. It is a barrier on the device. If ctx ends first, repeat the call.
func (d *Device) AllocEndpoint(ctx context.Context, attr *EndpointAttr) (*Endpoint, error) {
	if err := d.meet(ctx); err != nil {
		return nil, fmt.Errorf("allocate an endpoint: %w", err)
	}
	return d.newEndpoint(attr), nil
}

// Free (free_endpoint) frees the endpoint, whose operations go on. It is a barrier on the device. If ctx ends first the
// endpoint stays, and the call may be repeated.
func (ep *Endpoint) Free(ctx context.Context) error {
	if ep.freed.Load() {
		return freed("endpoint")
	}
	err := ep.device.meet(ctx)
	if ep.freed.Store(ep.device.meeting.Load() == nil); err != nil {
		return fmt.Errorf("free an endpoint: %w", err)
	}
	return nil
}

// meet is a barrier that stays open if ctx ends, for the next call to wait on.
func (d *Device) meet(ctx context.Context) error {
	w := d.meeting.Swap(nil)
	if w == nil {
		w = newWaiter(d, phrase("the other ranks, to make or free an endpoint"), observe.LCIWait)
		if err := d.rt.Barrier(ctx, &CollectiveOptions{Device: d, Comp: w}); err != nil {
			return err
		}
	}
	if err := w.wait(ctx); err != nil && !w.Rung() {
		d.meeting.Store(w)
		return err
	}
	_, err := w.finish()
	return err
}

// Attr returns the attributes in force.
func (ep *Endpoint) Attr() EndpointAttr { return ep.attr }

// UID tells the endpoint apart from the others of its job, and is the same on its counterparts.
func (ep *Endpoint) UID() uint64 { return uint64(ep.id) }

// Device returns the endpoint's device.
func (ep *Endpoint) Device() *Device { return ep.device }

// backlogged changes the count of a peer's operations in the backlog, and returns it.
func (ep *Endpoint) backlogged(rank, change int) int {
	ep.mu.Lock()
	defer ep.mu.Unlock()
	n := ep.backlog[rank] + change
	if n == 0 {
		delete(ep.backlog, rank)
	} else {
		ep.backlog[rank] = n
	}
	return n
}
