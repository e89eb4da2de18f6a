package armcicore

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// An Allocation has a part on every member of a group, or else is one rank's own: see Memget. Its exported fields never
// change.
type Allocation struct {
	Parts []Part // by number in the group
	Group *Group // nil unless it was made collectively

	rt     *Runtime
	window *engine.Window
	serial int64 // alike on all members
	empty  list.Node[Allocation]
	freed  atomic.Bool
	lone

	beforeFree func()
}

// A Part is one rank's share of an allocation.
type Part struct {
	// Remote.Mapped is the part's memory, if this process can touch it, until the allocation is freed.
	Remote *engine.Remote
	Rank   int
	// Address is what this rank calls the part's first byte: where it is mapped if its owner is in this domain, and
	// otherwise where its owner has it. It is zero if the part is empty.
	Address    uint64
	Allocation *Allocation

	rt *Runtime
}

// Malloc is collective, and makes an allocation in which this member has size zeroed bytes, aligned to 64.
func (g *Group) Malloc(ctx context.Context, element dtype.Element, size int) (*Allocation, error) {
	if err := g.usable("malloc"); err != nil {
		return nil, err
	}
	if size < 0 {
		return nil, Invalid("malloc: a part cannot have %d bytes", size)
	}
	w, err := g.team.Alloc(ctx, element, size)
	if err != nil {
		return nil, err
	}
	addresses, err := collective.Share(ctx, g.team, layout.Address(w.Region().Bytes()))
	if err != nil {
		w.Free()
		return nil, fmt.Errorf("malloc: %w", err)
	}
	a := &Allocation{Parts: make([]Part, len(addresses)), Group: g, rt: g.rt, window: w}
	for i, address := range addresses {
		a.Parts[i] = a.newPart(&w.Parts()[i], g.members[i], address)
	}
	if !a.enter() {
		return nil, fmt.Errorf("malloc: %w", ErrFinalized)
	}
	return a, nil
}

// newPart takes the address at which the part's owner has it.
func (a *Allocation) newPart(remote *engine.Remote, rank int, address uint64) Part {
	switch domains := &a.rt.domains; {
	case remote.Size() == 0:
		address = 0
	case remote.Mapped() != nil && domains.ID(rank) == domains.mine:
		address = layout.Address(remote.Mapped())
	}
	return Part{remote, rank, address, a, a.rt}
}

// enter makes the allocation's addresses known, or frees it if the runtime has ended.
func (a *Allocation) enter() bool {
	rt := a.rt
	for i := range a.Parts {
		rt.evict(&a.Parts[i])
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if rt.closed.Load() {
		a.unmap()
		return false
	}
	rt.allocations[a] = struct{}{}
	empty := true
	for i := range a.Parts {
		rt.parts.add(&a.Parts[i])
		empty = empty && a.Parts[i].Address == 0
	}
	if g := a.Group; g != nil {
		g.mallocs++
		if a.serial, g.allocations[g.mallocs] = g.mallocs, a; empty {
			a.empty.Value = a
			g.empties.Push(&a.empty)
		}
	}
	return true
}

func (a *Allocation) closed() bool { return a.freed.Load() || a.window != nil && a.window.Closed() }

// BeforeFree has f run once, just before the allocation is unmapped, whatever frees it. f must not call the runtime.
func (a *Allocation) BeforeFree(f func()) {
	a.rt.mu.Lock()
	defer a.rt.mu.Unlock()
	a.beforeFree = f
}

// Local returns this rank's part, or nil once that is freed.
func (a *Allocation) Local() []byte {
	if a.closed() {
		return nil
	}
	return a.window.Region().Bytes()
}

// Find returns the part of a rank's that holds an address, and how far into it that lies.
func (rt *Runtime) Find(rank int, address uint64) (*Part, int, error) {
	if p := rt.parts.find(rank, address, 1); p != nil {
		return p, int(address - p.Address), nil
	}
	if err := rt.check("address at", rank); err != nil {
		return nil, 0, err
	}
	return nil, 0, fault.New(fault.ErrBounds, "address %#x is in no allocation of rank %d", address, rank)
}

// Free is collective. If it fails for a death or for ctx, the allocation is freed all the same.
func (a *Allocation) Free(ctx context.Context) error {
	if a.closed() {
		return fmt.Errorf("free: the allocation is already %w", fault.ErrClosed)
	}
	_, err := a.Group.free(ctx, a)
	return err
}

// FreeAt is Free for the allocation in which this member's part has that Address, which it returns. A member whose
// part is empty learns from the others which one is meant. If all are, and no such allocation is left, it returns nil.
func (g *Group) FreeAt(ctx context.Context, address uint64) (*Allocation, error) {
	if err := g.usable("free"); err != nil {
		return nil, err
	}
	if address == 0 {
		return g.free(ctx, nil)
	}
	p := g.rt.parts.find(g.rt.world.rank, address, 1)
	if p == nil || p.Address != address || p.Allocation.Group != g {
		return nil, Invalid("free: address %#x is not the start of an allocation of this group", address)
	}
	return g.free(ctx, p.Allocation)
}

func (g *Group) free(ctx context.Context, a *Allocation) (*Allocation, error) {
	g.rt.sendHeld()
	// The highest serial number that a member names, and the lowest, negated.
	named := []int64{0, -1 << 62}
	if a != nil {
		named[0], named[1] = a.serial, -a.serial
	}
	if err := Allreduce(ctx, g, named, "max"); err != nil {
		if a != nil {
			a.release()
		}
		return a, fmt.Errorf("free: %w", err)
	}
	if named[0] != 0 && named[0] != -named[1] {
		return nil, fault.New(fault.ErrMismatch, "free: the members name different allocations, the group's numbers %d and %d",
			-named[1], named[0])
	}
	if a = g.named(named[0]); a != nil {
		a.release()
	}
	return a, nil
}

// named returns the allocation with a serial number, or for zero the oldest that is empty.
func (g *Group) named(serial int64) *Allocation {
	g.rt.mu.Lock()
	defer g.rt.mu.Unlock()
	if oldest := g.empties.Front(); serial == 0 && oldest != nil {
		return oldest.Value
	}
	return g.allocations[serial]
}

// release forgets the addresses first, since they can be used again once the memory is unmapped.
func (a *Allocation) release() {
	rt := a.rt
	rt.mu.Lock()
	if a.freed.Swap(true) {
		rt.mu.Unlock()
		return
	}
	if a.beforeFree != nil {
		a.beforeFree()
	}
	delete(rt.allocations, a)
	for i := range a.Parts {
		rt.parts.remove(&a.Parts[i])
	}
	if g := a.Group; g != nil {
		if delete(g.allocations, a.serial); a.empty.Value != nil {
			g.empties.Remove(&a.empty)
		}
	}
	rt.mu.Unlock()
	a.unmap()
}

func (a *Allocation) unmap() {
	switch {
	case a.window != nil:
		a.window.Free()
	case a.region != nil:
		a.region.Free()
	default:
		a.Parts[0].Remote.Detach()
	}
}
