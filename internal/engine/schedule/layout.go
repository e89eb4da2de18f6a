package schedule

import "slices"

// A Layout is one member's view of where its group runs. Build does not change it.
type Layout struct {
	world team
	// Each is nil unless it has several parts, not all of one member.
	machines *partition
	runs     *partition // of consecutive ranks on one machine, which a reduction may combine first
}

// NewLayout describes a group to the member with that rank. nodes[r] is equal for members on one machine.
func NewLayout(rank int, nodes []int) *Layout {
	l := &Layout{world: newTeam(nil, len(nodes), rank)}
	l.world.local = !slices.ContainsFunc(nodes, func(node int) bool { return node != nodes[0] })
	if l.world.local {
		return l
	}
	machineOf, runOf := make([]int, len(nodes)), make([]int, len(nodes))
	numbers := make(map[int]int)
	runs, machine := 0, 0
	for r, node := range nodes {
		if r == 0 || node != nodes[r-1] {
			runs++
			var seen bool
			if machine, seen = numbers[node]; !seen {
				machine = len(numbers)
				numbers[node] = machine
			}
		}
		machineOf[r], runOf[r] = machine, runs-1
	}
	l.machines = newPartition(rank, machineOf, len(numbers))
	l.runs = l.machines
	if runs != len(numbers) {
		l.runs = newPartition(rank, runOf, runs)
	}
	return l
}

// A partition divides a group into parts that each share a machine.
type partition struct {
	rank    int   // this member
	partOf  []int // by rank
	order   []int // the ranks, part by part
	starts  []int // where each part begins in order, and the last ends
	firsts  []int // each part's lowest rank
	sharers int   // the members on this machine, if they can have a board
	inOrder bool  // order[r] == r
}

func newPartition(rank int, partOf []int, parts int) *partition {
	if parts == len(partOf) {
		return nil
	}
	p := &partition{
		rank: rank, partOf: partOf, inOrder: slices.IsSorted(partOf),
		order: make([]int, len(partOf)), starts: make([]int, parts+1), firsts: make([]int, parts),
	}
	for _, part := range partOf {
		p.starts[part+1]++
	}
	for part := range parts {
		p.starts[part+1] += p.starts[part]
	}
	next := slices.Clone(p.starts)
	for r, part := range partOf {
		p.order[next[part]] = r
		next[part]++
	}
	for part := range parts {
		p.firsts[part] = p.order[p.starts[part]]
	}
	return p
}

// levels is a group seen as this member's part, and a leader from each part.
type levels struct {
	part, leaders team
	leader        int // in part
	root          int // in leaders
}

func (v *levels) leads() bool { return v.part.me == v.leader }

// levels has root lead its own part, and the lowest rank lead each other one.
func (p *partition) levels(root int) levels {
	mine := p.partOf[p.rank]
	members := p.order[p.starts[mine]:p.starts[mine+1]]
	me, _ := slices.BinarySearch(members, p.rank)
	v := levels{part: newTeam(members, len(members), me), leaders: newTeam(p.firsts, len(p.firsts), mine)}
	v.part.local, v.part.shared = true, len(members) == p.sharers
	v.root = p.partOf[root]
	v.leaders.replaced, v.leaders.replacement = v.root, root
	if v.root == mine {
		v.leader, _ = slices.BinarySearch(members, root)
	}
	return v
}

// A team is the members that run one algorithm together, numbered from 0.
type team struct {
	size, me int
	local    bool // on one machine
	shared   bool // it is all the members there, and they can have a board
	// Member i is at place first + stride*((i+turn) mod size) in ranks, or has that rank if ranks is nil.
	ranks                 []int
	first, stride, turn   int
	replaced, replacement int // a place, and the rank that takes it
}

func newTeam(ranks []int, size, me int) team {
	return team{size: size, me: me, ranks: ranks, stride: 1, replaced: -1}
}

// wrap takes i from [-size, 2*size) into [0, size).
func (t *team) wrap(i int) int {
	switch {
	case i < 0:
		return i + t.size
	case i >= t.size:
		return i - t.size
	}
	return i
}

// rank is the group rank of member i mod size.
func (t *team) rank(i int) int {
	place := t.first + t.stride*t.wrap(t.wrap(i)+t.turn)
	switch {
	case place == t.replaced:
		return t.replacement
	case t.ranks == nil:
		return place
	}
	return t.ranks[place]
}

// from renumbers the members round the ring so that root is 0. The result cannot be split.
func (t *team) from(root int) team {
	turned := *t
	turned.turn, turned.me = root, t.wrap(t.me-root)
	return turned
}

// split cuts the team into cells of width members, and returns this member's cell and the first member of each.
func (t *team) split(width int) (cell, heads team) {
	cell, heads = *t, *t
	start := t.me - t.me%width
	cell.first, cell.size, cell.me = t.first+t.stride*start, min(width, t.size-start), t.me-start
	heads.stride, heads.size, heads.me = t.stride*width, ceilDiv(t.size, width), t.me/width
	return cell, heads
}
