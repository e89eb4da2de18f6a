package schedule

// In this file dst is src or disjoint from it. Where only root needs the result, dst is working space at the other
// members, and may be nowhere.

func (b *builder) reduce(t *team, root int, dst, src Span) {
	switch {
	case b.share(t, Reduce, root, dst, src):
	case b.shares(t) && t.size > 2:
		b.reduceAsBoard(t, root, dst, src)
	case !b.inBlocks(t, src.Length):
		b.reduceInTree(t, root, b.inStar(t, src.Length), dst, src)
	case b.inPairs(t, src.Length):
		all := cut(dst, t.size, b.elem)
		b.hold(&all, t.me, t.me+1)
		b.reduceScatterInPairs(t, all.at(t.me), cut(src, t.size, b.elem))
		b.gather(t, root, true, all, all.at(t.me))
	default:
		b.reduceByHalving(t, root, dst, src)
	}
}

func (b *builder) reduceInTree(t *team, root int, star bool, dst, src Span) {
	n := newTree(t, root, star)
	value := src
	if n.children() > 0 {
		value = b.place(dst)
		b.mergeChildren(t, &n, value, src)
	}
	if n.isRoot() {
		b.copy(dst, value)
	} else {
		b.send(t.rank(n.parent), value)
		b.wait()
	}
}

// mergeChildren folds long operands in one by one. Short ones are awaited together, and then combined in order.
func (b *builder) mergeChildren(t *team, n *tree, out, mine Span) {
	children := n.children()
	if children == 1 || out.Length > starLength {
		for i := range children {
			child, _, _ := n.child(i)
			b.merge(out, mine, t.rank(child), child < t.me)
			mine = out
		}
		return
	}
	inboxes := perMember(b.allocate(min(children, maxPending)*out.Length), out.Length)
	for first := 0; first < children; first += maxPending {
		batch := min(children-first, maxPending)
		for i := range batch {
			child, _, _ := n.child(first + i)
			b.receive(t.rank(child), inboxes.at(i))
		}
		b.wait()
		for i := range batch {
			child, _, _ := n.child(first + i)
			b.combine(out, mine, inboxes.at(i), child < t.me)
			mine = out
		}
	}
}

func (b *builder) allreduce(t *team, dst, src Span) {
	switch {
	case b.share(t, Allreduce, 0, dst, src):
	case b.shares(t):
		b.allreduceAsBoard(t, dst, src)
	case !b.allInBlocks(t, src.Length):
		b.allreduceShort(t, dst, src)
	case b.inPairs(t, src.Length):
		all := cut(dst, t.size, b.elem)
		b.reduceScatterInPairs(t, all.at(t.me), cut(src, t.size, b.elem))
		b.allgather(t, all, all.at(t.me))
	default:
		b.reduceByHalving(t, everyone, dst, src)
	}
}

// allreduceShort is recursive doubling, if need be among the heads of cells: stars where they pay, and then the
// narrowest binomial trees that leave a power of two of heads. Those keep every message at a distance of 2^k.
func (b *builder) allreduceShort(t *team, dst, src Span) {
	width := b.starWidth(t, src.Length)
	if width == 1 && b.inMesh(t) {
		b.reduceInMesh(t, dst, func(int) Span { return src })
		return
	}
	cell, heads := t.split(width)
	if cell.size > 1 {
		b.reduceInTree(&cell, 0, true, dst, src)
		src = dst
	}
	if cell.me == 0 {
		b.allreduceBinomial(&heads, dst, src)
	}
	b.broadcastInTree(&cell, true, dst)
}

func (b *builder) allreduceBinomial(t *team, dst, src Span) {
	width := 1
	for !isPowerOfTwo(ceilDiv(t.size, width)) {
		width *= 2
	}
	cell, heads := t.split(width)
	if cell.size > 1 {
		b.reduceInTree(&cell, 0, false, dst, src)
		src = dst
	}
	if cell.me == 0 {
		a := newAccumulator(src, dst, doublings(heads.size))
		for d := 1; d < heads.size; d *= 2 {
			peer := heads.rank(heads.me ^ d)
			b.send(peer, a.value)
			b.accumulate(&a, peer, heads.me&d != 0)
		}
		b.copy(dst, a.value)
	}
	b.broadcastInTree(&cell, false, dst)
}

