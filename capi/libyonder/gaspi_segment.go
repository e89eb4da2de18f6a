//go:build linux

package main

// #include "gaspi_shared.h"
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/yonder-hpc/yonder/gaspi"
)

//export yonder_gaspi_segment_alloc
func yonder_gaspi_segment_alloc(id C.gaspi_segment_id_t, size C.gaspi_size_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error { return p.SegmentAlloc(gaspi.SegmentID(id), gaspiSize(size)) })
}

//export yonder_gaspi_segment_create
func yonder_gaspi_segment_create(id C.gaspi_segment_id_t, size C.gaspi_size_t, group C.gaspi_group_t, timeout C.gaspi_timeout_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error {
		return p.SegmentCreate(gaspi.SegmentID(id), gaspiSize(size), gaspi.GroupID(group), gaspiTimeout(timeout))
	})
}

// gaspiAdopt is gaspiCall with the program's memory, which peers can reach only through frames.
func gaspiAdopt(memory unsafe.Pointer, size C.gaspi_size_t, f func(p *gaspi.Proc, memory []byte) error) C.int {
	const addressSpace = 1 << 56
	return gaspiCall(func(p *gaspi.Proc) error {
		switch {
		case memory == nil:
			return gaspi.ErrNullPointer
		case size > addressSpace:
			return gaspi.ErrSegmentSize
		}
		gaspiPublish(&gaspiShared.needs_polling, 1)
		return f(p, unsafe.Slice((*byte)(memory), size))
	})
}

//export yonder_gaspi_segment_bind
func yonder_gaspi_segment_bind(id C.gaspi_segment_id_t, memory unsafe.Pointer, size C.gaspi_size_t) C.int {
	return gaspiAdopt(memory, size, func(p *gaspi.Proc, memory []byte) error { return p.SegmentBind(gaspi.SegmentID(id), memory) })
}

//export yonder_gaspi_segment_use
func yonder_gaspi_segment_use(id C.gaspi_segment_id_t, memory unsafe.Pointer, size C.gaspi_size_t, group C.gaspi_group_t,
	timeout C.gaspi_timeout_t,
) C.int {
	return gaspiAdopt(memory, size, func(p *gaspi.Proc, memory []byte) error {
		return p.SegmentUse(gaspi.SegmentID(id), memory, gaspi.GroupID(group), gaspiTimeout(timeout))
	})
}

//export yonder_gaspi_segment_register
func yonder_gaspi_segment_register(id C.gaspi_segment_id_t, rank C.gaspi_rank_t, timeout C.gaspi_timeout_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error {
		return p.SegmentRegister(gaspi.SegmentID(id), int(rank), gaspiTimeout(timeout))
	})
}

//export yonder_gaspi_segment_delete
func yonder_gaspi_segment_delete(id C.gaspi_segment_id_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error { return p.SegmentDelete(gaspi.SegmentID(id)) })
}

// A segment is a mapping or the program's own memory, never Go's.
//
//export yonder_gaspi_segment_ptr
func yonder_gaspi_segment_ptr(id C.gaspi_segment_id_t, address *C.uintptr_t) C.int {
	return gaspiQuery(address, func(p *gaspi.Proc) (uint64, error) {
		memory, err := p.Segment(gaspi.SegmentID(id))
		return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(memory)))), err
	})
}

//export yonder_gaspi_segment_size
func yonder_gaspi_segment_size(id C.gaspi_segment_id_t, rank C.gaspi_rank_t, size *C.gaspi_size_t) C.int {
	return gaspiQuery(size, func(p *gaspi.Proc) (int, error) { return p.SegmentSize(gaspi.SegmentID(id), int(rank)) })
}

//export yonder_gaspi_segment_num
func yonder_gaspi_segment_num(count *C.gaspi_number_t) C.int {
	return gaspiQuery(count, (*gaspi.Proc).SegmentNum)
}

//export yonder_gaspi_segment_list
func yonder_gaspi_segment_list(count C.gaspi_number_t, ids *C.gaspi_segment_id_t) C.int {
	return gaspiList(ids, func(p *gaspi.Proc) ([]gaspi.SegmentID, error) {
		list, err := p.SegmentList()
		if err == nil && len(list) != int(count) {
			err = fmt.Errorf("list segments: there are %d, not %d", len(list), count)
		}
		return list, err
	})
}

//export yonder_gaspi_segment_avail_local
func yonder_gaspi_segment_avail_local(id *C.gaspi_segment_id_t) C.int {
	return gaspiQuery(id, (*gaspi.Proc).SegmentAvailLocal)
}
