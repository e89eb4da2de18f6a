package simnet

import (
	"time"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/transport"
)

const headerSize = 32

type frame struct {
	node    list.Node[frame]
	header  transport.Header
	payload []byte
	memory  []uint64
}

// A pipe carries frames one way between two ports. It is the sender's Link.
type pipe struct {
	net      *Network
	from, to *port
	back     *pipe
	latency  time.Duration
	readable bool // loans can be read

	flying, landed list.List[frame]
	bytes          int
	last           time.Duration // when its latest event is due
	refused        bool
	listed         bool // in to.active
	broken         bool // the receiver can see that the sender has died
	ended          bool // nothing more is delivered
}

func (p *pipe) Limits() transport.Limits { return p.net.cfg.Limits }

func (p *pipe) Send(h transport.Header, payload []byte) bool {
	n := p.net
	n.mu.Lock()
	defer n.mu.Unlock()
	discarded := p.ended || p.to.closed || p.back.ended || p.back.broken
	if !discarded && p.bytes >= n.cfg.Capacity {
		p.refused = true
		return false
	}
	traffic := &p.from.owner.traffic
	traffic.Frames++
	traffic.Bytes += headerSize + len(payload)
	if discarded {
		return true
	}
	f := n.newFrame(len(payload))
	f.header = h
	copy(f.payload, payload)
	p.flying.Push(&f.node)
	p.bytes += headerSize + len(payload)
	p.from.flying++
	p.schedule(landing)
	return true
}

func (n *Network) newFrame(size int) (f *frame) {
	if last := len(n.free) - 1; last >= 0 {
		f, n.free = n.free[last], n.free[:last]
	} else {
		f = new(frame)
		f.node.Value = f
	}
	if len(f.memory)*8 < size {
		f.memory = make([]uint64, size/8+1)
	}
	f.payload = kernel.Bytes(f.memory)[:size]
	return f
}

// schedule keeps the events of one pipe in order.
func (p *pipe) schedule(kind eventKind) {
	a := &p.net.agenda
	p.last = max(p.last, a.now+p.net.delay(p.latency))
	a.add(event{at: p.last, pipe: p, kind: kind})
}

// happen returns the port that now has work, if any.
func (p *pipe) happen(kind eventKind) *port {
	switch kind {
	case room:
		p.from.roomy = true
		return p.from
	case breaking:
		p.broken = true
		p.back.makeRoom()
	case landing:
		f := p.flying.Pop()
		if f == nil {
			return nil
		}
		p.from.flying--
		p.landed.Push(&f.node)
	}
	if p.ended || p.to.closed {
		p.end()
		return nil
	}
	if !p.listed {
		p.listed, p.to.active = true, append(p.to.active, p)
	}
	return p.to
}

func (p *pipe) makeRoom() {
	if p.refused {
		p.refused = false
		p.schedule(room)
	}
}

func (p *pipe) consume() {
	f := p.landed.Pop()
	p.bytes -= headerSize + len(f.payload)
	p.net.free = append(p.net.free, f)
	p.makeRoom()
}

func (p *pipe) end() {
	p.ended = true
	for !p.landed.Empty() {
		p.consume()
	}
	p.makeRoom()
}

// cutShort loses the frames in flight from some point on.
func (p *pipe) cutShort() {
	lose := false
	for f := range p.flying.All {
		if lose = lose || p.net.random.IntN(3) == 0; lose {
			p.flying.Remove(&f.node)
		}
	}
}

// A lender is a pipe whose receiver can read the sender's buffers.
type lender struct{ *pipe }

func (l lender) Lend(data []byte) (transport.CMAHandle, bool) {
	n := l.net
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lastLoan++
	n.loans[n.lastLoan] = data
	return transport.CMAHandle{Ticket: n.lastLoan}, true
}

func (l lender) Read(loan transport.CMAHandle, offset int, dst []byte) bool {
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

func (l lender) Reclaim(loan transport.CMAHandle) bool { return l.Take(loan) }

func (l lender) Take(loan transport.CMAHandle) bool {
	l.net.mu.Lock()
	defer l.net.mu.Unlock()
	_, lent := l.net.loans[loan.Ticket]
	delete(l.net.loans, loan.Ticket)
	return lent
}
