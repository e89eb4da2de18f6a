package kernel

import (
	"math"
	"math/bits"
)

// Dim repeats everything inside it Count times. Dst and Src are the bytes from the start of one repeat to the next.
type Dim struct{ Count, Dst, Src int }

// Shape is Block contiguous bytes, repeated by each of Dims, innermost first. Its packed stream is its blocks in
// that order with no gaps. The methods that move data panic on a shape that Measure refuses.
type Shape struct {
	Block int
	Dims  []Dim
}

// Measure returns the length of the packed stream and how far the shape reaches into each side. It refuses anything
// negative or overflowing. An empty shape measures zero whatever its strides.
func (s Shape) Measure() (bytes, dstSpan, srcSpan int, ok bool) {
	bytes, dstSpan, srcSpan = s.Block, s.Block, s.Block
	signs, empty := s.Block, s.Block == 0
	var overflow uint64
	for _, d := range s.Dims {
		signs |= d.Count | d.Dst | d.Src
		empty = empty || d.Count == 0
		bytes, overflow = mulAdd(d.Count, bytes, 0, overflow)
		dstSpan, overflow = mulAdd(d.Count-1, d.Dst, dstSpan, overflow)
		srcSpan, overflow = mulAdd(d.Count-1, d.Src, srcSpan, overflow)
	}
	if signs < 0 || empty || overflow != 0 {
		return 0, 0, 0, signs >= 0 && empty
	}
	return bytes, dstSpan, srcSpan, true
}

// mulAdd returns a*b+c, and sets bits in overflow if that does not fit an int.
func mulAdd(a, b, c int, overflow uint64) (int, uint64) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	sum := low + uint64(c)
	return int(sum), overflow | high | (low|sum)&^math.MaxInt
}

// Simplify returns a shape with as few Dims as it can that moves the same bytes in the same order. It overwrites
// s.Dims. Measure must have accepted s.
func (s Shape) Simplify() Shape {
	n := 0
	for _, d := range s.Dims {
		switch {
		case d.Count == 0 || s.Block == 0:
			return Shape{Dims: s.Dims[:0]}
		case d.Count == 1:
		case n == 0 && d.Dst == s.Block && d.Src == s.Block:
			s.Block *= d.Count
		case n > 0 && d.continues(s.Dims[n-1]):
			s.Dims[n-1].Count *= d.Count
		default:
			s.Dims[n] = d
			n++
		}
	}
	return Shape{s.Block, s.Dims[:n]}
}

func (d Dim) continues(inner Dim) bool {
	return d.Dst == inner.Count*inner.Dst && d.Src == inner.Count*inner.Src
}

// Copy copies the blocks in order, so the last one wins where destinations overlap.
func (s Shape) Copy(dst, src []byte) {
	w := walk{dst: dst, src: src, block: s.Block}
	w.run(s.Dims, 0)
}

// Pack fills packed with the packed stream from byte from on, reading src by the Src strides. The range may begin
// and end inside a block.
func (s Shape) Pack(packed, src []byte, from int) {
	w := walk{dst: packed, src: src, block: s.Block, packed: dstPacked}
	w.run(s.Dims, from)
}

// Unpack writes packed, which is the packed stream from byte from on, to dst by the Dst strides.
func (s Shape) Unpack(dst, packed []byte, from int) {
	w := walk{dst: dst, src: packed, block: s.Block, packed: srcPacked}
	w.run(s.Dims, from)
}

// Accumulate accumulates the blocks in order. Block must be whole elements.
func (s Shape) Accumulate(t Type, dst, src []byte, scale Scalar) {
	t.mustDivide(s.Block)
	w := walk{dst: dst, src: src, block: s.Block, elem: t, scale: &scale}
	w.run(s.Dims, 0)
}

// Atomic reports whether Accumulate to dst adds every element atomically, so that callers need no lock.
func (s Shape) Atomic(t Type, dst []byte) bool {
	if !t.Atomic() {
		return false
	}
	strides := 0
	for _, d := range s.Dims {
		strides |= d.Dst
	}
	return strides&(t.Size()-1) == 0 && baseOf(dst).untilAligned(t.Size()) == 0
}

// AccumulatePacked is to Accumulate as Unpack is to Copy. The range must begin and end between elements.
func (s Shape) AccumulatePacked(t Type, dst, packed []byte, from int, scale Scalar) {
	t.mustDivide(s.Block | from | len(packed))
	w := walk{dst: dst, src: packed, block: s.Block, packed: srcPacked, elem: t, scale: &scale}
	w.run(s.Dims, from)
}
