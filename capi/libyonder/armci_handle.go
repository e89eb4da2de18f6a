//go:build linux

package main

// #include "armci_shared.h"
import "C"

import (
	"cmp"
	"context"
	"sync"

	"github.com/yonder-hpc/yonder/internal/armcicore"
)

// armciHandles holds the handles that have transfers pending, by the tickets that C keeps for them. An unknown ticket
// has none pending, so C's storage may be stale, or be dropped without a wait.
type armciHandles struct {
	mu      sync.Mutex
	pending map[C.uint]*armcicore.Handle // nil while a call has the handle out
	last    C.uint
	sweepAt int
	peak    int
	spare   []*armcicore.Handle
}

// use lends a ticket's handle to f, or a new one if it has none. Afterwards the ticket is zero if that is idle.
func (t *armciHandles) use(ticket *C.uint, f func(*armcicore.Handle) error) error {
	h, own := t.take(*ticket)
	err := f(h)
	t.mu.Lock()
	defer t.mu.Unlock()
	if h.Idle() {
		delete(t.pending, own)
		t.spare, *ticket = append(t.spare, h), 0
		return err
	}
	if len(t.pending) >= t.sweepAt {
		err = cmp.Or(err, t.sweep())
	}
	t.pending[own], *ticket, t.peak = h, own, max(t.peak, len(t.pending))
	return err
}

func (t *armciHandles) take(ticket C.uint) (*armcicore.Handle, C.uint) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending == nil {
		t.pending = map[C.uint]*armcicore.Handle{}
	}
	h := t.pending[ticket]
	if h == nil {
		for used := true; used || t.last == 0; _, used = t.pending[t.last] {
			t.last++
		}
		ticket = t.last
		if n := len(t.spare); n > 0 {
			h, t.spare = t.spare[n-1], t.spare[:n-1]
		} else {
			h = new(armcicore.Handle)
		}
	}
	t.pending[ticket] = nil
	return h, ticket
}

// sweep forgets the handles that have finished, which a program that relies on fences never waits for.
func (t *armciHandles) sweep() (first error) {
	for ticket, h := range t.pending {
		if h == nil {
			continue
		}
		if done, err := h.Test(); done {
			delete(t.pending, ticket)
			t.spare, first = append(t.spare, h), cmp.Or(first, err)
		}
	}
	if len(t.pending) == 0 && t.peak > 1024 {
		t.pending, t.spare, t.peak = nil, nil, 0 // A map that was large stays slow to walk.
	}
	t.sweepAt = 2*len(t.pending) + 1024
	return first
}

// start runs f with a nonblocking call's handle, which is nil if it has none.
func (t *armciHandles) start(call *C.struct_yonder_armci_call, f func(*armcicore.Handle) error) error {
	if call.ticket == nil {
		return f(nil)
	}
	return t.use(call.ticket, func(h *armcicore.Handle) error {
		h.Aggregate = bool(call.aggregate)
		err := f(h)
		if h.Aggregate && !h.Idle() {
			C.yonder_armci_note_aggregating()
		}
		return err
	})
}

// yonder_armci_wait leaves the ticket zero once its transfers have finished.
//
//export yonder_armci_wait
func yonder_armci_wait(ticket *C.uint, block C.bool) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error {
		return s.handles.use(ticket, func(h *armcicore.Handle) error {
			if block {
				return h.Wait(ctx)
			}
			_, err := h.Test()
			return err
		})
	})
}

// reportFailures finds the errors that handles keep for a wait which may never come.
func (t *armciHandles) reportFailures() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sweep()
}

//export yonder_armci_wait_proc
func yonder_armci_wait_proc(proc C.int) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error {
		err := s.rt.WaitProc(ctx, int(proc))
		if err == nil && s.rt.Lane().Engine().HasFailed(int(proc)) {
			return s.handles.reportFailures()
		}
		return err
	})
}

func (s *armciState) waitAll(ctx context.Context) error {
	return cmp.Or(s.rt.WaitAll(ctx), s.handles.reportFailures())
}

//export yonder_armci_wait_all
func yonder_armci_wait_all() C.int {
	return armciCall(func(ctx context.Context, s *armciState) error { return s.waitAll(ctx) })
}
