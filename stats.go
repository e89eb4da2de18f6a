package yonder

import (
	"time"

	"github.com/yonder-hpc/yonder/internal/join"
)

// A Stat sums one rank's operations of one kind over one transport.
type Stat struct {
	// Kind is send, receive, put, get, accumulate, atomic, flush, notify, wait-notify, other, or the name of a
	// collective, such as allreduce. Mailboxes count batches as push and handle, and Drain its rounds as drain.
	// Services have call, serve and reply. Later versions may add kinds.
	Kind string
	// Transport is self, shm, tcp or ofi, or any for a wait that names no peer.
	Transport string
	// Bytes are the program's data, without headers. For a collective they are what this rank sent.
	Operations, Bytes int64
	// Waiting is the time for which calls were blocked, summed over goroutines.
	Waiting time.Duration
}

// WithStats makes this rank count its operations for [Job.Stats], which slows them a little. So do YONDER_STATS=on and
// yonder run --stats, which also print the counts when the job ends.
func WithStats() Option {
	return Option{join.NewOption(func(s *join.Settings) { s.Count = true })}
}

// Stats returns what this rank has done since it joined, through every interface, in a fixed order. It may be called
// at any time, after Close too. It returns nil unless the rank counts: see [WithStats].
func (j *Job) Stats() []Stat {
	var stats []Stat
	for _, c := range j.core.Counters() {
		stats = append(stats, Stat{c.Kind.String(), c.Transport, c.Operations, c.Bytes, c.Waiting})
	}
	return stats
}
