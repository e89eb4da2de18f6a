package engine

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/observe"
)

// An observed lane counts as on the slow path from the start, so the fast paths of messages, notifications and collectives
// step aside without a test of their own. What is sent, and how, stays the same.

type observedLane struct {
	leftovers
	observer *observer // nil unless observed; set before the lane is used
	// shownGates are the gates that remotes test: the lane's own, or while it is observed ones that never open.
	shownGates []atomic.Uint32
	token      *atomic.Uint32 // of the frame being delivered: see Tokens
}

type observedOp struct {
	observedAt time.Duration // when it began; zero unless its completion is to be recorded
}

type observedCall struct {
	observedSpan observe.Span
}

// An observer turns what a lane does into a recorder's terms. Unless marked otherwise it needs the lane's lock.
type observer struct {
	lane      *Lane
	recorder  *observe.Recorder
	labels    map[label]string
	countings map[uint64]Counting // by space
}

// Observe records all that the rank does from now on, and keeps up to the given number of events. It must be the
// first call after New.
func (e *Engine) Observe(events int) *observe.Recorder {
	var names []string
	for _, t := range e.cfg.Transports {
		names = append(names, t.Name())
	}
	recorder := observe.NewRecorder(e.Rank(), e.Node(e.Rank()), names, events)
	l := e.world.lane
	l.lock()
	l.observeWith(recorder)
	l.unlock()
	return recorder
}

// inheritObserver makes a new lane like the main one.
func (l *Lane) inheritObserver() {
	l.shownGates = l.gates
	if world := l.engine.world; world != nil && world.lane.observer != nil {
		l.observeWith(world.lane.observer.recorder)
	}
}

func (l *Lane) observeWith(recorder *observe.Recorder) {
	l.observer, l.slowPath = &observer{lane: l, recorder: recorder, labels: map[label]string{}, countings: map[uint64]Counting{}}, true
	l.shownGates = make([]atomic.Uint32, len(l.gates))
	for i := range l.shownGates {
		l.shownGates[i].Store(gateObserved)
	}
}

// via needs no lock.
func (ob *observer) via(rank int) observe.Via {
	switch cfg := &ob.lane.engine.cfg; rank {
	case AnyRank:
		return observe.Any
	case cfg.Rank:
		return observe.Self
	default:
		return observe.FirstTransport + observe.Via(cfg.Route(rank))
	}
}

// furthest returns the transport that sets the pace of a group's collectives.
func (ob *observer) furthest(g *Group) (via observe.Via) {
	last := observe.Self + observe.Via(len(ob.lane.engine.cfg.Transports))
	for i := 0; i < len(g.members) && via < last; i++ {
		via = max(via, ob.via(g.members[i]))
	}
	return via
}

// channel needs no lock.
func (ob *observer) channel(within, tag uint64) uint64 {
	return uint64(ob.lane.id.With(within).With(tag))
}

// send is Space.startSend after its checks.
func (ob *observer) send(s *Space, rank int, tag, value uint64, data []byte, mode Mode) Request {
	began := ob.recorder.Now()
	r := s.sendTo(rank, tag, value, data, mode)
	if r.Finished() {
		ob.message(observe.Send, s, rank, tag, value, len(data), began)
	} else if !r.settled() {
		r.op.rare, r.op.observedAt = true, began
	}
	return r
}

// posted is told of every receive, a collective's too.
func (ob *observer) posted(o *op) {
	if o.call == nil && o.observedAt == 0 {
		o.rare, o.observedAt = true, ob.recorder.Now()
	}
}

// completed records a message once it is sure to count: one that is cancelled must not take another's arrow.
func (ob *observer) completed(o *op) {
	switch {
	case o.kind == opSend && o.err == nil:
		ob.message(observe.Send, o.space, o.peer.rank, o.tag, o.label.word, o.size, o.observedAt)
	case o.kind == opReceive && (o.err == nil || errors.Is(o.err, fault.ErrTruncated)):
		ob.message(observe.Receive, o.space, o.source, o.tag, o.label.word, o.size, o.observedAt)
	}
}

// taken records a message that an inbox has whole. One that was only announced counts when its receive completes.
func (ob *observer) taken(m *Message) {
	ob.message(observe.Receive, m.space, m.from.rank, m.entry.Key.Tag, m.label.word, m.size, ob.recorder.Now())
}

// A Counting gives a face's name to a message that leaves or arrives, and says how much of it is the program's data.
type Counting func(value uint64, size int, arrival bool) (observe.Kind, int)

// CountAs sets how the space's messages are counted.
func (s *Space) CountAs(c Counting) {
	s.lane.lock()
	defer s.lane.unlock()
	if ob := s.lane.observer; ob != nil {
		ob.countings[s.id] = c
	}
}

func (ob *observer) message(kind observe.Kind, s *Space, peer int, tag, value uint64, size int, began time.Duration) {
	e := observe.Event{
		Shape: observe.Departure, Kind: kind, Begin: began, Peer: peer, Tag: int64(tag), Bytes: int64(size),
		Channel: ob.channel(s.id, tag),
	}
	if kind == observe.Receive {
		e.Shape = observe.Arrival
	}
	if count := ob.countings[s.id]; count != nil {
		e.Kind, size = count(value, size, kind == observe.Receive)
		e.Bytes = int64(size)
	}
	ob.recorder.Mark(&e, ob.via(peer))
}

