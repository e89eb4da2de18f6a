package lci

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/join/face"
)

// A Runtime (runtime_t) is one instance of LCI, with its own default resources, remote completions and allocator.
type Runtime struct {
	engine    *engine.Engine
	size      int
	attr      RuntimeAttr
	defaults  defaults
	rcomps    rcompTable
	allocator atomic.Pointer[Allocator]
	freed     atomic.Bool

	net      *NetContext
	pool     *PacketPool
	device   *Device
	matching *MatchingEngine

	mu      sync.Mutex
	devices []*Device
	engines map[*MatchingEngine]bool
}

// AllocRuntime (alloc_runtime) makes a runtime. Unless it is to have no default device, every rank of the job must call
// it, and repeat it if ctx ends first.
func AllocRuntime(ctx context.Context, job *yonder.Job, attr *RuntimeAttr) (*Runtime, error) {
	if job == nil {
		return nil, invalid("a runtime needs a job")
	}
	rt := &Runtime{engine: face.Core(job).Engine(), attr: given(attr), engines: map[*MatchingEngine]bool{}}
	rt.size = rt.engine.Size()
	rt.SetAllocator(nil)
	err := rt.configure()
	if err != nil {
		return nil, err
	}
	a := &rt.attr
	if rt.net, err = rt.AllocNetContext(&a.NetContext); err != nil {
		return nil, err
	}
	if !a.NoDefaultPacketPool {
		if rt.pool, err = rt.AllocPacketPool(&a.PacketPool); err != nil {
			return nil, err
		}
	}
	if !a.NoDefaultMatchingEngine {
		if rt.matching, err = rt.AllocMatchingEngine(&a.MatchingEngine); err != nil {
			return nil, err
		}
	}
	// LCI's engine for collectives has these numbers. Leaving them out keeps every later one as LCI has it.
	if _, err = rt.ReserveRcomps(policies); err != nil {
		return nil, err
	}
	if !a.NoDefaultDevice {
		if rt.device, err = rt.AllocDevice(ctx, &a.Device); err != nil {
			return nil, err
		}
	}
	return rt, nil
}

func (rt *Runtime) configure() (err error) {
	if rt.defaults, err = readDefaults(); err != nil {
		return err
	}
	a, d := &rt.attr, &rt.defaults.runtime
	a.NoDefaultDevice = a.NoDefaultDevice || d.NoDefaultDevice
	a.NoDefaultPacketPool = a.NoDefaultPacketPool || d.NoDefaultPacketPool
	a.NoDefaultMatchingEngine = a.NoDefaultMatchingEngine || d.NoDefaultMatchingEngine
	err = cmp.Or(settle("ImmNBitsTag", &a.ImmNBitsTag, d.ImmNBitsTag), settle("ImmNBitsRcomp", &a.ImmNBitsRcomp, d.ImmNBitsRcomp))
	if err == nil && a.ImmNBitsTag > 31-a.ImmNBitsRcomp {
		err = invalid("ImmNBitsTag %d and ImmNBitsRcomp %d exceed 31 bits", a.ImmNBitsTag, a.ImmNBitsRcomp)
	}
	return err
}

// Free (free_runtime) frees the runtime's remaining devices, the newest first, as Device.Free does, and then the rest of
// it.
func (rt *Runtime) Free(ctx context.Context) (err error) {
	if rt.freed.Load() {
		return freed("runtime")
	}
	if d, _ := rt.takeUnfinished(func(d *Device) bool { return d.rt == rt }); d != nil {
		d.inbox.Abandon()
	}
	for _, d := range slices.Backward(rt.listDevices()) {
		if err = errors.Join(err, d.Free(ctx)); !d.freed() {
			return err
		}
	}
	rt.freed.Store(true)
	return err
}

func (rt *Runtime) listDevices() []*Device {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return slices.Clone(rt.devices)
}

// RankMe (get_rank_me) returns this rank's number in the job.
func (rt *Runtime) RankMe() int { return rt.engine.Rank() }

// RankN (get_rank_n) returns the number of ranks.
func (rt *Runtime) RankN() int { return rt.size }

// Attr returns the attributes in force. Those of the default resources are for each of them to tell.
func (rt *Runtime) Attr() RuntimeAttr { return rt.attr }

