package photon

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/observe"
)

// A Coll (photon_coll) is a type of collective.
type Coll int

// Those that start with I return from the join at once; the others finish inside it. Each comment says what the join
// takes, where a block is the same number of elements on every member.
const (
	Barrier Coll = iota + 1 // nothing
	IBarrier
	Bcast // in, which is the root's data and receives it elsewhere; root
	IBcast
	Reduce // in; out, as long, at the root; root; op
	IReduce
	Allreduce // in; out, as long; op
	IAllreduce
	Gather // in, a block; out, a block for each member, at the root; root
	IGather
	Allgather // in, a block; out, a block for each member
	IAllgather
	Scatter // in, a block for each member, at the root; out, a block; root
	IScatter
	Alltoall // in and out, each a block for each member
	IAlltoall
	Scan // in; out, as long, which combines the members up to and including this one; op
	IScan
)

var shapes = [...]struct {
	kind            schedule.Kind
	rooted, reduces bool
}{
	{kind: schedule.Barrier},
	{kind: schedule.Broadcast, rooted: true},
	{kind: schedule.Reduce, rooted: true, reduces: true},
	{kind: schedule.Allreduce, reduces: true},
	{kind: schedule.Gather, rooted: true},
	{kind: schedule.Allgather},
	{kind: schedule.Scatter, rooted: true},
	{kind: schedule.Alltoall},
	{kind: schedule.Scan, reduces: true},
}

func (c Coll) valid() bool  { return c >= Barrier && c <= IScan }
func (c Coll) blocks() bool { return (c-Barrier)%2 == 0 }
func (c Coll) shape() int   { return int(c-Barrier) / 2 }

// String returns the collective's name.
func (c Coll) String() string {
	switch {
	case !c.valid():
		return fmt.Sprintf("collective type %d", int(c))
	case c.blocks():
		return shapes[c.shape()].kind.String()
	}
	return "non-blocking " + shapes[c.shape()].kind.String()
}

// Op is the operator of a reduction.
type Op = yonder.Op

// The operators. OpNull is for collectives that take none. And, Or and Xor are bitwise.
const (
	OpNull Op = 0
	Sum       = yonder.Sum
	Prod      = yonder.Prod
	Min       = yonder.Min
	Max       = yonder.Max
	And       = yonder.And
	Or        = yonder.Or
	Xor       = yonder.Xor
)

// A Request (photon_rid) is a collective that has been declared. It can be joined once, and holds nothing until then.
type Request struct {
	comm   *Comm
	coll   Coll
	local  ID
	flags  Flags
	joined atomic.Bool

	job       *collective.Job
	operation *operation
	// For a blocking one, under Photon.mu.
	ended bool
	err   error
}

// CollectiveInit (photon_collective_init) declares a collective, whose completion will be the local ID unless flags has
// NoLCE. It is local.
func (c *Comm) CollectiveInit(coll Coll, local ID, flags Flags) (*Request, error) {
	if c == nil {
		return nil, invalid("init collective: the communicator is nil")
	}
	if err := c.photon.checkCollective(coll, local, flags); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.freed {
		return nil, fmt.Errorf("init %v: %w", coll, errFreed)
	}
	return &Request{comm: c, coll: coll, local: local, flags: flags}, nil
}

func (p *Photon) checkCollective(coll Coll, local ID, flags Flags) error {
	if !coll.valid() {
		return invalid("init collective: there is no %v", coll)
	}
	err := p.checkIDs(local, ID{}, flags)
	if !p.Initialized() {
		err = errFinalized
	}
	if err != nil {
		return fmt.Errorf("init %v: %w", coll, err)
	}
	return nil
}

// CollectiveJoin (photon_collective_join) takes part in a collective, and ignores the arguments that its type does not
// need. Members pair their collectives on a communicator by the order of joining, and any number may be open. out may be
// in itself in a reduction. Neither needs registration.
//
// A blocking type has finished when the call returns, and its ID is then waiting to be probed. If ctx ends first, the
// communicator's collectives are broken. Any other type does not use ctx, and uses in and out until its ID is probed.
//
// If the call fails, there is no completion. After yonder.ErrInvalid the request can be joined again.
func CollectiveJoin[T any](ctx context.Context, r *Request, in, out []T, root int, op Op) error {
	if r == nil || r.comm == nil {
		return invalid("join collective: the request did not come from CollectiveInit")
	}
	shape := shapes[r.coll.shape()]
	args := collective.Args{Signature: engine.Signature{Kind: shape.kind}}
	if shape.kind != schedule.Barrier {
		element, err := dtype.ElementOf[T](shape.kind.String())
		if err != nil {
			return err
		}
		args.Signature.Element, args.Elem = element, dtype.SizeOf[T]()
		args.Src, args.Dst = kernel.Bytes(in), kernel.Bytes(out)
	}
	if shape.kind == schedule.Broadcast {
		args.Dst = args.Src
	}
	if shape.rooted {
		args.Signature.Root = root
	}
	if shape.reduces {
		if op < Sum || op > Xor {
			return invalid("%v: there is no operator %d", r.coll, int(op))
		}
		args.Signature.Op = kernel.Op(op)
	}
	return r.join(ctx, &args)
}

// JoinBarrier is CollectiveJoin for a Barrier or an IBarrier, which have no data to give it a type.
func JoinBarrier(ctx context.Context, r *Request) error {
	if r != nil && r.comm != nil && r.coll != Barrier && r.coll != IBarrier {
		return invalid("join barrier: the request is for a %v", r.coll)
	}
	return CollectiveJoin[byte](ctx, r, nil, nil, 0, OpNull)
}

func (r *Request) join(ctx context.Context, args *collective.Args) error {
	if !r.joined.CompareAndSwap(false, true) {
		return invalid("%v: the request has been joined already", r.coll)
	}
	o, err := r.comm.photon.begin(r.local, r.flags, math.MaxInt)
	if err != nil {
		r.joined.Store(false)
		return fmt.Errorf("%v: %w", r.coll, err)
	}
	if r.job, err = r.comm.start(args); err != nil {
		r.joined.Store(false)
		o.withdraw()
		return err
	}
	if !r.coll.blocks() {
		r.operation = o
		r.job.Then((*joined)(r))
		return nil
	}
	if err := r.wait(ctx); err != nil {
		o.withdraw()
		return err
	}
	o.end(nil)
	return nil
}

// wait does not use Call.Await, since another member may need an ID from this rank's backlog before it joins.
func (r *Request) wait(ctx context.Context) error {
	c, job := r.comm, r.job
	job.Then((*joined)(r))
	if err := c.photon.await(ctx, r.end()); err != nil {
		return job.Cancel(err) // the job is not reused, as its completer has yet to run
	}
	c.jobs.Put(job)
	return r.err
}

func (r *Request) end() *condition {
	kind := observe.Collective(shapes[r.coll.shape()].kind)
	return &condition{photon: r.comm.photon, what: r.coll.String(), counted: kind, holds: func() bool { return r.ended }}
}

// A joined is a request whose collective is under way. It has an operation unless its join is waiting for it.
type joined Request

func (r *joined) Complete(_ engine.Status, err error) {
	c, job, o := r.comm, r.job, r.operation
	r.job, r.operation = nil, nil
	if c.ended(); o != nil {
		c.jobs.Put(job)
		o.end(err)
		return
	}
	c.photon.mu.Lock()
	r.ended, r.err = true, err
	c.photon.mu.Unlock()
	c.photon.wake()
}
