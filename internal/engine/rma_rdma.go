package engine

import (
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// On a link that is a transport.RDMA, contiguous puts and gets go by RDMA. Such an operation keeps its place in
// peer.out until it is delivered, so no frame overtakes it, and if it fails it goes by frames from that same place.

// inRDMA is the phase of an op in peer.out that has a transfer, or is waiting for the key to start one.
const inRDMA = done + 1

const (
	// maxTransfers bounds the transfers that overlap on one link.
	maxTransfers = 16
	// A key is asked for once in so many short gets. Opening an endpoint takes about as long as they do.
	getsPerQuestion = 1024
	// A region that stands alone is exposed only when asked for this often, since that makes it dear to free.
	questionsToExpose = 3
)

type rdmaOp struct {
	byRDMA   bool // a put or a get that may yet go by RDMA
	question uint64
	transfer transport.Transfer

	offer     transport.Exposure // of a send's data
	committed bool
}

type rdmaPeer struct {
	keys               map[uint64]transport.Key // by region
	questions, answers uint64
	shortGets          uint
	// landed counts writes as acked does, but says nothing of whether they were rejected.
	landed uint64
	reads  list.List[Message]
}

type rdmaRegion struct {
	exposure  transport.Exposure
	holders   []*peer
	questions int
}

func (p *peer) rdma() transport.RDMA {
	if !p.buffers {
		return nil
	}
	m, _ := p.link.(transport.RDMA)
	return m
}

func appendKey(b []byte, key transport.Key) []byte {
	return wire.AppendWords(b, key.Epoch, key.Secret, key.Address)
}

func readKey(b []byte) transport.Key {
	if len(b) != 3*wire.WordSize {
		return transport.Key{}
	}
	return transport.Key{Epoch: wire.Word(b, 0), Secret: wire.Word(b, 1), Address: wire.Word(b, 2)}
}

// dispatchRDMA acts on a frame that steers RDMA, or on one of no known kind.
func (l *Lane) dispatchRDMA(p *peer, h transport.Header, payload []byte) {
	switch kind := uint8(h.Meta); {
	case p.rdma() == nil || kind < wire.AskKey || kind > wire.Commit:
		l.violation(p, "a frame of unknown kind %d", kind)
	case kind == wire.AskKey:
		l.sendUrgent(p, transport.Header{Meta: wire.Key, A: h.A, B: h.B}, appendKey(nil, l.keyFor(p, h.A))...)
	case kind == wire.Key:
		l.onKey(p, h, readKey(payload))
	case kind == wire.ForgetKey:
		delete(p.keys, h.A)
	case kind == wire.Claim:
		l.onClaim(p, h.A)
	case p.inbound[h.A] != nil:
		p.inbound[h.A].committed = true
	}
}

func (l *Lane) keyFor(p *peer, region uint64) transport.Key {
	r := l.region(p, region)
	if r == nil {
		return transport.Key{}
	}
	if r.questions++; r.window == nil && r.questions < questionsToExpose {
		return transport.Key{}
	}
	if r.exposure == nil || r.exposure.Lapsed() {
		if r.exposure = p.rdma().Expose(r.bytes, true); r.exposure == nil {
			return transport.Key{}
		}
	}
	if !slices.Contains(r.holders, p) {
		r.holders = append(r.holders, p)
	}
	return p.rdma().Share(r.exposure)
}

func (l *Lane) onKey(p *peer, h transport.Header, key transport.Key) {
	if p.answers == p.questions || h.B > p.written {
		l.violation(p, "a key that nothing asked for")
		return
	}
	p.answers++
	p.landed = max(p.landed, h.B)
	if key != (transport.Key{}) {
		if p.keys == nil {
			p.keys = map[uint64]transport.Key{}
		}
		p.keys[h.A] = key
	}
}

// deregister ends peers' access to a region that is being freed. A window's members have all finished with it.
func (r *Region) deregister() {
	unused := r.window != nil
	for _, p := range r.holders {
		unused = unused && slices.Contains(r.window.group.members, p.rank)
		r.lane.sendUrgent(p, transport.Header{Meta: wire.ForgetKey, A: r.key})
	}
	if r.exposure != nil {
		r.exposure.Withdraw(unused)
	}
	r.rdmaRegion = rdmaRegion{}
}

// writesBefore counts the writes that must have landed before o begins.
func (o *op) writesBefore() uint64 {
	if o.kind == opPut {
		return o.covers - 1
	}
	return o.covers
}

func (p *peer) clearFor(o *op) bool { return max(p.landed, p.acked) >= o.writesBefore() }

func (p *peer) start(o *op) bool {
	if m := p.rdma(); m != nil {
		o.transfer = m.Start(o.kind == opPut, o.buf[:o.size], p.keys[o.header.A], o.header.C)
	}
	if o.transfer != nil {
		o.phase = inRDMA
	}
	return o.transfer != nil
}

// askKey gets the key for o, and with it the word that the frames before o have been acted on.
func (l *Lane) askKey(p *peer, o *op) {
	p.questions++
	l.sendUrgent(p, transport.Header{Meta: wire.AskKey, A: o.header.A, B: o.writesBefore()})
}

// advanceRDMA advances the first op of p.out, and reports whether it is delivered. It clears o.movable to leave it to frames.
func (l *Lane) advanceRDMA(p *peer, o *op) bool {
	if o.transfer == nil {
		switch {
		case o.question > p.answers:
			return false
		case p.clearFor(o) && p.start(o):
		case o.question == 0 && o.size > p.chunk:
			l.askKey(p, o)
			o.question, o.phase = p.questions, inRDMA
			return false
		default:
			if m := p.rdma(); m != nil && !m.Honours(p.keys[o.header.A]) {
				if p.shortGets++; p.shortGets%getsPerQuestion == 0 {
					l.askKey(p, o)
				}
			}
			o.byRDMA, o.phase = false, queued
			return false
		}
	}
	switch o.transfer.Outcome() {
	case transport.Pending:
		p.startFollowers()
		return false
	case transport.Failed:
		o.byRDMA, o.transfer, o.phase = false, nil, queued
		return false
	}
	o.transfer.Recycle()
	o.transfer = nil
	if p.clearFor(o) {
		p.landed = max(p.landed, o.covers)
	}
	if p.acked == o.writesBefore() {
		l.acknowledge(p, o.covers)
	}
	return true
}

// startFollowers overlaps with a pending transfer those right behind it whose order cannot matter.
func (p *peer) startFollowers() {
	first := p.out.Front()
	if first == nil || first.Value.transfer == nil || first.Value.transfer.Outcome() != transport.Pending || !p.clearFor(first.Value) {
		return
	}
	for n, i := first.Next(), 1; n != nil && n.Value.byRDMA && i < maxTransfers; n, i = n.Next(), i+1 {
		if n.Value.transfer != nil {
			continue
		}
		for earlier := first; earlier != n; earlier = earlier.Next() {
			if conflict(earlier.Value, n.Value) {
				return
			}
		}
		if !p.start(n.Value) {
			return
		}
	}
}

// conflict allows for two regions being the same memory.
func conflict(a, b *op) bool {
	apart := a.header.C+uint64(a.size) <= b.header.C || b.header.C+uint64(b.size) <= a.header.C
	return (a.kind == opPut || b.kind == opPut) && (a.header.A != b.header.A || !apart)
}

// cancelRDMA takes a moving op's buffer back from the network.
func (l *Lane) cancelRDMA(o *op) {
	if o.transfer != nil {
		o.transfer.Recall()
		l.noteWrite(o.peer) // The peer must have heard of this before it may free a window.
	}
}

func (l *Lane) disconnectRDMA(p *peer) {
	for o := range p.out.All {
		l.cancelRDMA(o)
	}
	p.keys = nil
}
