package engine

import (
	"github.com/yonder-hpc/yonder/internal/base/cpu"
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
func (s *Space) idle() bool { return s.posted.Len()|s.unexpected.Len() == 0 && !s.freed }

// unclaimed is idle for the messages of one key.
func (s *Space) unclaimed(key match.Key) bool {
	return key.Tag != match.AnyTag && !s.freed && s.posted.FindReceive(key) == nil && s.unexpected.FindMessage(key) == nil
}

// peekReceive reports whether it has completed o, which it tries if o is the oldest receive and names its message.
func (l *Lane) peekReceive(o *op) bool {
	if o.phase != posted || o.kind != opReceive || o.rare || o.mode != 0 {
		return false
	}
	s, key := o.space, o.entry.Key
	if key.Source < 0 || key.Tag == match.AnyTag || s.posted.First(key) != o || !l.canPeek() || !s.group.healthy() {
		return false
	}
	p := l.peers[key.Source]
	if !p.hasPeeker() {
		return false
	}
	value, payload, ok := p.peeker.Expect(wire.Eager, s.id, key.Tag, l.peekSpins(), nil)
	if !ok {
		return false
	}
	if len(payload) > len(o.buf) {
		l.onEager(p, s.header(wire.Eager, key.Tag, label{word: value}), payload)
		return false
	}
	s.posted.PopFirst()
	o.source, o.tag, o.label.word, o.size, o.phase, p.run = key.Source, key.Tag, value, len(payload), done, nil
	cpu.Copy(o.buf, payload)
	l.refund(p, s.pool(), len(payload))
	return true
}
