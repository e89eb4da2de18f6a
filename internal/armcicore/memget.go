package armcicore

import (
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// A Memory names what one rank has allocated alone. It is plain data, to be sent to the others.
type Memory struct {
	Rank    int
	Address uint64 // where that rank has it
	Handle  engine.Handle
}

// lone is what an allocation has if it stands for a Memory.
type lone struct {
	memory Memory
	region *engine.Region // on its owner
	users  int            // elsewhere: calls of Memat less those of Memdt, under the runtime's attaching
}

// Memget allocates size zeroed bytes, which other ranks can reach once they have called Memat.
func (rt *Runtime) Memget(ctx context.Context, size int) (Memory, *Allocation, error) {
	if size <= 0 {
		return Memory{}, nil, Invalid("the size is %d", size)
	}
	region, err := rt.lane.Allocate(size)
	if err != nil {
		return Memory{}, nil, err
	}
	m := Memory{rt.world.rank, layout.Address(region.Bytes()), region.Handle()}
	a, err := rt.attach(ctx, lone{memory: m, region: region})
	return m, a, err
}

func (rt *Runtime) attach(ctx context.Context, l lone) (*Allocation, error) {
	a, m := &Allocation{rt: rt, lone: l}, l.memory
	if a.Parts = []Part{a.newPart(rt.lane.Attach(ctx, m.Rank, m.Handle), m.Rank, m.Address)}; !a.enter() {
		return nil, ErrFinalized
	}
	return a, nil
}

// Memat makes a rank's memory reachable. It calls created for an allocation that it has made anew.
func (rt *Runtime) Memat(ctx context.Context, m Memory, created func(*Allocation)) (*Part, error) {
	if err := rt.check("attach to", m.Rank); err != nil {
		return nil, err
	}
	rt.attaching.Lock()
	defer rt.attaching.Unlock()
	a := rt.attached(m)
	if a == nil {
		if m.Rank == rt.world.rank || m.Address == 0 || m.Handle.Key == 0 {
			return nil, errNoMemory(m)
		}
		var err error
		if a, err = rt.attach(ctx, lone{memory: m}); err != nil {
			return nil, err
		}
		rt.attachments.Store(m, a)
		created(a)
	}
	a.users++
	return &a.Parts[0], nil
}

func errNoMemory(m Memory) error {
	return fmt.Errorf("address %#x of rank %d: %w", m.Address, m.Rank, Invalid("it is not from ARMCI_Memget, or has been freed"))
}

// attached returns the live allocation that stands for m, or nil.
func (rt *Runtime) attached(m Memory) *Allocation {
	if a, ok := rt.attachments.Load(m); ok {
		return a.(*Allocation)
	}
	if p := rt.parts.find(rt.world.rank, m.Address, 1); p != nil && p.Allocation.memory == m {
		return p.Allocation
	}
	return nil
}

// Memdt undoes one Memat. It does nothing on the memory's owner.
func (rt *Runtime) Memdt(m Memory) {
	rt.attaching.Lock()
	defer rt.attaching.Unlock()
	if a := rt.attached(m); a != nil && a.region == nil {
		if a.users--; a.users == 0 {
			rt.detach(a)
		}
	}
}

func (rt *Runtime) detach(a *Allocation) {
	rt.sendHeld()
	rt.attachments.Delete(a.memory)
	a.release()
}

// Memctl frees the memory on its owner, and does nothing elsewhere.
func (rt *Runtime) Memctl(m Memory) error {
	if m.Rank != rt.world.rank {
		return nil
	}
	a := rt.attached(m)
	if a == nil {
		return errNoMemory(m)
	}
	a.release()
	return nil
}

// evict drops the attachments that p's addresses collide with. Their owner has freed them, since it uses those
// addresses again, and programs need not call Memdt.
func (rt *Runtime) evict(p *Part) {
	for {
		stale := rt.parts.find(p.Rank, p.Address, p.Remote.Size())
		if stale == nil || stale.Allocation.Group != nil || stale.Allocation.freed.Load() {
			return
		}
		rt.detach(stale.Allocation)
	}
}
