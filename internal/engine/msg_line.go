package engine

import (
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/engine/match"
)

// A line keeps messages of one source and tag in order under cancelling. Until a rendezvous has arrived, either end
// can undo its match, and every later pair must then move up by one. So later messages and their receives wait behind
// it, in two queues of one length, and are paired only as they come to the front.
type line struct {
	space    *Space
	key      match.Key
	leader   *Message // matched, and on its way
	messages list.List[Message]
	receives opList
	surplus  int // of messages over receives, while the line is being mended
}

func (s *Space) openLine(leader *Message) {
	ln := take(&s.lane.freeLines)
	if ln == nil {
		ln = new(line)
	}
	if s.lines == nil {
		s.lines = map[match.Key]*line{}
	}
	*ln = line{space: s, key: leader.entry.Key, leader: leader}
	leader.line, s.lines[ln.key] = ln, ln
	s.lineCount++
}

// join queues a receive and the message that it has matched. Meanwhile a short one is fetched to a buffer.
func (ln *line) join(o *op, m *Message) {
	l := ln.space.lane
	ln.enter(o, nil)
	m.line = ln
	ln.messages.Push(&m.node)
	switch {
	case m.buffered:
	case m.state == filling:
		l.buffer(m)
	case m.fetchable():
		l.spendReserve(m)
		l.buffer(m)
		l.sendCTS(m)
	}
}

func (ln *line) enter(o *op, before *list.Node[op]) {
	o.rare, o.phase, o.line, o.source, o.message = true, inLine, ln, -1, nil
	ln.receives.InsertBefore(&o.node, before)
}

// stepBack puts the leader first in the queue, since its receive was cancelled.
func (ln *line) stepBack(leader *Message) {
	ln.messages.InsertBefore(&leader.node, ln.messages.Front())
	ln.leader = nil
	ln.surplus++
	ln.advance()
}

// leave takes out a cancelled receive.
func (ln *line) leave(o *op) {
	ln.receives.Remove(&o.node)
	ln.surplus++
	ln.advance()
}

// lose takes out a message that will not come.
func (ln *line) lose(m *Message) {
	s := ln.space
	l, dead := s.lane, m.from.cut
	if m == ln.leader {
		ln.leader = nil
		ln.enter(m.receive, ln.receives.Front())
	} else {
		ln.messages.Remove(&m.node)
	}
	m.line = nil
	l.release(m)
	ln.surplus--
	// If its sender did not take it back, no later message may stand in for it.
	for (dead || s.revoked()) && !ln.messages.Empty() {
		later := ln.messages.Pop()
		ln.surplus--
		if later.line = nil; dead || s.freed {
			l.discard(later)
		} else {
			s.unexpected.Restore(&later.entry)
		}
	}
	ln.advance()
}

// advance makes the queues equal again, and pairs their fronts until one must wait for its data.
func (ln *line) advance() {
	s := ln.space
	l := s.lane
	if ln.surplus > 0 {
		ln.surplus = 0
		if o := s.posted.FindReceive(ln.key); o != nil {
			s.posted.Remove(&o.entry)
			ln.enter(o, nil)
		} else {
			last := ln.messages.Back().Value
			ln.messages.Remove(&last.node)
			last.line = nil
			l.giveBack(last)
		}
	}
	var spare opList
	for ; ln.surplus < 0; ln.surplus++ {
		last := ln.receives.Back()
		ln.receives.Remove(last)
		spare.InsertBefore(last, spare.Front())
	}
	for ln.leader == nil && !ln.messages.Empty() {
		m := ln.messages.Pop()
		if m.line = nil; l.deliverTo(ln.receives.Pop(), m) {
			ln.leader, m.line = m, ln
		}
	}
	if ln.leader == nil {
		delete(s.lines, ln.key)
		s.lineCount--
		give(&l.freeLines, ln)
	}
	for o := spare.Pop(); o != nil; o = spare.Pop() {
		l.repost(o)
	}
}
