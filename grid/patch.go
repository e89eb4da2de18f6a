package grid

import (
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder"
)

// Get fills dst with a patch, which may be empty or span any blocks. dst is dense, and exactly as long as the patch.
func (a *Array[T]) Get(ctx context.Context, lo, hi []int, dst []T) error {
	p := patch{layout: &a.layout, lo: lo, hi: hi}
	if err := p.begin("get", len(dst)); err != nil || len(dst) == 0 {
		return a.refusal(ctx, "get patch", err)
	}
	if p.single {
		return a.cells.GetStrided(ctx, p.rank, p.at, dst, p.dims[:len(lo)]...)
	}
	return p.inBatches(ctx, "get", func(rank, at, offset int, dims [maxDims]yonder.Dim) yonder.Request {
		return a.cells.StartGetStrided(rank, at, dst[offset:], dims[:len(lo)]...)
	})
}

// Put copies src to a patch, as Get copies from one. It is visible after Sync, and in ghosts after an update that follows.
func (a *Array[T]) Put(ctx context.Context, lo, hi []int, src []T) error {
	p := patch{layout: &a.layout, lo: lo, hi: hi}
	if err := p.begin("put", len(src)); err != nil || len(src) == 0 {
		return a.refusal(ctx, "put patch", err)
	}
	return a.put(ctx, &p, src)
}

func (a *Array[T]) put(ctx context.Context, p *patch, src []T) error {
	if p.single {
		return a.cells.PutStrided(ctx, p.rank, p.at, src, p.dims[:len(a.axes)]...)
	}
	return p.inBatches(ctx, "put", func(rank, at, offset int, dims [maxDims]yonder.Dim) yonder.Request {
		return a.cells.StartPutStrided(rank, at, src[offset:], dims[:len(a.axes)]...)
	})
}

// Accumulate adds scale times src to a patch, atomically per element against other accumulates. It is otherwise as Put.
func Accumulate[T yonder.Number](ctx context.Context, a *Array[T], lo, hi []int, scale T, src []T) error {
	p := patch{layout: &a.layout, lo: lo, hi: hi}
	if err := p.begin("accumulate", len(src)); err != nil || len(src) == 0 {
		return a.refusal(ctx, "accumulate patch", err)
	}
	for more := true; more; more = p.next() {
		if err := yonder.AccumulateStrided(ctx, a.cells, p.rank, p.at, scale, src[p.offset:], p.dims[:len(lo)]...); err != nil {
			return err
		}
	}
	return nil
}

// refusal is err, or for a call with nothing to do what any other would get from a freed array or an ended context.
func (a *Array[T]) refusal(ctx context.Context, verb string, err error) error {
	if err == nil {
		if err = a.cells.Get(ctx, a.group.Rank(), 0, nil); err != nil {
			err = fmt.Errorf("%s: %w", verb, err)
		}
	}
	return err
}

// A patch is a walk over the blocks that a range of indexes meets.
type patch struct {
	*layout
	lo, hi []int
	place  index // of the current block
	single bool  // it is the only one

	// The current block's share: its owner, where it begins there and in the buffer, and its strides, innermost first.
	rank, at, offset int
	dims             [maxDims]yonder.Dim
}

// begin checks a patch with a dense buffer of n elements and, unless it is empty, goes to its first block.
func (p *patch) begin(verb string, n int) error {
	l, axes, lo, hi := p.layout, p.axes, p.lo, p.hi
	if len(lo) != len(axes) || len(hi) != len(axes) {
		return l.badPatch(verb, lo, hi, n)
	}
	cells := 1
	for k := range axes {
		d := len(axes) - 1 - k
		if lo[d] < 0 || hi[d] < lo[d] || hi[d] > axes[d].length {
			return l.badPatch(verb, lo, hi, n)
		}
		p.dims[k].Local, cells = cells, cells*(hi[d]-lo[d])
	}
	if cells != n {
		return l.badPatch(verb, lo, hi, n)
	}
	if n > 0 {
		for d := range axes {
			p.place[d] = axes[d].owner(lo[d])
		}
		p.enter()
	}
	return nil
}

func (l *layout) badPatch(verb string, lo, hi []int, n int) error {
	// Copies, or every caller's indexes would have to be on the heap.
	what := fmt.Sprintf("%s patch %v to %v", verb, append([]int{}, lo...), append([]int{}, hi...))
	if len(lo) != len(l.axes) || len(hi) != len(l.axes) {
		return invalid("%s: the array has %d dimensions", what, len(l.axes))
	}
	cells := 1
	for d, x := range l.axes {
		switch {
		case min(lo[d], hi[d]) < 0 || max(lo[d], hi[d]) > x.length:
			return failure(yonder.ErrBounds, "%s: dimension %d has only %d elements", what, d, x.length)
		case hi[d] < lo[d]:
			return invalid("%s: it ends before it begins in dimension %d", what, d)
		}
		cells *= hi[d] - lo[d]
	}
	return invalid("%s: it has %d elements, and the buffer %d", what, cells, n)
}

// enter works out the current block's share.
func (p *patch) enter() {
	axes, ghosts := p.axes, p.ghosts
	from, to, places, dims := p.lo[:len(axes)], p.hi[:len(axes)], p.place[:len(axes)], p.dims[:len(axes)]
	rank, at, offset, ranks, stride, cut := 0, 0, 0, 1, 1, 0
	for d := len(axes) - 1; d >= 0; d-- {
		x, dim, place := &axes[d], &dims[len(axes)-1-d], places[d]
		first, end := x.start(place), x.start(place+1)
		lo, hi := max(from[d], first), min(to[d], end)
		dim.Count, dim.Remote, cut = hi-lo, stride, cut|(to[d]-hi)
		rank, at, offset = rank+place*ranks, at+(lo-first+ghosts)*stride, offset+(lo-from[d])*dim.Local
		ranks, stride = ranks*x.blocks, stride*(end-first+2*ghosts)
	}
	p.rank, p.at, p.offset, p.single = rank, at, offset, cut|offset == 0
}

// next goes to the next block, and reports false if there is none.
func (p *patch) next() bool {
	for d := len(p.axes) - 1; d >= 0; d-- {
		x := &p.axes[d]
		if x.start(p.place[d]+1) < p.hi[d] {
			p.place[d]++
			p.enter()
			return true
		}
		p.place[d] = x.owner(p.lo[d])
	}
	return false
}

// inBatches starts a transfer for each block, and has many under way at once.
func (p *patch) inBatches(ctx context.Context, verb string, start func(rank, at, offset int, dims [maxDims]yonder.Dim) yonder.Request) error {
	var batch [32]yonder.Request
	for more := true; more; {
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("%s patch: %w", verb, err)
		}
		n := 0
		for ; more && n < len(batch); n++ {
			batch[n] = start(p.rank, p.at, p.offset, p.dims)
			more = p.next()
		}
		if err := yonder.WaitAll(ctx, batch[:n]...); err != nil {
			return err
		}
	}
	return nil
}
