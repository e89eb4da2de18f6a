package lci

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// An operation is a post or a collective in flight: some of the engine's requests, and what follows them.
type operation struct {
	join  engine.Join
	short []byte // the copy of an injected put
	task
}

// A task is what an operation forgets when it is recycled.
type task struct {
	errand
	device   *Device
	endpoint *Endpoint       // of a post
	job      *collective.Job // of a collective
	comp     Comp            // nil if the post was done already
	status   Status
	packet   *packet
	signal   header // yet to be sent
	// confirm says that the peers' answers are yet to be asked for. blocking says that the poster recycles it.
	confirm, backlog, blocking bool
}

var (
	spareOperations = sync.Pool{New: func() any { return new(operation) }}
	spareJobs       = sync.Pool{New: func() any { return new(collective.Job) }} // which keep their plans
)

func (d *Device) newOperation() *operation {
	o := spareOperations.Get().(*operation)
	o.device = d
	return o
}

func (o *operation) recycle() {
	if o.dropPacket(); o.job != nil {
		spareJobs.Put(o.job)
	}
	o.join.Reset()
	o.task = task{}
	spareOperations.Put(o)
}

func (o *operation) dropPacket() {
	if o.packet != nil {
		o.packet.release()
		o.packet = nil
	}
}

// begin opens the join, with a part that the poster ends by release or await.
func (o *operation) begin(backlog, confirm bool) {
	o.backlog, o.confirm = backlog, confirm
	o.join.Open(o)
	o.account(1)
}

func (o *operation) account(change int) {
	if o.kind >= kindPut {
		o.device.transfers.Add(int64(change))
	}
	if o.backlog {
		o.endpoint.backlogged(o.rank, change)
	}
	o.device.outstanding.Add(int64(change))
}

func (o *operation) sendSignal() {
	if h := o.signal; h != 0 {
		o.signal = 0
		o.join.Add(o.device.inbox.Active.StartSend(o.rank, o.tag, uint64(h), nil, 0))
	}
}

func (o *operation) release() { o.join.Complete(engine.Status{}, nil) }

// Complete takes the next step, or ends the operation.
func (o *operation) Complete(_ engine.Status, err error) {
	if err != nil || o.signal == 0 && !o.confirm {
		o.finish(err)
		return
	}
	switch o.join.Open(o); {
	case o.signal != 0:
		o.sendSignal()
	case o.job == nil:
		o.confirm = false
		o.join.Add(o.device.lane.Ping(o.rank))
	default:
		o.confirm = false
		for rank := range o.device.rt.size {
			o.join.Add(o.device.lane.Ping(rank))
		}
	}
	o.release()
}

func (o *operation) finish(err error) {
	d, comp, status := o.device, o.comp, o.status
	if status.Err = err; err != nil && o.job == nil {
		status.Err = o.failure(cause(err))
	}
	o.dropPacket()
	o.account(-1)
	if !o.blocking {
		o.recycle()
	}
	if comp != nil {
		d.signal(comp, &status)
	}
}

func (o *operation) await(ctx context.Context, what fmt.Stringer) (Status, error) {
	w := newWaiter(o.device, what, false)
	o.comp, o.blocking = w, true
	o.release()
	status, err := w.result(ctx, func(cause error) {
		if o.job != nil {
			_ = o.job.Cancel(cause) // its completer hears the same
		}
		o.join.Interrupt(cause)
	})
	o.recycle()
	return status, err
}

// cause strips from one of the engine's errors its account of the operation, which is in other terms than the post's.
func cause(err error) error {
	if _, bare := err.(*fault.RankError); !bare { //nolint:errorlint // Only the outermost layer matters.
		if inner := errors.Unwrap(err); inner != nil {
			return inner
		}
	}
	return err
}
