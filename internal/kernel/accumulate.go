package kernel

import "sync/atomic"

// Accumulate does dst[i] += scale*src[i] for each element of src. A scale of t.One() is exactly a plain add. If
// t.Atomic(), dst must be aligned. dst may be exactly src, and must not overlap it otherwise.
func Accumulate(t Type, dst, src []byte, scale Scalar) {
	t.mustDivide(len(src))
	if len(dst) < len(src) {
		panic(tooShort)
	}
	accumulateBlock(t, dst, src, &scale)
}

func accumulateBlock(t Type, dst, src []byte, scale *Scalar) {
	size := t.Size()
	accumulateElements(t, dst, src, Dim{len(src) / size, size, size}, scale)
}

// accumulateElements handles a row of single elements, whose bounds the caller has checked.
func accumulateElements(t Type, dst, src []byte, row Dim, scale *Scalar) {
	switch t {
	case Int8, Uint8:
		accumulateIntegers(dst, src, row, valueOf[uint8](scale))
	case Int16, Uint16:
		accumulateIntegers(dst, src, row, valueOf[uint16](scale))
	case Int32, Uint32:
		accumulateAtomically(dst, src, row, valueOf[uint32](scale))
	case Int64, Uint64:
		accumulateAtomically(dst, src, row, valueOf[uint64](scale))
	case Float32:
		accumulateFloats(dst, src, row, valueOf[float32](scale))
	case Float64:
		accumulateFloats(dst, src, row, valueOf[float64](scale))
	case Complex64:
		accumulateComplex(dst, src, row, valueOf[pair[float32]](scale))
	case Complex128:
		accumulateComplex(dst, src, row, valueOf[pair[float64]](scale))
	}
}

func accumulateIntegers[T integer](dst, src []byte, row Dim, scale T) {
	for i := range row.Count {
		*at[T](dst, i*row.Dst) += scale * *at[T](src, i*row.Src)
	}
}

func accumulateAtomically[T uint32 | uint64](dst, src []byte, row Dim, scale T) {
	for i := range row.Count {
		v := scale * *at[T](src, i*row.Src)
		if sizeOf[T]() == 4 {
			atomic.AddUint32(at[uint32](dst, i*row.Dst), uint32(v))
		} else {
			atomic.AddUint64(at[uint64](dst, i*row.Dst), uint64(v))
		}
	}
}

// accumulateFloats needs no case for a scale of one, which changes nothing but a NaN's payload.
func accumulateFloats[T float](dst, src []byte, row Dim, scale T) {
	for i := range row.Count {
		d := at[T](dst, i*row.Dst)
		*d = canonical(*d + T(scale**at[T](src, i*row.Src))) // The conversion forbids a fused multiply-add.
	}
}

func accumulateComplex[T float](dst, src []byte, row Dim, scale pair[T]) {
	plain := scale == pair[T]{1, 0} // Multiplying by 1+0i would turn an infinity's other part into NaN.
	for i := range row.Count {
		d, v := at[pair[T]](dst, i*row.Dst), *at[pair[T]](src, i*row.Src)
		if !plain {
			v = multiply(scale, v)
		}
		*d = pair[T]{canonical(d.re + v.re), canonical(d.im + v.im)}
	}
}
