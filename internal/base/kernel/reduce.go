package kernel

// Reducer sets dst[i] to left[i] combined with right[i]. The slices have equal lengths. dst may be exactly left or
// exactly right, and must not overlap them otherwise.
type Reducer func(dst, left, right []byte)

// ReducerFor returns nil where op is not defined on t.
func ReducerFor(t Type, op Op) Reducer {
	if t > Complex128 || op > LogicalOr {
		return nil
	}
	return reducers[t][op]
}

type reducersByOp [LogicalOr + 1]Reducer

var reducers = newReducers(vectorReducers())

// newReducers uses the assembly it is given, and portable loops for the rest.
func newReducers(v map[Type]vectorOps) [Complex128 + 1]reducersByOp {
	return [...]reducersByOp{
		Int8:       integerReducers[int8](v[Int8]),
		Uint8:      integerReducers[uint8](v[Uint8]),
		Int16:      integerReducers[int16](v[Int16]),
		Uint16:     integerReducers[uint16](v[Uint16]),
		Int32:      integerReducers[int32](v[Int32]),
		Uint32:     integerReducers[uint32](v[Uint32]),
		Int64:      integerReducers[int64](v[Int64]),
		Uint64:     integerReducers[uint64](v[Uint64]),
		Float32:    floatReducers[float32](v[Float32]),
		Float64:    floatReducers[float64](v[Float64]),
		Complex64:  {Sum: sumFloats[float32](v[Float32].sum), Prod: prodComplex[float32]()},
		Complex128: {Sum: sumFloats[float64](v[Float64].sum), Prod: prodComplex[float64]()},
	}
}

func integerReducers[T integer](v vectorOps) reducersByOp {
	return reducersByOp{
		Sum: sumIntegers[T](v.sum), Prod: prodIntegers[T](), Min: minIntegers[T](v.min), Max: maxIntegers[T](v.max),
		And: and[T](), Or: or[T](), Xor: xor[T](), LogicalAnd: logicalAnd[T](), LogicalOr: logicalOr[T](),
	}
}

func floatReducers[T float](v vectorOps) reducersByOp {
	return reducersByOp{
		Sum: sumFloats[T](v.sum), Prod: prodFloats[T](), Min: minFloats[T](v.min), Max: maxFloats[T](v.max),
	}
}

// operands checks the lengths, and returns the bytes that dst's whole elements take.
func operands(dst, left, right []byte, size int) (d, l, r base, n int) {
	if len(left) < len(dst) || len(right) < len(dst) {
		panic(tooShort)
	}
	return baseOf(dst), baseOf(left), baseOf(right), len(dst) &^ (size - 1)
}

// Each operator has a loop of its own, since passing it as a function would cost a call per element. They are
// closures because a generic function used as a value costs a second call. Their makers must not be inlined, or the
// compiler stops inlining the calls in the loops.

//go:noinline
func sumIntegers[T integer](vector vectorReducer) Reducer {
	return func(dst, left, right []byte) {
		d, l, r, n := operands(dst, left, right, sizeOf[T]())
		for i := vector.prefix(d, l, r, n); i < n; i += sizeOf[T]() {
			*at[T](d, i) = *at[T](l, i) + *at[T](r, i)
		}
	}
}

//go:noinline
func prodIntegers[T integer]() Reducer {
	return func(dst, left, right []byte) {
		d, l, r, n := operands(dst, left, right, sizeOf[T]())
		for i := 0; i < n; i += sizeOf[T]() {
			*at[T](d, i) = *at[T](l, i) * *at[T](r, i)
		}
	}
}

//go:noinline
func minIntegers[T integer](vector vectorReducer) Reducer {
	return func(dst, left, right []byte) {
		d, l, r, n := operands(dst, left, right, sizeOf[T]())
		for i := vector.prefix(d, l, r, n); i < n; i += sizeOf[T]() {
			*at[T](d, i) = min(*at[T](l, i), *at[T](r, i))
		}
	}
}

//go:noinline
func maxIntegers[T integer](vector vectorReducer) Reducer {
	return func(dst, left, right []byte) {
		d, l, r, n := operands(dst, left, right, sizeOf[T]())
		for i := vector.prefix(d, l, r, n); i < n; i += sizeOf[T]() {
			*at[T](d, i) = max(*at[T](l, i), *at[T](r, i))
		}
	}
}

