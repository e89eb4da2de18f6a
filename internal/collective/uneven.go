package collective

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// parts is a team's working memory for the collectives whose parts differ in length.
type parts struct {
	job     Job
	buffers [][]byte
	order   []int      // of the rooms, by address
	heads   []partHead // every member's, and then this one's
	starts  []int
}

// Exchange sends part(r) to each member r, and passes what r sent to keep. That lands in the capacity of room(r) if
// it fits there without reaching another room.
func (t *Team) Exchange(ctx context.Context, element dtype.Element, part, room func(rank int) []byte,
	keep func(rank int, data []byte),
) error {
	return t.RunParts(ctx, engine.Signature{Kind: schedule.Exchange, Element: element}, part, room, keep)
}

// RunParts is Exchange, or a gatherv or scatterv, in which only the parts to or from the root travel. room may be nil.
func (t *Team) RunParts(ctx context.Context, sig engine.Signature, part, room func(rank int) []byte,
	keep func(rank int, data []byte),
) error {
	a := Args{Signature: sig}
	if err := t.checkRoot(&a); err != nil {
		return err
	}
	if !t.acquire() {
		return fmt.Errorf("%v: %w", sig.Kind, t.refusal())
	}
	defer t.release()
	p, size, me := &t.parts, t.group.Size(), t.group.Rank()
	travels := func(from, to int) bool {
		return sig.Kind == schedule.Exchange || sig.Kind == schedule.Gatherv && to == sig.Root ||
			sig.Kind == schedule.Scatterv && from == sig.Root
	}
	p.job.prepare(t, schedule.Spec{Kind: sig.Kind, Elem: 1, Root: sig.Root}, &a)
	p.buffers = slices.Grow(p.buffers[:0], schedule.Parts+2*size)[:schedule.Parts+2*size]
	defer clear(p.buffers)
	sources, rooms := p.buffers[schedule.Parts:][:size], p.buffers[schedule.Parts+size:]
	for rank := range size {
		if travels(me, rank) {
			sources[rank] = part(rank)
		}
		if room != nil {
			rooms[rank] = room(rank)
		}
	}
	p.separate(sources, rooms)
	p.job.Buffers = p.buffers
	if err := t.group.Run(ctx, &p.job.Call); err != nil {
		return err
	}
	for rank, data := range rooms {
		if travels(rank, me) {
			keep(rank, data)
		}
	}
	return nil
}

// separate ends each room where the next begins, as they do not when they are cut from one slice, and copies the sources
// that a received part could overwrite before they have been sent.
func (p *parts) separate(sources, rooms [][]byte) {
	p.order = p.order[:0]
	for rank, r := range rooms {
		if cap(r) > 0 {
			p.order = append(p.order, rank)
		}
	}
	start := func(rank int) uint64 { return layout.Address(rooms[rank]) }
	slices.SortFunc(p.order, func(a, b int) int {
		return cmp.Or(cmp.Compare(start(a), start(b)), cmp.Compare(len(rooms[a]), len(rooms[b])))
	})
	kept := p.order[:0]
	for i, rank := range p.order {
		if i+1 < len(p.order) {
			n := min(uint64(cap(rooms[rank])), start(p.order[i+1])-start(rank))
			rooms[rank] = rooms[rank][:0:n]
		}
		if cap(rooms[rank]) > 0 {
			kept = append(kept, rank)
		}
	}
	for i, s := range sources {
		// Rooms are now apart, so if any overlaps s, the last that begins before its end does.
		after, _ := slices.BinarySearchFunc(kept, layout.Address(s)+uint64(len(s)), func(rank int, end uint64) int {
			return cmp.Compare(start(rank), end)
		})
		if after == 0 {
			continue
		}
		if r := rooms[kept[after-1]]; overlap(r[:cap(r)], s) {
			sources[i] = append(kernel.Uncleared(len(s))[:0], s...)
		}
	}
}

// A partHead is a part's length in bytes, with the part itself if that fits.
type partHead struct {
	length int
	data   [16]byte
}

// maxPart keeps the sum of the lengths that peers name from overflowing.
const maxPart = 1 << 42

// Allgatherv passes every member's src to keep, in new memory, by rank. It gathers the lengths first, and with them the
// parts themselves if all are short.
func (t *Team) Allgatherv(ctx context.Context, element dtype.Element, elem int, src []byte, keep func(rank int, data []byte)) error {
	if !t.acquire() {
		return fmt.Errorf("allgatherv: %w", t.refusal())
	}
	defer t.release()
	p, size := &t.parts, t.group.Size()
	if p.heads == nil {
		p.heads, p.starts = make([]partHead, size+1), make([]int, size+1)
	}
	heads, mine := p.heads[:size], &p.heads[size]
	*mine = partHead{length: len(src)}
	copy(mine.data[:], src)
	if err := t.run(ctx, &Args{
		Signature: engine.Signature{Kind: schedule.Allgather, Purpose: engine.ForLengths, Element: element},
		Elem:      dtype.SizeOf[partHead](), Dst: kernel.Bytes(heads), Src: kernel.Bytes(p.heads[size:]),
	}); err != nil {
		return err
	}
	short := true
	for rank, h := range heads {
		if h.length < 0 || h.length > maxPart || h.length%elem != 0 {
			return fault.New(fault.ErrMismatch, "allgatherv: rank %d gave %d bytes, and an element has %d", rank, h.length, elem)
		}
		p.starts[rank+1], short = p.starts[rank]+h.length, short && h.length <= len(h.data)
	}
	all := kernel.Uncleared(p.starts[size])
	if short {
		for rank := range heads {
			copy(all[p.starts[rank]:p.starts[rank+1]], heads[rank].data[:])
		}
	} else {
		p.job.prepare(t, schedule.Spec{Kind: schedule.Allgatherv, Count: len(all), Elem: 1, Starts: &p.starts},
			&Args{Signature: engine.Signature{Kind: schedule.Allgatherv, Element: element, Count: len(all) / elem}, Dst: all, Src: src})
		if err := t.runJob(ctx, &p.job); err != nil {
			return err
		}
	}
	for rank := range size {
		keep(rank, all[p.starts[rank]:p.starts[rank+1]])
	}
	return nil
}
