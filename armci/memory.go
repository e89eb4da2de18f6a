package armci

import (
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/armcicore"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/memory"
)

// An Allocation has a part on every member of a group.
type Allocation[T any] struct{ core *armcicore.Allocation }

// Malloc (ARMCI_Malloc, ARMCI_Malloc_group) is collective over g. Each member gives the length of its own part, which may
// be 0. The memory is zeroed. T must hold no pointers.
func Malloc[T any](ctx context.Context, g *Group, n int) (*Allocation[T], error) {
	if n < 0 {
		return nil, armcicore.Invalid("malloc: a part cannot have %d elements", n)
	}
	element, err := dtype.ElementOf[T]("malloc")
	if err != nil {
		return nil, err
	}
	return armcicore.Resume(ctx, g.core(), fmt.Sprintf("malloc of %d", n), func(ctx context.Context) (*Allocation[T], error) {
		core, err := g.core().Malloc(ctx, element, armcicore.Scaled(n, dtype.SizeOf[T]()))
		if err != nil {
			return nil, err
		}
		return &Allocation[T]{core}, nil
	})
}

// MallocLocal (ARMCI_Malloc_local) is make, with an error where the machine lacks the memory. Any slice serves as well in
// a transfer, and the garbage collector frees it (ARMCI_Free_local).
func MallocLocal[T yonder.Number](n int) ([]T, error) {
	if n < 0 {
		return nil, armcicore.Invalid("malloc: a slice cannot have %d elements", n)
	}
	if err := memory.Check(armcicore.Scaled(n, dtype.SizeOf[T]())); err != nil {
		return nil, fmt.Errorf("malloc: %w", err)
	}
	return make([]T, n), nil
}

// Free (ARMCI_Free, ARMCI_Free_group) is collective. Even if it fails, this rank's use of the allocation ends.
func (a *Allocation[T]) Free(ctx context.Context) error {
	if a == nil {
		return armcicore.Invalid("free: the allocation is nil")
	}
	return a.core.Group.Do(ctx, fmt.Sprintf("free %p", a.core), a.core.Free)
}

// Local returns this rank's part. The slice must not be used after Free, Finalize or Cleanup, when Local returns nil.
func (a *Allocation[T]) Local() []T { return kernel.Slice[T](a.core.Local()) }

// At returns the address of a member's part, by its number in the allocation's group. It is nil if there is no such
// member.
func (a *Allocation[T]) At(member int) Ptr[T] {
	if uint(member) >= uint(len(a.core.Parts)) {
		return Ptr[T]{}
	}
	return Ptr[T]{part: &a.core.Parts[member]}
}

// A Ptr is an address in one rank's part of an allocation. It may point outside the part, but every use is checked.
// The zero Ptr is nil. Equal addresses compare equal. It means nothing to another rank: send an Offset instead.
type Ptr[T any] struct {
	part   *armcicore.Part
	offset int // in bytes
}

// far is an offset beyond any part. One that gets there stays, so that no arithmetic wraps round into bounds.
const far = 1 << 58

// Add returns the address n elements further on, or back if n is negative.
func (p Ptr[T]) Add(n int) Ptr[T] {
	size := dtype.SizeOf[T]()
	if reach := far / max(size, 1); uint(n+reach) >= uint(2*reach) || uint(p.offset+far) >= 2*far {
		return Ptr[T]{p.part, far}
	}
	return Ptr[T]{p.part, p.offset + n*size}
}

// Rank returns the rank that p points into, or -1 if p is nil.
func (p Ptr[T]) Rank() int {
	if p.part == nil {
		return -1
	}
	return p.part.Rank
}

// Offset returns the number of elements between the start of the part and p.
func (p Ptr[T]) Offset() int { return p.offset / dtype.SizeOf[T]() }

// Len returns the number of elements from p to the end of the part, or 0 if p is outside it.
func (p Ptr[T]) Len() int {
	if p.part == nil || p.offset < 0 {
		return 0
	}
	return max(p.part.Remote.Size()-p.offset, 0) / dtype.SizeOf[T]()
}

// Cast returns the same address, as that of a number, for an allocation that holds several types.
func Cast[To yonder.Number, From any](p Ptr[From]) Ptr[To] { return Ptr[To](p) }

// refusal says why a blocking call cannot start: its address is nil, or else ctx has ended.
func refusal(ctx context.Context, verb string, part *armcicore.Part) error {
	if part == nil {
		return armcicore.ErrNilAddress
	}
	return fmt.Errorf("%s rank %d: %w", verb, part.Rank, ctx.Err())
}
