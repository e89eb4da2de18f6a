package schedule

// barrier meets in stars, and disseminates among their centres.
func (b *builder) barrier(t *team) {
	if b.share(t, Barrier, 0, empty, empty) {
		return
	}
	cell, heads := t.split(b.starWidth(t, 0))
	b.reduceInTree(&cell, 0, true, empty, empty)
	if cell.me == 0 {
		for d := 1; d < heads.size; d *= 2 {
			b.send(heads.rank(heads.me+d), empty)
			b.receive(heads.rank(heads.me-d), empty)
			b.wait()
		}
	}
	b.broadcastInTree(&cell, true, empty)
}

func (b *builder) broadcast(t *team, root int, data Span) {
	if b.share(t, Broadcast, root, data, data) {
		return
	}
	turned := t.from(root)
	if !b.inBlocks(t, data.Length) {
		b.broadcastInTree(&turned, b.inStar(t, data.Length), data)
		return
	}
	k := cut(data, t.size, b.elem)
	b.scatter(&turned, 0, false, k.at(turned.me), k)
	b.allgatherBruck(&turned, k, k.at(turned.me), true)
}

// broadcastInTree is from member 0. The largest subtree is served first, since it has furthest to go.
func (b *builder) broadcastInTree(t *team, star bool, data Span) {
	n := newTree(t, 0, star)
	if !n.isRoot() {
		b.receive(t.rank(n.parent), data)
		b.wait()
	}
	for i := n.children() - 1; i >= 0; i-- {
		child, _, _ := n.child(i)
		b.send(t.rank(child), data)
		b.throttle()
	}
	b.wait()
}

// scatter hands each member its block of all, which may be nowhere except at root.
func (b *builder) scatter(t *team, root int, star bool, own Span, all blocks) {
	n := newTree(t, root, star)
	if !n.isRoot() {
		if n.children() == 0 {
			b.receive(t.rank(n.parent), own)
			b.wait()
			return
		}
		b.hold(&all, n.lo, n.hi)
		b.receive(t.rank(n.parent), all.span(n.lo, n.hi))
		b.wait()
	}
	for i := n.children() - 1; i >= 0; i-- {
		b.throttle()
		child, lo, hi := n.child(i)
		b.send(t.rank(child), all.span(lo, hi))
	}
	b.copy(own, all.at(t.me))
	b.wait()
}

// gather is the reverse of scatter.
func (b *builder) gather(t *team, root int, star bool, all blocks, own Span) {
	n := newTree(t, root, star)
	if n.isRoot() || n.children() > 0 {
		b.hold(&all, n.lo, n.hi)
		for i := range n.children() {
			b.throttle()
			child, lo, hi := n.child(i)
			b.receive(t.rank(child), all.span(lo, hi))
		}
		b.copy(all.at(t.me), own)
		b.wait()
		own = all.span(n.lo, n.hi)
	}
	if !n.isRoot() {
		b.send(t.rank(n.parent), own)
		b.wait()
	}
}
