//go:build linux

package main

// #include <stdlib.h>
// #include "photon_shared.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/photon"
)

// A photonSession lasts from photon_init to photon_finalize.
type photonSession struct {
	*photon.Photon
	firsts []photonBuffer // an empty buffer of each rank's, which was its first

	lastHandle      atomic.Uint64
	comms, requests sync.Map // by handle
}

var (
	photonNow atomic.Pointer[photonSession]

	// A range that is registered before photon_init has no keys until then.
	photonRanges struct {
		sync.Mutex
		byExtent map[[2]uint64]*photonRange
	}
)

type photonRange struct {
	data []byte
	uses int
	keys *C.struct_photon_buffer_priv_t
}

// A photonBuffer is a photon.Buffer, which is plain data.
type photonBuffer struct {
	region                     engine.Handle
	photon                     engine.ID
	rank, start, length, index int
}

var _ [unsafe.Sizeof(photon.Buffer[byte]{})]byte = [unsafe.Sizeof(photonBuffer{})]byte{}

func opened(b photon.Buffer[byte]) photonBuffer { return *(*photonBuffer)(unsafe.Pointer(&b)) }

// C's descriptor has two keys, so that any address in a registration can be checked at the origin. They hold 48 bits of its
// base, 40 of its size, and the low 40 of its region's key. Keys count up from the owner's first, which gives the rest.
const (
	baseBits = 48
	lowBits  = 40
	lowMask  = 1<<lowBits - 1
)

func (r *photonRange) register(p *photon.Photon) error {
	b, err := photon.RegisterBuffer(p, r.data)
	if err == nil {
		size := uint64(len(r.data))
		r.keys = (*C.struct_photon_buffer_priv_t)(C.malloc(C.sizeof_struct_photon_buffer_priv_t))
		r.keys.key0 = C.uint64_t(opened(b).region.Key&lowMask | size<<lowBits)
		r.keys.key1 = C.uint64_t(layout.Address(r.data) | size>>(64-lowBits)<<baseBits)
	}
	return err
}

func (s *photonSession) remote(rank int, c *C.struct_photon_buffer_t) photon.Buffer[byte] {
	key0, key1, b := uint64(c.priv.key0), uint64(c.priv.key1), s.firsts[rank]
	b.region.Key += (key0 - b.region.Key) & lowMask
	b.region.Size = key0>>lowBits | key1>>baseBits<<(64-lowBits)
	b.length, b.index = int(b.region.Size), int(uint64(c.addr)-key1&(1<<baseBits-1))
	return *(*photon.Buffer[byte])(unsafe.Pointer(&b))
}

func photonResult(err error) C.int {
	switch {
	case err == nil:
		return C.PHOTON_OK
	case errors.Is(err, photon.ErrResource):
		return C.PHOTON_ERROR_RESOURCE
	}
	fmt.Fprintln(os.Stderr, "photon:", err)
	return C.PHOTON_ERROR
}

func photonBytes(p unsafe.Pointer, size uint64) ([]byte, error) {
	if p == nil && size > 0 || size > lowMask || uint64(uintptr(p))>>baseBits != 0 {
		return nil, invalidCall("there cannot be a buffer of %d bytes at %p", size, p)
	}
	return unsafe.Slice((*byte)(p), size), nil
}

func photonID(c *C.struct_yonder_photon_id) (photon.ID, error) {
	switch {
	case c.size == 0:
		return photon.IntID(uint64(c.integer)), nil
	case c.bytes == nil || c.size > C.YONDER_PHOTON_LONGEST_ID:
		return photon.ID{}, invalidCall("there cannot be an ID of %d bytes at %p", c.size, c.bytes)
	}
	return photon.BytesID(unsafe.Slice((*byte)(c.bytes), c.size)), nil
}

//export yonder_photon_init
func yonder_photon_init(config *C.struct_photon_config_t) (result C.int) {
	defer contain(&result, C.PHOTON_ERROR)
	photonRanges.Lock()
	defer photonRanges.Unlock()
	s := photonNow.Load()
	if s == nil {
		var err error
		if s, err = startPhoton(config); err != nil {
			return photonResult(err)
		}
		photonNow.Store(s)
	}
	config.address, config.nproc = C.uint64_t(s.Rank()), C.int(s.Size())
	return C.PHOTON_OK
}

func startPhoton(config *C.struct_photon_config_t) (*photonSession, error) {
	job, err := sharedJob(-1)
	if err != nil {
		return nil, err
	}
	if w := job.World(); config.nproc != 0 && (int(config.nproc) != w.Size() || int(config.address) != w.Rank()) {
		return nil, fault.New(fault.ErrMismatch, "init: the configuration says rank %d of %d, and the job rank %d of %d",
			config.address, config.nproc, w.Rank(), w.Size())
	}
	s := new(photonSession)
	if s.Photon, err = photon.Init(job, photon.Config{MaxIDSize: int(config.cap.max_cid_size), LedgerEntries: int(config.cap.ledger_entries)}); err != nil {
		return nil, err
	}
	first, err := photon.RegisterBuffer(s.Photon, make([]byte, 0))
	if err != nil {
		return nil, err
	}
	for _, r := range photonRanges.byExtent {
		if err := r.register(s.Photon); err != nil {
			return nil, err
		}
	}
	gather, err := s.World().CollectiveInit(photon.Allgather, photon.ID{}, photon.NoLCE)
	if err != nil {
		return nil, err
	}
	s.firsts = make([]photonBuffer, s.Size())
	return s, photon.CollectiveJoin(context.Background(), gather, []photonBuffer{opened(first)}, s.firsts, 0, photon.OpNull)
}

