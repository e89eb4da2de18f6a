package yonder

// Word is the types that atomics work on.
type Word interface {
	~int | ~uint | ~int32 | ~uint32 | ~int64 | ~uint64
}

// Number is the types that reductions and accumulates work on.
type Number interface {
	Word | ~int8 | ~uint8 | ~int16 | ~uint16 | ~float32 | ~float64 | ~complex64 | ~complex128
}
