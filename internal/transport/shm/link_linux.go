package shm

import (
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/internal/transport"
)

const (
	// chunk lets the receiver copy one piece of a long message out while the sender copies the next in.
	chunk = 8 << 10
	// slotsAhead is how early each side starts to take a slot's line from the other's cache.
	slotsAhead = 4
	// heavyUse is how much a ring carries before all its pages are fetched at once, which is cheaper for both sides
	// than a fault for each. Most rings of a big job never get there.
	heavyUse = 16 << 10

	pastCache = transport.Stream | transport.PastCache
)

// A link is the sender's side of a ring, which it makes for its first frame.
type link struct {
	ring
	stamp                uint32 // of the next frame
	boxes                boxes
	buffers              buffers
	written, dataWritten uint64
	awaited              uint32 // stamp, at the last wait for an answer
	delay                int    // before the first look for one, in delayUnits
	// How far the sender may go, by what the receiver last reported.
	slotLimit, dataLimit uint64

	in           *inRing // the other direction, once there is one
	port         *port
	peer         *peer
	dead, listed bool
	lent         uint64 // a bit for each loan that is out
	tickets      uint64
}

func (*link) Immediate() {}

func (k *link) Limits() transport.Limits {
	payload := k.port.t.cfg.RingSize / 4
	return transport.Limits{Payload: payload, Chunk: min(payload, chunk)}
}

func (k *link) Send(h transport.Header, payload []byte) bool {
	if k.written >= k.slotLimit && !k.makeRoom(0) {
		return k.dead
	}
	length := uint32(len(payload))
	switch {
	case len(payload) <= inlineSize:
	case len(payload) <= bufferSize && k.buffers.nOurs > 0 && h.Meta&pastCache != pastCache:
		buffer := k.buffers.give()
		copy(k.buffers.bytes(buffer), payload)
		length |= uint32(buffer+1) << layout.BufferShift
	default:
		offset, next := k.place(k.dataWritten, len(payload))
		if next > k.dataLimit && !k.makeRoom(next) {
			return k.dead
		}
		if k.dataWritten <= heavyUse && next > heavyUse {
			_ = unix.Madvise(k.mapping, unix.MADV_POPULATE_WRITE)
		}
		if h.Meta&pastCache == pastCache {
			kernel.CopyPastCache(k.data[offset:], payload)
		} else {
			copy(k.data[offset:], payload)
		}
		k.dataWritten = next
	}
	var slot *layout.Slot
	if k.boxNext() {
		slot = k.boxes.give()
	} else {
		slot = k.slot(k.written)
		k.written++
		cpu.PrefetchForWrite(&k.slot(k.written + slotsAhead).Inline[0])
	}
	if len(payload) <= inlineSize {
		cpu.Copy(slot.Inline[:], payload)
	}
	slot.Length, slot.Header[0], slot.Header[1], slot.Header[2], slot.Header[3] = length, h.Meta, h.A, h.B, h.C
	cpu.Publish32(&slot.Stamp, k.stamp)
	k.stamp += 2
	// Without the fence the flag could be read before the frame is seen, and a receiver that parks between the two
	// would sleep on it.
	cpu.Fence()
	if parked := atomic.LoadUint32(&k.header.Parked); parked != 0 {
		if quiet := h.Meta&transport.Quiet != 0; !quiet || parked == layout.RingParked {
			k.ringBell(quiet)
		}
	}
	return true
}

func (k *link) boxNext() bool { return k.boxes.nOurs > 0 && k.stamp/2%slotEvery != 0 }

// makeRoom reports whether there is a slot, and data up to the given position, after asking the receiver.
func (k *link) makeRoom(data uint64) bool {
	if k.header == nil && !k.dead {
		k.open()
	}
	if k.header != nil && !k.dead {
		k.refresh()
	}
	if k.written < k.slotLimit && data <= k.dataLimit {
		return true
	}
	if k.header != nil && !k.dead && atomic.LoadUint32(&k.header.Parked) != 0 {
		k.ringBell(false)
	}
	if !k.dead && !k.listed {
		k.listed = true
		k.port.blocked = append(k.port.blocked, k)
	}
	return false
}

// refresh reports whether the receiver has moved. It cannot have read more than was written.
func (k *link) refresh() bool {
	if atomic.LoadUint32(&k.header.Closed) != 0 {
		k.kill()
		return true
	}
	slots := min(atomic.LoadUint64(&k.header.SlotsRead), k.written) + uint64(len(k.slots))
	data := min(atomic.LoadUint64(&k.header.DataRead), k.dataWritten) + uint64(len(k.data))
	moved := slots != k.slotLimit || data != k.dataLimit
	k.slotLimit, k.dataLimit = slots, data
	return moved
}

func (k *link) kill() { k.dead, k.slotLimit = true, 0 }

// askForRoom has the receiver wake this port when it next reports, and returns false if it just has.
func (k *link) askForRoom() bool {
	atomic.StoreUint32(&k.header.WantsRoom, 1)
	return !k.refresh()
}

var errNoRing = errors.New("making a ring")

// open makes the ring and sends it to the peer. If the socket is full it leaves the link as it was.
func (k *link) open() {
	t := k.port.t
	t.mu.Lock()
	defer t.mu.Unlock()
	if k.peer.cause != nil {
		k.kill()
		return
	}
	switch err := k.offerRing(t.cfg.RingSize); {
	case err == nil, transient(err) && !errors.Is(err, errNoRing):
	case errors.Is(err, unix.EPIPE), errors.Is(err, unix.ECONNRESET), errors.Is(err, unix.ENOTCONN):
		k.kill() // the reader is about to find it dead
	default:
		k.kill()
		t.giveUp(k.peer, err)
		t.readSockets()
	}
}

func (k *link) offerRing(dataSize int) error {
	size := ringBytes(dataSize)
	file, err := memory.NewFile("yonder-ring", size)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoRing, err)
	}
	defer func() { _ = file.Close() }()
	mapping, err := file.Map(0, uint64(size))
	if err != nil {
		return fmt.Errorf("%w: %w", errNoRing, err)
	}
	r := viewRing(mapping, dataSize)
	r.header.SenderBell = k.port.index
	if err := k.peer.conn.say(note{kind: noteRing, value: uint64(k.port.id)}, file); err != nil {
		unmap(mapping)
		return err
	}
	lower := k.port.t.cfg.Rank < k.peer.rank
	k.buffers.add(r.area, lower, true)
	if k.ring = r; lower {
		k.boxes.open(r.header, true)
	}
	return nil
}

// ringBell tells a receiver that has parked this ring about a frame in it.
func (k *link) ringBell(quiet bool) {
	ignored := uint64(0)
	if quiet {
		if ignored = layout.BellDozing; !atomic.CompareAndSwapUint32(&k.header.Parked, layout.RingParked, layout.RingMarked) {
			return
		}
	} else if atomic.SwapUint32(&k.header.Parked, 0) == 0 {
		return
	}
	t, p := k.port.t, k.peer
	bell, bit := k.header.Bell, k.header.Bit%layout.BellBits
	t.mu.Lock()
	defer t.mu.Unlock()
	if p.bells == nil && p.file != nil {
		p.bells, _ = p.file.Map(0, uint64(layout.BellsSize))
	}
	if p.bells == nil {
		t.ring(p, noteBlindBell, bell)
	} else if atomic.OrUint64(bellAt(p.bells, bell), 1<<bit)&(layout.BellArmed|ignored) == layout.BellArmed {
		t.ring(p, noteBell, bell)
	}
}
