package engine

import (
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

func (s *Space) affords(p *peer, size int) bool {
	return size <= p.eager && size+envelopeCost <= p.credit[s.pool()]
}

// refund returns a message's credit, in batches.
func (l *Lane) refund(p *peer, pool uint64, size int) {
	owed := &p.owed[pool]
	if *owed += size + envelopeCost; *owed >= p.batch {
		l.repay(p, pool, l.engine.cfg.reserve())
	}
}

// reserve is credit that a receiver holds back until it takes a rendezvous message ahead of older ones. So a flood
// that has used up the rest, and waits to be received, does not slow the messages that pass it.
func (c *Config) reserve() int { return c.Credit / 8 }

func (l *Lane) spendReserve(m *Message) {
	p, s := m.from, m.space
	if m.size <= p.eager && p.owed[s.pool()] > 0 && s.unexpected.HasOlder(&m.entry) {
		l.repay(p, s.pool(), 0)
	}
}

func (l *Lane) repay(p *peer, pool uint64, keep int) {
	l.sendUrgent(p, transport.Header{Meta: wire.Credit, A: pool, B: uint64(p.owed[pool] - keep)})
	p.owed[pool] = keep
}
