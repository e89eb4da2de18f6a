package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine/match"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// Members that disagree may pick algorithms that never meet. So a call that has stalled this long sends its signature
// to those it waits for. Following who waits for whom always leads to two that differ.
const stallTime = 100 * time.Millisecond

type probe struct {
	call   uint64
	from   int
	label  label
	digest uint32 // zero if it is not known
}

// probeStalled looks at the open calls twice in a stall's time, however often it is asked, and says when it next will.
func (l *Lane) probeStalled(now time.Duration) time.Duration {
	if l.calls == 0 {
		return Forever
	}
	if now < l.nextStallCheck {
		return l.nextStallCheck - now
	}
	l.nextStallCheck = now + stallTime/2
	next := Forever
	var due []*Call
	for _, g := range l.groups {
		for c := range g.calls.All {
			switch {
			case c.stalledAt != c.next:
				c.stalledAt, c.probeDue = c.next, now+stallTime
			case c.probeDue == 0:
				continue
			case now >= c.probeDue:
				c.probeDue, due = 0, append(due, c)
				continue
			}
			next = stallTime / 2
		}
	}
	slices.SortStableFunc(due, func(a, b *Call) int { return cmp.Compare(a.group.id, b.group.id) })
	for _, c := range due {
		c.probe()
	}
	return next
}

func (c *Call) probe() {
	g := c.group
	if m := g.collectives.unexpected.FindMessage(match.Key{Source: AnyRank, Tag: c.number}); m != nil {
		g.compare(probe{call: c.number, from: m.from.rank, label: m.label})
	}
	if b := g.board; c.inLine && b.blocked && b.turns.Front() == &c.turn {
		c.sendProbe(b.awaited())
	}
	for _, r := range c.pending {
		if o := r.op; o.gen == r.gen && o.phase == posted {
			c.sendProbe(o.entry.Key.Source)
		}
	}
}

func (c *Call) sendProbe(rank int) {
	g := c.group
	g.lane.sendOrdered(g.lane.peer(rank), g.collectives.header(wire.Probe, c.number, c.label),
		wire.AppendWords(nil, uint64(g.recordOf(c.number).digest))...)
}

// compare checks a peer's signature for a call that has begun here, and reports whether this member remembers it.
func (g *Group) compare(p probe) bool {
	ours := g.recordOf(p.call)
	if ours.digest != 0 && (ours.label != p.label || p.digest != 0 && p.digest != ours.digest) {
		_ = g.mismatch(p.call, ours.label, p.from, p.label)
	}
	return ours.digest != 0
}

// compareLate checks a message that comes while this rank is closing, so that Close can say who disagreed and how.
func (l *Lane) compareLate(p *peer, h transport.Header) {
	if g := l.engine.world; h.A == g.collectives.id && l == g.lane && h.B < g.nextCall {
		g.compare(probe{call: h.B, from: p.rank, label: headerLabel(h)})
	}
}

// expects reports whether a collective's message that no receive wants yet may still find one.
func (g *Group) expects(m *Message) bool {
	number := m.entry.Key.Tag
	switch {
	case g.freed:
		return m.state == pendingCTS
	case number >= g.nextCall:
		return true
	}
	if ours := g.recordOf(number); ours.open == nil || ours.label != m.label {
		_ = g.mismatch(number, ours.label, m.from.rank, m.label)
		return m.state == pendingCTS // refusing it would hide the mismatch from its sender
	}
	return true
}

func (l *Lane) onProbe(p *peer, h transport.Header, payload []byte) {
	if len(payload) != wire.WordSize {
		l.violation(p, "a probe of %d bytes", len(payload))
		return
	}
	s, asked := l.space(p, h.A), probe{h.B, p.rank, headerLabel(h), uint32(wire.Word(payload, 0))}
	switch {
	case l.closed != nil: // the event of our leaving answers it
	case s != nil && s.group != nil && s.group.collectiveObstacle(asked.call) != nil: // and so does the event of this
	case s != nil && (s.group == nil || asked.call >= s.group.nextCall):
		if s.probes == nil {
			s.probes = map[uint64][]probe{}
		}
		s.probes[asked.call] = append(s.probes[asked.call], asked)
	case s == nil || !s.group.compare(asked):
		l.sendOrdered(p, transport.Header{Meta: wire.Passed, A: h.A, B: h.B})
	}
}

// onPassed hears that a peer has ended a call. All that it sent for it has come, so a receive from it is in vain.
func (l *Lane) onPassed(p *peer, h transport.Header) {
	if s := l.spaces[h.A]; s != nil {
		if o := s.posted.FindReceive(match.Key{Source: p.rank, Tag: h.B}); o != nil && o.call != nil {
			_ = s.group.mismatch(h.B, o.label, p.rank, label{})
		} else if g := s.group; g != nil && g.blockedOn(h.B, p.rank) {
			_ = g.mismatch(h.B, g.recordOf(h.B).label, p.rank, label{})
		}
	}
}

func (g *Group) answerProbes(number uint64) {
	for _, p := range g.collectives.probes[number] {
		g.compare(p)
	}
	delete(g.collectives.probes, number)
}

// mismatch breaks the group's collectives, tells the other members, and returns the error.
func (g *Group) mismatch(number uint64, ours label, other int, theirs label) error {
	return g.breakAndTell(event{kind: eventMismatch, call: number, other: other, labels: [2]label{ours, theirs}})
}

func (g *Group) breakAndTell(n event) error {
	if g.collectiveObstacle(n.call) == nil {
		n.group, n.rank = g.id, g.lane.engine.Rank()
		g.breakFrom(n.call, g.breakError(n))
		g.lane.engine.publish(n)
	}
	return g.collectiveObstacle(n.call)
}

func (g *Group) breakFrom(number uint64, err error) {
	if g.broken == nil || number < g.brokenFrom {
		g.broken, g.brokenFrom, g.lane.slowPath = err, number, true
	}
}

// collectiveObstacle says why the call with this number cannot succeed.
func (g *Group) collectiveObstacle(number uint64) error {
	switch {
	case g.broken != nil && number >= g.brokenFrom:
		return g.broken
	case g.revoked || len(g.failed) > 0:
		return g.interruption()
	}
	return nil
}

// spoilt reports whether the group's collectives have come to an end, of which every member is being told.
func (g *Group) spoilt() bool { return g.collectiveObstacle(g.nextCall) != nil }

func (g *Group) breakError(n event) error {
	first, second := g.RankOf(n.rank), g.RankOf(n.other)
	switch n.kind {
	case eventMismatch:
		if first > second {
			first, second, n.labels[0], n.labels[1] = second, first, n.labels[1], n.labels[0]
		}
		if n.labels[0] == n.labels[1] {
			return fault.New(fault.ErrMismatch, "ranks %d and %d disagreed on a collective before collective %d (%v)",
				first, second, n.call+1, n.labels[0])
		}
		return fault.New(fault.ErrMismatch, "members disagree on collective %d: rank %d called %v; rank %d called %v",
			n.call+1, first, n.labels[0], second, n.labels[1])
	case eventDeserted:
		return &fault.RankError{Rank: second, WorldRank: n.other, Err: fault.ErrRankLeft}
	}
	return fault.New(fault.ErrClosed, "rank %d cancelled collective %d (%v), which broke the group's collectives",
		first, n.call+1, n.labels[0])
}
