package grid

import (
	"slices"

	"github.com/yonder-hpc/yonder"
)

// A run is a stretch of one dimension that a block needs from one owner. Places are among the blocks along that dimension,
// and positions are local, counting the ghosts.
type run struct {
	owner, user int // places
	from, to    int // positions at the owner and at the user
	count       int
	ghost       bool // it is outside the user's block
}

// runs cuts the block at a place, with its ghosts, by owner.
func (l *layout) runs(d, place int, yield func(run)) {
	x := &l.axes[d]
	lo, hi := x.start(place), x.start(place+1)
	if x.length == 0 {
		return
	}
	for zone, bounds := range [][2]int{{lo - l.ghosts, lo}, {lo, hi}, {hi, hi + l.ghosts}} {
		i, end := bounds[0], bounds[1]
		if !x.periodic {
			i, end = max(i, 0), min(end, x.length)
		}
		for i < end {
			wrapped := (i%x.length + x.length) % x.length
			owner := x.owner(wrapped)
			count := min(end-i, x.start(owner+1)-wrapped)
			yield(run{owner, place, wrapped - x.start(owner) + l.ghosts, i - lo + l.ghosts, count, zone != 1})
			i += count
		}
	}
}

// A box is some of a block's cells that are, or fill, the ghosts of one block.
type box struct {
	owner, user int // ranks
	from, to    int // where it begins at each, were both laid out as this rank is
	counts      index
}

// boxes yields those that a block uses, or else those that it owns. An owner and a user list theirs in one order.
func (l *layout) boxes(b *block, owned bool, yield func(*box)) {
	runs := make([][]run, len(l.axes))
	for d, x := range l.axes {
		for place := range x.blocks {
			if owned || place == b.place[d] {
				l.runs(d, place, func(r run) {
					if !owned || r.owner == b.place[d] {
						runs[d] = append(runs[d], r)
					}
				})
			}
		}
	}
	var extend func(d int, sofar box, ghost bool)
	extend = func(d int, sofar box, ghost bool) {
		if d == len(l.axes) {
			if ghost {
				yield(&sofar)
			}
			return
		}
		for _, r := range runs[d] {
			if ghost && r.ghost && l.facesOnly {
				continue
			}
			next, blocks := sofar, l.axes[d].blocks
			next.owner, next.user = next.owner*blocks+r.owner, next.user*blocks+r.user
			next.from, next.to, next.counts[d] = next.from+r.from*b.strides[d], next.to+r.to*b.strides[d], r.count
			extend(d+1, next, ghost || r.ghost)
		}
	}
	extend(0, box{}, false)
}

// A move is a strided transfer between an index of a parcel and an index of this rank's block.
type move struct {
	remote, local int
	dims          []yonder.Dim
}

// newMove returns the number of cells too.
func newMove(remote, local int, counts, strides []int) (m move, cells int) {
	m, cells = move{remote: remote, local: local}, 1
	for d := len(counts) - 1; d >= 0; d-- {
		dim := yonder.Dim{Count: counts[d], Local: strides[d], Remote: cells}
		if cells *= dim.Count; dim.Count > 1 {
			m.dims = append(m.dims, dim)
		}
	}
	return m, cells
}

// slabRows is about how many separate runs of cells a slab has.
const slabRows = 1024

// appendSlabs cuts a move along its outermost dimension, if its cells are scattered.
func (m move) appendSlabs(moves []move) []move {
	if len(m.dims) == 0 {
		return append(moves, m)
	}
	outer, rows := m.dims[len(m.dims)-1], 1
	for _, d := range m.dims[:len(m.dims)-1] {
		if d.Local != 1 {
			rows *= d.Count
		}
	}
	step := max(slabRows/rows, 1)
	if outer.Local == 1 {
		step = outer.Count
	}
	for i := 0; i < outer.Count; i += step {
		slab := move{m.remote + i*outer.Remote, m.local + i*outer.Local, slices.Clone(m.dims)}
		slab.dims[len(m.dims)-1].Count = min(step, outer.Count-i)
		moves = append(moves, slab)
	}
	return moves
}
