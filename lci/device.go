package lci

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// A NetContext (net_context_t) holds the size limits of the devices made with it.
type NetContext struct {
	rt    *Runtime
	attr  NetContextAttr
	freed atomic.Bool
}

// AllocNetContext (alloc_net_context) makes a net context.
func (rt *Runtime) AllocNetContext(attr *NetContextAttr) (*NetContext, error) {
	if rt.freed.Load() {
		return nil, freed("runtime")
	}
	n, d := &NetContext{rt: rt, attr: given(attr)}, &rt.defaults.runtime.NetContext
	err := cmp.Or(settle("MaxMsgSize", &n.attr.MaxMsgSize, d.MaxMsgSize), settle("MaxInjectSize", &n.attr.MaxInjectSize, d.MaxInjectSize))
	if err != nil {
		return nil, err
	}
	return n, nil
}

// Attr returns the attributes in force.
func (n *NetContext) Attr() NetContextAttr { return n.attr }

// Backend names the transport that reaches a rank, which is the job's choice. It is empty if there is no such rank.
func (n *NetContext) Backend(rank int) string {
	if uint(rank) >= uint(n.rt.size) {
		return ""
	}
	return n.rt.engine.TransportTo(rank)
}

// Free (free_net_context) frees a net context that no device uses.
func (n *NetContext) Free() error {
	for _, d := range listed(n.rt, &n.rt.devices) {
		if d.attr.NetContext == n {
			return invalid("the net context still has a device")
		}
	}
	if n.freed.Swap(true) {
		return freed("net context")
	}
	return nil
}

// A Device (device_t) is an independent path to the same device of every rank, with its own lock, rings and connections.
// A rank's k-th device, over all its runtimes, pairs with every other's k-th.
type Device struct {
	rt        *Runtime
	attr      DeviceAttr
	id        engine.ID
	inbox     *engine.Inbox
	lane      *engine.Lane
	team      *collective.Team
	pool      *PacketPool // never nil
	endpoint  *Endpoint
	maxInline int // the longest message for sendsInline, or -1
	freed     atomic.Bool
	degraded  atomic.Bool // a rank has gone, so some receives may be hopeless
	net       netLayer
	overflow  overflow

	endpoints   atomic.Uint64 // made so far
	transfers   atomic.Int64  // puts and gets in flight
	outstanding atomic.Int64  // posts and collectives in flight, those too
	freeing     sync.Mutex
}

// AllocDevice (alloc_device) makes a device. Every rank must call it.
func (rt *Runtime) AllocDevice(ctx context.Context, attr *DeviceAttr) (*Device, error) {
	d := &Device{rt: rt, attr: given(attr)}
	err := d.configure()
	if err != nil {
		return nil, err
	}
	d.id = rt.engine.Next(engine.NameID("lci device"))
	if d.inbox, err = rt.engine.OpenInbox(d.id, (*host)(d)); err != nil {
		return nil, err
	}
	d.lane, d.team = d.inbox.Group().Lane(), collective.NewTeam(d.inbox.Group())
	d.net.matching.rt = rt
	if !d.attr.NoDefaultEndpoint {
		d.endpoint = d.newEndpoint(nil)
	}
	if d.maxInline = -1; d.pool == rt.pool && d.endpoint != nil {
		d.maxInline = min(d.pool.payload, d.attr.NetContext.attr.MaxMsgSize)
	}
	// This barrier delivers nothing, so that what the first ranks to leave it send waits for the caller's registering.
	if err := d.team.Run(ctx, barrierArgs()); err != nil {
		// Ranks for which the barrier succeeded would wait for ever on a lane that was simply closed.
		go func() {
			_ = d.inbox.Retire(context.Background())
			_ = d.inbox.Close()
		}()
		return nil, fmt.Errorf("allocate a device: %w", err)
	}
	enlist(rt, &rt.devices, d)
	return d, nil
}

