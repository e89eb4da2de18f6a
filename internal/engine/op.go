package engine

import (
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/match"
	"github.com/yonder-hpc/yonder/internal/transport"
)

type opList = list.List[op]

type opKind uint8

const (
	opSend opKind = iota + 1
	opReceive
	opPut
	opAccumulate
	opGet
	opAtomic
	opFlush
	opNotify
	opWaitNotify
	opWatch
	opCall
	opFrame // one frame of the engine's own
	opReply // the data for a peer's get
)

// A phase says where an op is, and so how to take it out again.
type phase uint8

const (
	idle       phase = iota
	queued           // in peer.out
	streaming        // a send in peer.out whose receiver expects the rest
	rendezvous       // in peer.rendezvous
	asked            // in peer.asked
	posted           // in a queue of receives or of waits for a notification
	inLine           // a receive behind another that has matched the same source and tag
	withheld         // a send in a backlog
	matched          // a receive whose message is on its way
	calling          // the request for a collective
	watching         // in lane.watches
	done
)

// A Mode adjusts how an operation starts. Its bits from ownerShift up come from RequestSet.Own.
type Mode uint32

const (
	// More holds the operation back, where that saves system calls, until one without More or until Lane.Push.
	More Mode = 1 << iota
	// NoQueue refuses, with Request.Refused, an operation that would have to queue behind others or for room.
	NoQueue
	// Synchronous completes a send only once a receive has matched it.
	Synchronous
	// Grow lets a receive use all of its buffer's capacity, or a new buffer if that is too small. See Status.Data.
	Grow
	// NoReply completes an atomic once it is sent, without its old value, and leaves it for Flush as a put is.
	NoReply
	// Sparing makes a send Synchronous while credit is low, so that a flood of them leaves some for other messages.
	Sparing
	// Started marks a transfer that the program must wait for itself, for Engine.Leftovers.
	Started

	// counted marks a send that has an envelope set aside.
	counted
	// held marks a receive for one message that a host holds, which can match no other.
	held
)

func (m Mode) flags() uint64 {
	if m&More != 0 {
		return transport.More
	}
	return 0
}

// An op is an operation in flight. Ops are pooled; gen tells a Request whether its op is still the same one.
type op struct {
	entry match.Entry[op]
	node  list.Node[op]
	lane  *Lane
	gen   uint32
	mode  Mode
	kind  opKind
	phase phase
	// orphan marks an op that no Request refers to, which is recycled when it completes.
	orphan   bool
	expects  dtype.Element // of a receive, or zero for any
	buf      []byte
	size     int // of the whole message or transfer
	moved    int
	peer     *peer
	space    *Space
	notified *Region
	label    label
	source   int // the world rank that a received message came from
	tag      uint64
	waiter   *waiter
	call     *Call // the collective that this is a message of, or that an opCall waits for
	err      error

	rare bool // some field of rareOp is set, and must be cleared for reuse
	rareOp
}

// rareOp is what small messages do not need.
type rareOp struct {
	message *Message
	line    *line
	fused   fusedReduce
	id      uint64
	part    int // the buffer of its call that a receive may grow
	loan    transport.CMAHandle

	observedOp
	rdmaOp
	header  transport.Header
	compare uint64
	value   uint64
	covers  uint64 // the writes that the answer acknowledges
	rank    int    // the target, as the caller numbers it
	region  *Region
	shape   kernel.Shape
	element kernel.Type
	scale   kernel.Scalar

	indexing Indexing

	condition Condition
	signal    chan struct{}
	completer Completer
	then      func() // the engine's own next step, run under the lock
}

func (l *Lane) newOp(kind opKind) *op {
	o := take(&l.freeOps)
	if o == nil {
		o = &op{lane: l}
		o.node.Value = o
		o.entry.Init(o)
		if l.inProcess {
			l.everyOp = append(l.everyOp, o)
		}
	}
	o.kind = kind
	return o
}

func (l *Lane) newRareOp(kind opKind) *op {
	o := l.newOp(kind)
	o.rare = true
	return o
}

func (l *Lane) recycle(o *op) {
	o.orphan, o.call, o.err = false, nil, nil
	if o.rare {
		o.rare, o.rareOp = false, rareOp{shape: kernel.Shape{Dims: o.shape.Dims[:0]}}
	}
	l.recyclePlain(o)
}

// recyclePlain is for a user's op that has succeeded and is not rare.
func (l *Lane) recyclePlain(o *op) {
	l.checkRecycled(o)
	o.gen++
	o.phase, o.mode, o.buf, o.size, o.moved = idle, 0, nil, 0, 0
	give(&l.freeOps, o)
}

func (o *op) request() Request { return Request{o, o.gen} }

// complete ends an op that is in no queue.
func (l *Lane) complete(o *op) {
	l.checkLocked()
	o.phase = done
	if o.call != nil && o.kind != opCall {
		o.call.messageDone(o)
		return
	}
	if o.waiter != nil {
		l.wake(o.waiter)
	}
	if o.rare {
		l.completeRare(o)
	}
}

func (l *Lane) completeRare(o *op) {
	if o.observedAt != 0 {
		l.observer.completed(o)
	}
	if o.signal != nil {
		close(o.signal)
		l.selecting--
	}
	switch {
	case o.completer != nil:
		l.finished.Push(&o.node)
		l.unsettled = true
	case o.orphan:
		then := o.then
		l.recycle(o)
		if then != nil {
			then()
		}
	case o.then != nil:
		o.then()
	}
}

func (l *Lane) fail(o *op, err error) {
	if !o.orphan && o.call == nil {
		err = fmt.Errorf("%s: %w", o.describe(), err)
	}
	o.err = err
	l.complete(o)
}

var opVerbs = [...]string{
	opPut: "put to", opAccumulate: "accumulate to", opGet: "get from", opAtomic: "atomic on", opFlush: "flush to",
	opNotify: "notify",
}

func (o *op) describe() string {
	switch o.kind {
	case opSend:
		return o.space.describe("send to", o.peer.rank, o.tag)
	case opReceive:
		return o.space.describe("receive from", o.entry.Key.Source, o.entry.Key.Tag)
	case opWaitNotify:
		return fmt.Sprintf("wait for notification %d", o.entry.Key.Tag)
	case opCall:
		return o.call.describe()
	case opWatch:
		return o.condition.String()
	}
	return fmt.Sprintf("%s rank %d", opVerbs[o.kind], o.rank)
}
