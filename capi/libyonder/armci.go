//go:build linux

package main

// #include <stdlib.h>
// #include "armci_shared.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/armcicore"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/join"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// An armciState lasts from the first ARMCI_Init to the last ARMCI_Finalize, which libarmci.so counts.
type armciState struct {
	rt *armcicore.Runtime
	// A wait for other ranks' programs advances MPI meanwhile: see armci_mpi_progress.
	collective, oneSided context.Context
	gates                runtime.Pinner
	handles              armciHandles

	mu      sync.Mutex // also admits one writer to C's tables
	groups  map[C.long]*armcicore.Group
	mutexes *armciExposure
	sets    map[C.uintptr_t]*armcicore.Mutexes
}

var (
	armciRunning atomic.Pointer[armciState]
	armciJob     *join.Job // libarmci.so lets one thread at a time start or stop

	errARMCINotRunning = errors.New("ARMCI is not running: call ARMCI_Init first")
)

// armciCall is the body of an exported function.
func armciCall(f func(ctx context.Context, s *armciState) error) (result C.int) {
	defer contain(&result, C.YONDER_ARMCI_FATAL)
	s := armciRunning.Load()
	if s == nil {
		return armciResult(errARMCINotRunning)
	}
	return armciResult(f(s.oneSided, s))
}

// armciCallTogether is armciCall for a collective or a message.
func armciCallTogether(f func(ctx context.Context, s *armciState) error) C.int {
	return armciCall(func(_ context.Context, s *armciState) error { return f(s.collective, s) })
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

// yonder_armci_join sets the rank and size in yonder_armci. ranks is NULL for those of the process's job.
//
//export yonder_armci_join
func yonder_armci_join(ranks *C.struct_yonder_ranks) (result C.int) {
	defer contain(&result, C.YONDER_ARMCI_FATAL)
	var err error
	if ranks != nil {
		armciJob, err = joinApart(ranks)
	} else {
		_, err = sharedJob(-1)
		armciJob = joined.Load()
	}
	if err != nil {
		return armciResult(err)
	}
	e := armciJob.Engine()
	C.yonder_armci.rank, C.yonder_armci.size = C.uint(e.Rank()), C.uint(e.Size())
	C.yonder_armci.mutex_size = C.size_t(layout.MutexSize(e.Size()))
	return 0
}

func armciContext(inCollective C.bool) context.Context {
	if C.yonder_armci.progress == nil {
		return context.Background()
	}
	return engine.WithIdle(context.Background(), func() { C.yonder_armci_progress(inCollective) })
}

//export yonder_armci_start
func yonder_armci_start() (result C.int) {
	defer contain(&result, C.YONDER_ARMCI_FATAL)
	e := armciJob.Engine()
	rt, err := armcicore.Init(armciContext(true), e)
	if err != nil {
		return armciResult(err)
	}
	s := &armciState{
		rt: rt, collective: armciContext(true), oneSided: armciContext(false),
		groups: map[C.long]*armcicore.Group{}, sets: map[C.uintptr_t]*armcicore.Mutexes{},
	}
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
	return armciCallTogether(func(ctx context.Context, s *armciState) (err error) {
		armciRunning.Store(nil)
		s.withdrawMutexes()
		if together {
			err = cmp.Or(s.waitAll(ctx), s.rt.Finalize(ctx))
		}
		s.rt.Cleanup()
		C.yonder_armci_publish_peers(nil)
		if s.gates.Unpin(); together && err == nil {
			err = leaveApart(ctx, armciJob)
		}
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

//export yonder_armci_group_fence
func yonder_armci_group_fence(group C.long) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error {
		g, err := s.group(group)
		if err != nil {
			return err
		}
		return g.Fence(ctx)
	})
}

//export yonder_armci_poll
func yonder_armci_poll() C.int {
	return armciCall(func(_ context.Context, s *armciState) error {
		s.rt.Progress()
		return nil
	})
}

//export yonder_armci_notify
func yonder_armci_notify(proc C.int, sent *C.int) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error {
		n, err := s.rt.Notify(ctx, int(proc))
		*sent = C.int(n)
		return err
	})
}

//export yonder_armci_notify_wait
func yonder_armci_notify_wait(proc C.int, taken, received *C.int) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error {
		n, all, err := s.rt.NotifyWait(ctx, int(proc))
		*taken, *received = C.int(n), C.int(all)
		return err
	})
}
