package shm

import (
	"fmt"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/internal/transport"
)

const (
	inlineSize = len(layout.Slot{}.Inline)
	// framesPerPoll bounds one ring's share of a poll.
	framesPerPoll = 32
	// slotStride puts each slot on another page than the last. Were they in a row, the receiver's hardware would fetch
	// ahead, and take from the sender the lines that it is about to write.
	slotStride = 97
)

// ring is one side's view of a ring's memory. Its sizes are copies, which the other side cannot change.
type ring struct {
	slots   []layout.Slot
	header  *layout.Ring
	data    []byte
	area    []byte // of its buffers
	mapping []byte
}

func slotsFor(data int) int { return max(data/1024, 16) }

func slotsEnd(data int) int { return layout.RingHeaderSize + slotsFor(data)*layout.SlotSize }

func ringBytes(data int) int { return slotsEnd(data) + data + buffersFor(data)*bufferSize }

func viewRing(mapping []byte, data int) ring {
	dataStart := slotsEnd(data)
	return ring{
		slots:   kernel.Slice[layout.Slot](mapping[layout.RingHeaderSize:dataStart]),
		header:  layout.At[layout.Ring](mapping),
		data:    mapping[dataStart:][:data],
		area:    mapping[dataStart+data:],
		mapping: mapping,
	}
}

func (r *ring) slot(number uint64) *layout.Slot {
	return &r.slots[number*slotStride&uint64(len(r.slots)-1)]
}

// maxPayload leaves room for a frame that must skip the end of the area, however late the receiver reports.
func (r *ring) maxPayload() int { return len(r.data) / 4 }

// place returns where a payload goes after position, and the position after it. Both sides work this out alike.
func (r *ring) place(position uint64, n int) (offset int, next uint64) {
	offset = int(position) & (len(r.data) - 1)
	n = (n + cpu.LineSize - 1) &^ (cpu.LineSize - 1)
	if offset+n > len(r.data) {
		return 0, position + uint64(len(r.data)-offset+n)
	}
	return offset, position + uint64(n)
}

// An inRing is the receiver's side.
type inRing struct {
	ring
	next           *layout.Slot // the slot of the next frame, unless that is in a box
	stamp          uint32       // of the next frame
	boxes          *boxes
	buffers        *buffers
	buffer         uint8 // of the next frame, plus 1, once its payload has been looked at
	read, dataRead uint64
	busy           bool // the last look found a frame
	hot, broken    bool
	rank           int
	// What the sender has been told, and what the last sweep saw.
	told, dataTold uint64
	swept          uint32
	peer           *peer
}

func openRing(p *peer, file *memory.File) (*inRing, error) {
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	for data := MinRingSize; data <= MaxRingSize; data *= 2 {
		if uint64(ringBytes(data)) == size {
			mapping, err := file.Map(0, size)
			if err != nil {
				return nil, fmt.Errorf("mapping its ring: %w", err)
			}
			r := &inRing{ring: viewRing(mapping, data), peer: p, rank: p.rank}
			r.next = r.slot(0)
			return r, nil
		}
	}
	return nil, fmt.Errorf("it sent a ring of %d bytes, which no ring has", size)
}

// peek returns the next frame, or nil.
func (r *inRing) peek() *layout.Slot {
	if atomic.LoadUint32(&r.next.Stamp) == r.stamp {
		return r.next
	}
	return r.boxes.find(r.stamp)
}

// prefetch is for a frame that was waiting, which probably has others behind it.
func (r *inRing) prefetch() { cpu.Prefetch(&r.slot(r.read + slotsAhead).Inline[0]) }

func (r *inRing) ready() bool { return !r.broken && r.peek() != nil }

