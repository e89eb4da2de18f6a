package schedule

// Members that share a machine's memory run their part of a collective on a board, in one step. But a group gets its
// board only once it has earned it, and may be denied one. So their reductions without a board keep to the bracketing
// that it uses, which is that of a binomial tree from member 0.

// A BoardUse says what a plan has to do with a board.
type BoardUse uint8

// All the members on a machine have the same use for a call.
const (
	NoBoard      BoardUse = iota
	WithoutBoard          // the plan would differ with Spec.Board
	OnBoard
)

const (
	// boardMembers bounds a board, on which some member reads every other's cell.
	boardMembers = 64
	// In a short allreduce or a barrier of more members than this, only one does.
	flatMembers = 16
	flatLength  = 1 << 10
	// A pair swaps this much faster by messages, which answer in the cache line that they came in.
	pairLength = 24
)

// ShareMemory says that the members on this member's machine can have a board, and reports whether that is of use.
func (l *Layout) ShareMemory() bool {
	members := l.world.size
	if p := l.machines; p != nil {
		mine := p.partOf[p.rank]
		members = p.starts[mine+1] - p.starts[mine]
	} else if !l.world.local {
		members = 1
	}
	if members < 2 || members > boardMembers {
		return false
	}
	l.world.shared = l.world.local
	for _, p := range []*partition{l.machines, l.runs} {
		if p != nil {
			p.sharers = members
		}
	}
	return true
}

func (b *builder) shares(t *team) bool { return t.shared && b.shareable }

// share adds the step for a collective of t, if t has a board.
func (b *builder) share(t *team, kind Kind, root int, dst, src Span) bool {
	if !b.shares(t) {
		return false
	}
	if b.use = WithoutBoard; !b.board {
		return false
	}
	b.use = OnBoard
	if kind == Reduce && t.me != root {
		dst = empty
	}
	if (kind == Barrier || kind == Allreduce) && t.size > flatMembers && src.Length <= flatLength {
		return b.share(t, Reduce, 0, dst, src) && b.share(t, Broadcast, 0, dst, dst)
	}
	b.steps = append(b.steps, Step{Action: Share, Kind: kind, Peer: root, Out: dst, Left: src})
	return true
}

func (b *builder) reduceAsBoard(t *team, root int, dst, src Span) {
	if t.me == 0 {
		dst = b.place(dst)
	}
	switch b.reduceInTree(t, 0, false, dst, src); {
	case root == 0:
	case t.me == 0:
		b.send(t.rank(root), dst)
	case t.me == root:
		b.receive(t.rank(0), dst)
	}
	b.wait()
}

func (b *builder) allreduceAsBoard(t *team, dst, src Span) {
	switch {
	case !isPowerOfTwo(t.size):
		b.reduceAsBoard(t, 0, dst, src)
		b.broadcast(t, 0, dst)
	case b.allInBlocks(t, src.Length):
		b.reduceByHalving(t, everyone, dst, src)
	default:
		b.allreduceBinomial(t, dst, src)
	}
}
