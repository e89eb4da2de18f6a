package engine

import (
	"slices"

	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A long message is read from its sender by RDMA. The sender may withdraw it meanwhile, so the receiver claims it as the
// read starts, and the data counts once the sender has answered. The two round trips overlap.

// maxOffers bounds the memory that unreceived messages to one peer keep registered.
const maxOffers = 64

// offerRead appends to an announcement the key with which its receiver can read the message, if the link allows that.
func (p *peer) offerRead(o *op, envelope []byte) []byte {
	m := p.rdma()
	if m == nil || o.size <= p.eager || len(p.rendezvous) >= maxOffers {
		return envelope
	}
	if o.offer = m.Expose(o.buf, false); o.offer == nil {
		return envelope
	}
	return appendKey(envelope, m.Share(o.offer))
}

// endOffer undoes offerRead, once the receiver is not reading.
func (o *op) endOffer() {
	if o.offer != nil {
		o.offer.Withdraw(true)
		o.offer = nil
	}
}

// revokeOffer takes back the buffer of a rendezvous send, which the receiver may be reading. If it is too late to
// withdraw the message, an orphan with a copy takes its place, which revokeOffer reports.
func (l *Lane) revokeOffer(o *op) bool {
	if o.offer == nil {
		return false
	}
	o.offer.Withdraw(false)
	if o.offer = nil; !o.committed || o.peer.cut {
		return false
	}
	heir := l.orphanOf(o)
	heir.buf, heir.tag = slices.Clone(o.buf), o.tag
	o.peer.rendezvous[o.id] = heir
	return true
}

func (l *Lane) onClaim(p *peer, id uint64) {
	if o := p.rendezvous[id]; o != nil {
		o.committed = true
		l.sendUrgent(p, transport.Header{Meta: wire.Commit, A: id})
	}
}

// startRDMARead starts to fetch a matched message, if it can.
func (l *Lane) startRDMARead(m *Message) bool {
	p, key := m.from, m.key
	m.key = transport.Key{}
	if key.Epoch == 0 || m.fused != nil || m.expected == 0 || p.rdma() == nil {
		return false
	}
	if m.transfer = p.rdma().Start(false, m.into, key, 0); m.transfer == nil {
		return false
	}
	m.state, m.committed = readingRDMA, false
	p.reads.Push(&m.node)
	l.backlog(p)
	l.sendUrgent(p, transport.Header{Meta: wire.Claim, A: m.id})
	return true
}

func (l *Lane) finishReads(p *peer) (worked bool) {
	for m := range p.reads.All {
		switch outcome := m.transfer.Outcome(); {
		case outcome == transport.Failed:
			m.stopReading()
			l.sendCTS(m)
			worked = true
		case outcome == transport.Delivered && m.committed:
			m.stopReading()
			l.sendUrgent(p, transport.Header{Meta: wire.FIN, A: m.id})
			l.arrived(m)
			worked = true
		}
	}
	return worked
}

func (m *Message) stopReading() {
	m.transfer.Recall()
	m.transfer = nil
	m.from.reads.Remove(&m.node)
}
