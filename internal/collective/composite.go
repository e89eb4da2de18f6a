package collective

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
)

// Barrier returns once every member has called it. Unless the team is private, their earlier writes to each other on
// the group's lane have then landed.
func (t *Team) Barrier(ctx context.Context) error {
	if !t.acquire() {
		return fmt.Errorf("barrier: %w", t.refusal())
	}
	if !t.private {
		t.barrier.After = t.group.FlushWrites()
	}
	err := t.group.Run(ctx, &t.barrier.Call)
	t.release()
	return err
}

// Sync waits for this rank's writes to a window of the group to land, and then for every member.
func (t *Team) Sync(ctx context.Context, w *engine.Window) error {
	if !t.acquire() {
		return fmt.Errorf("sync: %w", t.refusal())
	}
	defer t.release()
	// A flush fails for a death or for ctx, and then so does the barrier, in a way that the other members hear of.
	flushErr := w.Flush(ctx)
	err := t.run(ctx, &Args{Signature: engine.Signature{Kind: schedule.Barrier, Purpose: engine.ForSync}})
	return cmp.Or(err, flushErr)
}

// ReduceOne is an allreduce of one element of size bytes, in the team's own memory.
func (t *Team) ReduceOne(ctx context.Context, op kernel.Op, element dtype.Element, size int, v kernel.Scalar) (kernel.Scalar, error) {
	if !t.acquire() {
		return v, fmt.Errorf("allreduce: %w", t.refusal())
	}
	t.one[0] = v
	err := t.run(ctx, &Args{
		Signature: engine.Signature{Kind: schedule.Allreduce, Op: op, Element: element},
		Elem:      size, Dst: t.one[1].Bytes()[:size], Src: t.one[0].Bytes()[:size],
	})
	v = t.one[1]
	t.release()
	return v, err
}

// allgatherOf describes an allgather that fills all with every member's value, for one of the library's own purposes.
func allgatherOf[T any](purpose engine.Purpose, element dtype.Element, all []T, mine T) *Args {
	src := kernel.Bytes([]T{mine})
	return &Args{
		Signature: engine.Signature{Kind: schedule.Allgather, Purpose: purpose, Element: element},
		Elem:      len(src), Dst: kernel.Bytes(all), Src: src,
	}
}

// Share returns every member's value, which must have no pointers. It is how the faces exchange descriptors.
func Share[T any](ctx context.Context, t *Team, mine T) ([]T, error) {
	all := make([]T, t.group.Size())
	return all, t.Run(ctx, allgatherOf(0, dtype.Opaque(dtype.SizeOf[T]()), all, mine))
}

// Split returns the group of the members that give the same color, ordered by key and then by rank. A negative
// color gets nil.
func (t *Team) Split(ctx context.Context, color, key int) (*engine.Group, error) {
	if !t.acquire() {
		return nil, fmt.Errorf("split: %w", t.refusal())
	}
	defer t.release()
	return t.group.Split(color, func() (members []int, err error) {
		type choice struct{ color, key int }
		choices := make([]choice, t.group.Size())
		if err := t.run(ctx, allgatherOf(engine.ForSplit, 0, choices, choice{color, key})); err != nil {
			return nil, err
		}
		for rank, c := range choices {
			if c.color == color {
				members = append(members, rank)
			}
		}
		slices.SortStableFunc(members, func(a, b int) int { return cmp.Compare(choices[a].key, choices[b].key) })
		for i, rank := range members {
			members[i] = t.group.Members()[rank]
		}
		return members, nil
	})
}
