package lci

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/observe"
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
	for _, d := range n.rt.listDevices() {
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
	pools     sync.Map    // the others that are registered with it
	endpoint  *Endpoint
	maxInline int // the longest message for sendsInline, or -1
	stage     atomic.Int32
	degraded  atomic.Bool // a rank has gone, so some receives may be hopeless
	net       netLayer
	overflow  overflow
	nesting   nesting

	endpoints   atomic.Uint64 // made so far
	transfers   atomic.Int64  // puts and gets in flight
	outstanding atomic.Int64  // posts and collectives in flight, those too
	// owed counts those that Free sees through, by the stage in which they began.
	owed    [sealed]atomic.Int64
	freeing sync.Mutex

	// What calls that timed out have left for the next.
	opening atomic.Pointer[collective.Job]
	meeting atomic.Pointer[waiter]

	answers hunch
}

// The stages of a device.
const (
	open    = iota
	closing // Free has been called
	sealed  // on every rank, and nothing more may be sent
	gone
)

func (d *Device) freed() bool { return d.stage.Load() == gone }

var errSealed = fault.New(fault.ErrClosed, "the device is being freed")

// AllocDevice (alloc_device) makes a device. Every rank must call it. If ctx ends first, the other ranks may have theirs,
// so repeat the call.
func (rt *Runtime) AllocDevice(ctx context.Context, attr *DeviceAttr) (*Device, error) {
	d := &Device{rt: rt, attr: given(attr)}
	if err := d.configure(); err != nil {
		return nil, err
	}
	var barrier *collective.Job
	if begun, job := rt.takeUnfinished(func(*Device) bool { return true }); begun != nil {
		begun.rt, begun.attr, begun.pool = rt, d.attr, d.pool
		d, barrier = begun, job
	} else {
		barrier = new(collective.Job)
		if err := d.open(barrier); err != nil {
			return nil, err
		}
	}
	// This delivers nothing, so that what the first ranks to leave the barrier send waits for the caller's registering.
	switch ended, err := barrier.Await(ctx, engine.Forever); {
	case !ended:
		d.opening.Store(barrier)
		return nil, fmt.Errorf("allocate a device: %w", ctx.Err())
	case err != nil:
		d.inbox.Abandon()
		return nil, fmt.Errorf("allocate a device: %w", err)
	}
	if d.net.matching.rt = rt; !d.attr.NoDefaultEndpoint {
		d.endpoint = d.newEndpoint(nil)
	}
	if d.maxInline = -1; d.pool == rt.pool && d.endpoint != nil {
		d.maxInline = min(d.pool.payload, d.attr.NetContext.attr.MaxMsgSize)
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	rt.devices = append(rt.devices, d)
	return d, nil
}

func (d *Device) open(barrier *collective.Job) (err error) {
	e := d.rt.engine
	d.id = e.Next(engine.NameID("lci device"))
	if d.inbox, err = e.OpenInbox(d.id, (*host)(d)); err != nil {
		return err
	}
	d.inbox.Matched.CountAs(countMessage)
	d.inbox.Active.CountAs(countMessage)
	d.lane, d.team = d.inbox.Group().Lane(), collective.NewTeam(d.inbox.Group())
	return d.team.Start(barrier, barrierArgs())
}

// takeUnfinished finds a device of the job whose making timed out, perhaps with that of its runtime.
func (rt *Runtime) takeUnfinished(wanted func(*Device) bool) (*Device, *collective.Job) {
	for in := range rt.engine.Inboxes {
		if h, ok := in.Host().(*host); ok && h.opening.Load() != nil && wanted((*Device)(h)) {
			if barrier := h.opening.Swap(nil); barrier != nil {
				return (*Device)(h), barrier
			}
		}
	}
	return nil, nil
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

// Free (free_device) makes progress until every rank has called it, failed or left, and has delivered the active messages
// sent before. Their handlers may post, and those messages are delivered too, but any further post fails with ErrClosed.
// So do the operations that are still pending at the end. Unmatched messages are dropped. If ctx ends first the device
// stays, and the call may be repeated.
func (d *Device) Free(ctx context.Context) error {
	if !d.freeing.TryLock() {
		return errSealed
	}
	defer d.freeing.Unlock()
	if d.freed() {
		return freed("device")
	}
	// A handler may block this goroutine until the device has closed, so another does the closing.
	w := newWaiter(d, phrase("the other ranks, to free a device"), observe.LCIWait)
	go func() {
		err := d.inbox.Retire(ctx)
		if err == nil || ctx.Err() == nil {
			d.stage.Store(gone)
			err = cmp.Or(err, d.inbox.Close())
		}
		_ = w.Signal(Status{Err: err})
	}()
	if w.wait(context.Background()) != nil {
		_ = w.Sleep(context.Background()) // the lane has closed
	}
	_, err := w.finish()
	if d.freed() {
		d.exhaust()
		for _, e := range d.engines() {
			e.dropMessages(d)
		}
		d.rt.mu.Lock()
		d.rt.devices = slices.DeleteFunc(d.rt.devices, func(other *Device) bool { return other == d })
		d.rt.mu.Unlock()
	}
	if err != nil {
		return fmt.Errorf("free a device: %w", err)
	}
	return nil
}

func (h *host) Retiring(last bool) {
	if last {
		h.stage.Store(sealed)
	} else {
		h.stage.Store(closing)
	}
}

func (h *host) Settled(lately bool) bool {
	return h.owed[open].Load() == 0 && (!lately || h.owed[closing].Load() == 0)
}

// exhaust delivers all that has arrived.
func (d *Device) exhaust() {
	for d.inbox.Deliver() || d.overflow.retry() {
	}
}

func (d *Device) engines() []*MatchingEngine {
	d.rt.mu.Lock()
	defer d.rt.mu.Unlock()
	return append(slices.Collect(maps.Keys(d.rt.engines)), &d.net.matching)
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
