#include "textflag.h"

// Go's assembler lacks most NEON arithmetic, so these macros encode it. They take register numbers, the result last.
#define OP(code, n, m, d) WORD $((code) | (m)<<16 | (n)<<5 | (d))
#define CONVERT(code, n, d) WORD $((code) | (n)<<5 | (d))

// The width of a float instruction's lanes.
#define SINGLE 0
#define DOUBLE 0x00400000

#define FADD 0x4E20D400
#define FMUL 0x6E20DC00
#define FMIN 0x4EA0F400
#define FMAX 0x4E20F400
#define FCMEQ 0x4E20E400
#define ORN_16B 0x4EE01C00
#define ADD_4S 0x4EA08400
#define ADD_2D 0x4EE08400
#define SMIN_4S 0x4EA06C00
#define SMAX_4S 0x4EA06400
#define UMIN_4S 0x6EA06C00
#define UMAX_4S 0x6EA06400
#define CMGT_2D 0x4EE03400
#define CMHI_2D 0x6EE03400
#define FCVTL 0x0E617800
#define FCVTL2 0x4E617800
#define FCVTN 0x0E616800
#define FCVTN2 0x4E616800

// Every loop loads its left operand into V0 and V1 and its right into V2 and V3, and stores V0 and V1.
#define LOAD \
	VLD1.P 32(R1), [V0.B16, V1.B16]; \
	VLD1.P 32(R2), [V2.B16, V3.B16]

#define STORE_AND_REPEAT \
	VST1.P [V0.B16, V1.B16], 32(R0); \
	SUBS   $32, R3; \
	BGT    loop; \
	RET

#define BEGIN_REDUCE \
	MOVD dst+0(FP), R0; \
	MOVD left+8(FP), R1; \
	MOVD right+16(FP), R2; \
	MOVD n+24(FP), R3

// R4 points to the scale.
#define BEGIN_ACCUMULATE \
	MOVD dst+0(FP), R0; \
	MOVD R0, R1; \
	MOVD src+8(FP), R2; \
	MOVD n+16(FP), R3; \
	MOVD scale+24(FP), R4

#define COMBINE(code) \
	OP(code, 0, 2, 0); \
	OP(code, 1, 3, 1)

// COMBINE_FLOATS also sets every bit of a NaN.
#define COMBINE_FLOATS(code, width) \
	COMBINE(code|width); \
	OP(FCMEQ|width, 0, 0, 4); \
	OP(FCMEQ|width, 1, 1, 5); \
	OP(ORN_16B, 0, 4, 0); \
	OP(ORN_16B, 1, 5, 1)

// SELECT takes the right operand where left > right (with VBIT) or where it is not (with VBIF).
#define SELECT(greater, insert) \
	OP(greater, 0, 2, 4); \
	OP(greater, 1, 3, 5); \
	insert V4.B16, V2.B16, V0.B16; \
	insert V5.B16, V3.B16, V1.B16

// SCALE multiplies the right operand by V16.
#define SCALE(width) \
	OP(FMUL|width, 2, 16, 2); \
	OP(FMUL|width, 3, 16, 3)

// SPREAD_COMPLEX turns the scale in F16 and F17 into V16 = (re, re) and V17 = (-im, im).
#define SPREAD_COMPLEX \
	VDUP  V16.D[0], V16.D2; \
	FNEGD F17, F18; \
	VZIP1 V17.D2, V18.D2, V17.D2

// MULTIPLY multiplies the complex128 in register number n, which is also given as bytes, by the spread scale.
#define MULTIPLY(n, bytes) \
	VEXT $8, bytes, bytes, V6.B16; \
	OP(FMUL|DOUBLE, n, 16, n); \
	OP(FMUL|DOUBLE, 6, 17, 6); \
	OP(FADD|DOUBLE, n, 6, n)

// MULTIPLY_WIDENED does the same for two complex64. It works in float64, as Go does.
#define MULTIPLY_WIDENED(n) \
	CONVERT(FCVTL, n, 4); \
	CONVERT(FCVTL2, n, 5); \
	MULTIPLY(4, V4.B16); \
	MULTIPLY(5, V5.B16); \
	CONVERT(FCVTN, 4, n); \
	CONVERT(FCVTN2, 5, n)

TEXT ·sumInt32Vector(SB), NOSPLIT, $0-32
	BEGIN_REDUCE
loop:
	LOAD
	COMBINE(ADD_4S)
	STORE_AND_REPEAT

TEXT ·sumInt64Vector(SB), NOSPLIT, $0-32
	BEGIN_REDUCE
loop:
	LOAD
	COMBINE(ADD_2D)
	STORE_AND_REPEAT

