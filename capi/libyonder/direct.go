//go:build linux

package main

// #include "direct.h"
import "C"

import (
	"runtime"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/engine"
)

// expose describes a remote of the main lane to direct.h. Its gate, and the header of an adopted region, belong to the
// engine, so they are pinned. To withdraw it: take it out of C's tables, call C.yonder_quiesce, unpin, and only then
// detach the remote or free its region.
func expose(r *engine.Remote, pins *runtime.Pinner) C.struct_yonder_remote {
	e := r.Expose()
	remote := C.struct_yonder_remote{size: C.size_t(e.Size), rank: C.int(e.Rank)}
	if e.Header != nil && len(e.Memory) > 0 {
		pins.Pin(e.Header)
		pins.Pin(e.Gate)
		remote.memory = (*C.char)(unsafe.Pointer(&e.Memory[0]))
		remote.header = (*C.struct_yonder_region_header)(unsafe.Pointer(e.Header))
		remote.gate = (*C.uint32_t)(unsafe.Pointer(e.Gate))
	}
	return remote
}

//export yonder_nudge
func yonder_nudge(rank C.int) {
	defer contain(nil, 0)
	joined.Load().Engine().World().Lane().WakeRank(int(rank))
}
