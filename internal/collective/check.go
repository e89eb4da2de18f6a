package collective

import (
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// treeLimit is the longest data for which members with a core each ask for the fewest rounds.
const treeLimit = 256

func invalid(a *Args, format string, args ...any) error {
	return fault.New(fault.ErrInvalid, "%v: %s", a.Signature.Kind, fmt.Sprintf(format, args...))
}

func (t *Team) checkRoot(a *Args) error {
	if root, size := a.Signature.Root, t.group.Size(); root < 0 || root >= size {
		return invalid(a, "root %d is not among the group's ranks, 0 to %d", root, size-1)
	}
	return nil
}

// check completes a with its count and kernel, drops the buffers that this member does not use, and returns what to plan.
func (t *Team) check(a *Args) (spec schedule.Spec, err error) {
	sig := &a.Signature
	size, rank := t.group.Size(), t.group.Rank()
	if err := t.checkRoot(a); err != nil {
		return spec, err
	}
	block, dstBlocks, srcBlocks, reduces := len(a.Src), 1, 1, false
	switch sig.Kind {
	case schedule.Barrier:
		a.Elem, block, dstBlocks, srcBlocks = 1, 0, 0, 0
	case schedule.Broadcast:
		block, srcBlocks = len(a.Dst), 0
	case schedule.Allreduce, schedule.Scan, schedule.Exscan:
		reduces = true
	case schedule.Reduce:
		if reduces = true; rank != sig.Root {
			dstBlocks = 0
		}
	case schedule.ReduceScatter:
		block, srcBlocks, reduces = len(a.Dst), size, true
	case schedule.Gather:
		if dstBlocks = size; rank != sig.Root {
			dstBlocks = 0
		}
	case schedule.Scatter:
		if block, srcBlocks = len(a.Dst), size; rank != sig.Root {
			srcBlocks = 0
		}
	case schedule.Allgather:
		dstBlocks = size
	case schedule.Alltoall:
		block, dstBlocks, srcBlocks = len(a.Src)/size, size, size
	default:
		return spec, fault.New(fault.ErrInvalid, "there is no collective of kind %d", sig.Kind)
	}
	if dstBlocks == 0 {
		a.Dst = nil
	}
	if srcBlocks == 0 {
		a.Src = nil
	}
	if a.Elem <= 0 {
		return spec, invalid(a, "an element cannot have %d bytes", a.Elem)
	}
	sig.Count = block / a.Elem
	if sig.Count*a.Elem != block || len(a.Dst) != block*dstBlocks || len(a.Src) != block*srcBlocks {
		return spec, invalid(a, "a destination of %d elements and a source of %d do not suit a group of %d, "+
			"where they must hold %d and %d equal blocks", len(a.Dst)/a.Elem, len(a.Src)/a.Elem, size, dstBlocks, srcBlocks)
	}
	spec = schedule.Spec{Kind: sig.Kind, Algorithm: sig.Algorithm, Count: sig.Count, Elem: a.Elem, Root: sig.Root}
	if reduces {
		if spec.Fold = sig.Op != engine.UserOp; spec.Fold {
			a.User = kernel.ReducerFor(sig.Element.Number(), sig.Op)
		}
		if a.User == nil {
			return spec, invalid(a, "the operator %v does not apply to %v", sig.Op, sig.Element)
		}
		spec.InPlace = sig.Kind != schedule.ReduceScatter && len(a.Dst) > 0 && layout.Address(a.Dst) == layout.Address(a.Src)
	}
	if t.spread && spec.Algorithm == schedule.Auto && block <= treeLimit &&
		(sig.Kind == schedule.Barrier || sig.Kind == schedule.Allreduce) {
		spec.Algorithm = schedule.Tree
	}
	return spec, nil
}
