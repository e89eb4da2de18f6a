package lci

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/observe"
)

// An Algorithm overrides the choice by length and number of ranks. All ranks must name the same one.
type Algorithm uint8

// The algorithms. A collective that lacks the one named chooses as usual.
const (
	AlgorithmAuto Algorithm = iota
	AlgorithmDirect
	AlgorithmTree
	AlgorithmRing
)

var algorithms = [...]schedule.Algorithm{schedule.Auto, schedule.Direct, schedule.Tree, schedule.Ring}

// CollectiveOptions are the optional arguments of a collective. Collectives span every rank, and ranks start those of
// one device in one order. One that blocks makes progress, and if ctx ends first it breaks the device's collectives.
type CollectiveOptions struct {
	Device   *Device
	Endpoint *Endpoint
	// Comp makes the call return at once. Unless that is with an error, Comp is signalled once, with UserContext.
	Comp        Comp
	UserContext any
	Algorithm   Algorithm
	// CompSemantic set to SemanticNetwork completes only once all that this rank sent on the device has arrived.
	CompSemantic CompSemantic
}

// An Op stores left ⊕ right in dst, which may be either of them. It must be associative. It runs within progress, on
// matching pieces of the data, and lower ranks are on the left.
type Op[T any] func(left, right, dst []T)

func barrierArgs() *collective.Args {
	return &collective.Args{Signature: engine.Signature{Kind: schedule.Barrier}}
}

// Barrier (barrier) completes once every rank has started it. It does not flush earlier operations.
func (rt *Runtime) Barrier(ctx context.Context, opt *CollectiveOptions) error {
	return rt.collective(ctx, barrierArgs(), opt)
}

// Broadcast (broadcast) copies the root's data to every other rank's.
func Broadcast[T any](ctx context.Context, rt *Runtime, data []T, root int, opt *CollectiveOptions) error {
	return typed(ctx, rt, schedule.Broadcast, nil, data, nil, root, opt)
}

// Reduce (reduce) combines the ranks' send into the root's recv, which may be its send. The others' recv is not used.
func Reduce[T any](ctx context.Context, rt *Runtime, send, recv []T, op Op[T], root int, opt *CollectiveOptions) error {
	return typed(ctx, rt, schedule.Reduce, send, recv, op, root, opt)
}

// ReduceScatter (reduce_scatter) combines the ranks' send, which has a block of len(recv) for each, and gives rank i
// block i.
func ReduceScatter[T any](ctx context.Context, rt *Runtime, send, recv []T, op Op[T], opt *CollectiveOptions) error {
	return typed(ctx, rt, schedule.ReduceScatter, send, recv, op, 0, opt)
}

// Allreduce (allreduce) combines the ranks' send into every rank's recv, which may be its send.
func Allreduce[T any](ctx context.Context, rt *Runtime, send, recv []T, op Op[T], opt *CollectiveOptions) error {
	return typed(ctx, rt, schedule.Allreduce, send, recv, op, 0, opt)
}

// Allgather (allgather) puts rank i's send in block i of every rank's recv.
func Allgather[T any](ctx context.Context, rt *Runtime, send, recv []T, opt *CollectiveOptions) error {
	return typed(ctx, rt, schedule.Allgather, send, recv, nil, 0, opt)
}

// Alltoall (alltoall) puts block j of rank i's send in block i of rank j's recv.
func Alltoall[T any](ctx context.Context, rt *Runtime, send, recv []T, opt *CollectiveOptions) error {
	return typed(ctx, rt, schedule.Alltoall, send, recv, nil, 0, opt)
}

func typed[T any](ctx context.Context, rt *Runtime, k schedule.Kind, send, recv []T, op Op[T], root int, opt *CollectiveOptions) error {
	element, err := dtype.ElementOf[T](k.String())
	if err != nil {
		return err
	}
	args := collective.Args{
		Signature: engine.Signature{Kind: k, Element: element, Root: root},
		Elem:      dtype.SizeOf[T](), Dst: kernel.Bytes(recv), Src: kernel.Bytes(send),
	}
	if k == schedule.Reduce || k == schedule.ReduceScatter || k == schedule.Allreduce {
		if op == nil {
			return invalid("%v: the operator is nil", k)
		}
		args.Signature.Op = engine.UserOp
		args.User = func(dst, left, right []byte) {
			op(kernel.Slice[T](left), kernel.Slice[T](right), kernel.Slice[T](dst))
		}
	}
	return rt.collective(ctx, &args, opt)
}

func (rt *Runtime) collective(ctx context.Context, args *collective.Args, opt *CollectiveOptions) error {
	o := given(opt)
	d, err := rt.deviceFor(o.Device, o.Endpoint)
	switch {
	case err != nil:
		return err
	case d.stage.Load() == sealed:
		return errSealed
	case o.Algorithm > AlgorithmRing || o.CompSemantic > SemanticNetwork:
		return invalid("%v: there is no such algorithm or completion semantic", args.Signature.Kind)
	}
	args.Signature.Algorithm = algorithms[o.Algorithm]
	op := d.newOperation()
	op.job = spareJobs.Get().(*collective.Job)
	if err := d.team.Start(op.job, args); err != nil {
		op.recycle()
		return err
	}
	op.comp, op.status.Rank, op.status.UserContext = o.Comp, rt.RankMe(), o.UserContext
	op.begin(false, o.CompSemantic == SemanticNetwork)
	if op.job.Then(op.join.Hold()); isNull(o.Comp) {
		_, err = op.await(ctx, args.Signature.Kind, observe.Collective(args.Signature.Kind))
	} else {
		op.release()
	}
	return err
}
