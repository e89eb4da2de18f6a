//go:build linux

package main

// #include "photon_shared.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/photon"
)

type photonRequest struct {
	*photon.Request
	comm *photon.Comm
	coll photon.Coll
}

func (s *photonSession) keep(r photonRequest) C.photon_rid {
	handle := C.photon_rid(s.lastHandle.Add(1))
	s.requests.Store(handle, r)
	return handle
}

//export yonder_photon_declare
func yonder_photon_declare(comm C.uintptr_t, coll C.int, local C.struct_yonder_photon_id, flags C.int, request *C.photon_rid) (result C.int) {
	defer contain(&result, C.PHOTON_ERROR)
	s := photonNow.Load()
	if s == nil {
		return C.PHOTON_ERROR_NOINIT
	}
	r := photonRequest{comm: s.World(), coll: photon.Coll(coll)}
	if found, ok := s.comms.Load(comm); ok {
		r.comm = found.(*photon.Comm)
	} else if comm != 0 {
		return photonResult(invalidCall("init collective: %#x is no communicator", comm))
	}
	id, err := photonID(&local)
	if err == nil {
		r.Request, err = r.comm.CollectiveInit(r.coll, id, photon.Flags(flags))
	}
	if err == nil {
		*request = s.keep(r)
	}
	return photonResult(err)
}

// yonder_photon_create declares a collective on the new communicator too, if there is a place for the request.
//
//export yonder_photon_create
func yonder_photon_create(active *C.int, members, total, coll C.int, local C.struct_yonder_photon_id, flags C.int,
	request *C.photon_rid, comm *C.uintptr_t,
) (result C.int) {
	defer contain(&result, C.PHOTON_ERROR)
	s := photonNow.Load()
	if s == nil {
		return C.PHOTON_ERROR_NOINIT
	}
	if active == nil || members < 1 || members > total || int(total) != s.Size() {
		return photonResult(invalidCall("create communicator: there cannot be %d members of %d at %p, in a job of %d", members, total, active, s.Size()))
	}
	var ranks []int
	for _, rank := range unsafe.Slice(active, members) {
		ranks = append(ranks, int(rank))
	}
	r := photonRequest{coll: photon.Coll(coll)}
	id, err := photonID(&local)
	if request == nil {
		r.comm, err = s.CollectiveCommCreate(ranks)
	} else if err == nil {
		r.Request, r.comm, err = s.CollectiveInitNewComm(ranks, r.coll, id, photon.Flags(flags))
	}
	if err != nil {
		return photonResult(err)
	}
	*comm = C.uintptr_t(s.lastHandle.Add(1))
	if s.comms.Store(*comm, r.comm); request != nil {
		*request = s.keep(r)
	}
	return C.PHOTON_OK
}

type photonDatatype struct {
	size uint64
	join func(r *photon.Request, in, out []byte, root int, op photon.Op) error // nil if it cannot be reduced
}

func datatypeOf[T any]() photonDatatype {
	return photonDatatype{uint64(unsafe.Sizeof(*new(T))), func(r *photon.Request, in, out []byte, root int, op photon.Op) error {
		return photon.CollectiveJoin(context.Background(), r, kernel.Slice[T](in), kernel.Slice[T](out), root, op)
	}}
}

// These are by the numbers in photon_collectives.h.
var (
	photonDatatypes = [...]photonDatatype{
		{},
		datatypeOf[int8](), datatypeOf[uint8](), datatypeOf[int16](), datatypeOf[uint16](), datatypeOf[int32](), datatypeOf[uint32](),
		datatypeOf[int64](), datatypeOf[uint64](), datatypeOf[float32](), datatypeOf[float64](), datatypeOf[complex64](),
		datatypeOf[complex128](), {size: 16}, {size: 32},
	}
	photonOps = [...]photon.Op{photon.OpNull, photon.Sum, photon.Prod, photon.Min, photon.Max, photon.And, photon.Or, photon.Xor}
)

// photonBlocks returns a buffer of so many blocks, and looks at nothing if there are none.
func photonBlocks(p unsafe.Pointer, blocks int, count C.int, datatype C.uintptr_t) ([]byte, error) {
	switch {
	case blocks == 0 || count == 0:
		return nil, nil
	case count < 0:
		return nil, invalidCall("a count cannot be %d", count)
	case datatype == 0 || datatype >= C.uintptr_t(len(photonDatatypes)):
		return nil, invalidCall("%#x is no datatype", datatype)
	}
	return photonBytes(p, uint64(blocks)*uint64(count)*photonDatatypes[datatype].size)
}

// blocks says how many of them each buffer has at this member.
func (r photonRequest) blocks(root int) (in, out int, reduces bool) {
	all, atRoot := r.comm.Size(), 0
	if r.comm.Rank() == root {
		atRoot = 1
	}
	switch r.coll {
	case photon.Bcast, photon.IBcast:
		return 1, 0, false
	case photon.Reduce, photon.IReduce:
		return 1, atRoot, true
	case photon.Allreduce, photon.IAllreduce, photon.Scan, photon.IScan:
		return 1, 1, true
	case photon.Gather, photon.IGather:
		return 1, all * atRoot, false
	case photon.Allgather, photon.IAllgather:
		return 1, all, false
	case photon.Scatter, photon.IScatter:
		return all * atRoot, 1, false
	case photon.Alltoall, photon.IAlltoall:
		return all, all, false
	}
	return 0, 0, false
}

func (r photonRequest) join(from, to unsafe.Pointer, scount, rcount C.int, stype, rtype C.uintptr_t, root int, op C.uintptr_t) error {
	inBlocks, outBlocks, reduces := r.blocks(root)
	if reduces {
		rcount, rtype = scount, stype
	}
	in, badIn := photonBlocks(from, inBlocks, scount, stype)
	out, badOut := photonBlocks(to, outBlocks, rcount, rtype)
	switch err := errors.Join(badIn, badOut); {
	case err != nil:
		return fmt.Errorf("%v: %w", r.coll, err)
	case !reduces:
		return photon.CollectiveJoin(context.Background(), r.Request, in, out, root, photon.OpNull)
	case stype >= C.uintptr_t(len(photonDatatypes)) || photonDatatypes[stype].join == nil:
		return invalidCall("%v: datatype %d cannot be reduced", r.coll, stype)
	case op >= C.uintptr_t(len(photonOps)):
		return invalidCall("%v: %#x is no operator", r.coll, op)
	}
	return photonDatatypes[stype].join(r.Request, in, out, root, photonOps[op])
}

//export yonder_photon_join
func yonder_photon_join(request C.photon_rid, from, to unsafe.Pointer, scount, rcount C.int, stype, rtype C.uintptr_t, root C.int, op C.uintptr_t) (result C.int) {
	defer contain(&result, C.PHOTON_ERROR)
	s := photonNow.Load()
	if s == nil {
		return C.PHOTON_ERROR_NOINIT
	}
	r, ok := s.requests.LoadAndDelete(request)
	if !ok {
		return photonResult(invalidCall("join collective: request %d was never declared, or has been joined", request))
	}
	err := r.(photonRequest).join(from, to, scount, rcount, stype, rtype, int(root), op)
	if errors.Is(err, yonder.ErrInvalid) {
		s.requests.Store(request, r)
	}
	return photonResult(err)
}
