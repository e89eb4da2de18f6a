//go:build linux

package main

// #include <stdlib.h>
// #include "lci_shared.h"
import "C"

import (
	"context"
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/lci"
)

type lciEvent = C.struct_yonder_lci_event

// An lciDevice queues a device's completions and arrivals as events, for C++'s progress.
type lciDevice struct {
	*lci.Device
	rt         *lci.Runtime
	inbox      *engine.Inbox
	team       *collective.Team // for reductions
	reductions atomic.Int64     // in flight
	shared     *C.struct_yonder_lci_inbox

	// These are for the thread that holds the device.
	signs   []transport.Sign
	freeing bool

	lock   cpu.Lock
	queue  []queuedEvent
	next   int
	length uint32 // of the queue from next on; read without the lock
}

type queuedEvent struct {
	lciEvent
	via *lciTarget // of an arrival
}

func invalidCall(format string, args ...any) error {
	return fault.New(fault.ErrInvalid, format, args...)
}

//export yonder_lci_alloc_device
func yonder_lci_alloc_device(rt, net, pool unsafe.Pointer, sends, receives, completions C.size_t, endpoint C.bool,
	shared *C.struct_yonder_lci_inbox, out *unsafe.Pointer, failure *lciFailure,
) (result C.int) {
	defer contain(&result, -1)
	d := &lciDevice{rt: (*lciRuntime)(rt).Runtime, shared: shared}
	var err error
	d.Device, err = d.rt.AllocDevice(context.Background(), &lci.DeviceAttr{
		NetContext: (*lci.NetContext)(net), PacketPool: (*lci.PacketPool)(pool), NoDefaultEndpoint: !bool(endpoint),
		NetMaxSends: int(sends), NetMaxRecvs: int(receives), NetMaxCQEs: int(completions), UserContext: d,
	})
	for in := range joined.Load().Engine().Inboxes {
		if err == nil && uint64(in.Group().ID()) == d.UID() {
			d.inbox, d.team = in, collective.NewTeam(in.Group())
		}
	}
	return lend(d, err, out, failure)
}

// yonder_lci_start_free is for the thread that holds the device, which makes progress until the operation has ended.
//
//export yonder_lci_start_free
func yonder_lci_start_free(op *C.struct_yonder_lci_operation) {
	defer contain(nil, 0)
	d := (*lciDevice)(op.device)
	d.freeing = true
	d.stir()
	d.inbox.Unwatch()
	go func() {
		// Free alone would take what it has queued for C++ as delivered, and refuse those handlers' posts.
		_ = d.inbox.Retire(context.Background()) // Free says the same
		_ = (*lciOperation)(op).Signal(lci.Status{Err: d.Free(context.Background())})
	}()
}

//export yonder_lci_forget_device
func yonder_lci_forget_device(device unsafe.Pointer) {
	defer contain(nil, 0)
	takeBack(device, nil, nil)
}

//export yonder_lci_drained
func yonder_lci_drained(device unsafe.Pointer) C.bool {
	d := (*lciDevice)(device)
	return C.bool(d.TestDrained() && d.reductions.Load() == 0 && atomic.LoadUint32(&d.length) == 0)
}

func (d *lciDevice) stirred() *uint32 { return (*uint32)(&d.shared.stirred) }
func (d *lciDevice) stir()            { cpu.Publish32(d.stirred(), 1) }

func (d *lciDevice) push(e *lciEvent, via *lciTarget) {
	if !d.lock.TryLock() {
		d.lock.Lock()
	}
	d.queue = append(d.queue, queuedEvent{*e, via})
	cpu.Publish32(&d.length, d.length+1)
	d.stir() // under the lock, since the last event lets C++ free the word
	d.lock.Unlock()
}

func failureEvent(target C.uintptr_t, err error) lciEvent {
	var failure lciFailure
	lciResult(err, &failure)
	e := lciEvent{target: target, kind: C.YONDER_LCI_FAILURE, rank: failure.rank}
	e.words[0] = C.uintptr_t(uintptr(unsafe.Pointer(failure.text)))
	return e
}

