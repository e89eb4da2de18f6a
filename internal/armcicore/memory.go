package armcicore

import (
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// An Allocation has a part on every member of a group. Its exported fields never change.
type Allocation struct {
	Window *engine.Window
	Parts  []Part // by number in the group

	group  *Group
	serial int64 // alike on all members
	empty  bool
	freed  bool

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
	rt := g.rt
	a := &Allocation{Window: w, Parts: make([]Part, len(addresses)), group: g, empty: true}
	for i, address := range addresses {
		remote, rank := &w.Parts()[i], g.members[i]
		switch {
		case remote.Size() == 0:
			address = 0
		case remote.Mapped() != nil && rt.domains.ID(rank) == rt.domains.mine:
			address = layout.Address(remote.Mapped())
		}
		a.Parts[i], a.empty = Part{remote, rank, address, a, rt}, a.empty && address == 0
	}
	if !rt.enter(a) {
		w.Free()
		return nil, fmt.Errorf("malloc: %w", ErrFinalized)
	}
	return a, nil
}

func (rt *Runtime) enter(a *Allocation) bool {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if rt.closed.Load() {
		return false
	}
	g := a.group
	g.mallocs++
	a.serial, g.allocations[g.mallocs], rt.allocations[a] = g.mallocs, a, struct{}{}
	for i := range a.Parts {
		p := &a.Parts[i]
		rt.parts.Add(p.Rank, p.Address, p.Remote.Size(), p)
	}
	return true
}

// BeforeFree has f run once, just before the allocation is unmapped, whatever frees it. f must not call the runtime.
func (a *Allocation) BeforeFree(f func()) {
	a.group.rt.mu.Lock()
	defer a.group.rt.mu.Unlock()
	a.beforeFree = f
}

// Local returns this rank's part, or nil once that is freed.
func (a *Allocation) Local() []byte {
	if a.Window.Closed() {
		return nil
	}
	return a.Window.Region().Bytes()
}

// Find returns the part of a rank's that holds an address, and how far into it that lies.
func (rt *Runtime) Find(rank int, address uint64) (*Part, int, error) {
	if p, offset, ok := rt.parts.Find(rank, address); ok {
		return p, offset, nil
	}
	if err := rt.check("address at", rank); err != nil {
		return nil, 0, err
	}
	return nil, 0, fault.New(fault.ErrBounds, "address %#x is in no allocation of rank %d", address, rank)
}

// Free is collective. If it fails for a death or for ctx, the allocation is freed all the same.
func (a *Allocation) Free(ctx context.Context) error {
	if a.Window.Closed() {
		return fmt.Errorf("free: the allocation is already %w", fault.ErrClosed)
	}
	_, err := a.group.free(ctx, a)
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
	p, offset, ok := g.rt.parts.Find(g.rt.world.rank, address)
	if !ok || offset != 0 || p.Allocation.group != g {
		return nil, Invalid("free: address %#x is not the start of an allocation of this group", address)
	}
	return g.free(ctx, p.Allocation)
}

func (g *Group) free(ctx context.Context, a *Allocation) (*Allocation, error) {
	g.rt.sendHeld(nil, engine.AnyRank)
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
func (g *Group) named(serial int64) (found *Allocation) {
	g.rt.mu.Lock()
	defer g.rt.mu.Unlock()
	if serial != 0 {
		return g.allocations[serial]
	}
	for _, a := range g.allocations {
		if a.empty && (found == nil || a.serial < found.serial) {
			found = a
		}
	}
	return found
}

// release forgets the addresses first, since they can be used again once the window is freed.
func (a *Allocation) release() {
	rt := a.group.rt
	rt.mu.Lock()
	if !a.freed {
		if a.freed = true; a.beforeFree != nil {
			a.beforeFree()
		}
		delete(rt.allocations, a)
		delete(a.group.allocations, a.serial)
		for i := range a.Parts {
			rt.parts.Remove(a.Parts[i].Rank, a.Parts[i].Address)
		}
	}
	rt.mu.Unlock()
	a.Window.Free()
}
