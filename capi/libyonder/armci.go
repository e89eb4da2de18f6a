//go:build linux

package main

// #include <stdlib.h>
// #include "armci_shared.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/armcicore"
	"github.com/yonder-hpc/yonder/internal/join/face"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// An armciState lasts from the first ARMCI_Init to the last ARMCI_Finalize, which libarmci.so counts.
type armciState struct {
	rt      *armcicore.Runtime
	gates   runtime.Pinner
	handles armciHandles

	mu      sync.Mutex // also admits one writer to C's tables
	groups  map[C.long]*armcicore.Group
	mutexes *armciExposure
}

var (
	armciRunning atomic.Pointer[armciState]

	errARMCINotRunning = errors.New("ARMCI is not running: call ARMCI_Init first")
)

// armciCall is the body of an exported function.
func armciCall(f func(ctx context.Context, s *armciState) error) (result C.int) {
	defer contain(&result, C.YONDER_ARMCI_FATAL)
	s := armciRunning.Load()
	if s == nil {
		return armciResult(errARMCINotRunning)
	}
	return armciResult(f(context.Background(), s))
}

// armciResult leaves an error where the thread that entered Go finds it.
func armciResult(err error) C.int {
	if err == nil {
		return 0
	}
	problem := unsafe.Slice((*byte)(unsafe.Pointer(C.yonder_armci_problem())), C.YONDER_ARMCI_PROBLEM_SIZE)
	problem[copy(problem[:len(problem)-1], err.Error())] = 0
	if errors.As(err, new(armciNoMemory)) {
		return C.YONDER_ARMCI_NO_MEMORY
	}
	return C.YONDER_ARMCI_FATAL
}

// armciArray views n elements of the caller's.
func armciArray[T any, N C.int | int](name string, first unsafe.Pointer, n N) ([]T, error) {
	switch {
	case n < 0:
		return nil, armcicore.Invalid("the length of %s is %d", name, n)
	case n == 0:
		return nil, nil
	case first == nil:
		return nil, armcicore.Invalid("%s is NULL", name)
	}
	return unsafe.Slice((*T)(first), n), nil
}

// armciAllocate returns n zeroed elements in C's heap. Like any allocation in Go, it cannot fail and return.
func armciAllocate[T any](n int) []T {
	elements := unsafe.Slice((*T)(C.malloc(C.size_t(n)*C.size_t(unsafe.Sizeof(*new(T))))), n)
	C.memset(unsafe.Pointer(&elements[0]), 0, C.size_t(n)*C.size_t(unsafe.Sizeof(elements[0])))
	return elements
}

// yonder_armci_join sets the rank and size in yonder_armci. ranks may be NULL.
//
//export yonder_armci_join
func yonder_armci_join(ranks *C.struct_yonder_ranks) (result C.int) {
	defer contain(&result, C.YONDER_ARMCI_FATAL)
	job, err := sharedJob(ranks, -1)
	if err != nil {
		return armciResult(err)
	}
	e := face.Core(job).Engine()
	if ranks != nil && (int(ranks.rank) != e.Rank() || int(ranks.size) != e.Size()) {
		return armciResult(fmt.Errorf("this process has already joined a job as rank %d of %d", e.Rank(), e.Size()))
	}
	if C.yonder_armci.size == 0 {
		C.yonder_armci.rank, C.yonder_armci.size = C.uint(e.Rank()), C.uint(e.Size())
		C.yonder_armci.mutex_size = C.size_t(layout.MutexSize(e.Size()))
	}
	return 0
}

//export yonder_armci_start
func yonder_armci_start() (result C.int) {
	defer contain(&result, C.YONDER_ARMCI_FATAL)
	e := joined.Load().Engine()
	rt, err := armcicore.Init(context.Background(), e)
	if err != nil {
		return armciResult(err)
	}
	s := &armciState{rt: rt, groups: map[C.long]*armcicore.Group{}}
	peers := armciAllocate[C.struct_yonder_armci_peer](e.Size())
	for rank := range peers {
		gate := rt.Gate(rank)
		s.gates.Pin(gate)
		peers[rank].gate = (*C.uint32_t)(unsafe.Pointer(gate))
	}
	C.yonder_armci.domain_first, C.yonder_armci.domain_size = C.int(rt.Domains().Rank(-1, 0)), C.int(rt.Domains().Size(-1))
	C.yonder_armci_publish_peers(&peers[0])
	armciRunning.Store(s)
	return 0
}

//export yonder_armci_stop
func yonder_armci_stop(together C.bool) C.int {
	return armciCall(func(ctx context.Context, s *armciState) (err error) {
		armciRunning.Store(nil)
		s.withdrawMutexes()
		if together {
			err = s.rt.Finalize(ctx)
		}
		s.rt.Cleanup()
		C.yonder_armci_publish_peers(nil)
		s.gates.Unpin()
		return err
	})
}

//export yonder_armci_fence
func yonder_armci_fence(proc C.int) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error { return s.rt.Fence(ctx, int(proc)) })
}

//export yonder_armci_all_fence
func yonder_armci_all_fence() C.int {
	return armciCall(func(ctx context.Context, s *armciState) error { return s.rt.AllFence(ctx) })
}

//export yonder_armci_create_mutexes
func yonder_armci_create_mutexes(count C.int) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error {
		if err := s.rt.CreateMutexes(ctx, int(count)); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.mutexes = armciExpose(s.rt.Mutexes().State)
		C.yonder_armci_publish_mutexes(&s.mutexes.remotes[0])
		return nil
	})
}

func (s *armciState) withdrawMutexes() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mutexes != nil {
		C.yonder_armci_publish_mutexes(nil)
		s.mutexes.free()
		s.mutexes = nil
	}
}

//export yonder_armci_destroy_mutexes
func yonder_armci_destroy_mutexes() C.int {
	return armciCall(func(ctx context.Context, s *armciState) error {
		s.withdrawMutexes()
		return s.rt.DestroyMutexes(ctx)
	})
}

//export yonder_armci_lock
func yonder_armci_lock(mutex, proc C.int) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error { return s.rt.Lock(ctx, int(mutex), int(proc)) })
}

//export yonder_armci_unlock
func yonder_armci_unlock(mutex, proc C.int) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error { return s.rt.Unlock(ctx, int(mutex), int(proc)) })
}