func (ob *observer) notifying(r *Remote, id uint16) {
	ob.recorder.Mark(&observe.Event{
		Shape: observe.Departure, Kind: observe.Notify, Begin: ob.recorder.Now(), Peer: r.world, Tag: int64(id),
		Channel: ob.channel(r.key, uint64(id)),
	}, ob.via(r.world))
}

func (ob *observer) notified(r *Region, id uint64) {
	ob.recorder.Mark(&observe.Event{
		Shape: observe.Arrival, Kind: observe.WaitNotify, Begin: ob.recorder.Now(), Peer: observe.Nobody, Tag: int64(id),
		Channel: ob.channel(r.key, id),
	}, observe.Any)
}

func (c *Call) observedKind() observe.Kind {
	switch c.Signature.Purpose {
	case ForSplit:
		return observe.Split
	case ForAlloc:
		return observe.Alloc
	case ForLengths:
		return observe.Collective(schedule.Allgatherv)
	case ForSync:
		return observe.Sync
	case ForDrain:
		return observe.Drain
	}
	return observe.Collective(c.Signature.Kind)
}

func (ob *observer) callEvent(shape observe.Shape, c *Call) observe.Event {
	return observe.Event{
		Shape: shape, Kind: c.observedKind(), Peer: observe.Nobody, Tag: observe.Nobody,
		Channel: ob.channel(c.group.collectives.id, c.number),
	}
}

// keptLabels bounds the descriptions of calls that a lane remembers.
const keptLabels = 1024

func (ob *observer) beginCall(c *Call) {
	e := ob.callEvent(observe.Call, c)
	if ob.recorder.Tracing() {
		switch c.Signature.Kind {
		case schedule.Barrier:
			e.Meets = true
		case schedule.Allreduce, schedule.Allgather, schedule.Alltoall:
			e.Meets = c.Signature.Count > 0
		}
		if e.Detail = ob.labels[c.label]; e.Detail == "" {
			if len(ob.labels) == keptLabels {
				clear(ob.labels)
			}
			e.Detail = c.label.String()
			ob.labels[c.label] = e.Detail
		}
	}
	c.observedSpan = ob.recorder.Begin(&e, ob.furthest(c.group))
}

func (ob *observer) callSends(c *Call, rank, size int) {
	ob.recorder.Count(c.observedKind(), ob.via(rank), 0, size)
}

func (ob *observer) endCall(c *Call) { ob.recorder.EndCall(c.observedSpan, c.err != nil) }

var observedKinds = [...]observe.Kind{
	opSend: observe.Send, opReceive: observe.Receive, opPut: observe.Put, opAccumulate: observe.Accumulate,
	opGet: observe.Get, opAtomic: observe.Atomic, opFlush: observe.Flush, opNotify: observe.Notify,
	opWaitNotify: observe.WaitNotify, opWatch: observe.Other,
}

func (ob *observer) beginWait(o *op) observe.Span {
	if o.kind == opCall {
		e := ob.callEvent(observe.Wait, o.call)
		return ob.recorder.Begin(&e, ob.furthest(o.call.group))
	}
	e := observe.Event{Shape: observe.Wait, Kind: observe.Other, Peer: observe.Nobody, Tag: observe.Nobody}
	if int(o.kind) < len(observedKinds) {
		e.Kind = observedKinds[o.kind]
	}
	switch o.kind {
	case opSend:
		e.Tag = int64(o.tag)
	case opReceive, opWaitNotify:
		if tag := o.entry.Key.Tag; tag != AnyTag {
			e.Tag = int64(tag)
		}
	case opWatch:
		if named, ok := o.condition.(interface{ CountsAs() observe.Kind }); ok {
			e.Kind = named.CountsAs()
		}
		if ob.recorder.Tracing() {
			e.Detail = o.condition.String()
		}
	}
	if (o.kind == opSend || o.kind == opReceive) && o.space.policy == served {
		e.Kind, e.Tag = observe.Calling, observe.Nobody
	}
	rank := o.awaitedRank()
	if rank != AnyRank {
		e.Peer = rank
	}
	return ob.recorder.Begin(&e, ob.via(rank))
}

func (ob *observer) endWait(o *op, s observe.Span) {
	if o.kind == opCall {
		ob.recorder.EndWait(s, ob.furthest(o.call.group))
		return
	}
	if o.kind == opWaitNotify && o.phase == done && o.err == nil {
		ob.notified(o.notified, o.entry.Key.Tag)
	}
	ob.recorder.EndWait(s, ob.via(o.awaitedRank()))
}

// awaitedRank returns the world rank that an op depends on, as far as that is known, or AnyRank.
func (o *op) awaitedRank() int {
	switch {
	case o.kind == opReceive && o.source >= 0:
		return o.source
	case o.kind == opReceive:
		return o.entry.Key.Source
	case o.kind == opWaitNotify, o.kind == opWatch, o.peer == nil:
		return AnyRank
	}
	return o.peer.rank
}
