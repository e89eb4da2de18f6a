package schedule

import "math/bits"

// A tree is one member's place in a star or a binomial tree. The tree grows both ways from its root, so that every
// subtree is a range of members: that keeps reductions in order and gathered blocks together, whatever the root.
type tree struct {
	star       bool
	me, parent int // parent is -1 at the root
	lo, hi     int // the subtree
}

func newTree(t *team, root int, star bool) tree {
	n := tree{star: star, me: t.me, parent: root, lo: t.me, hi: t.me + 1}
	distance := t.me - root
	width := distance & -distance
	switch {
	case distance == 0:
		n.parent, n.lo, n.hi = -1, 0, t.size
	case star:
	case distance > 0:
		n.parent, n.hi = t.me-width, min(t.me+width, t.size)
	default:
		n.parent, n.lo = t.me+width, max(t.me-width+1, 0)
	}
	return n
}

func (n *tree) isRoot() bool { return n.parent < 0 }

func (n *tree) children() int { return n.heads(n.hi-n.me-1) + n.heads(n.me-n.lo) }

// heads is the number of children among so many descendants on one side.
func (n *tree) heads(descendants int) int {
	if n.star {
		return descendants
	}
	return bits.Len(uint(descendants))
}

// child returns child i and its subtree. The higher children come first, and on each side the nearer.
func (n *tree) child(i int) (member, lo, hi int) {
	higher := n.heads(n.hi - n.me - 1)
	below := i >= higher
	if below {
		i -= higher
	}
	distance, width := i+1, 1
	if !n.star {
		distance, width = 1<<i, 1<<i
	}
	if below {
		member = n.me - distance
		return member, max(member-width+1, n.lo), member + 1
	}
	member = n.me + distance
	return member, member, min(member+width, n.hi)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func isPowerOfTwo(n int) bool { return n&(n-1) == 0 }

// doublings is log2 n, rounded up.
func doublings(n int) int { return bits.Len(uint(n - 1)) }
