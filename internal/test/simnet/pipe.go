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
	medium   Medium
	latency  time.Duration
	readable bool // loans can be read
	claim    uint64

	flying, landed list.List[frame]
	bytes          int
	last           time.Duration // when its latest event is due
	held           int           // the last frames in flight, which wait for a Flush
	stalled        []eventKind   // what a cut keeps from happening
	connecting     bool          // it was laid during a cut, and carries nothing until both ways are clear
	refused        bool
	listed         bool  // in to.active
	broken         error // what the receiver is to report, after what has landed
	ended          bool  // nothing more is delivered
}

func (p *pipe) Limits() transport.Limits { return p.net.cfg.Limits }

func (p *pipe) Send(h transport.Header, payload []byte) bool {
	n := p.net
	n.mu.Lock()
	defer n.mu.Unlock()
	discarded := p.discards()
	if !discarded && p.bytes >= n.cfg.Capacity {
		p.refused = true
		p.release()
		return false
	}
	if p.count(payload); !discarded {
		p.launch(h, payload)
	}
	return true
}

func (p *pipe) discards() bool {
	return p.ended || p.broken != nil || p.to.closed || p.back.ended || p.back.broken != nil
}

func (p *pipe) count(payload []byte) {
	traffic := &p.from.owner.traffic
	traffic.Frames++
	traffic.Bytes += headerSize + len(payload)
}

func (p *pipe) launch(h transport.Header, payload []byte) *frame {
	f := p.net.newFrame(len(payload))
	f.header = h
	copy(f.payload, payload)
	p.flying.Push(&f.node)
	p.bytes += headerSize + len(payload)
	if p.medium != SharedMemory {
		p.from.flying++
	}
	if p.held++; p.medium != Socket || h.Meta&transport.More == 0 {
		p.release()
	} else if p.held == 1 {
		p.from.holding = append(p.from.holding, p)
	}
	return f
}

func (p *pipe) release() {
	for ; p.held > 0; p.held-- {
		p.schedule(landing)
	}
}

// land reports whether a frame was in flight.
func (p *pipe) land() bool {
	f := p.flying.Pop()
	if f == nil {
		return false
	}
	if p.medium != SharedMemory {
		p.from.flying--
	}
	p.landed.Push(&f.node)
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
	switch {
	case kind == room:
		p.from.stirred = true
		return p.from
	case p.isCut():
		p.stalled = append(p.stalled, kind)
		return nil
	case kind == landing:
		if !p.land() {
			return nil
		}
		return p.announce()
	}
	for p.land() {
	}
	if p.from.owner.dead {
		return p.breakOff(transport.ErrEnded)
	}
	return p.breakOff(errReset)
}

func (p *pipe) breakOff(cause error) *port {
	if p.broken == nil {
		p.broken = cause
	}
	p.back.makeRoom()
	return p.announce()
}

// announce has the receiver look at the pipe.
func (p *pipe) announce() *port {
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

// cutShort loses the frames in flight: all of them, or those from some point on.
func (p *pipe) cutShort(all bool) {
	if p.medium == SharedMemory {
		return
	}
	for f := range p.flying.All {
		if all = all || p.net.oneIn(3); all {
			p.flying.Remove(&f.node)
			p.from.flying--
		}
	}
}
