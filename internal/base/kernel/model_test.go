package kernel

import "math"

// The model works on one element at a time with Go's own operators, and shares no code with the kernels.

type element struct {
	ops  map[Op]Reducer
	axpy func(dst, src []byte, scale Scalar)
}

var model = map[Type]element{
	Int8: integerModel[int8](), Uint8: integerModel[uint8](), Int16: integerModel[int16](), Uint16: integerModel[uint16](),
	Int32: integerModel[int32](), Uint32: integerModel[uint32](), Int64: integerModel[int64](), Uint64: integerModel[uint64](),
	Float32:    floatModel(oneNaN32),
	Float64:    floatModel(oneNaN64),
	Complex64:  complexModel(func(c complex64) complex64 { return complex(oneNaN32(real(c)), oneNaN32(imag(c))) }),
	Complex128: complexModel(func(c complex128) complex128 { return complex(oneNaN64(real(c)), oneNaN64(imag(c))) }),
}

func oneNaN32(v float32) float32 {
	if math.IsNaN(float64(v)) {
		return math.Float32frombits(math.MaxUint32)
	}
	return v
}

func oneNaN64(v float64) float64 {
	if math.IsNaN(v) {
		return math.Float64frombits(math.MaxUint64)
	}
	return v
}

func each[T any](f func(l, r T) T) Reducer {
	return func(dst, left, right []byte) {
		d, l := Slice[T](dst), Slice[T](left)
		for i, r := range Slice[T](right) {
			d[i] = f(l[i], r)
		}
	}
}

func scaled[T any](f func(d, scale, s T) T) func(dst, src []byte, scale Scalar) {
	return func(dst, src []byte, scale Scalar) {
		k := Slice[T](scale.Bytes())[0]
		each(func(d, s T) T { return f(d, k, s) })(dst, dst, src)
	}
}

func integerModel[T integer]() element {
	bit := map[bool]T{true: 1}
	return element{map[Op]Reducer{
		Sum:        each(func(l, r T) T { return l + r }),
		Prod:       each(func(l, r T) T { return l * r }),
		Min:        each(func(l, r T) T { return min(l, r) }),
		Max:        each(func(l, r T) T { return max(l, r) }),
		And:        each(func(l, r T) T { return l & r }),
		Or:         each(func(l, r T) T { return l | r }),
		Xor:        each(func(l, r T) T { return l ^ r }),
		LogicalAnd: each(func(l, r T) T { return bit[l != 0 && r != 0] }),
		LogicalOr:  each(func(l, r T) T { return bit[l != 0 || r != 0] }),
	}, scaled(func(d, k, s T) T { return d + k*s })}
}

func floatModel[T float](oneNaN func(T) T) element {
	return element{map[Op]Reducer{
		Sum:  each(func(l, r T) T { return oneNaN(l + r) }),
		Prod: each(func(l, r T) T { return oneNaN(l * r) }),
		Min:  each(func(l, r T) T { return oneNaN(min(l, r)) }),
		Max:  each(func(l, r T) T { return oneNaN(max(l, r)) }),
	}, scaled(func(d, k, s T) T { return oneNaN(d + unfused(k, s)) })}
}

func complexModel[T complex64 | complex128](oneNaN func(T) T) element {
	times := func(l, r T) T {
		a, b := complex128(l), complex128(r)
		return T(complex(
			unfused(real(a), real(b))-unfused(imag(a), imag(b)),
			unfused(real(a), imag(b))+unfused(imag(a), real(b))))
	}
	return element{map[Op]Reducer{
		Sum:  each(func(l, r T) T { return oneNaN(l + r) }),
		Prod: each(func(l, r T) T { return oneNaN(times(l, r)) }),
	}, scaled(func(d, k, s T) T {
		if k == 1 {
			return oneNaN(d + s)
		}
		return oneNaN(d + times(k, s))
	})}
}

// unfused keeps a product from being fused by other means than the kernels do.
//
//go:noinline
func unfused[T float](a, b T) T { return a * b }

// blocks lists the offsets of a shape's blocks, in order.
func blocks(dims []Dim) (offsets []Dim) {
	if len(dims) == 0 {
		return []Dim{{}}
	}
	outer, inner := dims[len(dims)-1], blocks(dims[:len(dims)-1])
	for i := range outer.Count {
		for _, b := range inner {
			offsets = append(offsets, Dim{Dst: b.Dst + i*outer.Dst, Src: b.Src + i*outer.Src})
		}
	}
	return offsets
}
