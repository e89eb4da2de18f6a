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
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// Barrier returns once every member has called it.
func (t *Team) Barrier(ctx context.Context) error {
	if !t.acquire() {
		return fmt.Errorf("barrier: %w", errConcurrent)
	}
	err := t.group.Run(ctx, &t.barrier.Call)
	t.release()
	return err
}

// Sync waits for this rank's writes to a window of the group to land, and then for every member.
func (t *Team) Sync(ctx context.Context, w *engine.Window) error {
	if !t.acquire() {
		return fmt.Errorf("sync: %w", errConcurrent)
	}
	defer t.release()
	// A flush fails for a death or for ctx, and then so does the barrier, in a way that the other members hear of.
	flushErr := w.Flush(ctx)
	err := t.run(ctx, &Args{Signature: engine.Signature{Kind: schedule.Barrier, Purpose: engine.ForSync}})
	return cmp.Or(err, flushErr)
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
		return nil, fmt.Errorf("split: %w", errConcurrent)
	}
	defer t.release()
	type choice struct{ color, key int }
	choices := make([]choice, t.group.Size())
	if err := t.run(ctx, allgatherOf(engine.ForSplit, 0, choices, choice{color, key})); err != nil {
		return nil, err
	}
	if t.splits++; color < 0 {
		return nil, nil
	}
	var members []int
	for rank, c := range choices {
		if c.color == color {
			members = append(members, rank)
		}
	}
	slices.SortStableFunc(members, func(a, b int) int { return cmp.Compare(choices[a].key, choices[b].key) })
	for i, rank := range members {
		members[i] = t.group.Members()[rank]
	}
	return t.group.Lane().NewGroup(t.group.ID().With(t.splits).With(uint64(color)), members)
}

// Exchange sends part(r) to each member r, and passes what r sent to keep. That lands in the capacity of room(r) if
// it fits there.
func (t *Team) Exchange(ctx context.Context, element dtype.Element, part, room func(rank int) []byte,
	keep func(rank int, data []byte),
) error {
	if !t.acquire() {
		return fmt.Errorf("exchange: %w", errConcurrent)
	}
	defer t.release()
	size := t.group.Size()
	spec := schedule.Spec{Kind: schedule.Exchange, Elem: 1}
	j := t.jobFor(spec)
	j.prepare(t, spec, &Args{Signature: engine.Signature{Kind: schedule.Exchange, Element: element}})
	t.parts = slices.Grow(t.parts[:0], schedule.Parts+2*size)[:schedule.Parts+2*size]
	defer clear(t.parts)
	sources, rooms := t.parts[schedule.Parts:][:size], t.parts[schedule.Parts+size:]
	for rank := range size {
		sources[rank], rooms[rank] = part(rank), room(rank)
	}
	protect(sources, rooms)
	j.Buffers = t.parts
	if err := t.group.Run(ctx, &j.Call); err != nil {
		return err
	}
	for rank, data := range rooms {
		keep(rank, data)
	}
	return nil
}

// protect copies the sources that a received part could overwrite before they have been sent.
func protect(sources, rooms [][]byte) {
	low, high := ^uint64(0), uint64(0)
	for _, r := range rooms {
		if cap(r) > 0 {
			low, high = min(low, layout.Address(r)), max(high, layout.Address(r)+uint64(cap(r)))
		}
	}
	for i, s := range sources {
		if start := layout.Address(s); start < high && start+uint64(len(s)) > low &&
			slices.ContainsFunc(rooms, func(r []byte) bool { return overlap(r[:cap(r)], s) }) {
			sources[i] = clone(s)
		}
	}
}
