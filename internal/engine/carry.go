package engine

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/cpu"
	"github.com/yonder-hpc/yonder/internal/layout"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A notified put of a word or two costs its target two cache misses in a row: the notification, then the data. So
// the notification carries the data, and the target stores it. Nothing may come to depend on the target for that,
// though. If the origin turns to that rank again first, it recalls the frame, and does the put directly after all.
// A word in the frame, which lies in shared memory, decides who does it.

const (
	maxCarried = 2 * wordSize
	// carryPause is how many notifications go the plain way after one had to be recalled.
	carryPause = 64

	// The low bits of a frame's word. The rest tell it from whatever is written there later.
	carriedWaiting = 1
	carriedStoring = 2
	carriedState   = 3
)

// carried is the last such frame sent to a peer.
type carried struct {
	word   *uint64 // nil once settled
	ticket uint64
	frame  [wordSize + maxCarried]byte
	size   int
	header transport.Header
	remote *Remote
	pause  int
}

// PutNotify tries Put and then Notify as one frame, for a part of a window. It reports false if it did neither.
func (r *Remote) PutNotify(id uint16, offset int, src []byte) bool {
	if uint(len(src)-1) >= maxCarried || offset < 0 || len(src) > len(r.mem)-offset || cpu.Race {
		return false
	}
	l := r.lane
	l.lock()
	p := l.peers[r.world]
	sent := l.closed == nil && l.observer == nil && p.hasInlet() && !r.life.closed.Load() && p.carry(r, id, offset, src)
	l.unlock()
	return sent
}

func (p *peer) carry(r *Remote, id uint16, offset int, src []byte) bool {
	c := &p.carried
	if c.pause > 0 {
		c.pause--
		return false
	}
	if c.word != nil && atomic.LoadUint64(c.word)&^carriedState == c.ticket || r.gate.Load()&^gateCarried != 0 ||
		!p.out.Empty() {
		return false
	}
	ticket := c.ticket + carriedState + 1
	binary.NativeEndian.PutUint64(c.frame[:], ticket|carriedWaiting)
	cpu.Copy(c.frame[wordSize:], src)
	h := transport.Header{Meta: frameNotify, A: r.key, B: uint64(id), C: uint64(offset)}
	shared := p.inlet.Reply(h, c.frame[:wordSize+len(src)])
	if shared == nil {
		return false
	}
	c.word, c.ticket, c.size, c.header, c.remote = layout.At[uint64](shared), ticket, len(src), h, r
	if p.used = true; r.gate.Load() == 0 {
		r.gate.Or(gateCarried)
	}
	return true
}

// recall opens the gate that a carried put has shut, and reports whether there was one.
func (r *Remote) recall() bool {
	if r.gate.Load()&gateCarried == 0 {
		return false
	}
	l := r.lane
	l.lock()
	defer l.unlock()
	p := l.peers[r.world]
	if c := &p.carried; c.word != nil && !p.cut {
		switch {
		case !c.remote.life.closed.Load() && atomic.CompareAndSwapUint64(c.word, c.ticket|carriedWaiting, 0):
			copy(c.remote.mem[c.header.C:], c.frame[wordSize:wordSize+c.size])
			l.answer(p, c.header)
			c.pause = carryPause
		case atomic.LoadUint64(c.word)&^carriedState == c.ticket:
			l.noteWrite(p) // it is the target's to finish, like any write in a frame
		}
		c.word, c.remote = nil, nil
	}
	r.gate.And(^uint32(gateCarried))
	return true
}

// storeCarried does a notification's put, if it carries one. It reports false if the frame has been recalled.
func (r *Region) storeCarried(offset uint64, payload []byte) bool {
	if len(payload) <= wordSize {
		r.prefetch(offset)
		return true
	}
	word := layout.At[uint64](payload)
	state := atomic.LoadUint64(word)
	if state&carriedState != carriedWaiting || !atomic.CompareAndSwapUint64(word, state, state&^carriedState|carriedStoring) {
		return false
	}
	cpu.Copy(within(r.bytes, offset, len(payload)-wordSize), payload[wordSize:])
	cpu.Publish64(word, 0)
	r.lane.notifiedOffset = ^uint64(0)
	return true
}
