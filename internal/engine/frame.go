package engine

import (
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// sink is a lane as its ports see it.
type sink Lane

func (s *sink) Deliver(rank int, h transport.Header, payload []byte) bool {
	l := (*Lane)(s)
	if invariants {
		l.peer(rank).auditArrival(h, payload)
	}
	if p := l.peers[rank]; h.Meta&wire.KindMask == wire.Eager && p != nil && !p.cut && !cpu.Race && l.deliverInline(p, h, payload) {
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
	case wire.Eager:
		l.onEager(p, h, payload)
	case wire.Notify:
		l.onNotify(p, h, payload)
	case wire.Packed:
		if !l.onPacked(p, h, payload) {
			l.stalled = true
			return false
		}
	case wire.Scatter:
		if !l.onScatter(p, h, payload) {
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
	case wire.Begin:
		l.onBegin(p, h, payload)
	case wire.RTS:
		l.onRTS(p, h, payload)
	case wire.Probe:
		l.onProbe(p, h, payload)
	case wire.Board:
		l.onBoard(p, h, payload)
	case wire.Passed:
		l.onPassed(p, h)
	case wire.Withdraw:
		l.onWithdraw(p, h)
	case wire.Data:
		l.onData(p, h, payload)
	case wire.CTS, wire.FIN, wire.Refuse:
		l.onRendezvousReply(p, h)
	case wire.Credit:
		p.credit[h.A&1] += int(min(h.B, uint64(l.engine.cfg.Credit)))
	case wire.Envelopes, wire.Backlog, wire.Want, wire.Offered:
		l.dispatchBacklog(p, h)
	case wire.Advice:
		p.paths.advised = h.B != 0
	case wire.Put:
		l.onPut(p, h, payload)
	case wire.Signal:
		l.region(p, h.A).onSignal(p, h.B, h.C, payload)
	case wire.Get:
		l.onGet(p, h, payload)
	case wire.Gather:
		l.onGather(p, h, payload)
	case wire.Atomic:
		l.onAtomic(p, h, payload)
	case wire.Flush:
		l.sendOrdered(p, transport.Header{Meta: wire.Ack})
	case wire.Wake:
	case wire.Reply:
		l.onReply(p, h, payload)
	case wire.Ack:
		l.onAck(p, h)
	case wire.Reject:
		l.onReject(p, h)
	case wire.Resume:
		delete(p.barred, h.A)
	case wire.Events:
		l.onEvents(p, payload)
	case wire.Arrive:
		l.onArrive(p, h)
	case wire.Release:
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
	case wire.Data:
		if m := p.inbound[h.A]; m != nil && m.fused == nil {
			return within(m.into, h.C, n)
		}
	case wire.Put:
		if r := l.region(p, h.A); r != nil {
			return within(r.bytes, h.C, n)
		}
	case wire.Reply:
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
