package shm

import (
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// slotEvery forces some frames into slots, so that no slot keeps a stamp long enough for the numbers to come round.
const slotEvery = 1 << 12

// boxes is one side's view of the lines that a pair hands back and forth. A frame in a slot costs two trips between
// the cores: the sender takes the line from the receiver that polls it, and the receiver takes it back. But the core
// that has just read a frame holds its line, and an answer written there costs one.
type boxes struct {
	// ours may be written, the latest last. theirs are polled. Each box is in one list.
	ours, theirs   [2]*layout.Slot
	nOurs, nTheirs int
}

func (b *boxes) open(ring *layout.Ring, lower bool) {
	both := [2]*layout.Slot{&ring.Boxes[0].Slot, &ring.Boxes[1].Slot}
	if lower {
		b.ours, b.nOurs = both, len(both)
	} else {
		b.theirs, b.nTheirs = both, len(both)
	}
}

// give returns a box to send in, which is then the peer's.
func (b *boxes) give() *layout.Slot {
	b.nOurs--
	box := b.ours[b.nOurs&1]
	b.theirs[b.nTheirs&1] = box
	b.nTheirs++
	return box
}

// find returns the box with this stamp, or nil.
func (b *boxes) find(stamp uint32) *layout.Slot {
	if b.nTheirs > 0 && atomic.LoadUint32(&b.theirs[0].Stamp) == stamp {
		return b.theirs[0]
	}
	if b.nTheirs > 1 && atomic.LoadUint32(&b.theirs[1].Stamp) == stamp {
		return b.theirs[1]
	}
	return nil
}

// take makes a box ours, once its frame has been used.
func (b *boxes) take(box *layout.Slot) {
	if b.nTheirs--; b.theirs[0] == box {
		b.theirs[0] = b.theirs[1]
	}
	b.ours[b.nOurs&1] = box
	b.nOurs++
}

// firstStamp is the stamp of the first frame that one rank sends another. Each later one adds two.
func firstStamp(from, to int) uint32 {
	if from < to {
		return 3
	}
	return 2
}