func (d *Device) configure() error {
	rt, a, fallback := d.rt, &d.attr, &d.rt.defaults.runtime.Device
	a.NetContext, a.PacketPool = cmp.Or(a.NetContext, rt.net), cmp.Or(a.PacketPool, rt.pool)
	a.NoDefaultEndpoint = a.NoDefaultEndpoint || fallback.NoDefaultEndpoint
	d.pool = cmp.Or(a.PacketPool, &PacketPool{rt: rt})
	switch {
	case rt.freed.Load():
		return freed("runtime")
	case a.NetContext.freed.Load():
		return freed("net context")
	case d.pool.freed.Load():
		return freed("packet pool")
	case a.NetContext.rt != rt || d.pool.rt != rt:
		return invalid("the net context or the packet pool belongs to another runtime")
	}
	return cmp.Or(
		settle("NetMaxSends", &a.NetMaxSends, fallback.NetMaxSends),
		settle("NetMaxRecvs", &a.NetMaxRecvs, fallback.NetMaxRecvs),
		settle("NetMaxCQEs", &a.NetMaxCQEs, fallback.NetMaxCQEs),
	)
}

// Free (free_device) makes progress until every rank has called it or failed, and has delivered the active messages sent
// before. Operations that are still pending then complete with ErrClosed, and unmatched messages are dropped. If ctx ends
// first the device stays, and the call may be repeated.
func (d *Device) Free(ctx context.Context) error {
	if d.freed.Load() || !d.freeing.TryLock() {
		return freed("device")
	}
	defer d.freeing.Unlock()
	w := newWaiter(d, phrase("the other ranks, to free a device"), false)
	go func() { _ = w.Signal(Status{Err: d.inbox.Retire(ctx)}) }()
	_, err := w.result(ctx, func(error) {})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("free a device: %w", err)
	}
	d.exhaust()
	d.freed.Store(true)
	err = cmp.Or(err, d.inbox.Close())
	d.exhaust()
	for _, e := range d.engines() {
		e.dropMessages(d)
	}
	delist(d.rt, &d.rt.devices, d)
	return err
}

// exhaust delivers all that has arrived.
func (d *Device) exhaust() {
	for d.inbox.Deliver() || d.overflow.retry() {
	}
}

func (d *Device) engines() []*MatchingEngine {
	return append(listed(d.rt, &d.rt.engines), &d.net.matching)
}

// Progress (progress) polls the device, and delivers up to 32 completions and messages. It reports whether anything
// happened, where LCI answers done or retry. Its error is a message that could not be delivered, once; or, while there is
// nothing else to do and until Runtime.AckFailed, a rank that has failed.
func (d *Device) Progress() (worked bool, err error) {
	worked = d.overflow.retry()
	more, err := d.inbox.Progress()
	return worked || more, err
}

// TestDrained (test_drained) reports whether every post and collective on the device has completed here, receives aside.
func (d *Device) TestDrained() bool { return d.outstanding.Load() == 0 }

// Attr returns the attributes in force.
func (d *Device) Attr() DeviceAttr { return d.attr }

// UID tells the device apart from the others of its job, and is the same on its counterparts.
func (d *Device) UID() uint64 { return uint64(d.id) }

// DefaultEndpoint (get_default_endpoint) returns the endpoint made with the device, or nil.
func (d *Device) DefaultEndpoint() *Endpoint { return d.endpoint }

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

// AllocEndpoint (alloc_endpoint) makes an endpoint. It is a barrier on the device.
func (d *Device) AllocEndpoint(ctx context.Context, attr *EndpointAttr) (*Endpoint, error) {
	if err := d.rt.Barrier(ctx, &CollectiveOptions{Device: d}); err != nil {
		return nil, err
	}
	return d.newEndpoint(attr), nil
}

// Free (free_endpoint) frees the endpoint, whose operations go on. It is a barrier on the device.
func (ep *Endpoint) Free(ctx context.Context) error {
	if ep.freed.Swap(true) {
		return freed("endpoint")
	}
	return ep.device.rt.Barrier(ctx, &CollectiveOptions{Device: ep.device})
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
