package engine

import (
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/list"
)

// abort ends an op wherever it is, without waiting for a peer or touching its buffer again. It fails with err unless
// it has gone too far to have had no effect.
func (l *Lane) abort(o *op, err error) {
	p := o.peer
	switch o.phase {
	case done:
		return
	case queued:
		p.out.Remove(&o.node)
		p.uncount(o)
	case withheld:
		p.backlogs[o.space.id].sends.Remove(&o.entry)
	case inRDMA:
		l.cancelRDMA(o)
		p.out.Remove(&o.node)
	case streaming:
		rest := l.replaceWithOrphan(o, &p.out)
		rest.buf = slices.Clone(o.buf)
		l.complete(o)
		return
	case rendezvous:
		if l.revokeOffer(o) || !l.withdraw(o) {
			l.complete(o)
			return
		}
	case asked:
		l.replaceWithOrphan(o, &p.asked)
	case posted:
		if o.kind == opReceive {
			o.space.posted.Remove(&o.entry)
		} else {
			o.notified.noteWaits.Remove(&o.entry)
		}
	case matched:
		l.detach(o)
	case inLine:
		o.line.leave(o)
	case calling:
		o.call.cancel(err)
		return
	case watching:
		l.watches.Remove(&o.node)
	}
	l.fail(o, err)
}

// replaceWithOrphan puts an orphan in o's place, to finish the exchange that the peer has seen begin.
func (l *Lane) replaceWithOrphan(o *op, queue *list.List[op]) *op {
	heir := l.orphanOf(o)
	queue.InsertBefore(&heir.node, &o.node)
	queue.Remove(&o.node)
	return heir
}

func (l *Lane) orphanOf(o *op) *op {
	heir := l.newRareOp(o.kind)
	heir.orphan, heir.phase, heir.peer, heir.space = true, o.phase, o.peer, o.space
	heir.size, heir.moved, heir.id, heir.covers = o.size, o.moved, o.id, o.covers
	heir.header = o.header
	return heir
}
