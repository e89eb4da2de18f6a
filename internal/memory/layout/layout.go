// Package layout defines what ranks on one machine keep in the memory they share. Any change to it changes Version.
package layout

import "unsafe"

// Version covers this package and the engine's frames. Ranks compare it at start-up.
const Version = 4

// A RegionHeader lies just before the bytes of every allocated region.
type RegionHeader struct {
	// Watchers counts the owner's goroutines that sleep until a word of the region changes. Whoever changes one
	// with an atomic looks here afterwards, and wakes the owner if it is not zero.
	Watchers uint32
	// Live is 1 until the owner frees the region, after which an importer reads zeros.
	Live uint32
	_    [56]byte
	// Locks guard accumulates, each for every sixteenth stripe. A held one is its holder's world rank plus one.
	Locks [Stripes]uint32
}

// Sizes within a region.
const (
	RegionHeaderSize = int(unsafe.Sizeof(RegionHeader{}))
	Stripes          = 16
	StripeSize       = 64 << 10
)

// A Ring carries one rank's frames to another on one lane. Its slots follow at RingHeaderSize, its data area
// and its buffers; their sizes follow from that of the file. Fields that different sides write lie two lines apart, since
// processors fetch lines in pairs.
type Ring struct {
	// Set by the sender before the receiver sees the ring.
	SenderBell uint32 // rung for WantsRoom
	_          [124]byte

	// Parked is set to RingParked by a receiver that has stopped polling this ring. The sender that changes it sets Bit
	// in the receiver's Bell of that index.
	Parked    uint32
	Bell, Bit uint32
	Closed    uint32 // the receiver's port has closed
	_         [112]byte

	// The receiver's progress, published now and then.
	SlotsRead, DataRead uint64
	_                   [112]byte

	// WantsRoom is set by a sender about to sleep on a full ring. The receiver that clears it wakes the sender.
	WantsRoom uint32
	_         [124]byte

	// Claim settles who stores a put that a notification carries: the receiver, or a sender that recalls it.
	Claim uint64
	_     [120]byte

	// Boxes carry frames in both directions, in the ring of the pair's lower rank, who has both at first. A box
	// belongs to whoever last took a frame from it, who may send its next frame there in place of a slot.
	Boxes [2]Box

	// Loans say who got each buffer that the sender offered for reading: see LoanTaken.
	Loans [64]uint64
}

// The values of Ring.Parked besides zero.
const (
	RingParked = 1
	RingMarked = 2 // its bit has been set for a quiet frame, which may have woken nobody
)

// RingHeaderSize is the offset of a ring's first slot.
const RingHeaderSize = int(unsafe.Sizeof(Ring{}))

// LoanTaken is added to a loan's ticket by the receiver that has read it all. The sender reclaims by storing zero.
const LoanTaken = 1 << 63

// A Slot is one frame in one cache line. A payload longer than Inline lies in a buffer, or else in the data area:
// at the next multiple of 64, or at the start if it would not fit there.
type Slot struct {
	Stamp  uint32 // written last: twice the frame's number, counted from 1, plus 1 from the pair's lower rank
	Length uint32 // of the payload; from BufferShift up, its buffer's number plus 1, or 0
	Header [4]uint64
	Inline [24]byte
}

// BufferShift parts Slot.Length.
const BufferShift = 24

// A Box is a slot with a pair of lines to itself.
type Box struct {
	Slot
	_ [64]byte
}

// SlotSize is the distance between slots.
const SlotSize = int(unsafe.Sizeof(Slot{}))

// A Bell tells a port which of its parked rings have frames. A rank's bells lie at the start of its memory file.
type Bell struct {
	Bits uint64
	_    [120]byte
}

// A port sets BellArmed in its bell before it sleeps. A sender that finds it set wakes the port, unless
// BellDozing is set too and its frame is quiet.
const (
	BellArmed  = 1 << 63
	BellDozing = 1 << 62
	BellMail   = 1 << BellBits // from the rank's own socket reader
	BellBits   = 61
	Bells      = 1024
	BellsSize  = Bells * int(unsafe.Sizeof(Bell{}))
)

// At views the start of b as a T.
func At[T any](b []byte) *T {
	var t T
	return (*T)(unsafe.Pointer(unsafe.SliceData(b[:unsafe.Sizeof(t):len(b)])))
}

// Address is where b lies in this process, for another that reads it through the kernel.
func Address(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }
