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

// Bytes views s.
func (s *Scalar) Bytes() []byte { return Bytes(unsafe.Slice(s, 1)) }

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

// base is the start of a slice whose bounds have been checked. It takes one register where a slice takes three,
// which shows in the cost of a short call.
type base struct{ p unsafe.Pointer }

func baseOf(b []byte) base { return base{unsafe.Pointer(unsafe.SliceData(b))} }

// plus must not step past the slice, since the collector takes such a pointer to belong to the next object.
func (b base) plus(offset int) base { return base{unsafe.Add(b.p, offset)} }

func (b base) bytes(n int) []byte { return unsafe.Slice((*byte)(b.p), n) }

func (b base) untilAligned(size int) int { return -int(uintptr(b.p)) & (size - 1) }

// within reports whether b lies in the n bytes at other.
func (b base) within(other base, n int) bool { return uintptr(b.p)-uintptr(other.p) < uintptr(n) }

func overlap(a, b base, n int) bool { return a.within(b, n) || b.within(a, n) }

func at[T any](b base, offset int) *T { return (*T)(unsafe.Add(b.p, offset)) }

// canonical gives every NaN the same bits.
func canonical[T float](v T) T {
	if v != v { // The test for a NaN of either width.
		ones := ^uint64(0)
		return *(*T)(unsafe.Pointer(&ones))
	}
	return v
}
