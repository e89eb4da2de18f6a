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

// An armciExposure describes some remotes, in C's heap.
type armciExposure struct {
	remotes []C.struct_yonder_remote
	pins    runtime.Pinner
}

func armciExpose(n int, remote func(i int) *engine.Remote) *armciExposure {
	e := &armciExposure{remotes: armciAllocate[C.struct_yonder_remote](n)}
	for i := range n {
		e.remotes[i] = expose(remote(i), &e.pins)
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
	return armciCallTogether(func(ctx context.Context, s *armciState) error {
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
	e := armciExpose(len(a.Parts), func(i int) *engine.Remote { return a.Parts[i].Remote })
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
	return armciCallTogether(func(ctx context.Context, s *armciState) error {
		g, err := s.group(group)
		if err == nil {
			_, err = g.FreeAt(ctx, uint64(address))
		}
		return err
	})
}

// The idlist of an armci_meminfo_t holds an armcicore.Memory.
var _ [128*8 - unsafe.Sizeof(armcicore.Memory{})]byte

//export yonder_armci_memget
func yonder_armci_memget(bytes C.long, id unsafe.Pointer, address *C.uintptr_t) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error {
		m, a, err := s.rt.Memget(ctx, int(bytes))
		if err == nil {
			*(*armcicore.Memory)(id), *address = m, C.uintptr_t(m.Address)
			s.publish(a)
		}
		return err
	})
}

//export yonder_armci_memat
func yonder_armci_memat(id unsafe.Pointer, address *C.uintptr_t) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error {
		p, err := s.rt.Memat(ctx, *(*armcicore.Memory)(id), s.publish)
		if err == nil {
			*address = C.uintptr_t(p.Address)
		}
		return err
	})
}

//export yonder_armci_memdt
func yonder_armci_memdt(id unsafe.Pointer, free C.bool) C.int {
	return armciCall(func(_ context.Context, s *armciState) error {
		if free {
			return s.rt.Memctl(*(*armcicore.Memory)(id))
		}
		s.rt.Memdt(*(*armcicore.Memory)(id))
		return nil
	})
}
