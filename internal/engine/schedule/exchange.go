package schedule

// allgather fills all with every member's own block, which may be in its place already.
func (b *builder) allgather(t *team, all blocks, own Span) {
	algorithm := b.choose(t.isLong(all.whole.Length / t.size))
	switch {
	case b.share(t, Allgather, 0, all.whole, own):
	case t.size == 1, b.algorithm == Auto && t.size <= meshMembers, algorithm == Direct, algorithm == Ring && t.local:
		b.allgatherDirect(t, all, own)
	case algorithm == Ring:
		b.allgatherRing(t, all, own)
	case isPowerOfTwo(t.size):
		b.allgatherDoubling(t, all, own)
	default:
		b.allgatherBruck(t, all, own, false)
	}
}

func (b *builder) allgatherDirect(t *team, all blocks, own Span) {
	for d := 1; d < t.size; d++ {
		b.throttle()
		b.send(t.rank(t.me+d), own)
		b.receive(t.rank(t.me-d), all.at(t.wrap(t.me-d)))
	}
	b.copy(all.at(t.me), own)
	b.wait()
}

func (b *builder) allgatherRing(t *team, all blocks, own Span) {
	latest := own
	for d := 1; d < t.size; d++ {
		b.send(t.rank(t.me+1), latest)
		latest = all.at(t.wrap(t.me - d))
		b.receive(t.rank(t.me-1), latest)
		if d == 1 {
			b.copy(all.at(t.me), own)
		}
		b.wait()
	}
}

func (b *builder) allgatherDoubling(t *team, all blocks, own Span) {
	held := own
	for d := 1; d < t.size; d *= 2 {
		peer, theirs, both := t.rank(t.me^d), (t.me^d)&-d, t.me&-(2*d)
		b.send(peer, held)
		b.receive(peer, all.span(theirs, theirs+d))
		if d == 1 {
			b.copy(all.at(t.me), own)
		}
		b.wait()
		held = all.span(both, both+2*d)
	}
}

// allgatherBruck doubles the blocks that each member holds, counting from its own round the ring. Blocks stay in
// their final places, so a range that wraps takes two messages. If they were scattered from member 0 along a
// binomial tree, none goes to a member that it passed through.
func (b *builder) allgatherBruck(t *team, all blocks, own Span, scattered bool) {
	for d := 1; d < t.size; d *= 2 {
		to, from := t.wrap(t.me-d), t.wrap(t.me+d)
		count := min(d, t.size-d)
		pieces, n := lacking(t, &all, to, d, count, scattered)
		for _, piece := range pieces[:n] {
			if d == 1 {
				piece = own
			}
			b.send(t.rank(to), piece)
		}
		pieces, n = lacking(t, &all, t.me, d, count, scattered)
		for _, piece := range pieces[:n] {
			b.receive(t.rank(from), piece)
		}
		if d == 1 {
			b.copy(all.at(t.me), own)
		}
		b.wait()
	}
}

// lacking returns the n pieces that member needs of the count blocks that start d after its own.
func lacking(t *team, all *blocks, member, d, count int, scattered bool) (pieces [2]Span, n int) {
	if scattered && member == 0 {
		return pieces, 0
	}
	lo, hi := member+d, member+d+count
	if lo < t.size && (!scattered || d >= member&-member) {
		pieces[n] = all.span(lo, min(hi, t.size))
		n++
	}
	if hi > t.size {
		pieces[n] = all.span(max(lo-t.size, 0), hi-t.size)
		n++
	}
	return pieces, n
}

func (b *builder) alltoall(t *team, block int) {
	dst, src := perMember(Span{Dst, 0, t.size * block}, block), perMember(Span{Src, 0, t.size * block}, block)
	if b.share(t, Alltoall, 0, dst.whole, src.whole) {
		return
	}
	if b.inBruck(t, block) {
		b.alltoallBruck(t, dst, src)
		return
	}
	for d := 1; d < t.size; d++ {
		b.throttle()
		b.send(t.rank(t.me+d), src.at(t.wrap(t.me+d)))
		b.receive(t.rank(t.me-d), dst.at(t.wrap(t.me-d)))
	}
	b.copy(dst.at(t.me), src.at(t.me))
	b.wait()
}

// alltoallBruck moves a block that has j members to go by each power of two in j, the least first. Every round
// receives into scratch of its own, so that a block is copied only to be sent on, or into dst.
func (b *builder) alltoallBruck(t *team, dst, src blocks) {
	most, rounds := t.size/2, doublings(t.size) // at most half the blocks move in a round
	outbox := perMember(b.allocate(most*src.unit), src.unit)
	inboxes := perMember(b.allocate(rounds*most*src.unit), src.unit)
	// where is the place of block j once the rounds below distance d have run.
	where := func(j, d int) Span {
		moved := j & (d - 1)
		if moved == 0 {
			return src.at(t.wrap(t.me + j))
		}
		round := doublings(moved+1) - 1
		return inboxes.at(round*most + j>>(round+1)<<round + j&(1<<round-1))
	}
	for round := range rounds {
		d, count := 1<<round, 0
		for j := d; j < t.size; j = (j + 1) | d {
			b.copy(outbox.at(count), where(j, d))
			count++
		}
		b.send(t.rank(t.me+d), outbox.span(0, count))
		b.receive(t.rank(t.me-d), inboxes.span(round*most, round*most+count))
		b.wait()
	}
	for j := range t.size {
		b.copy(dst.at(t.wrap(t.me-j)), where(j, 1<<rounds))
	}
}
