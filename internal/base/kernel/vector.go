package kernel

const (
	vectorStep = 32 // The assembly takes a positive multiple of this many bytes.
	vectorMin  = 64 // Below this many bytes, the portable loops are faster.
)

// vectorReducer is a reducer's twin in assembly, or nil if it has none.
type vectorReducer func(dst, left, right *byte, n int)

type vectorOps struct{ sum, min, max vectorReducer }

// prefix reduces as many of the n bytes as suit the assembly, and returns how many that was.
func (vector vectorReducer) prefix(dst, left, right base, n int) int {
	if n < vectorMin {
		return 0
	}
	return vector.reduce(dst, left, right, n)
}

func (vector vectorReducer) reduce(dst, left, right base, n int) int {
	if vector == nil {
		return 0
	}
	n &^= vectorStep - 1
	for i := 0; i < n; i += chunk {
		vector.reduceChunk(at[byte](dst, i), at[byte](left, i), at[byte](right, i), min(chunk, n-i))
	}
	return n
}

// reduceChunk stays a function because its prologue is where the goroutine yields.
//
//go:noinline
func (vector vectorReducer) reduceChunk(dst, left, right *byte, n int) {
	raceRead(left, n)
	raceRead(right, n)
	raceWrite(dst, n)
	vector(dst, left, right, n)
}

// accumulateVectors accumulates the whole vectors in a block of floats, and returns how many bytes that was.
func accumulateVectors(t Type, dst, src base, block int, scale *Scalar) int {
	// Adding complex numbers is adding their parts, and the Scalar for 1+0i is also the one for 1.
	if t == Complex64 && valueOf[complex64](scale) == 1 {
		t = Float32
	} else if t == Complex128 && valueOf[complex128](scale) == 1 {
		t = Float64
	}
	n := block &^ (vectorStep - 1)
	for i := 0; i < n; i += chunk {
		accumulateChunk(t, at[byte](dst, i), at[byte](src, i), min(chunk, n-i), scale)
	}
	return n
}
