package engine

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// An Exposure is what code outside Go needs for direct operations on a Remote. Such code takes no guard, so its owner
// must stop it before the remote is detached or its region is freed.
type Exposure struct {
	Memory []byte
	Header *layout.RegionHeader // nil unless the region is mapped
	Gate   *atomic.Uint32       // a direct operation needs it to be zero
	Size   int
	Rank   int // in the world
}

// Expose returns r's parts.
func (r *Remote) Expose() Exposure {
	return Exposure{Memory: r.mem, Header: r.header, Gate: r.gate, Size: r.size, Rank: r.world}
}

// Depart is Close for a process that is about to end. It leaves the memory mapped, since other threads of a C program
// may touch it to the last.
func (e *Engine) Depart(ctx context.Context) error {
	if !e.shut(closedError("job")) {
		return closedError("job")
	}
	return errors.Join(e.part(ctx), e.stop())
}
