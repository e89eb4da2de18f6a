//go:build amd64 || arm64

package kernel

//go:generate go -C ../../../tools run ./kernelgen ../internal/base/kernel/asm_amd64.s

func vectorReducers() map[Type]vectorOps {
	if !hasVectors {
		return nil
	}
	return map[Type]vectorOps{
		Int32:   {sumInt32Vector, minInt32Vector, maxInt32Vector},
		Uint32:  {sumInt32Vector, minUint32Vector, maxUint32Vector},
		Int64:   {sumInt64Vector, minInt64Vector, maxInt64Vector},
		Uint64:  {sumInt64Vector, minUint64Vector, maxUint64Vector},
		Float32: {sumFloat32Vector, minFloat32Vector, maxFloat32Vector},
		Float64: {sumFloat64Vector, minFloat64Vector, maxFloat64Vector},
	}
}

// accumulateChunk uses a switch, since a table of functions would move the caller's buffers to the heap. Its
// prologue is where the goroutine yields.
//
//go:noinline
func accumulateChunk(t Type, dst, src *byte, n int, scale *Scalar) {
	raceRead(src, n)
	raceWrite(dst, n)
	switch {
	case t == Float32 && valueOf[float32](scale) == 1:
		sumFloat32Vector(dst, dst, src, n)
	case t == Float64 && valueOf[float64](scale) == 1:
		sumFloat64Vector(dst, dst, src, n)
	case t == Float32:
		accumulateFloat32Vector(dst, src, n, scale)
	case t == Float64:
		accumulateFloat64Vector(dst, src, n, scale)
	case t == Complex64:
		accumulateComplex64Vector(dst, src, n, scale)
	case t == Complex128:
		accumulateComplex128Vector(dst, src, n, scale)
	}
}

func sumInt32Vector(dst, left, right *byte, n int)
func sumInt64Vector(dst, left, right *byte, n int)
func minInt32Vector(dst, left, right *byte, n int)
func minUint32Vector(dst, left, right *byte, n int)
func minInt64Vector(dst, left, right *byte, n int)
func minUint64Vector(dst, left, right *byte, n int)
func minFloat32Vector(dst, left, right *byte, n int)
func minFloat64Vector(dst, left, right *byte, n int)
func maxInt32Vector(dst, left, right *byte, n int)
func maxUint32Vector(dst, left, right *byte, n int)
func maxInt64Vector(dst, left, right *byte, n int)
func maxUint64Vector(dst, left, right *byte, n int)
func maxFloat32Vector(dst, left, right *byte, n int)
func maxFloat64Vector(dst, left, right *byte, n int)

//go:noescape
func sumFloat32Vector(dst, left, right *byte, n int)

//go:noescape
func sumFloat64Vector(dst, left, right *byte, n int)

//go:noescape
func accumulateFloat32Vector(dst, src *byte, n int, scale *Scalar)

//go:noescape
func accumulateFloat64Vector(dst, src *byte, n int, scale *Scalar)

//go:noescape
func accumulateComplex64Vector(dst, src *byte, n int, scale *Scalar)

//go:noescape
func accumulateComplex128Vector(dst, src *byte, n int, scale *Scalar)
