package kernel

import "sync/atomic"

// An index counts elements of the given size. One that is out of range causes a panic, after those before it took effect.

// Overlap reports whether two slices share a byte.
func Overlap(a, b []byte) bool {
	return len(a) > 0 && len(b) > 0 && (baseOf(a).within(baseOf(b), len(b)) || baseOf(b).within(baseOf(a), len(a)))
}

// InRange returns the position of the first index that is not below n, or -1.
func InRange(indexes []int, n int) int {
	for i, index := range indexes {
		if uint(index) >= uint(n) {
			return i
		}
	}
	return -1
}

// Gather sets element i of dst to element indexes[i] of src.
func Gather(dst, src []byte, indexes []int, size int) {
	switch size {
	case 4:
		gather(Slice[[4]byte](dst), Slice[[4]byte](src), indexes)
	case 8:
		gather(Slice[[8]byte](dst), Slice[[8]byte](src), indexes)
	case 16:
		gather(Slice[[16]byte](dst), Slice[[16]byte](src), indexes)
	case 1:
		gather(dst, src, indexes)
	default:
		for i, index := range indexes {
			copy(dst[i*size:][:size], src[index*size:][:size])
		}
	}
}

func gather[T any](dst, src []T, indexes []int) {
	dst = dst[:len(indexes)]
	for i, index := range indexes {
		dst[i] = src[index]
	}
}

// Scatter sets element indexes[i] of dst to element i of src, in order.
func Scatter(dst, src []byte, indexes []int, size int) {
	switch size {
	case 4:
		scatter(Slice[[4]byte](dst), Slice[[4]byte](src), indexes)
	case 8:
		scatter(Slice[[8]byte](dst), Slice[[8]byte](src), indexes)
	case 16:
		scatter(Slice[[16]byte](dst), Slice[[16]byte](src), indexes)
	case 1:
		scatter(dst, src, indexes)
	default:
		for i, index := range indexes {
			copy(dst[index*size:][:size], src[i*size:][:size])
		}
	}
}

func scatter[T any](dst, src []T, indexes []int) {
	src = src[:len(indexes)]
	for i, index := range indexes {
		dst[index] = src[i]
	}
}

// Update combines element i of src into element indexes[i] of dst, in order, or into element i if indexes is nil. op must
// be defined on t. If t.Atomic(), so is each step, and both slices must be aligned.
func Update(t Type, op Op, dst, src []byte, indexes []int) {
	switch size := t.Size(); {
	case t == Int32:
		updateWords(op, Slice[int32](dst), Slice[int32](src), indexes)
	case t == Uint32:
		updateWords(op, Slice[uint32](dst), Slice[uint32](src), indexes)
	case t == Int64:
		updateWords(op, Slice[int64](dst), Slice[int64](src), indexes)
	case t == Uint64:
		updateWords(op, Slice[uint64](dst), Slice[uint64](src), indexes)
	case indexes == nil:
		reducers[t][op](dst[:len(src)], dst, src)
	case t == Float64 && op == Sum:
		sumIndexed(Slice[float64](dst), Slice[float64](src), indexes)
	case t == Float32 && op == Sum:
		sumIndexed(Slice[float32](dst), Slice[float32](src), indexes)
	default:
		reduce := reducers[t][op]
		for i, index := range indexes {
			element := dst[index*size:][:size]
			reduce(element, element, src[i*size:])
		}
	}
}

func sumIndexed[T float](dst, src []T, indexes []int) {
	for i, index := range indexes {
		dst[index] = canonical(dst[index] + src[i])
	}
}

type word interface {
	int32 | uint32 | int64 | uint64
}

func updateWords[T word](op Op, dst, src []T, indexes []int) {
	switch {
	case indexes == nil:
		for i, v := range src {
			fetchUpdate(op, dst[i:i+1], v)
		}
	case op == Sum && sizeOf[T]() == 8:
		dst, src := Slice[uint64](Bytes(dst)), src[:len(indexes)]
		for i, index := range indexes {
			atomic.AddUint64(&dst[index], uint64(src[i]))
		}
	case op == Sum:
		dst, src := Slice[uint32](Bytes(dst)), src[:len(indexes)]
		for i, index := range indexes {
			atomic.AddUint32(&dst[index], uint32(src[i]))
		}
	default:
		for i, index := range indexes {
			fetchUpdate(op, dst[index:][:1:1], src[i])
		}
	}
}

// FetchUpdate is Update of one aligned element of an atomic type, and returns its old value.
func FetchUpdate(t Type, op Op, dst []byte, operand uint64) uint64 {
	switch t {
	case Int32:
		return uint64(uint32(fetchUpdate(op, Slice[int32](dst)[:1], int32(operand))))
	case Uint32:
		return uint64(fetchUpdate(op, Slice[uint32](dst)[:1], uint32(operand)))
	case Int64:
		return uint64(fetchUpdate(op, Slice[int64](dst)[:1], int64(operand)))
	}
	return fetchUpdate(op, Slice[uint64](dst)[:1], operand)
}

// fetchUpdate stores nothing if that would change nothing, so that a minimum which stands leaves its line shared.
func fetchUpdate[T word](op Op, p []T, v T) (old T) {
	for b := baseOf(Bytes(p)); ; {
		if sizeOf[T]() == 4 {
			old = T(atomic.LoadUint32(at[uint32](b, 0)))
		} else {
			old = T(atomic.LoadUint64(at[uint64](b, 0)))
		}
		switch updated := combine(op, old, v); {
		case updated == old,
			sizeOf[T]() == 4 && atomic.CompareAndSwapUint32(at[uint32](b, 0), uint32(old), uint32(updated)),
			sizeOf[T]() == 8 && atomic.CompareAndSwapUint64(at[uint64](b, 0), uint64(old), uint64(updated)):
			return old
		}
	}
}

func combine[T word](op Op, a, b T) T {
	switch op {
	case Sum:
		return a + b
	case Prod:
		return a * b
	case Min:
		return min(a, b)
	case Max:
		return max(a, b)
	case And:
		return a & b
	case Or:
		return a | b
	}
	return a ^ b
}