// DefaultNetContext (get_default_net_context) returns the net context made with the runtime.
func (rt *Runtime) DefaultNetContext() *NetContext { return rt.net }

// DefaultPacketPool (get_default_packet_pool) returns the packet pool made with the runtime, or nil.
func (rt *Runtime) DefaultPacketPool() *PacketPool { return rt.pool }

// DefaultDevice (get_default_device) returns the device made with the runtime, or nil.
func (rt *Runtime) DefaultDevice() *Device { return rt.device }

// DefaultMatchingEngine (get_default_matching_engine) returns the matching engine made with the runtime, or nil.
func (rt *Runtime) DefaultMatchingEngine() *MatchingEngine { return rt.matching }

// DefaultEndpoint (get_default_endpoint) returns that of the default device, or nil.
func (rt *Runtime) DefaultEndpoint() *Endpoint {
	if rt.device == nil {
		return nil
	}
	return rt.device.endpoint
}

// Progress is Device.Progress on the default device.
func (rt *Runtime) Progress() (worked bool, err error) {
	if rt.device == nil {
		return false, errNoDevice
	}
	return rt.device.Progress()
}

// AckFailed returns the ranks known to have failed. Progress, and waits that any rank could end, stop reporting them.
func (rt *Runtime) AckFailed() (ranks []int) {
	for _, d := range rt.listDevices() {
		ranks = append(ranks, d.inbox.Group().AckFailed()...)
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
}

var errNoDevice = invalid("no device was named, and the runtime has no default one")

// deviceFor returns the device that a call's options name.
func (rt *Runtime) deviceFor(d *Device, ep *Endpoint) (*Device, error) {
	switch {
	case ep != nil && d != nil && d != ep.device:
		return nil, invalid("the endpoint belongs to another device")
	case ep != nil && ep.freed.Load():
		return nil, freed("endpoint")
	case ep != nil:
		d = ep.device
	case d == nil:
		d = rt.device
	}
	switch {
	case d == nil:
		return nil, errNoDevice
	case d.rt != rt:
		return nil, invalid("the device belongs to another runtime")
	case d.freed():
		return nil, freed("device")
	}
	return d, nil
}

// An Allocator (allocator_base_t) provides the memory of active messages, to any number of goroutines at once.
type Allocator interface {
	// Allocate returns size bytes.
	Allocate(size int) []byte
	// Deallocate takes back what Allocate returned.
	Deallocate(buffer []byte)
}

type goHeap struct{}

func (goHeap) Allocate(size int) []byte { return make([]byte, size) }
func (goHeap) Deallocate([]byte)        {}

// SetAllocator (set_allocator) replaces the allocator. Nil restores the default, which is Go's heap.
func (rt *Runtime) SetAllocator(a Allocator) {
	if a == nil {
		a = goHeap{}
	}
	rt.allocator.Store(&a)
}

// Allocator (get_allocator) returns the allocator.
func (rt *Runtime) Allocator() Allocator { return *rt.allocator.Load() }

var global struct {
	changing sync.Mutex
	runtime  atomic.Pointer[Runtime]
}

// GRuntimeInit (g_runtime_init) makes the process's default runtime. Ranks that share a process, as under yondertest, use
// AllocRuntime.
func GRuntimeInit(ctx context.Context, job *yonder.Job, attr *RuntimeAttr) (*Runtime, error) {
	if !global.changing.TryLock() {
		return nil, invalid("another goroutine is changing the global runtime")
	}
	defer global.changing.Unlock()
	if GRuntime() != nil {
		return nil, invalid("there is a global runtime already")
	}
	rt, err := AllocRuntime(ctx, job, attr)
	global.runtime.Store(rt)
	return rt, err
}

// GRuntime (get_g_runtime) returns the process's default runtime, or nil.
func GRuntime() *Runtime { return global.runtime.Load() }

// GRuntimeFina (g_runtime_fina) frees the process's default runtime.
func GRuntimeFina(ctx context.Context) error {
	global.changing.Lock()
	defer global.changing.Unlock()
	rt := GRuntime()
	if rt == nil {
		return invalid("there is no global runtime")
	}
	err := rt.Free(ctx)
	if rt.freed.Load() {
		global.runtime.Store(nil)
	}
	return err
}
