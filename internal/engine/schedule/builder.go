package schedule

// nowhere is the buffer of data that this member has no place for, until it takes some scratch.
const nowhere = -1

// A builder writes a plan. Each algorithm starts and ends with nothing pending.
type builder struct {
	steps     []Step
	scratch   int
	pending   int
	landing   Span // where an operand arrives when it cannot be folded in
	algorithm Algorithm
	fold      bool
	elem      int

	shareable, board bool // the call suits a board; there is one
	use              BoardUse
}

func (b *builder) allocate(length int) Span {
	b.scratch += length
	return Span{Scratch, b.scratch - length, length}
}

// place gives a span that is nowhere a place in scratch.
func (b *builder) place(s Span) Span {
	if s.Buffer == nowhere {
		return b.allocate(s.Length)
	}
	return s
}

func (b *builder) start(s Step) {
	b.steps = append(b.steps, s)
	b.pending++
}

func (b *builder) send(peer int, s Span) { b.start(Step{Action: Send, Peer: peer, Left: s}) }

func (b *builder) receive(peer int, s Span) { b.start(Step{Action: Receive, Peer: peer, Out: s}) }

func (b *builder) wait() {
	if b.pending > 0 {
		b.steps = append(b.steps, Step{Action: Wait})
		b.pending = 0
	}
}

// throttle waits if no more may be pending. The peers must be able to finish what is, without what follows.
func (b *builder) throttle() {
	if b.pending >= maxPending {
		b.wait()
	}
}

// copy extends the step before it where it can.
func (b *builder) copy(out, from Span) {
	if out == from || out.Length == 0 {
		return
	}
	if n := len(b.steps); n > 0 {
		last := &b.steps[n-1]
		if last.Action == Copy && last.Out.precedes(out) && last.Left.precedes(from) {
			last.Out.Length += out.Length
			last.Left.Length += out.Length
			return
		}
	}
	b.steps = append(b.steps, Step{Action: Copy, Out: out, Left: from})
}

// combine sets out to the combination of mine and theirs, which is the left operand if it comes from lower ranks.
func (b *builder) combine(out, mine, theirs Span, lower bool) {
	if out.Length == 0 {
		return
	}
	if lower {
		mine, theirs = theirs, mine
	}
	b.steps = append(b.steps, Step{Action: Combine, Out: out, Left: mine, Right: theirs})
}

// merge is combine with a message from peer as theirs. It waits for all that is pending.
func (b *builder) merge(out, mine Span, peer int, lower bool) {
	switch {
	case !b.fold || out.Length == 0:
		b.mergeAfterWait(out, mine, peer, lower)
	case lower:
		b.start(Step{Action: ReceiveLeft, Peer: peer, Out: out, Right: mine})
	default:
		b.start(Step{Action: ReceiveRight, Peer: peer, Out: out, Left: mine})
	}
	b.wait()
}

// mergeAfterWait is merge that leaves mine unchanged until nothing is pending.
func (b *builder) mergeAfterWait(out, mine Span, peer int, lower bool) {
	theirs := out
	if out == mine {
		if b.landing.Length < out.Length {
			b.landing = b.allocate(out.Length)
		}
		theirs = Span{Scratch, b.landing.Offset, out.Length}
	}
	b.receive(peer, theirs)
	b.wait()
	b.combine(out, mine, theirs, lower)
}

// An accumulator is a value that is being sent while its successor arrives. It moves between two places, so that
// no round needs a copy and the last one ends at home.
type accumulator struct {
	value, home, away Span
	rounds            int // to go
}

func newAccumulator(value, home Span, rounds int) accumulator {
	return accumulator{value, home, Span{nowhere, 0, home.Length}, rounds}
}

func (b *builder) accumulate(a *accumulator, peer int, lower bool) {
	out := a.home
	if a.rounds%2 == 0 {
		a.away = b.place(a.away)
		out = a.away
	}
	if out == a.value {
		b.mergeAfterWait(out, a.value, peer, lower)
	} else {
		b.merge(out, a.value, peer, lower)
	}
	a.value = out
	a.rounds--
}

func (s Span) precedes(next Span) bool {
	return s.Buffer == next.Buffer && s.Offset+s.Length == next.Offset
}

// blocks is a span cut into consecutive blocks.
type blocks struct {
	whole  Span
	unit   int   // bytes
	starts []int // in units, if the blocks are not even
	each   int   // units in an even block
	longer int   // blocks, at the front, with one more
}

// cut makes n blocks, as even as units allow.
func cut(s Span, n, unit int) blocks {
	if s.Length == 0 {
		return blocks{whole: s}
	}
	units := s.Length / unit
	return blocks{whole: s, unit: unit, each: units / n, longer: units % n}
}

// perMember cuts a span that has a block of one length for each member.
func perMember(s Span, block int) blocks { return blocks{whole: s, unit: block, each: 1} }

// perPart cuts such a span by the parts of p.
func perPart(s Span, block int, p *partition) blocks {
	return blocks{whole: s, unit: block, starts: p.starts}
}

func (k *blocks) offset(i int) int {
	if k.starts != nil {
		return k.starts[i] * k.unit
	}
	return (i*k.each + min(i, k.longer)) * k.unit
}

func (k *blocks) span(lo, hi int) Span {
	start := k.offset(lo)
	return Span{k.whole.Buffer, k.whole.Offset + start, k.offset(hi) - start}
}

func (k *blocks) at(i int) Span { return k.span(i, i+1) }

// hold gives blocks that are nowhere a place in scratch, for those in [lo, hi) alone.
func (b *builder) hold(k *blocks, lo, hi int) {
	if k.whole.Buffer == nowhere {
		k.whole.Offset = b.allocate(k.span(lo, hi).Length).Offset - k.offset(lo)
		k.whole.Buffer = Scratch
	}
}