TEXT ·minInt32Vector(SB), NOSPLIT, $0-32
	BEGIN_REDUCE
loop:
	LOAD
	COMBINE(SMIN_4S)
	STORE_AND_REPEAT

TEXT ·maxInt32Vector(SB), NOSPLIT, $0-32
	BEGIN_REDUCE
loop:
	LOAD
	COMBINE(SMAX_4S)
	STORE_AND_REPEAT

TEXT ·minUint32Vector(SB), NOSPLIT, $0-32
	BEGIN_REDUCE
loop:
	LOAD
	COMBINE(UMIN_4S)
	STORE_AND_REPEAT

TEXT ·maxUint32Vector(SB), NOSPLIT, $0-32
	BEGIN_REDUCE
loop:
	LOAD
	COMBINE(UMAX_4S)
	STORE_AND_REPEAT

TEXT ·minInt64Vector(SB), NOSPLIT, $0-32
	BEGIN_REDUCE
loop:
	LOAD
	SELECT(CMGT_2D, VBIT)
	STORE_AND_REPEAT

TEXT ·maxInt64Vector(SB), NOSPLIT, $0-32
	BEGIN_REDUCE
loop:
	LOAD
	SELECT(CMGT_2D, VBIF)
	STORE_AND_REPEAT

TEXT ·minUint64Vector(SB), NOSPLIT, $0-32
	BEGIN_REDUCE
loop:
	LOAD
	SELECT(CMHI_2D, VBIT)
	STORE_AND_REPEAT

TEXT ·maxUint64Vector(SB), NOSPLIT, $0-32
	BEGIN_REDUCE
loop:
	LOAD
	SELECT(CMHI_2D, VBIF)
	STORE_AND_REPEAT

TEXT ·sumFloat32Vector(SB), NOSPLIT, $0-32
	BEGIN_REDUCE
loop:
	LOAD
	COMBINE_FLOATS(FADD, SINGLE)
	STORE_AND_REPEAT

TEXT ·minFloat32Vector(SB), NOSPLIT, $0-32
	BEGIN_REDUCE
loop:
	LOAD
	COMBINE_FLOATS(FMIN, SINGLE)
	STORE_AND_REPEAT

TEXT ·maxFloat32Vector(SB), NOSPLIT, $0-32
	BEGIN_REDUCE
loop:
	LOAD
	COMBINE_FLOATS(FMAX, SINGLE)
	STORE_AND_REPEAT

TEXT ·sumFloat64Vector(SB), NOSPLIT, $0-32
	BEGIN_REDUCE
loop:
	LOAD
	COMBINE_FLOATS(FADD, DOUBLE)
	STORE_AND_REPEAT

TEXT ·minFloat64Vector(SB), NOSPLIT, $0-32
	BEGIN_REDUCE
loop:
	LOAD
	COMBINE_FLOATS(FMIN, DOUBLE)
	STORE_AND_REPEAT

TEXT ·maxFloat64Vector(SB), NOSPLIT, $0-32
	BEGIN_REDUCE
loop:
	LOAD
	COMBINE_FLOATS(FMAX, DOUBLE)
	STORE_AND_REPEAT

TEXT ·accumulateFloat32Vector(SB), NOSPLIT, $0-32
	BEGIN_ACCUMULATE
	VLD1R (R4), [V16.S4]
loop:
	LOAD
	SCALE(SINGLE)
	COMBINE_FLOATS(FADD, SINGLE)
	STORE_AND_REPEAT

TEXT ·accumulateFloat64Vector(SB), NOSPLIT, $0-32
	BEGIN_ACCUMULATE
	VLD1R (R4), [V16.D2]
loop:
	LOAD
	SCALE(DOUBLE)
	COMBINE_FLOATS(FADD, DOUBLE)
	STORE_AND_REPEAT

TEXT ·accumulateComplex64Vector(SB), NOSPLIT, $0-32
	BEGIN_ACCUMULATE
	FLDPS  (R4), (F16, F17)
	FCVTSD F16, F16
	FCVTSD F17, F17
	SPREAD_COMPLEX
loop:
	LOAD
	MULTIPLY_WIDENED(2)
	MULTIPLY_WIDENED(3)
	COMBINE_FLOATS(FADD, SINGLE)
	STORE_AND_REPEAT

TEXT ·accumulateComplex128Vector(SB), NOSPLIT, $0-32
	BEGIN_ACCUMULATE
	FLDPD (R4), (F16, F17)
	SPREAD_COMPLEX
loop:
	LOAD
	MULTIPLY(2, V2.B16)
	MULTIPLY(3, V3.B16)
	COMBINE_FLOATS(FADD, DOUBLE)
	STORE_AND_REPEAT
