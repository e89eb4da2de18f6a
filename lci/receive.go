package lci

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/match"
	"github.com/yonder-hpc/yonder/internal/observe"
)

// A receive waits in a matching engine for its message, and then perhaps for that message's data.
type receive struct {
	entry match.Entry[receive]
	errand
	engine      *MatchingEngine
	policy      MatchingPolicy
	device      *Device
	buffer      []byte
	parts       [][]byte // in place of buffer
	userContext any
	comp        Comp
	blocking    bool // the poster recycles it

	// These need the engine's lock, for the sake of interrupt.
	via     *Device // where its message came
	request engine.Request
}

func (e *MatchingEngine) newReceive() *receive {
	r, ok := e.spareReceives.Get().(*receive)
	if !ok {
		r = &receive{engine: e}
		r.entry.Init(r)
	}
	return r
}

func (r *receive) recycle() {
	r.device, r.via, r.request = nil, nil, engine.Request{}
	r.buffer, r.parts, r.userContext, r.comp = nil, nil, nil, nil
	r.engine.spareReceives.Put(r)
}

func receivePolicy(rank int, tag uint64, asked MatchingPolicy) MatchingPolicy {
	switch {
	case rank == AnySource && tag == AnyTag:
		return MatchNone
	case rank == AnySource:
		return MatchTagOnly
	case tag == AnyTag:
		return MatchRankOnly
	}
	return asked
}

// source is who could send the message.
func (r *receive) source() int {
	if r.policy.usesRank() {
		return r.rank
	}
	return AnySource
}

func (p *post) receive(ctx context.Context, opt *Options, status *Status) (err error) {
	e := &p.device.net.matching
	if !p.net {
		if e, err = p.device.rt.engineFor(opt.MatchingEngine); err != nil {
			status.Code = Retry
			return p.failure(err)
		}
	}
	r := e.newReceive()
	r.errand, r.device, r.policy = p.errand, p.device, receivePolicy(p.rank, p.tag, opt.MatchingPolicy)
	r.buffer, r.userContext, r.comp, r.blocking = p.buffer, opt.UserContext, p.comp, p.blocks
	r.entry.Key = r.policy.key(p.rank, p.tag)
	if len(opt.Buffers) > 0 {
		r.parts, _ = dataOf(opt.Buffers)
	}
	var w *waiter
	if p.blocks {
		w = newWaiter(p.device, &r.errand, observe.LCIReceive)
		r.comp = w
	}
	switch m := r.seek(); {
	case m != nil && m.Whole() && header(m.Envelope().Value)&flagRendezvous == 0:
		st := m.Envelope()
		r.outcome(&st, copy(r.buffer, st.Data), status)
		m.Release()
		r.recycle()
		if w != nil {
			_, _ = w.finish()
		}
		return status.Err
	case m != nil:
		r.Take(m)
	}
	if w == nil {
		status.Code = Posted
		return nil
	}
	*status, err = w.result(ctx, r.interrupt)
	r.recycle()
	return err
}

// seek returns a message that was waiting. Otherwise the receive is no longer the caller's to touch, unless it blocks.
func (r *receive) seek() *engine.Message {
	e, d, source := r.engine, r.device, r.source()
	var hopeless error
	if d.degraded.Load() {
		hopeless = d.inbox.Obstacle(source)
	}
	m, err := e.expect(r, hopeless)
	switch {
	case err != nil:
		r.fail(err)
	case m == nil && d.degraded.Load():
		// The news may have come in between.
		if err := d.inbox.Obstacle(source); err != nil {
			e.failHopeless(d, map[int]error{source: err})
		}
	}
	return m
}

// Take fetches the data of a message that the receive has matched.
func (r *receive) Take(m *engine.Message) {
	var request engine.Request
	if header(m.Envelope().Value)&flagList != 0 {
		request = m.Receive(nil, engine.Grow)
	} else {
		request = m.Receive(r.buffer, 0)
	}
	r.engine.mu.Lock()
	r.request = request
	r.engine.mu.Unlock()
	request.Then(r)
}

