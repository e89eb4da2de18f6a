package kernel

import "math"

// Identity returns the element of type t that leaves any other as it is under op, which is one of Sum to Xor.
func Identity(t Type, op Op) Scalar {
	ones := ^uint64(0) >> (64 - 8*min(t.Size(), 8))
	signed := t == Int8 || t == Int16 || t == Int32 || t == Int64
	infinity := math.Inf(1)
	if op == Max {
		infinity = -infinity
	}
	switch {
	case op == Prod:
		return t.One()
	case op == And:
		return Scalar{Low: ones}
	case op != Min && op != Max:
		return Scalar{}
	case t == Float32:
		return ScalarOf(float32(infinity))
	case t == Float64:
		return ScalarOf(infinity)
	case signed && op == Min:
		return Scalar{Low: ones >> 1}
	case signed:
		return Scalar{Low: ones>>1 + 1}
	case op == Min:
		return Scalar{Low: ones}
	}
	return Scalar{}
}
