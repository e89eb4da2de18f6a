//go:build linux

package main

// #include "armci_shared.h"
import "C"

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/armcicore"
	"github.com/yonder-hpc/yonder/internal/engine"
)

//export yonder_armci_create_mutexes
func yonder_armci_create_mutexes(count C.int) C.int {
	return armciCallTogether(func(ctx context.Context, s *armciState) error {
		if err := s.rt.CreateMutexes(ctx, int(count)); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		hosts := s.rt.Mutexes().State.Parts()
		s.mutexes = armciExpose(len(hosts), func(i int) *engine.Remote { return &hosts[i] })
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
	return armciCallTogether(func(ctx context.Context, s *armciState) error {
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

//export yonder_armci_set_create
func yonder_armci_set_create(group C.long, count C.int, id *C.uintptr_t) C.int {
	return armciCallTogether(func(ctx context.Context, s *armciState) error {
		g, err := s.group(group)
		if err != nil {
			return err
		}
		set, err := g.NewMutexes(ctx, int(count))
		if err != nil {
			return err
		}
		*id = C.uintptr_t(armciIDs.Add(1))
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sets[*id] = set
		return nil
	})
}

// armciSetCall is armciCall for one of ARMCI-MPI's sets of mutexes.
func armciSetCall(id C.uintptr_t, f func(s *armciState, set *armcicore.Mutexes) error) C.int {
	return armciCall(func(_ context.Context, s *armciState) error {
		s.mu.Lock()
		set := s.sets[id]
		if s.mu.Unlock(); set == nil {
			return armcicore.Invalid("the mutexes have been destroyed, or were never created")
		}
		return f(s, set)
	})
}

//export yonder_armci_set_destroy
func yonder_armci_set_destroy(id C.uintptr_t) C.int {
	return armciSetCall(id, func(s *armciState, set *armcicore.Mutexes) error {
		s.mu.Lock()
		delete(s.sets, id)
		s.mu.Unlock()
		return set.Destroy(s.collective)
	})
}

// yonder_armci_set_lock only tries, unless locked is NULL.
//
//export yonder_armci_set_lock
func yonder_armci_set_lock(id C.uintptr_t, mutex, proc C.int, locked *C.bool) C.int {
	return armciSetCall(id, func(s *armciState, set *armcicore.Mutexes) error {
		host, err := set.Host(int(proc))
		if err != nil {
			return err
		}
		if locked == nil {
			return set.Lock(s.oneSided, host, int(mutex))
		}
		got, err := set.TryLock(s.oneSided, host, int(mutex))
		*locked = C.bool(got)
		return err
	})
}

//export yonder_armci_set_unlock
func yonder_armci_set_unlock(id C.uintptr_t, mutex, proc C.int) C.int {
	return armciSetCall(id, func(s *armciState, set *armcicore.Mutexes) error {
		host, err := set.Host(int(proc))
		if err != nil {
			return err
		}
		return set.Unlock(s.oneSided, host, int(mutex))
	})
}