//go:noinline
func and[T integer]() Reducer {
	return func(dst, left, right []byte) {
		d, l, r, n := operands(dst, left, right, sizeOf[T]())
		for i := 0; i < n; i += sizeOf[T]() {
			*at[T](d, i) = *at[T](l, i) & *at[T](r, i)
		}
	}
}

//go:noinline
func or[T integer]() Reducer {
	return func(dst, left, right []byte) {
		d, l, r, n := operands(dst, left, right, sizeOf[T]())
		for i := 0; i < n; i += sizeOf[T]() {
			*at[T](d, i) = *at[T](l, i) | *at[T](r, i)
		}
	}
}

//go:noinline
func xor[T integer]() Reducer {
	return func(dst, left, right []byte) {
		d, l, r, n := operands(dst, left, right, sizeOf[T]())
		for i := 0; i < n; i += sizeOf[T]() {
			*at[T](d, i) = *at[T](l, i) ^ *at[T](r, i)
		}
	}
}

//go:noinline
func logicalAnd[T integer]() Reducer {
	return func(dst, left, right []byte) {
		d, l, r, n := operands(dst, left, right, sizeOf[T]())
		for i := 0; i < n; i += sizeOf[T]() {
			*at[T](d, i) = truth(*at[T](l, i)) & truth(*at[T](r, i))
		}
	}
}

//go:noinline
func logicalOr[T integer]() Reducer {
	return func(dst, left, right []byte) {
		d, l, r, n := operands(dst, left, right, sizeOf[T]())
		for i := 0; i < n; i += sizeOf[T]() {
			*at[T](d, i) = truth(*at[T](l, i) | *at[T](r, i))
		}
	}
}

//go:noinline
func sumFloats[T float](vector vectorReducer) Reducer {
	return func(dst, left, right []byte) {
		d, l, r, n := operands(dst, left, right, sizeOf[T]())
		for i := vector.prefix(d, l, r, n); i < n; i += sizeOf[T]() {
			*at[T](d, i) = canonical(*at[T](l, i) + *at[T](r, i))
		}
	}
}

//go:noinline
func prodFloats[T float]() Reducer {
	return func(dst, left, right []byte) {
		d, l, r, n := operands(dst, left, right, sizeOf[T]())
		for i := 0; i < n; i += sizeOf[T]() {
			*at[T](d, i) = canonical(*at[T](l, i) * *at[T](r, i))
		}
	}
}

//go:noinline
func minFloats[T float](vector vectorReducer) Reducer {
	return func(dst, left, right []byte) {
		d, l, r, n := operands(dst, left, right, sizeOf[T]())
		for i := vector.prefix(d, l, r, n); i < n; i += sizeOf[T]() {
			*at[T](d, i) = canonical(min(*at[T](l, i), *at[T](r, i)))
		}
	}
}

//go:noinline
func maxFloats[T float](vector vectorReducer) Reducer {
	return func(dst, left, right []byte) {
		d, l, r, n := operands(dst, left, right, sizeOf[T]())
		for i := vector.prefix(d, l, r, n); i < n; i += sizeOf[T]() {
			*at[T](d, i) = canonical(max(*at[T](l, i), *at[T](r, i)))
		}
	}
}

//go:noinline
func prodComplex[T float]() Reducer {
	return func(dst, left, right []byte) {
		d, l, r, n := operands(dst, left, right, sizeOf[pair[T]]())
		for i := 0; i < n; i += sizeOf[pair[T]]() {
			p := multiply(*at[pair[T]](l, i), *at[pair[T]](r, i))
			*at[pair[T]](d, i) = pair[T]{canonical(p.re), canonical(p.im)}
		}
	}
}

func truth[T integer](v T) T {
	if v != 0 {
		return 1
	}
	return 0
}

// pair is a complex number whose parts generic code can reach.
type pair[T float] struct{ re, im T }

// multiply works in float64 for both widths, as Go does. Converting each product forbids a fused multiply-add.
func multiply[T float](a, b pair[T]) pair[T] {
	ar, ai, br, bi := float64(a.re), float64(a.im), float64(b.re), float64(b.im)
	return pair[T]{T(float64(ar*br) - float64(ai*bi)), T(float64(ar*bi) + float64(ai*br))}
}
