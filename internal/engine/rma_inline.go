package engine

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// An inline put-with-signal. A notified put of a word or two costs its target two cache misses in a row: the notification, then the data. So
// the notification carries the data, and the target stores it. Nothing may come to depend on the target for that,
// though. If the origin turns to that rank again first, it recalls the frame, and does the put directly after all.
// Whoever first raises the link's claim word to the frame's ticket does it. That word has a cache line to itself, which
// stays with the target unless there is a recall.

const (
	maxInline = 2 * wire.WordSize
	// inlinePause is how many notifications go the plain way after one had to be recalled.
	inlinePause  = 64
	landingSpins = 256

	// Tickets are even, and rise. The claim word has this bit set while the target is storing.
	inlineStoring = 1
)

// inlinePut is the last such frame sent to a peer.
type inlinePut struct {
	word   *uint64 // the ticket in the frame; nil once recalled
	claim  *uint64
	ticket uint64
	frame  [wire.WordSize + maxInline]byte
	size   int
	header transport.Header
	remote *Remote
	cells  *Remote // nil unless it is a signal
	pause  int
}

// PutNotify tries Put and then Notify as one frame, for a part of a window. It reports false if it did neither.
func (r *Remote) PutNotify(id uint16, offset int, src []byte) bool {
	return r.putInline(transport.Header{Meta: wire.Notify, A: r.key, B: uint64(id), C: uint64(offset)}, src, nil)
}

// open reports whether the put may not have landed. A frame that the target has written over needs no look at the claim.
func (c *inlinePut) open() bool {
	return c.word != nil && atomic.LoadUint64(c.word) == c.ticket && atomic.LoadUint64(c.claim) != c.ticket
}

// raise sets a claim word, and reports false if it had reached the ticket already.
func raise(claim *uint64, ticket, state uint64) bool {
	for {
		switch old := atomic.LoadUint64(claim); {
		case old >= ticket:
			return false
		case atomic.CompareAndSwapUint64(claim, old, ticket|state):
			return true
		}
	}
}

func (r *Remote) putInline(h transport.Header, src []byte, cells *Remote) bool {
	if uint(len(src)-1) >= maxInline || within(r.mem, h.C, len(src)) == nil || cpu.Race {
		return false
	}
	l := r.lane
	l.lock()
	p := l.peers[r.world]
	sent := l.closed == nil && l.observer == nil && p.hasPeeker() && r.live() && (cells == nil || cells.live()) &&
		p.putInline(r, h, src, cells)
	l.unlock()
	return sent
}

func (p *peer) putInline(r *Remote, h transport.Header, src []byte, cells *Remote) bool {
	c := &p.inlinePut
	if c.pause > 0 {
		c.pause--
		return false
	}
	if c.open() || r.gate.Load()&^gateInline != 0 || !p.out.Empty() {
		return false
	}
	ticket := c.ticket + 2
	binary.NativeEndian.PutUint64(c.frame[:], ticket)
	cpu.Copy(c.frame[wire.WordSize:], src)
	shared, claim := p.peeker.Reply(h, c.frame[:wire.WordSize+len(src)])
	if shared == nil {
		return false
	}
	c.word, c.claim, c.ticket = layout.At[uint64](shared), claim, ticket
	c.size, c.header, c.remote, c.cells = len(src), h, r, cells
	if p.used = true; r.gate.Load() == 0 {
		p.lane.shutGate(p.rank, gateInline)
	}
	return true
}

// recall opens the gate that an inline put has shut, and reports whether there was one.
func (r *Remote) recall() bool {
	if r.gate.Load()&gateInline == 0 {
		return false
	}
	r.lane.lock()
	defer r.lane.unlock()
	r.lane.peers[r.world].recallInline()
	return true
}

func (p *peer) recallInline() {
	l := p.lane
	if c := &p.inlinePut; c.word != nil && !p.cut {
		switch {
		case !c.open():
		case c.remote.live() && (c.cells == nil || c.cells.live()) && raise(c.claim, c.ticket, 0):
			copy(c.remote.mem[c.header.C:], c.frame[wire.WordSize:wire.WordSize+c.size])
			if c.pause = inlinePause; c.cells == nil {
				l.sendOrdered(p, c.header)
			} else {
				c.cells.signalDirectly(p, c.header.B)
			}
		case !c.landsSoon():
			l.noteWrite(p) // it is the target's to finish, like any write in a frame
			l.flushThen(p, nil)
		}
		c.word, c.remote, c.cells = nil, nil, nil
	}
	l.openGate(p.rank, gateInline)
}

// landsSoon waits a moment for a target that is storing, since a shut gate would send the next puts in frames too.
func (c *inlinePut) landsSoon() bool {
	for spins := 0; c.open(); spins++ {
		if cpu.Pause(); spins == landingSpins {
			return false
		}
	}
	return true
}

// storeInline does a frame's put and then sets cell, if that is not nil. It reports false if the frame has been recalled.
func (r *Region) storeInline(p *peer, offset uint64, payload []byte, cell *uint32, value uint32) bool {
	if p.peeker == nil || len(payload) <= wire.WordSize {
		return false
	}
	ticket, claim := binary.NativeEndian.Uint64(payload), p.peeker.Claim()
	if !raise(claim, ticket, inlineStoring) {
		return false
	}
	cpu.Copy(within(r.bytes, offset, len(payload)-wire.WordSize), payload[wire.WordSize:])
	if cell != nil {
		cpu.Publish32(cell, value)
	}
	cpu.Publish64(claim, ticket)
	// The origin takes a frame that has been written over for done. On arm64 this load keeps that store behind these.
	atomic.LoadUint64(claim)
	return true
}
