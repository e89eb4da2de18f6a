package layout

// A Board is where the members of a group that share a machine run its collectives. A Seat for each of them follows it,
// and then an area of BoardSlots slots for each.
type Board struct {
	// Sleepers counts the seats whose Awaits is set.
	Sleepers uint32
	_        [124]byte
}

// Sizes within a board.
const (
	BoardCells = 32
	BoardSlots = 16
)

// A Seat is what one member shows the others.
type Seat struct {
	// Done is the last round whose cells and slots the member has finished with.
	Done uint64
	_    [120]byte

	// Awaits is set by a member about to sleep, to the seat that it waits for plus one. If that clears it, it wakes it.
	Awaits uint32
	Left   uint32 // the member will not read the board again
	_      [120]byte

	Cells [BoardCells]Cell // by round
}

// A Cell is a member's word that it has done its part in a round, with its data if that fits.
type Cell struct {
	Round uint64 // written last
	Sign  [3]uint64
	Data  [96]byte
}
