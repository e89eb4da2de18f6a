//go:build cgo && linux

package ofi

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// A packet is a header and then records, each padded to 8 bytes. One without records is only a receipt, and has no
// number. A frame of 8 bytes makes a packet of 64, which is the least that providers inject.
const (
	headerSize = 16
	recordSize = 40 // without its payload
	maxPayload = (bufferSize - headerSize - recordSize) &^ 63
)

type header struct {
	token               uint64
	number              uint16
	received, delivered uint16
	wantsReceipt        bool
}

type recordKind uint32

const (
	recordFrame  recordKind = iota
	recordRDMA              // A: the epoch of the sender's RDMA endpoint; payload: its name
	recordRecall            // A: an epoch of the sender's that has ended; B: one of the receiver's that must end
)

var wire = binary.LittleEndian

func (h header) put(b []byte) {
	state := uint64(h.number) | uint64(h.received)<<16 | uint64(h.delivered)<<32
	if h.wantsReceipt {
		state |= 1 << 48
	}
	wire.PutUint64(b, h.token)
	wire.PutUint64(b[8:], state)
}

func readHeader(b []byte) header {
	state := wire.Uint64(b[8:])
	return header{wire.Uint64(b), uint16(state), uint16(state >> 16), uint16(state >> 32), state>>48 != 0}
}

func padded(n int) int { return (n + 7) &^ 7 }

func appendRecord(b []byte, kind recordKind, h transport.Header, payload []byte) []byte {
	for _, word := range [...]uint64{uint64(kind)<<32 | uint64(len(payload)), h.Meta, h.A, h.B, h.C} {
		b = wire.AppendUint64(b, word)
	}
	b = append(b, payload...)
	end := len(b)
	b = b[:padded(end)]
	clear(b[end:]) // The buffer last held another peer's data.
	return b
}

var errGarbled = errors.New("ofi: the peer sent a packet that cannot be")

// accept takes a packet from the provider. One without a peer's token is a stranger's, and is ignored.
func (p *port) accept(packet []byte) {
	if len(packet) < headerSize {
		return
	}
	h := readHeader(packet)
	l := p.latest
	if l == nil || l.token != h.token {
		if l = p.byToken[h.token]; l == nil {
			return
		}
		p.latest = l
	}
	if l.cut {
		return
	}
	// Packets can overtake each other, so a count may be stale.
	if h.received-l.arrived <= l.sent-l.arrived {
		l.arrived = h.received
	}
	if h.delivered-l.consumed <= l.sent-l.consumed {
		l.consumed = h.delivered
	}
	if len(packet) > headerSize {
		l.accept(h.number, packet[headerSize:])
	}
	if h.wantsReceipt {
		l.receiptAt, l.receiptDue = h.number, true
	}
	if l.receiptDue && int16(l.received-l.receiptAt) >= 0 {
		l.receiptDue = false
		l.oweReceipt()
	}
}

func (l *link) accept(number uint16, records []byte) {
	if number-l.delivered >= window || l.held[number%window] != nil {
		l.lose(errGarbled)
		return
	}
	if number == l.delivered && l.port.delivering {
		l.received++
		if records = l.deliver(records); len(records) == 0 {
			l.finishPacket()
		}
	}
	if len(records) > 0 {
		b, err := l.port.packets.take()
		if err != nil {
			l.lose(fmt.Errorf("ofi: %w", err))
			return
		}
		b.bytes = append(b.bytes, records...)
		l.held[number%window] = b
	}
	for l.received-l.delivered < window && l.held[l.received%window] != nil {
		l.received++
	}
	if l.received != l.delivered {
		l.hold()
	}
}

func (l *link) hold() {
	if !l.holding {
		l.holding = true
		l.port.holding = append(l.port.holding, l)
		l.port.wake()
	}
}

func (l *link) finishPacket() {
	if l.delivered++; l.delivered-l.told >= window/2 {
		l.oweReceipt()
	}
}

// deliver returns the records from the first that the sink declines.
func (l *link) deliver(records []byte) []byte {
	for len(records) > 0 && !l.garbled {
		if len(records) < recordSize || padded(int(wire.Uint32(records))) > len(records)-recordSize {
			l.garbled = true
			l.lose(errGarbled)
			break
		}
		size, kind := int(wire.Uint32(records)), recordKind(wire.Uint32(records[4:]))
		h := transport.Header{Meta: wire.Uint64(records[8:]), A: wire.Uint64(records[16:]), B: wire.Uint64(records[24:]), C: wire.Uint64(records[32:])}
		payload := records[recordSize : recordSize+size : recordSize+size]
		if kind != recordFrame {
			l.hearRDMA(kind, h, payload)
		} else if !l.port.sink.Deliver(l.peer, h, payload) {
			return records
		}
		records = records[recordSize+padded(size):]
	}
	return nil
}

// maxLastWords bounds the polls for which other peers' packets can put off the report of a loss.
const maxLastWords = 4 * window

// deliverHeld offers the sink what is in order, and then the peer's loss once the provider has nothing more.
func (l *link) deliverHeld(arriving bool) (moved bool) {
	for !l.cut {
		b := l.held[l.delivered%window]
		if b == nil {
			break
		}
		before := l.heldOffset
		if rest := l.deliver(b.bytes[before:]); len(rest) > 0 {
			l.heldOffset = len(b.bytes) - len(rest)
			return moved || l.heldOffset != before
		}
		l.held[l.delivered%window], l.heldOffset, moved = nil, 0, true
		l.port.packets.give(b)
		l.finishPacket()
	}
	if l.cause == nil || l.cut {
		return moved
	}
	if l.lastWords++; !arriving && l.lastWords > 1 || l.lastWords > maxLastWords {
		l.cutOff()
		l.port.sink.Lost(l.peer, l.cause)
	}
	return true
}
