package shm

import (
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// declineEvery is how many frames a caller may take through Expect before it must poll.
const declineEvery = 128

// A look at a line while the peer is about to write its answer there takes the line away, and costs two more trips. So
// the first look after sending is put off, for as long as it takes four answers in five to come. Only quick answers
// count: a slow one would gain little, and waiting for it would hold up the quick ones.
const (
	delayUnits      = 8 // to a pause
	longer, shorter = 4, 1
	quickAnswer     = 16 // pauses
	maxDelay        = 12 * delayUnits
)

func (k *link) Reply(h transport.Header, payload []byte) (shared []byte, claim *uint64) {
	if k.boxes.nOurs == 0 || k.written >= k.slotLimit && !k.makeRoom(0) {
		return nil, nil
	}
	slot := k.slot(k.written)
	if k.boxNext() {
		slot = k.boxes.ours[(k.boxes.nOurs-1)&1]
	}
	shared = slot.Inline[:len(payload)]
	k.Send(h, payload)
	return shared, &k.header.Claim
}

func (k *link) Claim() *uint64 { return &k.in.header.Claim }

func (k *link) Expect(meta, a, b uint64, spins int, warm *byte) (c uint64, payload []byte, ok bool) {
	r := k.in
	if r == nil || r.broken || r.stamp/2%declineEvery == 0 {
		return 0, nil, false
	}
	slot := r.next
	if k.awaited != k.stamp || atomic.LoadUint32(&slot.Stamp) != r.stamp {
		if slot = k.await(spins, warm); slot == nil {
			return 0, nil, false
		}
	} else {
		r.prefetch()
	}
	if slot.Header[0]&^transport.More != meta || slot.Header[1] != a || slot.Header[2] != b {
		return 0, nil, false
	}
	// A frame after which the sender is due a report is left to Poll, since a report gives the payload away.
	dataRead := r.dataRead
	if length := atomic.LoadUint32(&slot.Length); length <= uint32(inlineSize) {
		payload, ok = slot.Inline[:length], true
	} else {
		payload, dataRead, ok = r.payload(slot)
	}
	if !ok || (slot == r.next || dataRead != r.dataRead) && r.reportDue(r.read+1, dataRead) {
		return 0, nil, false
	}
	r.consume(slot, dataRead)
	return slot.Header[3], payload, true
}

func (k *link) ExpectShort(meta, a uint64, spins int) (b, c uint64, payload []byte, ok bool) {
	r := k.in
	if r == nil || r.broken || r.stamp/2%declineEvery == 0 {
		return 0, 0, nil, false
	}
	slot := k.await(spins, nil)
	if slot == nil {
		return 0, 0, nil, false
	}
	length := atomic.LoadUint32(&slot.Length)
	if slot.Header[0]&^transport.More != meta || slot.Header[1] != a || length > uint32(inlineSize) ||
		slot == r.next && r.reportDue(r.read+1, r.dataRead) {
		return 0, 0, nil, false
	}
	r.consume(slot, r.dataRead)
	return slot.Header[2], slot.Header[3], slot.Inline[:length], true
}

// await returns the peer's next frame, or nil if it does not come within so many spins.
func (k *link) await(spins int, warm *byte) *layout.Slot {
	r, answer := k.in, k.awaited != k.stamp && spins > 0
	if answer {
		k.awaited = k.stamp
		for range uint(k.delay) / delayUnits {
			cpu.Pause()
		}
	}
	slot, waited := r.peek(), 0
	for ; slot == nil && waited < spins; slot = r.peek() {
		if waited++; warm != nil {
			cpu.Prefetch(warm)
		}
		cpu.Pause()
	}
	switch {
	case !answer:
	case waited == 0:
		k.delay = max(k.delay-shorter, 0)
	case slot != nil && waited <= quickAnswer:
		k.delay = min(k.delay+longer, maxDelay)
	default:
		k.delay /= 2
	}
	return slot
}
