package engine

import (
	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A peer is what a lane keeps for one rank that it has dealt with.
type peer struct {
	link    transport.Link
	peeker  transport.Peeker
	out     list.List[op] // what the link had no room for, in order
	chunk   int
	rank    int
	cut     bool // nothing more is taken from it or sent to it
	buffers bool // its link may hold frames back
	used    bool // something was sent that Close must see delivered
	msgPeer

	lane       *Lane
	payload    int
	urgent     list.List[op] // frames that may overtake out
	backlogged bool
	sentEvents bool // so it was in touch, and not across a split

	audit audit
	rmaPeer
	rdmaPeer

	framesIn, framesOut uint64 // counted only under the race detector
}

func (l *Lane) peer(rank int) *peer {
	if p := l.peers[rank]; p != nil {
		return p
	}
	return l.newPeer(rank)
}

func (l *Lane) newPeer(rank int) *peer {
	cfg := &l.engine.cfg
	p := &peer{lane: l, rank: rank}
	p.credit, p.owed = [2]int{cfg.Credit, cfg.Credit}, [2]int{cfg.reserve(), cfg.reserve()}
	p.envelopes = cfg.Envelopes
	switch {
	case l.states[rank]&failed != 0 || l.ports == nil && rank != cfg.Rank:
		p.link, p.cut = nowhere{}, true
	case rank == cfg.Rank:
		p.link = &l.self
	default:
		p.link = l.ports[cfg.Route(rank)].Link(rank)
	}
	limits := p.link.Limits()
	p.payload, p.chunk = limits.Payload, limits.Chunk
	p.batch = cfg.Credit/4 + cfg.reserve()
	p.inlinePut.ticket = uint64(l.id.With(uint64(cfg.Rank)).With(uint64(rank))) >> 2 &^ inlineStoring
	p.peeker, _ = p.link.(transport.Peeker)
	p.cma, _ = p.link.(transport.CMA)
	_, direct := p.link.(transport.Immediate)
	p.buffers = !direct
	network := p.buffers && rank != cfg.Rank
	if network {
		l.pollCost = networkPollCost
	}
	p.eager = cfg.eagerLimit(network && p.rdma() == nil)
	p.short = min(p.chunk, p.eager, maxShort)
	p.beginAudit()
	l.peers[rank] = p
	return p
}

func (p *peer) send(h transport.Header, payload []byte) bool {
	if cpu.Race {
		p.lane.engine.cfg.Tokens.release(p, h)
	}
	if !p.link.Send(h, payload) {
		return false
	}
	p.auditDeparture(h)
	if cpu.Race && h.Meta&transport.Stream == 0 {
		p.framesOut++
	}
	if p.buffers {
		p.lane.unsettled = true
	}
	return true
}