// consume moves past a frame that peek returned.
func (r *inRing) consume(slot *layout.Slot, dataRead uint64) {
	r.stamp += 2
	if r.dataRead = dataRead; r.buffer != 0 {
		r.buffers.take(r.buffer - 1)
		r.buffer = 0
	}
	if slot == r.next {
		r.read++
		r.next = r.slot(r.read)
	} else {
		r.boxes.take(slot)
	}
}

// deliver hands over the ring's first frame, and those behind it if frames have been coming fast. A lone frame is
// probably being waited for, and a look at the next slot would cost its waiter a cache miss.
func (r *inRing) deliver(p *port, slot *layout.Slot) (worked bool) {
	for n := 1; ; n++ {
		payload, dataRead, ok := r.payload(slot)
		if !ok {
			r.broken = true
			p.reject(r, fmt.Errorf("it wrote a frame longer than the %d bytes that its ring takes, or in a buffer that is not its own", r.maxPayload()))
			return true
		}
		h := transport.Header{Meta: slot.Header[0], A: slot.Header[1], B: slot.Header[2], C: slot.Header[3]}
		if !p.sink.Deliver(r.rank, h, payload) {
			return worked
		}
		r.consume(slot, dataRead)
		worked = true
		if r.reportDue(r.read, dataRead) {
			r.report(p.t)
		}
		if !r.busy || n == framesPerPoll {
			r.busy = true
			return true
		}
		// Whoever waited for a stream may be about to say where the next goes, which would spare that a copy.
		if slot = r.peek(); slot == nil || h.Meta&^slot.Header[0]&transport.Stream != 0 {
			return true
		}
		r.prefetch()
	}
}

// payload returns a frame's bytes and the position after them. It reads the length once, and checks it.
func (r *inRing) payload(slot *layout.Slot) (payload []byte, dataRead uint64, ok bool) {
	length := int(atomic.LoadUint32(&slot.Length))
	if length <= inlineSize {
		return slot.Inline[:length], r.dataRead, true
	}
	if buffer := uint8(length >> layout.BufferShift); buffer != 0 {
		if length &= 1<<layout.BufferShift - 1; length > bufferSize || !r.buffers.isTheirs(buffer-1) {
			return nil, 0, false
		}
		r.buffer = buffer
		return r.buffers.bytes(buffer - 1)[:length], r.dataRead, true
	}
	if length > r.maxPayload() {
		return nil, 0, false
	}
	offset, dataRead := r.place(r.dataRead, length)
	return r.data[offset : offset+length], dataRead, true
}

func (r *inRing) reportDue(read, dataRead uint64) bool {
	return read-r.told >= uint64(len(r.slots))/4 || dataRead-r.dataTold >= uint64(len(r.data))/4
}

// report gives the sender its room back.
func (r *inRing) report(t *Transport) {
	r.told, r.dataTold = r.read, r.dataRead
	cpu.Publish64(&r.header.DataRead, r.dataRead)
	// An exchange, which is also the fence that pairs with the one in askForRoom.
	atomic.StoreUint64(&r.header.SlotsRead, r.read)
	if atomic.LoadUint32(&r.header.WantsRoom) != 0 {
		t.mu.Lock()
		r.wakeSender(t)
		t.mu.Unlock()
	}
}

func (r *inRing) wakeSender(t *Transport) {
	if atomic.SwapUint32(&r.header.WantsRoom, 0) != 0 {
		t.ring(r.peer, noteBell, r.header.SenderBell)
	}
}

// park asks the sender to use the bell for its next frame, and reports false if one is there already. The store is
// a fence, as the sender has one between its frame and its look at the flag, so one of the two sees the other.
func (r *inRing) park() bool {
	atomic.StoreUint32(&r.header.Parked, layout.RingParked)
	return !r.ready()
}

func (r *inRing) shut(t *Transport) {
	atomic.StoreUint32(&r.header.Closed, 1)
	r.wakeSender(t)
}

func (r *inRing) close(t *Transport) {
	r.shut(t)
	r.unmap()
}

func (r *inRing) unmap() { unmap(r.mapping) }
