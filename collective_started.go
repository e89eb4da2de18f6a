package yonder

import (
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
)

func startMove[T any](g *Group, kind schedule.Kind, root int, dst, src []T) Request {
	var a collective.Args
	if err := describe(&a, kind, root, dst, src); err != nil {
		return failed(err)
	}
	return started(g.team().Begin(&a))
}

func startReduce[T Number](g *Group, kind schedule.Kind, root int, dst, src []T, op Op) Request {
	if !op.valid() {
		return failed(op.refusal(kind))
	}
	var a collective.Args
	_ = describe(&a, kind, root, dst, src) // every Number passes
	a.Signature.Op = kernel.Op(op)
	return started(g.team().Begin(&a))
}

// StartBarrier starts a Barrier.
//
// Members start a group's collectives, blocking ones included, in one order. Any number of started ones may be open,
// beside one blocking call, and be waited for in any order. They advance while the rank computes, and give the same
// bits as the blocking ones. Until the request has been waited for, a source must not change and a destination must be
// left alone. Cancelling one breaks the group's collectives.
func (g *Group) StartBarrier() Request {
	var a collective.Args
	a.Signature.Kind = schedule.Barrier
	return started(g.team().Begin(&a))
}

// StartBroadcast starts a Broadcast, under the rules given at [Group.StartBarrier].
func StartBroadcast[T any](g *Group, root int, data []T) Request {
	return startMove(g, schedule.Broadcast, root, data, nil)
}

// StartReduce starts a Reduce, under the rules given at [Group.StartBarrier].
func StartReduce[T Number](g *Group, root int, dst, src []T, op Op) Request {
	return startReduce(g, schedule.Reduce, root, dst, src, op)
}

// StartAllreduce starts an Allreduce, under the rules given at [Group.StartBarrier].
func StartAllreduce[T Number](g *Group, dst, src []T, op Op) Request {
	return startReduce(g, schedule.Allreduce, 0, dst, src, op)
}

// StartAllgather starts an Allgather, under the rules given at [Group.StartBarrier].
func StartAllgather[T any](g *Group, dst, src []T) Request {
	return startMove(g, schedule.Allgather, 0, dst, src)
}

// StartAlltoall starts an Alltoall, under the rules given at [Group.StartBarrier].
func StartAlltoall[T any](g *Group, dst, src []T) Request {
	return startMove(g, schedule.Alltoall, 0, dst, src)
}
