package lci

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/observe"
)

// An operation is a post or a collective in flight: some of the engine's requests, and what follows them.
type operation struct {
	join engine.Join
	copy []byte // of a buffer that the poster has got back
	keys []byte // of the regions of a put or get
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
	reserved *PacketPool // which counts the copy as a packet
	owed     *atomic.Int64
	// confirm says that the peers' answers are yet to be asked for, and confirming that they have been. blocking says that
	// the poster recycles it.
	confirm, confirming, backlog, blocking bool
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
	o.task, o.keys = task{}, o.keys[:0]
	spareOperations.Put(o)
}

func (o *operation) dropPacket() {
	if o.packet != nil {
		o.packet.release()
		o.packet = nil
	}
	if o.reserved != nil {
		o.reserved.available.Add(1)
		o.reserved = nil
	}
}

// begin opens the join, with a part that the poster ends by release or await.
func (o *operation) begin(backlog, confirm bool) {
	o.backlog, o.confirm = backlog, confirm
	if o.job == nil && o.kind != kindSend && o.kind != kindNetSend {
		o.owed = &o.device.owed[min(o.device.stage.Load(), closing)]
	}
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
	if o.owed != nil {
		o.owed.Add(int64(change))
	}
	o.device.outstanding.Add(int64(change))
}

func (o *operation) release() { o.join.Complete(engine.Status{}, nil) }

// Complete takes the next step, or ends the operation.
func (o *operation) Complete(_ engine.Status, err error) {
	d := o.device
	if err == nil && o.confirming && o.kind == kindPut {
		err = d.refusedRegion(o.rank, o.keys)
	}
	if err != nil || !o.confirm {
		o.finish(err)
		return
	}
	o.confirm, o.confirming = false, true
	if o.join.Open(o); o.job == nil {
		o.join.Add(d.lane.Ping(o.rank))
	} else {
		for rank := range d.rt.size {
			o.join.Add(d.lane.Ping(rank))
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

func (o *operation) await(ctx context.Context, what fmt.Stringer, kind observe.Kind) (Status, error) {
	w := newWaiter(o.device, what, kind)
	o.comp, o.blocking = w, true
	o.release()
	status, err := w.result(ctx, func(cause error) {
		if o.job != nil {
			_ = o.job.Cancel(cause) // its completer hears the same
		}
		o.join.Interrupt(cause)
	})
	if err != nil && o.confirming && errors.Is(err, ctx.Err()) {
		status.Code = Posted
	}
	o.recycle()
	return status, err
}

// cause strips from one of the engine's errors its account of the operation, which is in other terms than the post's.
func cause(err error) error {
	if _, bare := err.(*fault.RankError); !bare && err != errDeregistered { //nolint:errorlint // Only the outermost layer matters.
		if inner := errors.Unwrap(err); inner != nil {
			return inner
		}
	}
	return err
}
