package kernel

import "unsafe"

// ScalarOf returns the bytes of v, which must have no pointers and take at most 16 bytes.
func ScalarOf[T any](v T) (s Scalar) {
	if unsafe.Sizeof(v) > unsafe.Sizeof(s) {
		panic("kernel: a scalar takes at most 16 bytes")
	}
	*(*T)(unsafe.Pointer(&s)) = v
	return s
}

func valueOf[T any](s *Scalar) T { return *(*T)(unsafe.Pointer(s)) }

// Bytes views s as bytes. T must have no pointers.
func Bytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*sizeOf[T]())
}

// Slice views b as the whole elements that fit in it. T must have no pointers.
func Slice[T any](b []byte) []T {
	var v T
	size := int(unsafe.Sizeof(v))
	if size == 0 || len(b) < size {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/size)
}

func sizeOf[T any]() int {
	var v T
	return int(unsafe.Sizeof(v))
}

// at points to the T at a byte offset in b. The caller has checked the bounds.
func at[T any](b []byte, offset int) *T {
	return (*T)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(b)), offset))
}

// address is for judging alignment and overlap.
func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// canonical gives every NaN the same bits.
func canonical[T float](v T) T {
	if v != v { //nolint:gocritic // The test for a NaN of either width.
		ones := ^uint64(0)
		return *(*T)(unsafe.Pointer(&ones))
	}
	return v
}
