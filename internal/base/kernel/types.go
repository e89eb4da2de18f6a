// Package kernel holds the loops that touch user data: reduce, accumulate and strided copy.
//
// Results are the same bits on every machine, with or without vector instructions. No multiply is fused with an add,
// and since processors disagree on a NaN's sign and payload, every NaN that comes out has all its bits set.
//
// Only Uncleared allocates. Sources may be unaligned. A slice that is too short causes a panic before anything is
// written. Code that the scheduler cannot interrupt handles at most 256 KiB at a time.
package kernel

import "strconv"

// Type is the type of an element. Its values are sent between processes.
type Type uint8

// The element types.
const (
	Int8 Type = iota + 1
	Uint8
	Int16
	Uint16
	Int32
	Uint32
	Int64
	Uint64
	Float32
	Float64
	Complex64
	Complex128
)

var types = [...]struct {
	name string
	size int
	one  Scalar
}{
	Int8:       {"int8", 1, ScalarOf[int8](1)},
	Uint8:      {"uint8", 1, ScalarOf[uint8](1)},
	Int16:      {"int16", 2, ScalarOf[int16](1)},
	Uint16:     {"uint16", 2, ScalarOf[uint16](1)},
	Int32:      {"int32", 4, ScalarOf[int32](1)},
	Uint32:     {"uint32", 4, ScalarOf[uint32](1)},
	Int64:      {"int64", 8, ScalarOf[int64](1)},
	Uint64:     {"uint64", 8, ScalarOf[uint64](1)},
	Float32:    {"float32", 4, ScalarOf[float32](1)},
	Float64:    {"float64", 8, ScalarOf[float64](1)},
	Complex64:  {"complex64", 8, ScalarOf[complex64](1)},
	Complex128: {"complex128", 16, ScalarOf[complex128](1)},
}

// Valid reports whether t is one of the element types.
func (t Type) Valid() bool { return Int8 <= t && t <= Complex128 }

// Size returns the bytes in one element, or 0 if t is not valid.
func (t Type) Size() int {
	if t > Complex128 {
		return 0
	}
	return types[t].size
}

// Atomic reports whether Accumulate adds each aligned element atomically.
func (t Type) Atomic() bool { return Int32 <= t && t <= Uint64 }

// One returns the scale that makes Accumulate a plain add, or zero if t is not valid.
func (t Type) One() Scalar {
	if t > Complex128 {
		return Scalar{}
	}
	return types[t].one
}

func (t Type) String() string {
	if !t.Valid() {
		return "Type(" + strconv.Itoa(int(t)) + ")"
	}
	return types[t].name
}

// mustDivide panics unless a length, offset or stride is a whole number of elements.
func (t Type) mustDivide(bytes int) {
	if !t.Valid() || bytes&(types[t].size-1) != 0 {
		panic("kernel: not whole elements of a valid type")
	}
}

// Op is a reduction operator. Its values are sent between processes.
type Op uint8

// The operators. Min and Max follow Go's builtins. The logical ones take integers and yield 0 or 1.
const (
	Sum Op = iota + 1
	Prod
	Min
	Max
	And
	Or
	Xor
	LogicalAnd
	LogicalOr
)

var opNames = [...]string{
	Sum: "Sum", Prod: "Prod", Min: "Min", Max: "Max", And: "And", Or: "Or", Xor: "Xor",
	LogicalAnd: "LogicalAnd", LogicalOr: "LogicalOr",
}

func (op Op) String() string {
	if op < Sum || op > LogicalOr {
		return "Op(" + strconv.Itoa(int(op)) + ")"
	}
	return opNames[op]
}

// Scalar holds the bytes of one element, padded with zeros.
type Scalar struct{ Low, High uint64 }

type integer interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64
}

type float interface{ float32 | float64 }

const tooShort = "kernel: slice too short"
