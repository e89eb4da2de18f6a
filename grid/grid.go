// Package grid has N-dimensional arrays that lie in blocks over a group and are addressed by global indexes, with ghost
// cells for stencils and NumPy's files for storage.
//
// Order is row-major. A patch runs from lo up to, but not including, hi. Errors wrap those of package yonder, and its
// rules hold: collectives are called in one order with the others of the group. Get, Put and Accumulate may be called
// by any number of goroutines at once, but Free must not race with an update of the ghosts.
package grid

import (
	"context"
	"fmt"
	"hash/fnv"
	"math"
	"math/bits"
	"slices"

	"github.com/yonder-hpc/yonder"
)

const maxDims = 8

// An Array has one block on each member of a group, in row-major order of ranks.
type Array[T any] struct {
	layout
	group *yonder.Group
	cells *yonder.Array[T]
	mine  block
	shown []int // the strides that Local returns, which the caller could change
	halo  *halo[T]
}

// An Option changes how an array is laid out. All members must give the same ones.
type Option struct {
	apply func(*options)
}

type options struct {
	blocks, periodic []int
	ghosts           int
	facesOnly        bool
}

// WithBlocks sets the number of blocks along each dimension, or leaves it to be chosen where that is 0. Their product is
// the size of the group. The choice leaves the fewest blocks empty, and then the least surface between them.
func WithBlocks(counts ...int) Option {
	counts = append([]int{}, counts...)
	return Option{func(o *options) { o.blocks = counts }}
}

// WithGhosts surrounds each block with so many layers of cells, corners included, which UpdateGhosts fills from the blocks
// that own them. They may be wider than a block.
func WithGhosts(width int) Option { return Option{func(o *options) { o.ghosts = width }} }

// WithoutCorners has UpdateGhosts fill only the faces, which is all that a star-shaped stencil reads.
func WithoutCorners() Option { return Option{func(o *options) { o.facesOnly = true }} }

// WithPeriodic wraps the ghosts around along these dimensions. Beyond the ends of any other, they are the program's own,
// for its boundary values.
func WithPeriodic(dims ...int) Option {
	dims = slices.Clone(dims)
	return Option{func(o *options) { o.periodic = append(o.periodic, dims...) }}
}

// New is collective, and makes a zeroed array. Any shape of 1 to 8 dimensions goes on any number of ranks; a block may
// be empty.
func New[T any](ctx context.Context, g *yonder.Group, shape []int, opts ...Option) (*Array[T], error) {
	a, err := build[T](ctx, g, shape, opts)
	if err != nil {
		return nil, fmt.Errorf("new grid: %w", err)
	}
	return a, nil
}

func build[T any](ctx context.Context, g *yonder.Group, shape []int, opts []Option) (*Array[T], error) {
	var o options
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&o)
		}
	}
	l, err := newLayout(shape, g.Size(), &o)
	if err = agree(ctx, g, err); err == nil {
		err = alike(ctx, g, "shapes or options", l)
	}
	if err != nil {
		return nil, err
	}
	a := &Array[T]{layout: l, group: g, mine: l.block(g.Rank())}
	a.shown = slices.Clone(a.mine.strides[:len(shape)])
	if a.cells, err = yonder.Alloc[T](ctx, g, a.mine.cells); err == nil && l.ghosts > 0 {
		err = a.connect(ctx)
	}
	if err != nil {
		a.Free()
		return nil, err
	}
	return a, nil
}

// alike is collective, and fails unless every member's value prints the same.
func alike(ctx context.Context, g *yonder.Group, what string, value any) error {
	h := fnv.New64a()
	fmt.Fprint(h, value)
	extremes := []uint64{h.Sum64(), ^h.Sum64()}
	if err := yonder.Allreduce(ctx, g, extremes, extremes, yonder.Max); err != nil || extremes[0] == ^extremes[1] {
		return err
	}
	parts, err := yonder.Allgatherv(ctx, g, fmt.Append(nil, value))
	if err != nil {
		return err
	}
	other := slices.IndexFunc(parts, func(p []byte) bool { return !slices.Equal(p, parts[0]) })
	return failure(yonder.ErrMismatch, "members have different %s: rank 0 has %s; rank %d has %s", what, parts[0], other, parts[other])
}

// Shape returns the length of each dimension.
func (a *Array[T]) Shape() []int {
	shape := make([]int, len(a.axes))
	for d := range shape {
		shape[d] = a.axes[d].length
	}
	return shape
}

// Block returns the patch that a rank owns, or nil if the group has no such rank.
func (a *Array[T]) Block(rank int) (lo, hi []int) {
	if rank < 0 || rank >= a.group.Size() {
		return nil, nil
	}
	b, n := a.block(rank), len(a.axes)
	return slices.Clone(b.lo[:n]), slices.Clone(b.hi[:n])
}

// Owner returns the rank whose block holds an element, or -1 if the array has no such element.
func (a *Array[T]) Owner(index ...int) int {
	if len(index) != len(a.axes) {
		return -1
	}
	rank := 0
	for d, i := range index {
		x := &a.axes[d]
		if i < 0 || i >= x.length {
			return -1
		}
		rank = rank*x.blocks + x.owner(i)
	}
	return rank
}

// Local is this rank's block with its ghosts, or nil after Free. Global index i is at
//
//	data[Σ (i[d] - lo[d] + ghosts) * strides[d]]
//
// Arrays of one shape and the same options on one group are laid out alike. An empty block has its ghosts too.
func (a *Array[T]) Local() (data []T, strides []int) { return a.cells.Local(), a.shown }

// Sync is collective, and makes every member's earlier puts, accumulates and writes to Local visible to all.
func (a *Array[T]) Sync(ctx context.Context) error { return a.cells.Sync(ctx) }

// Free ends this rank's use of the array, and waits for no other rank. Free on a nil array does nothing.
func (a *Array[T]) Free() {
	if a != nil {
		a.halo.free()
		a.cells.Free()
	}
}

// volume returns the product of some lengths, or math.MaxInt if that overflows.
func volume(lengths []int) int {
	if slices.Contains(lengths, 0) {
		return 0
	}
	product := 1
	for _, n := range lengths {
		high, low := bits.Mul64(uint64(product), uint64(n))
		if product = int(low); high != 0 || product < 0 {
			return math.MaxInt
		}
	}
	return product
}
