// Package mirror lets the C library keep its own copy of a gaspi.Proc's segment table, and share its queues' counts,
// so that it can do same-machine operations without entering Go.
package mirror

import "github.com/yonder-hpc/yonder/internal/engine"

// Queues is gaspi.QueueMax.
const Queues = 16

// Slots counts one queue's requests. Its size is Posted plus Direct. Every access is atomic.
type Slots struct {
	// Depth is the most that the queue holds, and zero while it does not exist. Only Go writes it.
	Depth uint32
	// Posted counts the requests made through Go, which alone writes it. While it is zero, a wait has nothing to do
	// but to clear Direct.
	Posted uint32
	// Direct counts the requests that the mirror's owner has done itself. A wait through Go clears it too.
	Direct uint32
	// Reading is not zero while a read through Go may be unfinished, which a notification must not overtake.
	Reading uint32
	_       [112]byte
}

// A Segment is one rank's segment as this rank reaches it. Remote.Mapped gives the memory of each part, or nil, and
// Remote.Words what must be heeded in using it. Cells holds a uint32 for each notification.
type Segment struct {
	Data, Cells *engine.Remote
}

// A Mirror is told of every segment, this rank's own included. Its methods are called one at a time, on any
// goroutine, and must not call the Proc.
type Mirror interface {
	// Slots returns memory that outlives the Proc.
	Slots() *[Queues]Slots
	// Show comes before the call that made the segment reachable returns.
	Show(id uint8, rank int, s Segment)
	// Hide must not return while the segment's memory is in use, since that is unmapped next.
	Hide(id uint8, rank int)
}

// Install gives a *gaspi.Proc its mirror, before Init. Package gaspi sets it, and so need not export a way to do that.
var Install func(proc any, m Mirror)