// Complete ends the receive, unless its sender took the message back.
func (r *receive) Complete(st engine.Status, err error) {
	switch {
	case err == nil || errors.Is(err, fault.ErrTruncated):
		var status Status
		r.outcome(&st, len(st.Data), &status)
		r.finish(&status)
	case errors.Is(err, fault.ErrClosed) && !errors.Is(r.via.inbox.Obstacle(AnySource), fault.ErrClosed):
		if m := r.seek(); m != nil {
			r.Take(m)
		}
	default:
		r.fail(cause(err))
	}
}

// outcome describes a message, of which the buffer got the first bytes unless it is a list.
func (r *receive) outcome(st *engine.Status, got int, status *Status) {
	status.Rank, status.Tag, status.Size, status.UserContext, status.Device = st.Rank, st.Tag, st.Size, r.userContext, r.via
	var err error
	switch {
	case header(st.Value)&flagList != 0:
		err = r.scatter(st.Data, status)
	case r.parts != nil:
		err = fault.New(fault.ErrMismatch, "the message is one buffer, and the receive has a list of %d", len(r.parts))
	case st.Size > got:
		err = fault.New(fault.ErrTruncated, "a message of %d bytes does not fit in %d", st.Size, got)
		fallthrough
	default:
		status.data = r.buffer[:got]
	}
	if err != nil {
		status.Err = r.failure(err)
	}
}

func (r *receive) scatter(message []byte, status *Status) error {
	sent, err := splitParts(message)
	status.Size = 0
	for _, part := range sent {
		status.Size += len(part)
	}
	switch {
	case err != nil:
		return err
	case len(sent) != len(r.parts):
		return fault.New(fault.ErrMismatch, "the message is a list of %d buffers, and the receive has %d", len(sent), len(r.parts))
	}
	for i, part := range sent {
		if len(part) > len(r.parts[i]) && err == nil {
			err = fault.New(fault.ErrTruncated, "buffer %d, of %d bytes, does not fit in %d", i, len(part), len(r.parts[i]))
		}
		r.parts[i] = r.parts[i][:copy(r.parts[i], part)]
	}
	status.Buffers = r.parts
	return err
}

func (r *receive) fail(err error) {
	r.finish(&Status{Rank: r.rank, Tag: r.tag, UserContext: r.userContext, Err: r.failure(err)})
}

func (r *receive) finish(status *Status) {
	d, comp := r.device, r.comp
	if !r.blocking {
		r.recycle()
	}
	d.signal(comp, status)
}

// interrupt ends a blocking receive. A message that it had matched is left for another.
func (r *receive) interrupt(err error) {
	e := r.engine
	e.mu.Lock()
	waiting, via, request := r.entry.Queued(), r.via, r.request
	if waiting {
		e.receives[r.policy].Remove(&r.entry)
	}
	e.unlock()
	if waiting {
		r.fail(err)
	} else if via != nil {
		request.Interrupt(err)
		via.inbox.Deliver()
	}
}

// A hunch says whether a receive that need not block should wait a moment for its message. In an exchange that spares it
// the queue and the completion. Each miss in a row doubles the number of receives that do not try. Races only blur it.
type hunch struct{ skips, penalty uint32 }

const maxHunchPenalty = 255

func (h *hunch) likely() bool {
	skips := atomic.LoadUint32(&h.skips)
	if skips > 0 {
		cpu.Publish32(&h.skips, skips-1)
	}
	return skips == 0
}

func (h *hunch) learn(came bool) {
	if penalty := atomic.LoadUint32(&h.penalty); !came {
		cpu.Publish32(&h.skips, penalty)
		cpu.Publish32(&h.penalty, min(2*penalty+1, maxHunchPenalty))
	} else if penalty > 0 {
		cpu.Publish32(&h.penalty, 0)
	}
}
