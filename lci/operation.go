package lci

import (
	"context"
	"errors"
	"sync"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// An operation is a post in flight: some of the engine's requests, and what to do when they have all completed.
type operation struct {
	errand
	endpoint *Endpoint
	comp     Comp // nil if the post was done already
	status   Status
	packet   *packet
	short    []byte // the copy of an injected put
	signal   header // yet to be sent
	// confirm says that the peer's answer is yet to be asked for. blocking says that the poster recycles it.
	confirm, backlog, blocking bool

	mu       sync.Mutex
	holds    int // its requests, and whoever is starting more
	requests []engine.Request
}

var spareOperations = sync.Pool{New: func() any { return new(operation) }}

func newOperation(p *post) *operation {
	o := spareOperations.Get().(*operation)
	o.errand, o.endpoint = p.errand, p.endpoint
	return o
}

func (o *operation) recycle() {
	o.dropPacket()
	clear(o.requests)
	*o = operation{short: o.short, requests: o.requests[:0]}
	spareOperations.Put(o)
}

func (o *operation) dropPacket() {
	if o.packet != nil {
		o.packet.release()
		o.packet = nil
	}
}

// begin gives the poster a hold, which it ends by release or await.
func (o *operation) begin(backlog, confirm bool) {
	o.holds, o.backlog, o.confirm = 1, backlog, confirm
	o.account(1)
}

func (o *operation) account(change int) {
	d := o.endpoint.device
	if o.kind >= kindPut {
		d.transfers.Add(int64(change))
	}
	if o.backlog {
		o.endpoint.backlogged(o.rank, change)
	}
	d.outstanding.Add(int64(change))
}

// track adds a request. The caller has a hold.
func (o *operation) track(r engine.Request) {
	if r.Finished() {
		return
	}
	o.mu.Lock()
	o.holds++
	o.requests = append(o.requests, r)
	o.mu.Unlock()
	r.Then(o)
}

func (o *operation) sendSignal() {
	if h := o.signal; h != 0 {
		o.signal = 0
		o.track(o.endpoint.device.inbox.Active.StartSend(o.rank, o.tag, uint64(h), nil, 0))
	}
}

func (o *operation) release() { o.Complete(engine.Status{}, nil) }

// Complete ends one hold. The last takes the next step, or ends the operation.
func (o *operation) Complete(_ engine.Status, err error) {
	o.mu.Lock()
	if err != nil && o.status.Err == nil {
		o.status.Err = o.failure(cause(err))
	}
	o.holds--
	last := o.holds == 0
	more := last && o.status.Err == nil && (o.signal != 0 || o.confirm)
	if more {
		o.holds = 1
	}
	o.mu.Unlock()
	switch {
	case more && o.signal != 0:
		o.sendSignal()
		o.release()
	case more:
		o.confirm = false
		o.track(o.endpoint.device.lane.Ping(o.rank))
		o.release()
	case last:
		o.finish()
	}
}

func (o *operation) finish() {
	d, comp, status := o.endpoint.device, o.comp, o.status
	o.dropPacket()
	o.account(-1)
	if !o.blocking {
		o.recycle()
	}
	if comp != nil {
		d.signal(comp, &status)
	}
}

func (o *operation) await(ctx context.Context) (Status, error) {
	w := newWaiter(o.endpoint.device, &o.errand, false)
	o.comp, o.blocking = w, true
	o.release()
	status, err := w.result(ctx, o.interrupt)
	o.recycle()
	return status, err
}

func (o *operation) interrupt(cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, r := range o.requests {
		r.Interrupt(cause)
	}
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
