package engine

import (
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

func (s *Space) affords(p *peer, size int) bool {
	return size <= p.eager && size+envelopeCost <= p.credit[s.pool()]
}

// consumed is called by whoever takes an eager frame without keeping it, once done with its payload: returning credit
// may reuse the memory that it lies in.
func (p *peer) consumed(pool uint64, size int) {
	p.run = nil
	p.refund(pool, size)
}

// refund returns a message's credit, in batches.
func (p *peer) refund(pool uint64, size int) {
	if p.owed[pool&1] += size + envelopeCost; p.owed[pool&1] >= p.batch {
		p.repay(pool, p.lane.engine.cfg.reserve())
	}
}

// reserve is credit that a receiver holds back until it takes a rendezvous message ahead of older ones. So a flood
// that has used up the rest, and waits to be received, does not slow the messages that pass it.
func (c *Config) reserve() int { return c.Credit / 8 }

func (l *Lane) spendReserve(m *Message) {
	p, s := m.from, m.space
	if m.size <= p.eager && p.owed[s.pool()] > 0 && s.unexpected.HasOlder(&m.entry) {
		p.repay(s.pool(), 0)
	}
}

func (p *peer) repay(pool uint64, keep int) {
	p.auditRepaid(p.owed[pool] - keep)
	p.lane.sendUrgent(p, transport.Header{Meta: wire.Credit, A: pool, B: uint64(p.owed[pool] - keep)})
	p.owed[pool] = keep
}

func (s *Space) lowOnCredit(to int) bool {
	if uint(to) >= uint(len(s.group.members)) {
		return false
	}
	p := s.lane.peers[s.group.members[to]]
	return p != nil && p.credit[s.pool()] < s.lane.engine.cfg.Credit/4
}