// reduceScatter leaves each member the reduction of its block of src, in dst.
func (b *builder) reduceScatter(t *team, dst Span, src blocks) {
	block := src.whole.Length / t.size
	switch {
	case b.share(t, ReduceScatter, 0, dst, src.whole):
	case t.size > 2 && (b.shares(t) || !b.sendsDirect(t, 2*block)): // the trees move each block up, and then down
		sum := src
		sum.whole = Span{nowhere, 0, src.whole.Length}
		if t.me == 0 {
			sum.whole = b.place(sum.whole)
		}
		b.reduce(t, 0, sum.whole, src.whole)
		b.scatter(t, 0, false, dst, sum)
	case t.size > 2 && t.isSmall() && !t.isLongBlock(block):
		b.reduceInMesh(t, dst, src.at)
	default:
		b.reduceScatterInPairs(t, dst, src)
	}
}

// reduceInMesh takes one round, in a small team of several: each member gets everyone's operand for it.
func (b *builder) reduceInMesh(t *team, dst Span, operandFor func(member int) Span) {
	operands := perMember(b.allocate(t.size*dst.Length), dst.Length)
	for d := 1; d < t.size; d++ {
		b.send(t.rank(t.me+d), operandFor(t.wrap(t.me+d)))
		b.receive(t.rank(t.me-d), operands.at(t.wrap(t.me-d)))
	}
	b.wait()
	var sum Span
	for i := range t.size {
		operand, out := operands.at(i), dst
		if i == t.me {
			operand = operandFor(i)
		} else if i < t.me {
			out = operand // dst may still hold this member's operand
		}
		if i == 0 {
			sum = operand
			continue
		}
		b.combine(out, sum, operand, false)
		sum = out
	}
}

// reduceScatterInPairs sends each block straight to its owner. Operands arrive from ever lower members round the
// ring, so those from above the owner build up apart from the rest, and join them last.
func (b *builder) reduceScatterInPairs(t *team, dst Span, src blocks) {
	mine, upper := src.at(t.me), dst
	last := t.size - 1
	for d := 1; d < t.size; d++ {
		b.send(t.rank(t.me+d), src.at(t.wrap(t.me+d)))
		from := t.wrap(t.me - d)
		switch {
		case from < t.me || t.me == last-1:
			b.merge(dst, mine, t.rank(from), from < t.me)
			mine = dst
		case from == last:
			if mine == dst {
				upper = b.allocate(dst.Length)
			}
			b.receive(t.rank(from), upper)
			b.wait()
		default:
			b.merge(upper, upper, t.rank(from), true)
		}
	}
	if t.me < last-1 {
		b.combine(dst, mine, upper, false)
	} else {
		b.copy(dst, mine)
	}
}

func (b *builder) scan(t *team, dst, src Span) {
	segments := max(ceilDiv(src.Length, max(segmentLength, b.elem)), 1)
	if b.inPipeline(t, segments) {
		b.scanInPipeline(t, cut(dst, segments, b.elem), cut(src, segments, b.elem), segments)
		return
	}
	a := newAccumulator(src, dst, doublings(t.me+1))
	for d := 1; d < t.size; d *= 2 {
		sends := t.me+d < t.size
		if sends {
			b.send(t.rank(t.me+d), a.value)
		}
		switch {
		case t.me < d:
		case sends || a.rounds > 1:
			b.accumulate(&a, t.rank(t.me-d), true)
		default:
			b.merge(dst, a.value, t.rank(t.me-d), true)
			a.value = dst
		}
	}
	b.copy(dst, a.value)
	b.wait()
}

// scanInPipeline passes each segment up the chain of members while the next one arrives.
func (b *builder) scanInPipeline(t *team, dst, src blocks, segments int) {
	for i := range segments {
		value := src.at(i)
		if t.me > 0 {
			b.merge(dst.at(i), value, t.rank(t.me-1), true)
			value = dst.at(i)
		}
		if t.me+1 < t.size {
			b.send(t.rank(t.me+1), value)
		}
		b.copy(dst.at(i), value)
		b.throttle()
	}
	b.wait()
}

// exscan shifts the operands up by one member, and scans among those that got one.
func (b *builder) exscan(t *team, dst, src Span) {
	shifted := dst
	if t.me+1 < t.size {
		if b.send(t.rank(t.me+1), src); src == dst && t.me > 0 {
			shifted = b.allocate(dst.Length)
		}
	}
	if t.me > 0 {
		b.receive(t.rank(t.me-1), shifted)
		b.wait()
		rest := *t
		rest.first, rest.size, rest.me = 1, t.size-1, t.me-1
		b.scan(&rest, dst, shifted)
	}
	b.wait()
}
