package grid

import (
	"fmt"
	"math"
	"slices"

	"github.com/yonder-hpc/yonder"
)

// An index has an entry for each dimension, and zeros after them.
type index [maxDims]int

// An axis is one dimension, cut into blocks whose lengths differ by one at most.
type axis struct {
	length, blocks int
	each, longer   int // the shorter length, and how many blocks at the front have one more
	periodic       bool
}

func (x *axis) start(block int) int { return block*x.each + min(block, x.longer) }

func (x *axis) owner(i int) int {
	switch front := x.longer * (x.each + 1); {
	case x.blocks == 1:
		return 0
	case i < front:
		return i / (x.each + 1)
	default:
		return x.longer + (i-front)/x.each
	}
}

// A layout says where every element lies. It is alike on all members.
type layout struct {
	axes      []axis
	ghosts    int
	facesOnly bool
}

func (l layout) String() string {
	var shape, blocks, periodic []int
	for d, x := range l.axes {
		if shape, blocks = append(shape, x.length), append(blocks, x.blocks); x.periodic {
			periodic = append(periodic, d)
		}
	}
	return fmt.Sprintf("shape %v, blocks %v, ghosts %d, corners %t, periodic %v", shape, blocks, l.ghosts, !l.facesOnly, periodic)
}

func newLayout(shape []int, ranks int, o *options) (l layout, err error) {
	switch {
	case len(shape) < 1 || len(shape) > maxDims:
		return l, invalid("the shape has %d dimensions, and must have 1 to %d", len(shape), maxDims)
	case slices.Min(shape) < 0:
		return l, invalid("the shape %v has a negative length", shape)
	case o.ghosts < 0:
		return l, invalid("ghosts cannot be %d wide", o.ghosts)
	case o.blocks == nil:
		o.blocks = make([]int, len(shape))
	case len(o.blocks) != len(shape) || slices.Min(o.blocks) < 0:
		return l, invalid("the blocks %v need a count, or 0, for each of %d dimensions", o.blocks, len(shape))
	}
	counts := chooseBlocks(shape, o.blocks, ranks)
	if counts == nil {
		return l, invalid("the blocks %v cannot make one for each of %d ranks", o.blocks, ranks)
	}
	l = layout{ghosts: o.ghosts, facesOnly: o.facesOnly}
	for d, n := range shape {
		l.axes = append(l.axes, axis{length: n, blocks: counts[d], each: n / counts[d], longer: n % counts[d]})
	}
	for _, d := range o.periodic {
		if d < 0 || d >= len(shape) {
			return l, invalid("dimension %d cannot be periodic, as there are only 0 to %d", d, len(shape)-1)
		}
		l.axes[d].periodic = true
	}
	if max(slices.Max(shape), o.ghosts) > math.MaxInt/4 || volume(shape) == math.MaxInt || l.block(0).cells == math.MaxInt {
		return l, failure(yonder.ErrNoMemory, "no machine can hold the shape %v with ghosts of %d", shape, o.ghosts)
	}
	return l, nil
}

// chooseBlocks tries every way to make the product of the counts that are not given. Among equals it cuts the earlier
// dimensions, whose faces are contiguous. It returns nil if there is no way.
func chooseBlocks(shape, given []int, ranks int) (best []int) {
	var divisors []int
	for n := ranks; n > 0; n-- {
		if ranks%n == 0 {
			divisors = append(divisors, n)
		}
	}
	counts, mostUsed, leastSurface := make([]int, len(shape)), 0, 0.0
	// The surface is in units of the array's volume.
	var try func(d, left, used int, surface float64)
	try = func(d, left, used int, surface float64) {
		if d == len(shape) {
			if left == 1 && (best == nil || used > mostUsed || used == mostUsed && surface < leastSurface*(1-1e-9)) {
				best, mostUsed, leastSurface = slices.Clone(counts), used, surface
			}
			return
		}
		for _, n := range divisors {
			if left%n == 0 && (given[d] == 0 || given[d] == n) && (d < len(shape)-1 || n == left) {
				counts[d] = n
				length := max(shape[d], 1)
				try(d+1, left/n, used*min(n, length), surface+float64(min(n, length)-1)/float64(length))
			}
		}
	}
	try(0, ranks, 1, 0)
	return best
}

// A block is one rank's part.
type block struct {
	place   index // among the blocks
	lo, hi  index
	strides index
	cells   int // with the ghosts; math.MaxInt if that overflows
}

func (l *layout) block(rank int) (b block) {
	var extents index
	stride := 1
	for d := len(l.axes) - 1; d >= 0; d-- {
		x := &l.axes[d]
		b.place[d], rank = rank%x.blocks, rank/x.blocks
		b.lo[d], b.hi[d] = x.start(b.place[d]), x.start(b.place[d]+1)
		extents[d] = b.hi[d] - b.lo[d] + 2*l.ghosts
		b.strides[d], stride = stride, stride*extents[d]
	}
	b.cells = volume(extents[:len(l.axes)])
	return b
}