//export yonder_photon_initialized
func yonder_photon_initialized() C.int {
	if photonNow.Load() == nil {
		return 0
	}
	return 1
}

//export yonder_photon_finalize
func yonder_photon_finalize() (result C.int) {
	defer contain(&result, C.PHOTON_ERROR)
	photonRanges.Lock()
	defer photonRanges.Unlock()
	s := photonNow.Swap(nil)
	if s == nil {
		return C.PHOTON_ERROR_NOINIT
	}
	for _, r := range photonRanges.byExtent {
		C.free(unsafe.Pointer(r.keys))
	}
	photonRanges.byExtent = nil
	return photonResult(s.Finalize(context.Background()))
}

//export yonder_photon_register
func yonder_photon_register(p unsafe.Pointer, size C.uint64_t) (result C.int) {
	defer contain(&result, C.PHOTON_ERROR)
	data, err := photonBytes(p, uint64(size))
	if err != nil {
		return photonResult(fmt.Errorf("register buffer: %w", err))
	}
	photonRanges.Lock()
	defer photonRanges.Unlock()
	extent := [2]uint64{layout.Address(data), uint64(size)}
	r := photonRanges.byExtent[extent]
	if r == nil {
		r = &photonRange{data: data}
		if s := photonNow.Load(); s != nil {
			if err := r.register(s.Photon); err != nil {
				return photonResult(err)
			}
		}
		if photonRanges.byExtent == nil {
			photonRanges.byExtent = map[[2]uint64]*photonRange{}
		}
		photonRanges.byExtent[extent] = r
	}
	r.uses++
	return C.PHOTON_OK
}

//export yonder_photon_unregister
func yonder_photon_unregister(p unsafe.Pointer, size C.uint64_t) (result C.int) {
	defer contain(&result, C.PHOTON_ERROR)
	photonRanges.Lock()
	defer photonRanges.Unlock()
	extent := [2]uint64{uint64(uintptr(p)), uint64(size)}
	r := photonRanges.byExtent[extent]
	if r == nil {
		return photonResult(invalidCall("unregister buffer: this range of %d bytes is not registered", size))
	}
	if r.uses--; r.uses > 0 {
		return C.PHOTON_OK
	}
	delete(photonRanges.byExtent, extent)
	C.free(unsafe.Pointer(r.keys))
	if s := photonNow.Load(); s != nil {
		return photonResult(photon.UnregisterBuffer(s.Photon, r.data))
	}
	return C.PHOTON_OK
}

//export yonder_photon_keys
func yonder_photon_keys(p unsafe.Pointer, size C.uint64_t, keys **C.struct_photon_buffer_priv_t) (result C.int) {
	defer contain(&result, C.PHOTON_ERROR)
	photonRanges.Lock()
	defer photonRanges.Unlock()
	s := photonNow.Load()
	if s == nil {
		return C.PHOTON_ERROR_NOINIT
	}
	data, err := photonBytes(p, uint64(size))
	if err != nil {
		return photonResult(fmt.Errorf("get buffer private: %w", err))
	}
	b, err := photon.GetBufferPrivate(s.Photon, data)
	if err == nil {
		*keys = photonRanges.byExtent[[2]uint64{layout.Address(data) - uint64(opened(b).start), opened(b).region.Size}].keys
	}
	return photonResult(err)
}

//export yonder_photon_transfer
func yonder_photon_transfer(gets, rank C.int, size C.uint64_t, here unsafe.Pointer, there *C.struct_photon_buffer_t,
	local, remote C.struct_yonder_photon_id, flags C.int,
) (result C.int) {
	defer contain(&result, C.PHOTON_ERROR)
	s := photonNow.Load()
	if s == nil {
		return C.PHOTON_ERROR_NOINIT
	}
	data, badData := photonBytes(here, uint64(size))
	localID, badLocal := photonID(&local)
	remoteID, badRemote := photonID(&remote)
	if err := errors.Join(badData, badLocal, badRemote); err != nil {
		return photonResult(fmt.Errorf("transfer with rank %d: %w", rank, err))
	}
	var buffer photon.Buffer[byte] // which is refused, unless nothing moves
	if there != nil && there.priv.key1 != 0 && uint(rank) < uint(len(s.firsts)) {
		buffer = s.remote(int(rank), there)
	}
	if gets != 0 {
		return photonResult(photon.GetWithCompletion(s.Photon, int(rank), data, buffer, localID, remoteID, photon.Flags(flags)))
	}
	return photonResult(photon.PutWithCompletion(s.Photon, int(rank), data, buffer, localID, remoteID, photon.Flags(flags)))
}

//export yonder_photon_probe
func yonder_photon_probe(rank, kind, counts C.int, out *C.struct_yonder_photon_probe) (result C.int) {
	defer contain(&result, C.PHOTON_ERROR)
	s := photonNow.Load()
	if s == nil {
		return C.PHOTON_ERROR_NOINIT
	}
	c, found, err := s.ProbeCompletion(int(rank), photon.Kind(kind))
	if found {
		out.found, out.source, out.id.integer = 1, C.int(c.Source), C.uint64_t(c.ID.Int())
		if !c.ID.IsInt() {
			out.id.size = C.uint32_t(copy(unsafe.Slice((*byte)(out.id.bytes), C.YONDER_PHOTON_LONGEST_ID), c.ID.Bytes()))
		}
	} else if rank == photon.AnySource && errors.Is(err, fault.ErrRankFailed) {
		s.AckFailed() // C has no such call, so each death is reported once
	}
	if counts != 0 {
		out.remaining = C.int(s.Remaining())
	}
	return photonResult(err)
}
