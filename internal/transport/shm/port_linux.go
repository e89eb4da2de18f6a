package shm

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/internal/transport"
)

const (
	// pollsPerSweep is how often a port looks for rings gone quiet, and at the sockets in case no P is free to.
	pollsPerSweep = 4096
	// alwaysHot is how many rings are cheaper to poll than to park.
	alwaysHot = 3

	asleep = layout.BellArmed | layout.BellDozing
)

// A port polls the rings that have been in use lately. The others are parked: their senders set a bit in its bell.
type port struct {
	hot   []*inRing
	bell  *uint64
	sink  transport.Sink
	polls uint32
	dying []*peer // lost, with frames still to deliver

	t       *Transport
	id      transport.LaneID
	index   uint32
	rings   []*inRing
	byBit   [layout.BellBits][]*inRing
	links   map[int]*link
	blocked []*link // have refused a frame since the last Arm
	dropped map[int]bool
	watched bool   // code outside Go may be reading its rings and bell, which must then outlive it
	mail    []mail // under the transport's lock
}

// mail is a new ring or a death, from whoever read the sockets.
type mail struct {
	ring *inRing
	lost *peer
}

func newPort(t *Transport, id transport.LaneID, sink transport.Sink, index int) *port {
	p := &port{t: t, id: id, sink: sink, index: uint32(index), links: map[int]*link{}, dropped: map[int]bool{}}
	p.bell = bellAt(t.bells, p.index)
	atomic.StoreUint64(p.bell, 0)
	return p
}

func (p *port) post(m mail) {
	p.mail = append(p.mail, m)
	if atomic.OrUint64(p.bell, layout.BellMail)&layout.BellArmed != 0 {
		p.sink.Wake()
	}
}

func (p *port) Link(rank int) transport.Link {
	p.t.mu.Lock()
	defer p.t.mu.Unlock()
	k := p.link(rank)
	p.t.connect(k.peer)
	return k
}

// link needs the transport's lock.
func (p *port) link(rank int) *link {
	k := p.links[rank]
	if k == nil {
		k = &link{port: p, peer: p.t.peers[rank], stamp: firstStamp(p.t.cfg.Rank, rank)}
		k.dead = k.peer.lost || p.dropped[rank]
		p.links[rank] = k
	}
	return k
}

func (p *port) Poll() (worked bool) {
	if atomic.LoadUint64(p.bell)&^asleep != 0 {
		p.answerBell()
	}
	for _, r := range p.hot {
		if slot := r.peek(); slot == nil || r.broken {
			r.busy = false
		} else if r.deliver(p, slot) {
			worked = true
		}
	}
	if p.polls++; p.polls%pollsPerSweep == 0 {
		p.sweep()
	}
	return len(p.dying) > 0 && p.reportLosses() || worked
}

func (p *port) answerBell() {
	// The bell stays armed: a sender that set one of these bits may die before it wakes the port.
	bits := atomic.AndUint64(p.bell, asleep)
	for bit, rings := range &p.byBit {
		if bits&(1<<bit) == 0 {
			continue
		}
		for _, r := range rings {
			if !r.hot && atomic.LoadUint32(&r.header.Parked) != layout.RingParked {
				p.heat(r)
			}
		}
	}
	if bits&layout.BellMail == 0 {
		return
	}
	p.t.mu.Lock()
	defer p.t.mu.Unlock()
	for _, m := range p.mail {
		switch {
		case m.lost != nil:
			p.lose(m.lost)
		case p.dropped[m.ring.rank] || p.link(m.ring.rank).in != nil:
			m.ring.close(p.t)
		default:
			p.adopt(m.ring)
		}
	}
	p.mail = nil
}

func (p *port) adopt(r *inRing) {
	k, me, bit := p.link(r.rank), p.t.cfg.Rank, uint32(len(p.rings)%layout.BellBits)
	k.in, r.boxes, r.buffers, r.stamp = r, &k.boxes, &k.buffers, firstStamp(r.rank, me)
	if k.buffers.add(r.area, r.rank < me, false); r.rank < me {
		k.boxes.open(r.header, false)
	}
	r.header.Bell, r.header.Bit = p.index, bit
	p.rings, p.byBit[bit] = append(p.rings, r), append(p.byBit[bit], r)
	p.heat(r)
}

