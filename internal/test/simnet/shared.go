package simnet

import "github.com/yonder-hpc/yonder/internal/transport"

// shortPayload is the most that Reply and ExpectShort carry.
const shortPayload = 24

// A sharedLink is a pipe through shared memory.
type sharedLink struct{ *pipe }

func (sharedLink) Immediate() {}

func (l sharedLink) Expect(meta, a, b uint64, _ int, _ *byte) (c uint64, payload []byte, ok bool) {
	h, payload, ok := l.back.peek(meta, a, func(f *frame) bool { return f.header.B == b })
	return h.C, payload, ok
}

func (l sharedLink) ExpectShort(meta, a uint64, _ int) (b, c uint64, payload []byte, ok bool) {
	h, payload, ok := l.back.peek(meta, a, func(f *frame) bool { return len(f.payload) <= shortPayload })
	return h.B, h.C, payload, ok
}

// peek takes a frame that is still in flight too, as a caller that spins would.
func (p *pipe) peek(meta, a uint64, wanted func(*frame) bool) (h transport.Header, payload []byte, ok bool) {
	p.net.mu.Lock()
	defer p.net.mu.Unlock()
	first := p.landed.Front()
	if first == nil {
		first = p.flying.Front()
	}
	if first == nil || p.ended || p.net.oneIn(16) {
		return h, nil, false
	}
	f := first.Value
	if f.header.Meta&^transport.More != meta || f.header.A != a || !wanted(f) {
		return h, nil, false
	}
	if p.landed.Empty() {
		p.land()
	}
	p.consume()
	return f.header, f.payload, true
}

func (l sharedLink) Reply(h transport.Header, payload []byte) (shared []byte, claim *uint64) {
	l.net.mu.Lock()
	defer l.net.mu.Unlock()
	if l.discards() || l.bytes >= l.net.cfg.Capacity || l.net.oneIn(8) {
		return nil, nil
	}
	l.count(payload)
	return l.launch(h, payload).payload, &l.claim
}

func (l sharedLink) Claim() *uint64 { return &l.back.claim }

func (l sharedLink) Lend(data []byte) (transport.CMAHandle, bool) {
	n := l.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.oneIn(16) {
		return transport.CMAHandle{}, false
	}
	n.lastLoan++
	n.loans[n.lastLoan] = data
	return transport.CMAHandle{Ticket: n.lastLoan}, true
}

func (l sharedLink) Read(loan transport.CMAHandle, offset int, dst []byte) bool {
	l.net.mu.Lock()
	defer l.net.mu.Unlock()
	if !l.readable || l.to.owner.dead {
		return false
	}
	if data, lent := l.net.loans[loan.Ticket]; lent {
		copy(dst, data[offset:])
	} else {
		clear(dst) // The lender is using its buffer for something else by now.
	}
	return true
}

func (l sharedLink) Reclaim(loan transport.CMAHandle) bool { return l.Take(loan) }

func (l sharedLink) Take(loan transport.CMAHandle) bool {
	l.net.mu.Lock()
	defer l.net.mu.Unlock()
	_, lent := l.net.loans[loan.Ticket]
	delete(l.net.loans, loan.Ticket)
	return lent
}
