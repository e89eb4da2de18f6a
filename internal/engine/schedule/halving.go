package schedule

// everyone is the root of an allreduce.
const everyone = -1

// A cube is the largest power of two of a team's members. The first 2*pairs members have one corner between two.
type cube struct {
	size, pairs, root int
}

func (c cube) corner(member int) int { return max(member/2, member-c.pairs) }

// member is the one that acts for a corner.
func (c cube) member(corner int) int {
	switch {
	case corner >= c.pairs:
		return corner + c.pairs
	case c.root == 2*corner+1:
		return c.root
	}
	return 2 * corner
}

// reduceByHalving reduces by recursive halving, and collects the blocks by retracing its steps. The nearest
// partner comes first, so that each round joins two adjacent ranges of ranks.
func (b *builder) reduceByHalving(t *team, root int, dst, src Span) {
	c := cube{size: 1 << (doublings(t.size+1) - 1), root: root}
	c.pairs = t.size - c.size
	me := c.corner(t.me)
	if c.member(me) != t.me {
		b.send(t.rank(t.me^1), src)
		b.wait()
		if root == everyone {
			b.receive(t.rank(t.me^1), dst)
			b.wait()
		}
		return
	}
	if me < c.pairs {
		dst = b.place(dst)
		b.merge(dst, src, t.rank(t.me^1), t.me&1 != 0)
		src = dst
	}

	in, out := cut(src, c.size, b.elem), cut(dst, c.size, b.elem)
	kept, width := 0, c.size
	for d := 1; d < c.size; d *= 2 {
		width /= 2
		if me&d != 0 {
			kept += width
		}
		peer, given := t.rank(c.member(me^d)), kept^width
		b.hold(&out, kept, kept+width)
		b.send(peer, in.span(given, given+width))
		b.merge(out.span(kept, kept+width), in.span(kept, kept+width), peer, me&d != 0)
		in = out
	}

	for d := c.size / 2; d > 0; d /= 2 {
		peer, given := t.rank(c.member(me^d)), kept^width
		leaves := root != everyone && (me^c.corner(root))&d != 0
		if leaves || root == everyone {
			b.send(peer, out.span(kept, kept+width))
		}
		if leaves {
			b.wait()
			return
		}
		b.receive(peer, out.span(given, given+width))
		b.wait()
		kept, width = kept&^width, 2*width
	}
	if root == everyone && me < c.pairs {
		b.send(t.rank(t.me^1), dst)
		b.wait()
	}
}
