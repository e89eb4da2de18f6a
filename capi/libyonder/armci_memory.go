//go:build linux

package main

// #include <stdlib.h>
// #include "armci_shared.h"
import "C"

import (
	"context"
	"errors"
	"runtime"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/armcicore"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
)

// An armciExposure describes the parts of a window, in C's heap.
type armciExposure struct {
	remotes []C.struct_yonder_remote
	pins    runtime.Pinner
}

func armciExpose(w *engine.Window) *armciExposure {
	parts := w.Parts()
	e := &armciExposure{remotes: armciAllocate[C.struct_yonder_remote](len(parts))}
	for i := range parts {
		e.remotes[i] = expose(&parts[i], &e.pins)
	}
	return e
}

func (e *armciExposure) free() {
	C.free(unsafe.Pointer(&e.remotes[0]))
	e.pins.Unpin()
}

// An armciNoMemory is the one error that the program gets to handle.
type armciNoMemory struct{ error }

//export yonder_armci_malloc
func yonder_armci_malloc(group C.long, table unsafe.Pointer, bytes C.long) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error {
		g, err := s.group(group)
		if err != nil {
			return err
		}
		addresses, err := armciArray[uintptr]("the table", table, len(g.Members()))
		if err != nil {
			return err
		}
		a, err := g.Malloc(ctx, dtype.Opaque(1), int(bytes))
		if errors.Is(err, fault.ErrNoMemory) {
			clear(addresses)
			return armciNoMemory{err}
		}
		if err != nil {
			return err
		}
		for i := range a.Parts {
			addresses[i] = uintptr(a.Parts[i].Address)
		}
		s.publish(a)
		return nil
	})
}

// publish lets C reach the mapped parts until the allocation is freed.
func (s *armciState) publish(a *armcicore.Allocation) {
	e := armciExpose(a.Window)
	s.setParts(a, e, true)
	a.BeforeFree(func() {
		s.setParts(a, e, false)
		e.free()
	})
}

func (s *armciState) setParts(a *armcicore.Allocation, e *armciExposure, present bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range a.Parts {
		remote := &e.remotes[i]
		if remote.memory == nil {
			continue
		}
		if !present {
			remote = nil
		}
		C.yonder_armci_publish_part(C.int(a.Parts[i].Rank), C.uintptr_t(a.Parts[i].Address), remote)
	}
}

//export yonder_armci_free
func yonder_armci_free(group C.long, address C.uintptr_t) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error {
		g, err := s.group(group)
		if err == nil {
			_, err = g.FreeAt(ctx, uint64(address))
		}
		return err
	})
}
