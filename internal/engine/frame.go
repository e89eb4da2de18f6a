package engine

import (
	"encoding/binary"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A frame's kind is the low byte of Meta. Bits 16 and up of Meta are called extra. Changing any of this changes
// layout.Version.
const (
	// Messages. A is the space and B the tag; extra and C are the label.
	frameEager    = iota + 1 // the whole payload
	frameBegin               // payload: id, size; data frames follow unasked
	frameAnnounce            // payload: id, size, and perhaps a loan; data frames follow a grant
	frameProbe               // a stalled collective's signature
	framePassed              // answers a probe: that collective ended here long ago
	frameWithdraw            // C: the id of an announced message whose send was cancelled

	frameData   // A: id; C: offset
	frameGrant  // A: id; B: bytes wanted
	frameTaken  // A: id; its loan has been read
	frameRefuse // A: id; B: 1 if the receiver is leaving, 0 if it freed the group
	frameCredit // A: pool; B: bytes

	// One-sided access. A is the region and C the offset.
	framePut    // B: the offset after the last byte, if flagAck
	framePacked // B: position in the packed stream; extra: type; payload: shape if flagShaped, then data
	frameGet    // B: size; payload: shape if flagShaped
	frameAtomic // B: operand; extra: operation and width; payload: the value to compare with
	frameNotify // B: id; payload: nothing, or a put that it carries
	frameSignal // B: a value above the index of its cell; payload: the put that it carries
	frameFlush
	frameNudge // only wakes

	// Answers come in the order of the requests, so they name none.
	frameReply  // C: position in the data got
	frameAck    // A: an atomic's old value; B: a rejection
	frameReject // B: why a write, which expects no answer, was not done

	frameNews    // payload: notices
	frameArrive  // A: latch; B: 1 if sent to every member
	frameRelease // A: latch

	kindMask    = 0xff
	flagShaped  = 1 << 10
	flagNoReply = 1 << 11
	flagAck     = 1 << 12 // on a write: answer it, once whole, as a flush
	extraShift  = 16
)

const wordSize = 8

func word(payload []byte, i int) uint64 { return binary.LittleEndian.Uint64(payload[i*wordSize:]) }

func appendWords(b []byte, words ...uint64) []byte {
	for _, w := range words {
		b = binary.LittleEndian.AppendUint64(b, w)
	}
	return b
}

// sink is a lane as its ports see it.
type sink Lane

func (s *sink) Deliver(rank int, h transport.Header, payload []byte) bool {
	l := (*Lane)(s)
	if p := l.peers[rank]; h.Meta&kindMask == frameEager && p != nil && !p.cut && !cpu.Race && l.deliverPlain(p, h, payload) {
		return true
	}
	return l.deliver(rank, h, payload)
}

func (l *Lane) deliver(rank int, h transport.Header, payload []byte) bool {
	p := l.peer(rank)
	if p.cut {
		return true
	}
	if cpu.Race {
		l.engine.cfg.Tokens.acquire(p, h)
	}
	switch uint8(h.Meta) {
	case frameEager:
		l.onEager(p, h, payload)
	case frameNotify:
		l.onNotify(p, h, payload)
	case framePacked:
		if !l.onPacked(p, h, payload) {
			l.stalled = true
			return false
		}
	default:
		l.dispatch(p, h, payload)
	}
	if cpu.Race && h.Meta&transport.Stream == 0 {
		p.framesIn++
	}
	return true
}

func (l *Lane) dispatch(p *peer, h transport.Header, payload []byte) {
	switch uint8(h.Meta) {
	case frameBegin:
		l.onBegin(p, h, payload)
	case frameAnnounce:
		l.onAnnounce(p, h, payload)
	case frameProbe:
		l.onProbe(p, h)
	case framePassed:
		l.onPassed(p, h)
	case frameWithdraw:
		l.onWithdraw(p, h)
	case frameData:
		l.onData(p, h, payload)
	case frameGrant, frameTaken, frameRefuse:
		l.onAnswer(p, h)
	case frameCredit:
		p.credit[h.A&1] += int(min(h.B, uint64(l.engine.cfg.Credit)))
	case framePut:
		l.onPut(p, h, payload)
	case frameSignal:
		l.region(p, h.A).onSignal(p, h.B, h.C, payload)
	case frameGet:
		l.onGet(p, h, payload)
	case frameAtomic:
		l.onAtomic(p, h, payload)
	case frameFlush:
		l.answer(p, transport.Header{Meta: frameAck})
	case frameNudge:
	case frameReply:
		l.onReply(p, h, payload)
	case frameAck:
		l.onAck(p, h)
	case frameReject:
		p.rejected = rejection(h.B)
	case frameNews:
		l.onNews(p, payload)
	case frameArrive:
		l.onArrive(p, h)
	case frameRelease:
		l.onRelease(h)
	default:
		l.dispatchRDMA(p, h, payload)
	}
}

func (s *sink) Place(rank int, h transport.Header, n int) []byte {
	l := (*Lane)(s)
	p := l.peer(rank)
	if p.cut {
		return nil
	}
	switch uint8(h.Meta) {
	case frameData:
		if m := p.inbound[h.A]; m != nil && m.folder == nil {
			return within(m.into, h.C, n)
		}
	case framePut:
		if r := l.region(p, h.A); r != nil {
			return within(r.bytes, h.C, n)
		}
	case frameReply:
		if first := p.asked.Front(); first != nil && len(first.Value.shape.Dims) == 0 {
			return within(first.Value.buf, h.C, n)
		}
	}
	return nil
}

func (s *sink) Lost(rank int, cause error) { (*Lane)(s).lost(rank, cause) }

func (s *sink) Wake() { (*Lane)(s).kick() }

// within returns n bytes of b at an offset that a peer named, or nil if they are not all there.
func within(b []byte, offset uint64, n int) []byte {
	if offset > uint64(len(b)) || uint(n) > uint(len(b))-uint(offset) {
		return nil
	}
	return b[offset : int(offset)+n]
}

// land copies a payload to dst, unless the transport has placed it there.
func land(dst, payload []byte) {
	if len(dst) > 0 && len(payload) > 0 && &dst[0] != &payload[0] {
		copy(dst, payload)
	}
}

// violation gives up on a peer whose frames make no sense.
func (l *Lane) violation(p *peer, format string, args ...any) {
	p.cut = true
	l.lost(p.rank, fmt.Errorf("it sent "+format, args...))
}