// handOver moves the oldest events to C++.
func (d *lciDevice) handOver() {
	if !d.lock.TryLock() {
		d.lock.Lock()
	}
	n := min(int(d.length), C.YONDER_LCI_EVENTS)
	for i := range n {
		e := &d.queue[d.next+i]
		if d.shared.events[i] = e.lciEvent; e.via != nil && e.via.deregistered.Load() {
			d.shared.events[i].target = 0
		}
	}
	if d.next += n; d.next > len(d.queue)/2 {
		d.queue, d.next = d.queue[:copy(d.queue, d.queue[d.next:])], 0
	}
	cpu.Publish32(&d.length, d.length-uint32(n))
	d.lock.Unlock()
	d.shared.event_count = C.uint32_t(n)
}

// yonder_lci_progress is for the thread that holds the device, once it has taken every event. With expectant, an answer
// is likely within a microsecond, and waiting for it here is quicker than coming back.
//
//export yonder_lci_progress
func yonder_lci_progress(device unsafe.Pointer, expectant C.bool) (worked C.int) {
	defer contain(&worked, -1)
	d := (*lciDevice)(device)
	if bool(expectant) && atomic.LoadUint32(&d.length) == 0 {
		d.inbox.Linger()
	}
	did := false
	if atomic.LoadUint32(&d.length) == 0 {
		var err error
		if did, err = d.Progress(); d.worthReporting(err) {
			e := failureEvent(0, err)
			d.push(&e, nil)
		}
	}
	if atomic.LoadUint32(&d.length) > 0 {
		d.handOver()
	} else if !did {
		d.watch()
		return 0
	}
	d.stir()
	return 1
}

// worthReporting leaves out deaths, which LCI reports only to the operations that they end.
func (d *lciDevice) worthReporting(err error) bool {
	if errors.Is(err, yonder.ErrRankFailed) {
		d.inbox.Group().AckFailed()
		return false
	}
	return err != nil && !d.freeing
}

// watch shows C++ how to tell that there is still nothing to do. Whoever changes that afterwards stirs the device.
func (d *lciDevice) watch() {
	if d.freeing || !d.inbox.Watchable() {
		return
	}
	atomic.StoreUint32(d.stirred(), 0)
	var idle bool
	d.signs, idle = d.inbox.Watch(d.signs[:0], d.stirred())
	if !idle || len(d.signs) > C.YONDER_LCI_SIGNS || atomic.LoadUint32(&d.length) > 0 {
		d.stir()
		return
	}
	for i, s := range d.signs {
		d.shared.signs[i] = C.struct_yonder_lci_sign{word: C.uintptr_t(uintptr(unsafe.Pointer(s.Word))), value: C.uint32_t(s.Value)}
	}
	d.shared.sign_count = C.uint32_t(len(d.signs))
}

func deviceOf(st *lci.Status) *lciDevice { return st.Device.Attr().UserContext.(*lciDevice) }

// Signal queues an active message, or the signal of a put or get.
func (t *lciTarget) Signal(st lci.Status) error {
	e := lciEvent{target: t.comp, kind: C.YONDER_LCI_SIGNAL, rank: C.int(st.Rank), tag: C.uint64_t(st.Tag), size: C.size_t(st.Size)}
	switch data := st.Data(); {
	case st.Err != nil:
		e, t = failureEvent(0, st.Err), nil
	case st.Buffers != nil:
		list := C.calloc(C.size_t(len(st.Buffers)), C.sizeof_struct_yonder_lci_part)
		for i, parts := 0, unsafe.Slice((*C.struct_yonder_lci_part)(list), len(st.Buffers)); i < len(parts); i++ {
			parts[i].base, parts[i].size = inC(st.Buffers[i]), C.size_t(len(st.Buffers[i]))
		}
		e.kind, e.words[0], e.words[1] = C.YONDER_LCI_LIST, C.uintptr_t(uintptr(list)), C.uintptr_t(len(st.Buffers))
	case len(data) > shortPayload:
		e.kind, e.words[0] = C.YONDER_LCI_LONG, C.uintptr_t(layout.Address(data))
	case data != nil:
		e.kind = C.YONDER_LCI_SHORT
		cpu.Copy(kernel.Bytes(e.words[:]), data)
	}
	deviceOf(&st).push(&e, t)
	return nil
}

// inC returns a buffer of cHeap's as one from malloc.
func inC(buffer []byte) unsafe.Pointer {
	if len(buffer) > shortPayload {
		return unsafe.Pointer(&buffer[0])
	}
	return C.CBytes(buffer)
}
