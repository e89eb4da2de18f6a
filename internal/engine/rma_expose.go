package engine

import (
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// A Pin keeps a remote's Mapped memory in place. Its holder must not wait for anything.
type Pin struct{ hazard *hazard }

// Pin fails if the region cannot be touched directly now.
func (r *Remote) Pin() (p Pin, ok bool) {
	p.hazard = r.enterUncounted()
	return p, p.hazard != nil
}

// Release ends the pin.
func (p Pin) Release() { p.hazard.leave() }

// Unsettled reports whether Flush has anything to wait for or to report.
func (r *Remote) Unsettled() bool { return !r.open() }

// An Exposure is what code outside Go needs for direct operations on a Remote. Such code takes no hazard pointer, so its owner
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
