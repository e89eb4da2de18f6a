package kernel

type packing uint8

const (
	dstPacked packing = iota + 1
	srcPacked
)

// walk cuts a shape, or a range of its packed stream, into rows for the copy and accumulate loops.
type walk struct {
	dst, src []byte
	block    int
	packed   packing // the side, if any, that holds a range of the packed stream
	elem     Type    // zero for a copy
	scale    *Scalar
}

// run checks every bound once, so that the loops below it need not.
func (w *walk) run(dims []Dim, from int) {
	bytes, dstSpan, srcSpan, ok := Shape{w.block, dims}.Measure()
	if !ok {
		panic("kernel: negative or overflowing shape")
	}
	n, dst, src := bytes, 0, 0
	switch w.packed {
	case dstPacked:
		n, dstSpan, dst = len(w.dst), 0, -from
	case srcPacked:
		n, srcSpan, src = len(w.src), 0, -from
	}
	switch {
	case from < 0 || n > bytes-from:
		panic("kernel: range outside the packed stream")
	case len(w.dst) < dstSpan || len(w.src) < srcSpan:
		panic(tooShort)
	case n == 0:
	case w.packed == 0 && len(dims) == 1:
		w.row(0, 0, w.block, dims[0])
	case n == bytes && len(dims) > 0:
		inner, outer, _ := w.peel(dims)
		w.whole(inner, outer, 0, 0)
	default:
		w.part(dims, dst, src, from, from+n)
	}
}

// peel splits off the outermost dimension, and returns the packed size of one of its repeats.
func (w *walk) peel(dims []Dim) (inner []Dim, outer Dim, size int) {
	inner, outer, size = dims[:len(dims)-1], dims[len(dims)-1], w.block
	for _, d := range inner {
		size *= d.Count
	}
	switch w.packed {
	case dstPacked:
		outer.Dst = size
	case srcPacked:
		outer.Src = size
	}
	return inner, outer, size
}

// whole moves outer.Count repeats of dims, the first of which is at offsets dst and src.
func (w *walk) whole(dims []Dim, outer Dim, dst, src int) {
	if len(dims) == 0 {
		w.row(dst, src, w.block, outer)
		return
	}
	inner, next, _ := w.peel(dims)
	for i := range outer.Count {
		w.whole(inner, next, dst+i*outer.Dst, src+i*outer.Src)
	}
}

// part moves bytes [from, to) of the packed stream of dims, whose byte 0 belongs at offsets dst and src.
func (w *walk) part(dims []Dim, dst, src, from, to int) {
	if len(dims) == 0 {
		w.row(dst+from, src+from, to-from, Dim{Count: 1})
		return
	}
	inner, outer, size := w.peel(dims)
	for from < to { // at most a partial repeat, some whole ones and another partial one
		i, skip := from/size, from%size
		d, s := dst+i*outer.Dst, src+i*outer.Src
		if count := (to - from) / size; skip == 0 && count > 0 {
			w.whole(inner, Dim{count, outer.Dst, outer.Src}, d, s)
			from += count * size
		} else {
			n := min(size-skip, to-from)
			w.part(inner, d, s, skip, skip+n)
			from += n
		}
	}
}

func (w *walk) row(dstOffset, srcOffset, block int, row Dim) {
	dst, src := baseOf(w.dst).plus(dstOffset), baseOf(w.src).plus(srcOffset)
	if w.elem == 0 {
		copyRow(dst, src, block, row)
	} else {
		accumulateRow(w.elem, dst, src, block, row, w.scale)
	}
}
