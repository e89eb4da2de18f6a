package engine

import (
	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/match"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
)

// A blocking call that knows which peer its frame will come from first waits on that link alone. If the frame comes
// soon, and nothing else has a claim to it, it needs no op, no matching and no poll. Otherwise the call goes the usual
// way, having lost about the time of one yield.

// peekSpins bounds that wait, during which nothing else is served.
const peekSpins = 48

// canPeek reports whether nothing else needs the lane's attention first.
func (l *Lane) canPeek() bool {
	// The race detector's tokens are passed on the usual way.
	return !cpu.Race && !l.polling && len(l.backlogged) == 0
}

func (l *Lane) peekSpins() int {
	if l.pollCost > 1 || l.roused > 0 {
		return 0
	}
	return min(l.spin, peekSpins)
}

func (p *peer) hasPeeker() bool { return p != nil && p.peeker != nil && !p.cut }

// idle reports whether the next message to arrive is the next to be received.
func (s *Space) idle() bool { return s.posted.Len()|s.unexpected.Len()|s.lineCount == 0 && !s.freed }

// unclaimed is idle for the messages of one key.
func (s *Space) unclaimed(key match.Key) bool {
	return key.Tag != AnyTag && !s.freed && s.lineCount == 0 && s.posted.FindReceive(key) == nil && s.unexpected.FindMessage(key) == nil
}

// peek takes p's next frame from its link, if that is an eager message of this space and tag that comes soon and fits.
// One that does not fit, or has another type, goes to the matching.
func (s *Space) peek(p *peer, tag uint64, element dtype.Element, into []byte) (value uint64, size int, ok bool) {
	value, payload, ok := p.peeker.Expect(wire.Eager, s.id, tag, s.lane.peekSpins(), nil)
	if !ok {
		return 0, 0, false
	}
	if len(payload) > len(into) || !suits(value, element) {
		s.lane.onEager(p, s.header(wire.Eager, tag, label{word: value}), payload)
		return 0, 0, false
	}
	cpu.Copy(into, payload)
	p.consumed(s.pool(), len(payload))
	return value, len(payload), true
}

// peekReceive tries to complete a posted receive, if it is the oldest and names its message.
func (l *Lane) peekReceive(o *op) {
	s, key := o.space, o.entry.Key
	if o.kind != opReceive || o.rare || o.mode != 0 || key.Source < 0 || key.Tag == AnyTag || !s.posted.IsFirst(&o.entry) {
		return
	}
	if p := l.peers[key.Source]; p.hasPeeker() && l.canPeek() && s.group.healthy() && s.lineCount == 0 {
		if value, size, ok := s.peek(p, key.Tag, o.expects, o.buf); ok {
			s.posted.PopFirst()
			o.source, o.tag, o.label.word, o.size, o.phase = key.Source, key.Tag, value, size, done
		}
	}
}

// peekAll is peekReceive for the leading requests of a WaitAll, which it ends. It returns how many those were.
func (s *Space) peekAll(requests []Sized) (n int) {
	l := s.lane
	if !l.canPeek() || !s.group.healthy() || s.lineCount > 0 {
		return 0
	}
	for spins := l.peekSpins(); n < len(requests); n++ {
		r := &requests[n]
		o := r.op
		if o == nil || !s.posted.IsFirst(&o.entry) || o.gen != r.gen || o.rare || o.mode != 0 || o.waiter != nil {
			break
		}
		from, tag := o.entry.Key.Source, o.entry.Key.Tag
		if from < 0 || tag == AnyTag || !l.peers[from].hasPeeker() {
			break
		}
		p := l.peers[from]
		value, payload, ok := p.peeker.Expect(wire.Eager, s.id, tag, spins, nil)
		if !ok {
			break
		}
		if len(payload) != len(o.buf) || !suits(value, o.expects) {
			l.onEager(p, s.header(wire.Eager, tag, label{word: value}), payload)
			break
		}
		s.posted.PopFirst()
		cpu.Copy(o.buf, payload)
		l.recyclePlain(o)
		p.consumed(s.pool(), len(payload))
	}
	return n
}
