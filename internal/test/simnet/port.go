package simnet

import (
	"maps"
	"slices"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// batch bounds the frames that one Poll takes from a peer.
const batch = 8

type port struct {
	owner   *endpoint
	id      transport.LaneID
	sink    transport.Sink // nil until opened
	out     map[int]*pipe
	active  []*pipe // with frames or a loss to hand over
	holding []*pipe // with frames held back
	dropped map[int]bool
	flying  int
	epoch   uint64 // of its exposures
	armed   bool
	stirred bool // since the last Poll, a link that refused a frame has had room, or a transfer has ended
	closed  bool
}

func (p *port) Link(peer int) transport.Link {
	n := p.owner.net
	n.mu.Lock()
	defer n.mu.Unlock()
	switch out := p.pipeTo(peer); out.medium {
	case SharedMemory:
		return sharedLink{out}
	case Fabric:
		return fabricLink{out}
	default:
		return out
	}
}

func (p *port) pipeTo(peer int) *pipe {
	if out := p.out[peer]; out != nil {
		return out
	}
	other := p.owner.net.ranks[peer].port(p.id)
	out, in := p.lay(other), other.lay(p)
	out.back, in.back = in, out
	if p.dropped[peer] {
		out.shun()
	}
	if other.dropped[p.owner.rank] {
		in.shun()
	}
	if other.owner.dead {
		in.schedule(breaking)
	}
	connecting := out.isCut() || in.isCut()
	out.connecting, in.connecting = connecting, connecting
	for _, c := range out.net.cuts {
		c.threaten(out)
		c.threaten(in)
	}
	return out
}

func (p *port) lay(to *port) *pipe {
	e, n := p.owner, p.owner.net
	out := &pipe{net: n, from: p, to: to, latency: n.delay(n.cfg.Latency), readable: n.random.IntN(4) > 0}
	if n.cfg.Medium != nil {
		out.medium = n.cfg.Medium(e.rank, to.owner.rank)
	}
	if p.out == nil {
		p.out = map[int]*pipe{}
	}
	if !p.closed {
		p.out[to.owner.rank] = out
	}
	if len(e.hearers) == cap(e.hearers) {
		e.hearers = slices.DeleteFunc(e.hearers, func(old *pipe) bool { return old.to.closed })
	}
	e.hearers = append(e.hearers, out)
	e.traffic.Links++
	return out
}

func (p *port) Poll() (moved bool) {
	n := p.owner.net
	n.mu.Lock()
	defer n.mu.Unlock()
	moved, p.stirred = p.stirred, false
	n.random.Shuffle(len(p.active), func(i, j int) { p.active[i], p.active[j] = p.active[j], p.active[i] })
	for _, in := range p.active {
		for i := 0; i < batch && !in.landed.Empty() && p.deliver(in); i++ {
			moved = true
		}
		if in.broken != nil && !in.ended && in.landed.Empty() {
			in.ended, moved = true, true
			n.mu.Unlock()
			p.sink.Lost(in.from.owner.rank, in.broken)
			n.mu.Lock()
		}
	}
	p.active = slices.DeleteFunc(p.active, func(in *pipe) bool {
		in.listed = !in.landed.Empty() || in.broken != nil && !in.ended
		return !in.listed
	})
	p.release()
	return moved
}

func (p *port) release() {
	for _, out := range p.holding {
		out.release()
	}
	p.holding = p.holding[:0]
}

// deliver hands over the first frame, or else a piece of it, which lands in place.
func (p *port) deliver(in *pipe) (taken bool) {
	n, f, from := in.net, in.landed.Front().Value, in.from.owner.rank
	piece, size := f.payload, len(f.payload)
	place, short := f.header.Meta&transport.Stream != 0 && size > 0 && n.random.IntN(2) == 0, n.random.IntN(2*size+1)
	n.mu.Unlock()
	if place {
		if target := p.sink.Place(from, f.header, size); target != nil {
			piece = target[:copy(target[:min(short+1, size)], piece)]
		}
	}
	taken = p.sink.Deliver(from, f.header, piece)
	n.mu.Lock()
	switch {
	case !taken:
	case len(piece) == size:
		in.consume()
	default:
		f.payload = f.payload[:copy(f.payload, f.payload[len(piece):])]
		f.header.C += uint64(len(piece))
		in.bytes -= len(piece)
	}
	return taken
}

func (p *port) Flush() bool {
	p.owner.net.mu.Lock()
	defer p.owner.net.mu.Unlock()
	p.release()
	return p.flying == 0
}

func (p *port) Buffered() bool {
	p.owner.net.mu.Lock()
	defer p.owner.net.mu.Unlock()
	return p.buffered()
}

func (p *port) buffered() bool {
	return slices.ContainsFunc(p.holding, func(out *pipe) bool { return out.held > 0 })
}

func (p *port) Arm() bool {
	p.owner.net.mu.Lock()
	defer p.owner.net.mu.Unlock()
	p.armed = len(p.active) == 0 && !p.stirred && !p.buffered()
	return p.armed
}

func (p *port) Disarm() {
	p.owner.net.mu.Lock()
	defer p.owner.net.mu.Unlock()
	p.armed = false
}

func (p *port) Drop(peer int) {
	p.owner.net.mu.Lock()
	defer p.owner.net.mu.Unlock()
	if p.dropped == nil {
		p.dropped = map[int]bool{}
	}
	if p.dropped[peer] = true; p.out[peer] != nil {
		p.out[peer].shun()
	}
}

// shun is the sender's Drop of the receiver, which only a network tells of it.
func (p *pipe) shun() {
	p.back.end()
	p.makeRoom()
	if p.medium != SharedMemory {
		p.release()
		p.schedule(breaking)
	}
}

func (p *port) Close() error {
	p.owner.net.mu.Lock()
	defer p.owner.net.mu.Unlock()
	for _, peer := range slices.Sorted(maps.Keys(p.out)) {
		p.out[peer].cutShort(false)
		p.out[peer].back.end()
	}
	p.closed, p.armed, p.sink, p.out, p.active = true, false, nil, nil, nil
	return nil
}
