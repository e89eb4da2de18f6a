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

type (
	reducersByOp [LogicalOr + 1]Reducer
	reducerTable [Complex128 + 1]reducersByOp
)

var reducers = portableReducers()

func portableReducers() reducerTable {
	return reducerTable{
		Int8:       integerReducers[int8](),
		Uint8:      integerReducers[uint8](),
		Int16:      integerReducers[int16](),
		Uint16:     integerReducers[uint16](),
		Int32:      integerReducers[int32](),
		Uint32:     integerReducers[uint32](),
		Int64:      integerReducers[int64](),
		Uint64:     integerReducers[uint64](),
		Float32:    floatReducers[float32](),
		Float64:    floatReducers[float64](),
		Complex64:  {Sum: sumFloats[float32], Prod: prodComplex[float32]},
		Complex128: {Sum: sumFloats[float64], Prod: prodComplex[float64]},
	}
}

func integerReducers[T integer]() reducersByOp {
	return reducersByOp{
		Sum: sumIntegers[T], Prod: prodIntegers[T], Min: minIntegers[T], Max: maxIntegers[T],
		And: and[T], Or: or[T], Xor: xor[T], LogicalAnd: logicalAnd[T], LogicalOr: logicalOr[T],
	}
}

func floatReducers[T float]() reducersByOp {
	return reducersByOp{Sum: sumFloats[T], Prod: prodFloats[T], Min: minFloats[T], Max: maxFloats[T]}
}

// extent returns the bytes that dst's whole elements take, having checked that the operands are no shorter.
func extent(dst, left, right []byte, size int) int {
	if len(left) < len(dst) || len(right) < len(dst) {
		panic(tooShort)
	}
	return len(dst) &^ (size - 1)
}

// Each operator has a loop of its own, since passing it as a function would cost a call per element.

func sumIntegers[T integer](dst, left, right []byte) {
	for i, n := 0, extent(dst, left, right, sizeOf[T]()); i < n; i += sizeOf[T]() {
		*at[T](dst, i) = *at[T](left, i) + *at[T](right, i)
	}
}

func prodIntegers[T integer](dst, left, right []byte) {
	for i, n := 0, extent(dst, left, right, sizeOf[T]()); i < n; i += sizeOf[T]() {
		*at[T](dst, i) = *at[T](left, i) * *at[T](right, i)
	}
}

func minIntegers[T integer](dst, left, right []byte) {
	for i, n := 0, extent(dst, left, right, sizeOf[T]()); i < n; i += sizeOf[T]() {
		*at[T](dst, i) = min(*at[T](left, i), *at[T](right, i))
	}
}

func maxIntegers[T integer](dst, left, right []byte) {
	for i, n := 0, extent(dst, left, right, sizeOf[T]()); i < n; i += sizeOf[T]() {
		*at[T](dst, i) = max(*at[T](left, i), *at[T](right, i))
	}
}

func and[T integer](dst, left, right []byte) {
	for i, n := 0, extent(dst, left, right, sizeOf[T]()); i < n; i += sizeOf[T]() {
		*at[T](dst, i) = *at[T](left, i) & *at[T](right, i)
	}
}

func or[T integer](dst, left, right []byte) {
	for i, n := 0, extent(dst, left, right, sizeOf[T]()); i < n; i += sizeOf[T]() {
		*at[T](dst, i) = *at[T](left, i) | *at[T](right, i)
	}
}

func xor[T integer](dst, left, right []byte) {
	for i, n := 0, extent(dst, left, right, sizeOf[T]()); i < n; i += sizeOf[T]() {
		*at[T](dst, i) = *at[T](left, i) ^ *at[T](right, i)
	}
}

func logicalAnd[T integer](dst, left, right []byte) {
	for i, n := 0, extent(dst, left, right, sizeOf[T]()); i < n; i += sizeOf[T]() {
		*at[T](dst, i) = truth(*at[T](left, i)) & truth(*at[T](right, i))
	}
}

func logicalOr[T integer](dst, left, right []byte) {
	for i, n := 0, extent(dst, left, right, sizeOf[T]()); i < n; i += sizeOf[T]() {
		*at[T](dst, i) = truth(*at[T](left, i) | *at[T](right, i))
	}
}

func sumFloats[T float](dst, left, right []byte) {
	for i, n := 0, extent(dst, left, right, sizeOf[T]()); i < n; i += sizeOf[T]() {
		*at[T](dst, i) = canonical(*at[T](left, i) + *at[T](right, i))
	}
}

func prodFloats[T float](dst, left, right []byte) {
	for i, n := 0, extent(dst, left, right, sizeOf[T]()); i < n; i += sizeOf[T]() {
		*at[T](dst, i) = canonical(*at[T](left, i) * *at[T](right, i))
	}
}

func minFloats[T float](dst, left, right []byte) {
	for i, n := 0, extent(dst, left, right, sizeOf[T]()); i < n; i += sizeOf[T]() {
		*at[T](dst, i) = canonical(min(*at[T](left, i), *at[T](right, i)))
	}
}

func maxFloats[T float](dst, left, right []byte) {
	for i, n := 0, extent(dst, left, right, sizeOf[T]()); i < n; i += sizeOf[T]() {
		*at[T](dst, i) = canonical(max(*at[T](left, i), *at[T](right, i)))
	}
}

func prodComplex[T float](dst, left, right []byte) {
	for i, n := 0, extent(dst, left, right, sizeOf[pair[T]]()); i < n; i += sizeOf[pair[T]]() {
		p := multiply(*at[pair[T]](left, i), *at[pair[T]](right, i))
		*at[pair[T]](dst, i) = pair[T]{canonical(p.re), canonical(p.im)}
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
