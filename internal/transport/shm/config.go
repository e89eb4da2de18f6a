// Package shm carries frames between processes on one machine, through rings in shared memory.
//
// Each direction of each pair has a ring per lane, made on first use. A Unix socket between the two processes passes
// the memory, wakes a port that sleeps, and shows a death by closing. Nothing has a name in the file system.
package shm

import "github.com/yonder-hpc/yonder/internal/transport"

// Config sets up one rank's end.
type Config struct {
	Rank int
	// RingSize is the bytes of payload that a ring holds: a power of two from MinRingSize to MaxRingSize. Zero picks
	// one for the number of ranks on the machine.
	RingSize int
	// NoLoans never reads a peer's memory through the kernel.
	NoLoans bool
}

// The bounds of Config.RingSize.
const (
	MinRingSize = 4 * transport.MinPayload
	MaxRingSize = 16 << 20
)