func (p *port) heat(r *inRing) {
	if !r.hot && !r.broken {
		r.hot, r.swept = true, r.stamp+1
		p.hot = append(p.hot, r)
	}
}

func (p *port) sweep() {
	if p.t.mu.TryLock() {
		p.t.readSockets()
		p.t.mu.Unlock()
	}
	if len(p.hot) <= alwaysHot {
		return
	}
	p.hot = slices.DeleteFunc(p.hot, func(r *inRing) bool {
		r.hot = r.swept != r.stamp || !r.park()
		r.swept = r.stamp
		return !r.hot
	})
}

func (p *port) lose(lost *peer) {
	if k := p.links[lost.rank]; k != nil {
		k.kill()
	}
	if p.dropped[lost.rank] {
		return
	}
	p.dying = append(p.dying, lost)
	if s, ok := p.sink.(transport.LockSharer); ok {
		s.Ended(lost.rank)
	}
	// It may have died between writing a frame and setting the bit.
	for _, r := range p.rings {
		if r.peer == lost {
			p.heat(r)
		}
	}
}

func (p *port) reportLosses() (reported bool) {
	p.dying = slices.DeleteFunc(p.dying, func(lost *peer) bool {
		if slices.ContainsFunc(p.hot, func(r *inRing) bool { return r.peer == lost && r.ready() }) {
			return false
		}
		p.sink.Lost(lost.rank, lost.cause)
		reported = true
		return true
	})
	return reported
}

// reject gives up on a peer whose ring makes no sense.
func (p *port) reject(r *inRing, cause error) {
	p.t.mu.Lock()
	defer p.t.mu.Unlock()
	p.t.giveUp(r.peer, cause)
	p.t.readSockets()
}

func (*port) Flush() bool    { return true }
func (*port) Buffered() bool { return false }

func (p *port) Arm() bool {
	atomic.AndUint64(p.bell, ^uint64(layout.BellDozing))
	return p.arm(layout.BellArmed)
}

func (p *port) Doze() bool { return p.arm(asleep) }

func (p *port) arm(how uint64) bool {
	// The bell first: a sender that finds its ring parked must find the bell armed.
	idle := atomic.OrUint64(p.bell, how)&^asleep == 0 && len(p.dying) == 0
	for _, r := range p.hot {
		idle = r.park() && idle
	}
	for _, k := range p.blocked {
		k.listed = false
		switch {
		case k.dead:
			idle = false
		case k.header == nil: // its socket was full
			time.AfterFunc(retryDelay, p.sink.Wake)
		default:
			idle = k.askForRoom() && idle
		}
	}
	p.blocked = p.blocked[:0]
	return idle
}

func (p *port) Disarm() {
	if atomic.LoadUint64(p.bell)&layout.BellArmed != 0 {
		atomic.AndUint64(p.bell, ^uint64(asleep))
	}
	for _, r := range p.hot {
		if atomic.LoadUint32(&r.header.Parked) != 0 {
			atomic.StoreUint32(&r.header.Parked, 0)
		}
	}
}

func (p *port) Drop(rank int) {
	p.dropped[rank] = true
	if k := p.links[rank]; k != nil {
		k.kill()
	}
	p.dying = slices.DeleteFunc(p.dying, func(lost *peer) bool { return lost.rank == rank })
	p.hot = slices.DeleteFunc(p.hot, func(r *inRing) bool { return r.rank == rank })
	p.t.mu.Lock()
	defer p.t.mu.Unlock()
	for _, r := range p.rings {
		if r.rank == rank {
			r.broken = true
			r.shut(p.t)
		}
	}
}

func (p *port) Close() error {
	t := p.t
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range p.mail {
		if m.ring != nil {
			m.ring.close(t)
		}
	}
	for _, r := range p.rings {
		if r.shut(t); !p.watched {
			r.unmap()
		}
	}
	for _, k := range p.links {
		k.kill()
		if k.in = nil; !p.watched {
			unmap(k.mapping)
		}
	}
	t.watched = t.watched || p.watched
	delete(t.ports, p.id)
	t.byBell[p.index], t.retired[p.id] = nil, true
	p.hot, p.rings, p.mail, p.links = nil, nil, nil, nil
	return nil
}
