// Package mirror lets the C library keep its own copy of a gaspi.Proc's segment table, and share its queues' counts,
// so that it can do same-machine operations without entering Go.
//
// Package gaspi defines its Option as this package's, so a mirror is passed by a conversion that users cannot write:
// gaspi.New(job, gaspi.Option(mirror.With(m))).
package mirror

import (
	"io"

	"github.com/yonder-hpc/yonder/internal/engine"
)

// Queues is the most queues that a rank has.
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
	_      [116]byte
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

// Settings is what options set.
type Settings struct {
	Mirror Mirror
	Output io.Writer
}

// An Option changes Settings.
type Option struct{ apply func(*Settings) }

// With makes an option that installs m.
func With(m Mirror) Option { return Option{func(s *Settings) { s.Mirror = m }} }

// WithOutput makes an option that sends what is printed to w.
func WithOutput(w io.Writer) Option { return Option{func(s *Settings) { s.Output = w }} }

// Apply changes s.
func (o Option) Apply(s *Settings) {
	if o.apply != nil {
		o.apply(s)
	}
}
