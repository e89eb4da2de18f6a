package engine

import "github.com/yonder-hpc/yonder/internal/observe"

// The remotes of an observed lane have a gate that never opens. An operation that finds it shut starts again on a copy
// with the real gate, so it goes the way that it would go unobserved, and is then counted.

func (r *Remote) observed() bool { return r.gate.Load()&gateObserved != 0 }

func (r *Remote) unobserved() Remote {
	plain := *r
	plain.gate = &r.lane.gates[r.world]
	return plain
}

// enterUncounted is enter for what is no operation of the program's, and so need not step aside to be counted.
func (r *Remote) enterUncounted() *hazard {
	if g := r.enter(); g != nil || !r.observed() {
		return g
	}
	plain := r.unobserved()
	return plain.enter()
}

// open reports whether the real gate is open.
func (r *Remote) open() bool {
	gate := r.gate.Load()
	return gate == 0 || gate&gateObserved != 0 && r.lane.gates[r.world].Load() == 0
}

// count leaves out an operation that did not start.
func (r *Remote) count(kind observe.Kind, bytes int, started Request) Request {
	if ob := r.lane.observer; started.Err() == nil {
		ob.recorder.Count(kind, ob.via(r.world), 1, bytes)
	}
	return started
}

func (r *Remote) observePut(offset int, src []byte, mode Mode) Request {
	return r.PutAs(observe.Put, offset, src, mode)
}

func (r *Remote) observeGet(offset int, dst []byte, mode Mode) Request {
	return r.GetAs(observe.Get, offset, dst, mode)
}

func (r *Remote) observeTransfer(kind opKind, offset int, local []byte, how *Layout, size int, mode Mode) Request {
	plain := r.unobserved()
	return r.count(observedKinds[kind], size, plain.transfer(kind, offset, local, how, mode))
}

func (r *Remote) observeAtomic(a AtomicOp, offset int, operand, compare uint64, mode Mode) (uint64, Request) {
	plain := r.unobserved()
	old, started := plain.Atomic(a, offset, operand, compare, mode)
	return old, r.count(observe.Atomic, a.Width(), started)
}

func (r *Remote) observeFlush() Request {
	plain := r.unobserved()
	return r.count(observe.Flush, 0, plain.Flush())
}

// PutAs is Put, counted under a face's own name for it.
func (r *Remote) PutAs(kind observe.Kind, offset int, src []byte, mode Mode) Request {
	if !r.observed() {
		return r.Put(offset, src, mode)
	}
	plain := r.unobserved()
	return r.count(kind, len(src), plain.Put(offset, src, mode))
}

// GetAs is the same for Get.
func (r *Remote) GetAs(kind observe.Kind, offset int, dst []byte, mode Mode) Request {
	if !r.observed() {
		return r.Get(offset, dst, mode)
	}
	plain := r.unobserved()
	return r.count(kind, len(dst), plain.Get(offset, dst, mode))
}
