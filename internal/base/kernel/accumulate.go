package kernel

import "sync/atomic"

// Accumulate does dst[i] += scale*src[i] for each element of src. A scale of t.One() is exactly a plain add. If
// t.Atomic() and dst is aligned, each add is atomic. dst may be exactly src, and must not overlap it otherwise.
func Accumulate(t Type, dst, src []byte, scale Scalar) {
	t.mustDivide(len(src))
	switch {
	case len(dst) < len(src):
		panic(tooShort)
	case len(src) == 0:
	case len(src) == 8 && t == Float64: // The commonest short cases are spared two calls.
		sum := at[float64](baseOf(dst), 0)
		*sum = addScaled(*sum, *at[float64](baseOf(src), 0), valueOf[float64](&scale))
	case len(src) == 8 && (t == Int64 || t == Uint64) && baseOf(dst).untilAligned(8) == 0:
		atomic.AddUint64(at[uint64](baseOf(dst), 0), scale.Low**at[uint64](baseOf(src), 0))
	case len(src) >= vectorMin && t >= Float32 && hasVectors:
		accumulateBlock(t, baseOf(dst), baseOf(src), len(src), &scale)
	default:
		accumulatePortably(t, baseOf(dst), baseOf(src), len(src), Dim{Count: 1}, &scale)
	}
}

// accumulateRow accumulates a row of blocks in order.
func accumulateRow(t Type, dst, src base, block int, row Dim, scale *Scalar) {
	if block < vectorMin || t < Float32 || !hasVectors {
		accumulatePortably(t, dst, src, block, row, scale)
		return
	}
	for i := range row.Count {
		accumulateBlock(t, dst.plus(i*row.Dst), src.plus(i*row.Src), block, scale)
	}
}

func accumulateBlock(t Type, dst, src base, block int, scale *Scalar) {
	if n := accumulateVectors(t, dst, src, block, scale); n < block {
		accumulatePortably(t, dst.plus(n), src.plus(n), block-n, Dim{Count: 1}, scale)
	}
}

func accumulatePortably(t Type, dst, src base, block int, row Dim, scale *Scalar) {
	switch t {
	case Int8, Uint8:
		accumulateIntegers(dst, src, block, row, valueOf[uint8](scale))
	case Int16, Uint16:
		accumulateIntegers(dst, src, block, row, valueOf[uint16](scale))
	case Int32, Uint32:
		accumulateAtomically(dst, src, block, row, valueOf[uint32](scale))
	case Int64, Uint64:
		accumulateAtomically(dst, src, block, row, valueOf[uint64](scale))
	case Float32:
		accumulateFloats(dst, src, block, row, valueOf[float32](scale))
	case Float64:
		accumulateFloats(dst, src, block, row, valueOf[float64](scale))
	case Complex64:
		accumulateComplex(dst, src, block, row, valueOf[pair[float32]](scale))
	case Complex128:
		accumulateComplex(dst, src, block, row, valueOf[pair[float64]](scale))
	}
}

func accumulateIntegers[T integer](dst, src base, block int, row Dim, scale T) {
	for i := range row.Count {
		d, s := dst.plus(i*row.Dst), src.plus(i*row.Src)
		for j := 0; j < block; j += sizeOf[T]() {
			*at[T](d, j) += scale * *at[T](s, j)
		}
	}
}

func accumulateAtomically[T uint32 | uint64](dst, src base, block int, row Dim, scale T) {
	for i := range row.Count {
		d, s := dst.plus(i*row.Dst), src.plus(i*row.Src)
		if d.untilAligned(sizeOf[T]()) != 0 {
			accumulateIntegers(d, s, block, Dim{Count: 1}, scale)
			continue
		}
		for j := 0; j < block; j += sizeOf[T]() {
			if v := scale * *at[T](s, j); sizeOf[T]() == 4 {
				atomic.AddUint32(at[uint32](d, j), uint32(v))
			} else {
				atomic.AddUint64(at[uint64](d, j), uint64(v))
			}
		}
	}
}

// addScaled needs no case for a scale of one, which changes nothing but a NaN's payload.
func addScaled[T float](sum, v, scale T) T {
	return canonical(sum + T(v*scale)) //nolint:unconvert // The conversion forbids a fused multiply-add.
}

func accumulateFloats[T float](dst, src base, block int, row Dim, scale T) {
	if block == sizeOf[T]() {
		for n, d, s := row.Count, 0, 0; n > 0; n, d, s = n-1, d+row.Dst, s+row.Src {
			*at[T](dst, d) = addScaled(*at[T](dst, d), *at[T](src, s), scale)
		}
		return
	}
	for i := range row.Count {
		d, s := dst.plus(i*row.Dst), src.plus(i*row.Src)
		for j := 0; j < block; j += sizeOf[T]() {
			*at[T](d, j) = addScaled(*at[T](d, j), *at[T](s, j), scale)
		}
	}
}

func accumulateComplex[T float](dst, src base, block int, row Dim, scale pair[T]) {
	if scale == (pair[T]{1, 0}) { // Multiplying by 1+0i would turn an infinity's other part into NaN.
		accumulateFloats(dst, src, block, row, scale.re)
		return
	}
	for i := range row.Count {
		d, s := dst.plus(i*row.Dst), src.plus(i*row.Src)
		for j := 0; j < block; j += sizeOf[pair[T]]() {
			sum, v := at[pair[T]](d, j), multiply(scale, *at[pair[T]](s, j))
			*sum = pair[T]{canonical(sum.re + v.re), canonical(sum.im + v.im)}
		}
	}
}
