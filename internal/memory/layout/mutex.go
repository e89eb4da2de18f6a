package layout

// A Mutex lies in its host's memory. It is followed by a uint64 for each member of the group: the ticket with which
// that one waits, or zero.
//
// Whoever has it mapped may lock it by changing State from zero to its own rank in the group plus one, and unlock it
// by the reverse, each with one compare-and-swap. If that fails, package mutex must take over.
type Mutex struct {
	State   uint64
	Tickets uint64 // how many have been drawn
}

// The parts of Mutex.State.
const (
	// MutexHolder masks the holder's rank in the group plus one.
	MutexHolder = 1<<23 - 1
	// MutexOffered says that the holder's Lock has yet to return, so that what the mutex guards is untouched.
	MutexOffered = 1 << 23
	// MutexChange is added after each change to the waiters' tickets.
	MutexChange = 1 << 24
)

// MutexSize is the distance between the mutexes of a group of so many members: whole cache lines.
func MutexSize(members int) int { return (16 + 8*members + 63) &^ 63 }
