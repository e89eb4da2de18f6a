//go:build linux

package main

// #include <stdlib.h>
// #include "lci_shared.h"
// // cgo's own C.malloc ends the process when it fails.
// static inline void *yonder_try_malloc(size_t size) { return malloc(size); }
import "C"

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/join/face"
	"github.com/yonder-hpc/yonder/lci"
)

// This file has LCI's resources. Its functions return -1 for a failure, which they describe in their last argument.

type lciFailure = C.struct_yonder_lci_failure

func lciResult(err error, failure *lciFailure) C.int {
	if err == nil {
		return 0
	}
	failure.text, failure.rank = C.CString(err.Error()), -1
	if who, ok := errors.AsType[*yonder.RankError](err); ok {
		failure.rank = C.int(who.WorldRank)
	}
	return -1
}

// lent holds a pinner for each object that C has a pointer to.
var lent sync.Map

func lend[T any](object *T, err error, out *unsafe.Pointer, failure *lciFailure) C.int {
	if err == nil {
		pin := new(runtime.Pinner)
		pin.Pin(object)
		*out = unsafe.Pointer(object)
		lent.Store(*out, pin)
	}
	return lciResult(err, failure)
}

// takeBack undoes lend if the object has been freed.
func takeBack(object unsafe.Pointer, err error, failure *lciFailure) C.int {
	if err == nil {
		pin, _ := lent.LoadAndDelete(object)
		pin.(*runtime.Pinner).Unpin()
	}
	return lciResult(err, failure)
}

//export yonder_lci_join
func yonder_lci_join(rank, size *C.int, crowded *C.bool, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	job, err := sharedJob(-1)
	if err == nil {
		e := face.Core(job).Engine()
		*rank, *size, *crowded = C.int(e.Rank()), C.int(e.Size()), C.bool(e.Crowded())
	}
	return lciResult(err, failure)
}

// yonder_lci_allgather is for LCT's exchange of keys, which has no device.
//
//export yonder_lci_allgather
func yonder_lci_allgather(all, mine unsafe.Pointer, size C.size_t, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	world := face.Job(joined.Load()).World()
	err := yonder.Allgather(context.Background(), world, unsafe.Slice((*byte)(all), int(size)*world.Size()), unsafe.Slice((*byte)(mine), size))
	return lciResult(err, failure)
}

// shortPayload is the most that travels inside an event.
const shortPayload = int(unsafe.Sizeof(C.struct_yonder_lci_event{}.words))

// cHeap has longer active messages arrive in memory that the program can free.
type cHeap struct{}

func (cHeap) Allocate(size int) []byte {
	if size <= shortPayload {
		return make([]byte, size)
	}
	if p := C.yonder_try_malloc(C.size_t(size)); p != nil {
		return unsafe.Slice((*byte)(p), size)
	}
	return nil
}

func (cHeap) Deallocate(buffer []byte) {
	if len(buffer) > shortPayload {
		C.free(unsafe.Pointer(&buffer[0]))
	}
}

type lciRuntime struct {
	*lci.Runtime
	targets sync.Map // *lciTarget by lci.Rcomp
}

// The default pool and engine are made here if pool and engine say so, which lets posts take Go's shortest paths.
//
//export yonder_lci_alloc_runtime
func yonder_lci_alloc_runtime(tagBits, rcompBits C.int, pool, engine C.bool, packetSize, packets C.size_t, out *unsafe.Pointer, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	rt, err := lci.AllocRuntime(context.Background(), face.Job(joined.Load()), &lci.RuntimeAttr{
		ImmNBitsTag: int(tagBits), ImmNBitsRcomp: int(rcompBits),
		NoDefaultDevice: true, NoDefaultPacketPool: !bool(pool), NoDefaultMatchingEngine: !bool(engine),
		PacketPool: lci.PacketPoolAttr{PacketSize: int(packetSize), NPackets: int(packets)},
	})
	if err == nil {
		rt.SetAllocator(cHeap{})
	}
	return lend(&lciRuntime{Runtime: rt}, err, out, failure)
}

//export yonder_lci_free_runtime
func yonder_lci_free_runtime(rt unsafe.Pointer, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	return takeBack(rt, (*lciRuntime)(rt).Free(context.Background()), failure)
}

//export yonder_lci_alloc_net_context
func yonder_lci_alloc_net_context(rt unsafe.Pointer, maxMessage, maxInject C.size_t, out *unsafe.Pointer, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	n, err := (*lciRuntime)(rt).AllocNetContext(&lci.NetContextAttr{MaxMsgSize: int(maxMessage), MaxInjectSize: int(maxInject)})
	return lend(n, err, out, failure)
}

//export yonder_lci_free_net_context
func yonder_lci_free_net_context(n unsafe.Pointer, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	return takeBack(n, (*lci.NetContext)(n).Free(), failure)
}

//export yonder_lci_alloc_pool
func yonder_lci_alloc_pool(rt unsafe.Pointer, isDefault C.bool, size, count C.size_t, payload *C.size_t, out *unsafe.Pointer, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	pool, err := (*lciRuntime)(rt).DefaultPacketPool(), error(nil)
	if !isDefault || pool == nil {
		pool, err = (*lciRuntime)(rt).AllocPacketPool(&lci.PacketPoolAttr{PacketSize: int(size), NPackets: int(count)})
	}
	if err == nil {
		*payload = C.size_t(pool.MaxBcopySize())
	}
	return lend(pool, err, out, failure)
}

