// Package board runs collectives in memory that the members share, with no messages.
//
// A collective is a series of rounds, which all members count alike. In a round some of them post data, in a cell or in
// the slots of their area, and others read it where it lies. A cell carries the call's sign, so nobody uses data from a
// call that differs from its own. Cells and slots are rings, reused once every member is done with their last round.
//
// Nothing here waits for long, sleeps or locks: the engine does, and calls Advance again.
package board

import (
	"sync/atomic"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// DefaultSlot is the size of a slot. A pair's slots then fit in a core's own cache, beside the data that passes.
const DefaultSlot = 16 << 10

// A Shape is what the members of a board must agree on.
type Shape struct {
	Members, Slot int
	// Crowded says that members share cores, so that every round costs each of them a turn.
	Crowded bool
}

// slot leaves half an area room for a line to each member.
func (s Shape) slot() int {
	return (max(s.Slot, 2*s.Members*cpu.LineSize/layout.BoardSlots) + cpu.LineSize - 1) &^ (cpu.LineSize - 1)
}

const (
	headerSize = int(unsafe.Sizeof(layout.Board{}))
	seatSize   = int(unsafe.Sizeof(layout.Seat{}))
)

// Size returns the bytes that a board takes.
func (s Shape) Size() int { return headerSize + s.Members*(seatSize+layout.BoardSlots*s.slot()) }

// A Board is one member's view. It runs one Op at a time, and none after one that was left unfinished.
type Board struct {
	round  uint64 // the latest begun
	floor  uint64 // every member is known to be done with this one
	me     int
	seats  []layout.Seat
	mine   *layout.Seat
	header *layout.Board

	// The member that the op waits for, and the word of its seat that must reach goal.
	awaited int
	word    *uint64
	goal    uint64
	armed   bool

	crowded  bool
	slot     int
	areas    []byte
	nextSlot int
	swapped  int                       // 1 while the members of a pair use each other's areas
	usedBy   [layout.BoardSlots]uint64 // the last round to read each slot
	partials [][]byte                  // of a reduction, by depth
}

// New views memory, which was zero at first, as the member with that number.
func New(memory []byte, shape Shape, me int) *Board {
	seats := unsafe.Slice(layout.At[layout.Seat](memory[headerSize:]), shape.Members)
	return &Board{
		me: me, seats: seats, mine: &seats[me], header: layout.At[layout.Board](memory), crowded: shape.Crowded,
		slot: shape.slot(), areas: memory[headerSize+shape.Members*seatSize : shape.Size()],
	}
}

// Awaited returns the member that a Blocked op waits for, or whose sign made it a Mismatch.
func (b *Board) Awaited() int { return b.awaited }

// Ready reports whether a Blocked op can go on.
func (b *Board) Ready() bool { return atomic.LoadUint64(b.word) >= b.goal }

// eagerLooks is how many looks at a word come before the first pause, which takes about as long as a line's trip.
const eagerLooks = 128

// reach waits a moment for a member's word to reach a goal, and returns what it last saw.
func (b *Board) reach(member int, word *uint64, goal uint64, spins int) uint64 {
	seen := atomic.LoadUint64(word)
	if seen < goal && spins > 0 {
		for looks := -eagerLooks; seen < goal && looks < spins; looks++ {
			if looks >= 0 {
				cpu.Pause()
			}
			seen = atomic.LoadUint64(word)
		}
	}
	if seen < goal {
		b.awaited, b.word, b.goal = member, word, goal
	}
	return seen
}

// Arm asks the awaited member for a wake-up, and reports false if the op can go on already. That member writes its word
// and then looks for sleepers, so one of the two sees the other.
func (b *Board) Arm() bool {
	b.armed = true
	atomic.AddUint32(&b.header.Sleepers, 1) // first, so that the count is never too low
	if atomic.SwapUint32(&b.mine.Awaits, uint32(b.awaited+1)) != 0 {
		atomic.AddUint32(&b.header.Sleepers, ^uint32(0))
	}
	return !b.Ready()
}

// Disarm takes that back.
func (b *Board) Disarm() {
	if b.armed {
		if b.armed = false; atomic.SwapUint32(&b.mine.Awaits, 0) != 0 {
			atomic.AddUint32(&b.header.Sleepers, ^uint32(0))
		}
	}
}

// HasSleepers must be asked after each Advance. If it says so, the caller wakes the Sleepers.
func (b *Board) HasSleepers() bool {
	cpu.Fence()
	return atomic.LoadUint32(&b.header.Sleepers) != 0
}

// Sleepers yields, once, each member that has asked this one for a wake-up.
func (b *Board) Sleepers(yield func(member int) bool) {
	for i := range b.seats {
		if awaits, me := &b.seats[i].Awaits, uint32(b.me+1); atomic.LoadUint32(awaits) == me && atomic.CompareAndSwapUint32(awaits, me, 0) {
			if atomic.AddUint32(&b.header.Sleepers, ^uint32(0)); !yield(i) {
				return
			}
		}
	}
}

// Signs yields what a member's cells say, oldest first, up to the current round. One that is being written may be torn.
func (b *Board) Signs(member int) func(yield func(Sign) bool) {
	return func(yield func(Sign) bool) {
		for i := range uint64(layout.BoardCells) {
			c := &b.seats[member].Cells[(b.round+1+i)%layout.BoardCells]
			s := Sign{atomic.LoadUint64(&c.Sign[0]), atomic.LoadUint64(&c.Sign[1]), atomic.LoadUint64(&c.Sign[2])}
			if s.Word != 0 && !yield(s) {
				return
			}
		}
	}
}

// Leave tells the others that this member will not read the board again.
func (b *Board) Leave() {
	b.Disarm()
	atomic.StoreUint32(&b.mine.Left, 1)
}

// HasLeft reports whether a member has.
func (b *Board) HasLeft(member int) bool { return atomic.LoadUint32(&b.seats[member].Left) != 0 }

// Dismiss is Leave for every member, on a board that none has begun to use.
func (b *Board) Dismiss() {
	for i := range b.seats {
		atomic.StoreUint32(&b.seats[i].Left, 1)
	}
}
