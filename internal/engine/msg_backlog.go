package engine

import (
	"slices"

	"github.com/yonder-hpc/yonder/internal/engine/match"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// Each RTS that no receive wants costs its receiver a record, so a sender may leave only so many envelopes with a peer.
// Beyond that it withholds a group's messages, and says so. The receiver then names the tag of each receive that it
// posts, and the sender does the matching. So memory is bounded, and any message can still be received first.

const (
	// A rank's peers share totalEnvelopes, but each has minEnvelopes at least.
	totalEnvelopes = 1 << 17
	minEnvelopes   = 1 << 10
	// otherTag is a tag that only AnyTag matches.
	otherTag = AnyTag - 1
)

// A backlog is the sends of one space that a peer has not been told of.
type backlog struct {
	peer  *peer
	space uint64
	sends match.Queue[op]
	wants map[uint64]bool // tags that were asked for and not there
}

// withhold takes a send that must wait for an envelope, or else sets one aside for it.
func (l *Lane) withhold(p *peer, o *op) bool {
	b := p.backlogs[o.space.id]
	if b == nil {
		if p.envelopes > 0 {
			p.envelopes--
			o.mode |= counted
			return false
		}
		if p.backlogs == nil {
			p.backlogs = map[uint64]*backlog{}
		}
		b = &backlog{peer: p, space: o.space.id, wants: map[uint64]bool{}}
		p.backlogs[b.space], p.used = b, true
		l.sendOrdered(p, transport.Header{Meta: wire.Backlog, A: b.space, B: 1})
	}
	o.phase, o.entry.Key = withheld, match.Key{Tag: o.tag}
	b.sends.Push(&o.entry)
	for _, tag := range [...]uint64{AnyTag, o.tag} {
		if b.wants[tag] {
			delete(b.wants, tag)
			b.offer(tag)
		}
	}
	return true
}

func (b *backlog) release(o *op) {
	b.sends.Remove(&o.entry)
	b.peer.envelopes--
	o.mode |= counted
	b.peer.lane.enqueue(b.peer, o)
}

// offer releases the oldest send with a tag, even with no envelope left. It may yet be cancelled, or go to another
// receive, so the receiver is told when to look whether it must ask again.
func (b *backlog) offer(tag uint64) {
	o := b.sends.FindMessage(match.Key{Tag: tag})
	if o == nil {
		b.wants[tag] = true
		return
	}
	b.release(o)
	b.peer.lane.sendOrdered(b.peer, transport.Header{Meta: wire.Offered, A: b.space, B: tag})
}

// flow releases sends in order, as far as there are envelopes or else all, and ends the backlog if none is left.
func (b *backlog) flow(all bool) {
	p := b.peer
	for all || p.envelopes > 0 {
		o := b.sends.FindMessage(match.Key{Tag: AnyTag})
		if o == nil {
			if delete(p.backlogs, b.space); len(p.backlogs) == 0 {
				p.backlogs = nil
			}
			p.lane.sendOrdered(p, transport.Header{Meta: wire.Backlog, A: b.space})
			return
		}
		b.release(o)
	}
}

func (p *peer) flowBacklogs() {
	for _, b := range inOrder(p.backlogs) {
		b.flow(false)
	}
}

// withheld yields the sends in all of p's backlogs. The loop may abort the one it was given.
func (p *peer) withheld(yield func(*op) bool) {
	for _, b := range inOrder(p.backlogs) {
		b.sends.All(yield)
	}
}

// uncount returns the envelope that was set aside for a send which needs none after all.
func (p *peer) uncount(o *op) {
	if o.mode&counted != 0 {
		o.mode &^= counted
		p.gainEnvelopes(1)
	}
}

func (p *peer) gainEnvelopes(n int) {
	if p.envelopes += n; p.backlogs != nil {
		p.lane.backlog(p)
	}
}

func (p *peer) refundEnvelope() {
	if p.owedEnvelopes++; p.owedEnvelopes > p.lane.engine.cfg.Envelopes/8 {
		p.lane.sendUrgent(p, transport.Header{Meta: wire.Envelopes, B: uint64(p.owedEnvelopes)})
		p.owedEnvelopes = 0
	}
}

func (l *Lane) dispatchBacklog(p *peer, h transport.Header) {
	switch b, s := p.backlogs[h.A], l.spaces[h.A]; uint8(h.Meta) {
	case wire.Envelopes:
		p.gainEnvelopes(int(min(h.B, totalEnvelopes)))
	case wire.Want:
		if b != nil && h.C != 0 {
			b.flow(true)
		} else if b != nil {
			b.offer(h.B)
		}
	case wire.Offered:
		if s != nil && s.posted.FindReceive(match.Key{Source: p.rank, Tag: min(h.B, otherTag)}) != nil {
			s.want(p, h.B)
		}
	case wire.Backlog:
		if s != nil {
			s.withholders = slices.DeleteFunc(s.withholders, func(other *peer) bool { return other == p })
		}
		if h.B != 0 {
			l.onBacklog(p, h.A)
		}
	}
}

func (l *Lane) onBacklog(p *peer, space uint64) {
	s := l.space(p, space)
	if s == nil {
		l.wantAll(p, space)
		return
	}
	s.withholders = append(s.withholders, p)
	for o := range s.posted.All {
		if key := o.entry.Key; key.Source == p.rank || key.Source == AnyRank {
			s.want(p, key.Tag)
		}
	}
}

// askWithholders follows the posting of a receive.
func (s *Space) askWithholders(key match.Key) {
	for _, p := range s.withholders {
		if key.Source == p.rank || key.Source == AnyRank {
			s.want(p, key.Tag)
		}
	}
}

func (s *Space) want(p *peer, tag uint64) {
	s.lane.sendUrgent(p, transport.Header{Meta: wire.Want, A: s.id, B: tag})
}

// wantAll has a peer send all that it withholds from a freed space, to be refused.
func (l *Lane) wantAll(p *peer, space uint64) {
	l.sendUrgent(p, transport.Header{Meta: wire.Want, A: space, C: 1})
}
