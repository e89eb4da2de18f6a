//go:build linux

package main

// #include "gaspi_shared.h"
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/yonder-hpc/yonder/gaspi"
)

//export yonder_gaspi_group_create
func yonder_gaspi_group_create(group *C.gaspi_group_t) C.int {
	return gaspiQuery(group, (*gaspi.Proc).GroupCreate)
}

//export yonder_gaspi_group_add
func yonder_gaspi_group_add(group C.gaspi_group_t, rank C.gaspi_rank_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error { return p.GroupAdd(gaspi.GroupID(group), int(rank)) })
}

//export yonder_gaspi_group_commit
func yonder_gaspi_group_commit(group C.gaspi_group_t, timeout C.gaspi_timeout_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error { return p.GroupCommit(gaspi.GroupID(group), gaspiTimeout(timeout)) })
}

//export yonder_gaspi_group_delete
func yonder_gaspi_group_delete(group C.gaspi_group_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error { return p.GroupDelete(gaspi.GroupID(group)) })
}

//export yonder_gaspi_group_num
func yonder_gaspi_group_num(count *C.gaspi_number_t) C.int {
	return gaspiQuery(count, (*gaspi.Proc).GroupNum)
}

//export yonder_gaspi_group_size
func yonder_gaspi_group_size(group C.gaspi_group_t, count *C.gaspi_number_t) C.int {
	return gaspiQuery(count, func(p *gaspi.Proc) (int, error) { return p.GroupSize(gaspi.GroupID(group)) })
}

//export yonder_gaspi_group_ranks
func yonder_gaspi_group_ranks(group C.gaspi_group_t, ranks *C.gaspi_rank_t) C.int {
	return gaspiList(ranks, func(p *gaspi.Proc) ([]int, error) { return p.GroupRanks(gaspi.GroupID(group)) })
}

//export yonder_gaspi_barrier
func yonder_gaspi_barrier(group C.gaspi_group_t, timeout C.gaspi_timeout_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error { return p.Barrier(gaspi.GroupID(group), gaspiTimeout(timeout)) })
}

var gaspiAllreduces = [...]func(*gaspi.Proc, unsafe.Pointer, unsafe.Pointer, int, gaspi.Op, gaspi.GroupID, C.gaspi_timeout_t) error{
	C.GASPI_TYPE_INT: gaspiAllreduce[int32], C.GASPI_TYPE_UINT: gaspiAllreduce[uint32],
	C.GASPI_TYPE_LONG: gaspiAllreduce[int64], C.GASPI_TYPE_ULONG: gaspiAllreduce[uint64],
	C.GASPI_TYPE_FLOAT: gaspiAllreduce[float32], C.GASPI_TYPE_DOUBLE: gaspiAllreduce[float64],
}

func gaspiAllreduce[T gaspi.Number](p *gaspi.Proc, source, result unsafe.Pointer, count int, op gaspi.Op, group gaspi.GroupID,
	timeout C.gaspi_timeout_t,
) error {
	return gaspi.Allreduce(p, unsafe.Slice((*T)(result), count), unsafe.Slice((*T)(source), count), op, group, gaspiTimeout(timeout))
}

//export yonder_gaspi_allreduce
func yonder_gaspi_allreduce(source, result unsafe.Pointer, count C.gaspi_number_t, op C.gaspi_operation_t,
	datatype C.gaspi_datatype_t, group C.gaspi_group_t, timeout C.gaspi_timeout_t,
) C.int {
	return gaspiCall(func(p *gaspi.Proc) error {
		switch {
		case source == nil || result == nil:
			return gaspi.ErrNullPointer
		case int(datatype) >= len(gaspiAllreduces):
			return fmt.Errorf("allreduce: there is no type %d", datatype)
		}
		return gaspiAllreduces[datatype](p, source, result, int(count), gaspi.Op(op), gaspi.GroupID(group), timeout)
	})
}

//export yonder_gaspi_allreduce_user
func yonder_gaspi_allreduce_user(source, result unsafe.Pointer, op *C.struct_yonder_gaspi_operator, group C.gaspi_group_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error {
		count, elementSize := int(op.count), gaspiSize(op.element_size)
		switch config := p.ConfigGet(); {
		case source == nil || result == nil || op.function == nil:
			return gaspi.ErrNullPointer
		case count > config.AllreduceElemMax:
			return gaspi.ErrCount
		case elementSize > config.AllreduceBufSize():
			return gaspi.ErrSize // and the product below cannot overflow
		}
		apply := func(result, left, right []byte) error {
			at := func(b []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(b)) }
			if code := C.yonder_gaspi_apply(op, at(left), at(right), at(result)); code != C.GASPI_SUCCESS {
				return fmt.Errorf("it returned %d", code)
			}
			return nil
		}
		size := count * elementSize
		return p.AllreduceBytes(unsafe.Slice((*byte)(result), size), unsafe.Slice((*byte)(source), size), elementSize, apply,
			gaspi.GroupID(group), gaspiTimeout(op.timeout))
	})
}
