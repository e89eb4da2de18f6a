//go:build linux

package main

// #include "gaspi_shared.h"
import "C"

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/yonder-hpc/yonder/gaspi"
	"github.com/yonder-hpc/yonder/internal/gaspicore/mirror"
)

var (
	gaspiShared = &C.yonder_gaspi
	gaspiProc   atomic.Pointer[gaspi.Proc] // nil until the job is joined

	gaspiLastComplaint atomic.Pointer[string]
)

// gaspiTry runs the body of an exported function.
func gaspiTry(f func() error) (code C.int) {
	defer contain(&code, C.GASPI_ERROR)
	return gaspiCode(f())
}

// gaspiCall is gaspiTry for a function that needs gaspi_proc_init.
func gaspiCall(f func(p *gaspi.Proc) error) (code C.int) {
	defer contain(&code, C.GASPI_ERROR)
	p := gaspiProc.Load()
	if p == nil || !p.Initialized() {
		return C.GASPI_ERR_NOINIT
	}
	return gaspiCode(f(p))
}

type gaspiInteger interface {
	~int | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// gaspiQuery is gaspiCall with a result, which it stores only on success.
func gaspiQuery[Out, In gaspiInteger](out *Out, f func(p *gaspi.Proc) (In, error)) C.int {
	return gaspiCall(func(p *gaspi.Proc) error {
		if out == nil {
			return gaspi.ErrNullPointer
		}
		value, err := f(p)
		if err == nil {
			*out = Out(value)
		}
		return err
	})
}

// gaspiList is gaspiQuery for an array.
func gaspiList[Out, In gaspiInteger](out *Out, f func(p *gaspi.Proc) ([]In, error)) C.int {
	return gaspiCall(func(p *gaspi.Proc) error {
		if out == nil {
			return gaspi.ErrNullPointer
		}
		values, err := f(p)
		if err == nil {
			for i, array := 0, unsafe.Slice(out, len(values)); i < len(values); i++ {
				array[i] = Out(values[i])
			}
		}
		return err
	})
}

// gaspiCode prints the cause where the code alone would not tell it, but not twice in a row: programs loop on errors.
func gaspiCode(err error) C.int {
	code := gaspi.CodeOf(err)
	switch code {
	case gaspi.ErrFailed, gaspi.ErrConfig, gaspi.ErrMemory:
		text := "GASPI: " + err.Error()
		if p := gaspiProc.Load(); p != nil {
			text = fmt.Sprintf("GASPI, rank %d: %v", p.Rank(), err)
		}
		if last := gaspiLastComplaint.Swap(&text); gaspiShared.config.logger != 0 && (last == nil || *last != text) {
			fmt.Fprintln(os.Stderr, text)
		}
	}
	return C.int(code)
}

func gaspiTimeout(milliseconds C.gaspi_timeout_t) time.Duration {
	if milliseconds >= C.gaspi_timeout_t(gaspi.Block/time.Millisecond) {
		return gaspi.Block
	}
	return time.Duration(milliseconds) * time.Millisecond
}

// gaspiSize keeps an absurd offset or size absurd, where a conversion would make it negative.
func gaspiSize(n C.gaspi_size_t) int { return int(min(n, math.MaxInt)) }

func gaspiPublish(word *C.uint32_t, value uint32) { atomic.StoreUint32((*uint32)(word), value) }

// A gaspiMirror keeps C's table of segments.
type gaspiMirror map[gaspiHolder]*runtime.Pinner

type gaspiHolder struct {
	id   uint8
	rank int
}

// These compile only while the two sides agree.
var (
	_ [unsafe.Sizeof(gaspiShared.queues)]byte              = [unsafe.Sizeof([mirror.Queues]mirror.Slots{})]byte{}
	_ [unsafe.Offsetof(gaspiShared.queues[0].posted)]byte  = [unsafe.Offsetof(mirror.Slots{}.Posted)]byte{}
	_ [unsafe.Offsetof(gaspiShared.queues[0].direct)]byte  = [unsafe.Offsetof(mirror.Slots{}.Direct)]byte{}
	_ [unsafe.Offsetof(gaspiShared.queues[0].reading)]byte = [unsafe.Offsetof(mirror.Slots{}.Reading)]byte{}
)

func (gaspiMirror) Slots() *[mirror.Queues]mirror.Slots {
	return (*[mirror.Queues]mirror.Slots)(unsafe.Pointer(&gaspiShared.queues))
}

func (m gaspiMirror) Show(id uint8, rank int, s mirror.Segment) {
	pins := new(runtime.Pinner)
	m[gaspiHolder{id, rank}] = pins
	segment := &C.struct_yonder_gaspi_segment{data: expose(s.Data, pins), cells: expose(s.Cells, pins)}
	C.yonder_gaspi_replace(C.gaspi_segment_id_t(id), C.uint32_t(rank), segment)
}

func (m gaspiMirror) Hide(id uint8, rank int) {
	C.yonder_gaspi_replace(C.gaspi_segment_id_t(id), C.uint32_t(rank), nil)
	m[gaspiHolder{id, rank}].Unpin()
	delete(m, gaspiHolder{id, rank})
}