//export yonder_lci_free_pool
func yonder_lci_free_pool(pool unsafe.Pointer, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	return takeBack(pool, (*lci.PacketPool)(pool).Free(), failure)
}

//export yonder_lci_register_pool
func yonder_lci_register_pool(pool, device unsafe.Pointer, registered C.bool, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	if registered {
		return lciResult((*lci.PacketPool)(pool).Register((*lciDevice)(device).Device), failure)
	}
	return lciResult((*lci.PacketPool)(pool).Deregister((*lciDevice)(device).Device), failure)
}

//export yonder_lci_alloc_engine
func yonder_lci_alloc_engine(rt unsafe.Pointer, isDefault C.bool, out *unsafe.Pointer, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	e, err := (*lciRuntime)(rt).DefaultMatchingEngine(), error(nil)
	if !isDefault || e == nil {
		e, err = (*lciRuntime)(rt).AllocMatchingEngine(nil)
	}
	return lend(e, err, out, failure)
}

//export yonder_lci_free_engine
func yonder_lci_free_engine(e unsafe.Pointer, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	return takeBack(e, (*lci.MatchingEngine)(e).Free(), failure)
}

//export yonder_lci_insert
func yonder_lci_insert(e unsafe.Pointer, key C.uint64_t, value *C.uintptr_t, side C.uint8_t, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	other, err := (*lci.MatchingEngine)(e).Insert(uint64(key), *value, lci.EntryType(side))
	*value, _ = other.(C.uintptr_t)
	return lciResult(err, failure)
}

//export yonder_lci_alloc_endpoint
func yonder_lci_alloc_endpoint(device unsafe.Pointer, out *unsafe.Pointer, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	ep, err := (*lciDevice)(device).AllocEndpoint(context.Background(), nil)
	return lend(ep, err, out, failure)
}

// One whose device has gone needs no more than forgetting.
//
//export yonder_lci_free_endpoint
func yonder_lci_free_endpoint(ep unsafe.Pointer, hasDevice C.bool, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	if !hasDevice {
		return takeBack(ep, nil, failure)
	}
	return takeBack(ep, (*lci.Endpoint)(ep).Free(context.Background()), failure)
}

// An rmr is an lci.RMR, which is plain data.
type rmr struct{ device, rank, key, size uint64 }

var _ [unsafe.Sizeof(lci.RMR{})]byte = [unsafe.Sizeof(rmr{})]byte{}

// C's has room for only 16 bits of the device and rank, above the size. They give a mistake a clear error: the key alone
// would reach nothing elsewhere.
const sizeBits = 48

func (r *rmr) extent() C.uint64_t {
	return C.uint64_t((r.device+r.rank)<<sizeBits | r.size&(1<<sizeBits-1))
}

func (d *lciDevice) remote(rank int, at *C.struct_yonder_lci_remote) (lci.RMR, error) {
	r := rmr{d.UID(), uint64(rank), uint64(at.key), uint64(at.extent) & (1<<sizeBits - 1)}
	if at.key == 0 || r.extent() != at.extent {
		return lci.RMR{}, invalidCall("the rmr is not of memory that rank %d has registered with this device", rank)
	}
	return *(*lci.RMR)(unsafe.Pointer(&r)), nil
}

//export yonder_lci_register_memory
func yonder_lci_register_memory(device, address unsafe.Pointer, size C.size_t, at *C.struct_yonder_lci_remote, out *unsafe.Pointer, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	mr, err := (*lciDevice)(device).RegisterMemory(unsafe.Slice((*byte)(address), size))
	if err == nil {
		r := kernel.Slice[rmr](lci.Bytes([]lci.RMR{mr.RMR()}))[0]
		at.key, at.extent = C.uint64_t(r.key), r.extent()
	}
	return lend(mr, err, out, failure)
}

//export yonder_lci_deregister_memory
func yonder_lci_deregister_memory(mr unsafe.Pointer, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	return takeBack(mr, (*lci.MR)(mr).Deregister(), failure)
}

// An lciTarget is a completion object of C++'s, as a remote completion.
type lciTarget struct {
	comp         C.uintptr_t
	deregistered atomic.Bool
}

//export yonder_lci_reserve_rcomps
func yonder_lci_reserve_rcomps(rt unsafe.Pointer, n C.uint32_t, first *C.uint32_t, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	r, err := (*lciRuntime)(rt).ReserveRcomps(int(n))
	*first = C.uint32_t(r)
	return lciResult(err, failure)
}

//export yonder_lci_register_rcomp
func yonder_lci_register_rcomp(rt unsafe.Pointer, r C.uint32_t, comp C.uintptr_t, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	t := &lciTarget{comp: comp}
	err := (*lciRuntime)(rt).RegisterRcompAt(lci.Rcomp(r), t)
	if err == nil {
		(*lciRuntime)(rt).targets.Store(lci.Rcomp(r), t)
	}
	return lciResult(err, failure)
}

//export yonder_lci_deregister_rcomp
func yonder_lci_deregister_rcomp(rt unsafe.Pointer, r C.uint32_t, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	if t, ok := (*lciRuntime)(rt).targets.LoadAndDelete(lci.Rcomp(r)); ok {
		t.(*lciTarget).deregistered.Store(true)
	}
	return lciResult((*lciRuntime)(rt).DeregisterRcomp(lci.Rcomp(r)), failure)
}
