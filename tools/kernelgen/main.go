// Kernelgen writes the AVX2 and AVX-512 kernels of internal/base/kernel. Run it with go generate ./internal/base/kernel.
package main

import (
	"log"
	"os"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

const (
	vectorBytes = 32
	unroll      = 8
)

type (
	op = operand.Op

	// An instruction takes its operands in the assembler's order, with the result last.
	instruction func(...op)

	// A combiner emits code that combines two vectors, and returns the register that holds the result. The right
	// one is still in memory.
	combiner func(left, right op) op

	// A locator returns where the current vector of a buffer is.
	locator func(base reg.Register) op
)

// precision holds the instructions for one width of float.
type precision struct {
	name               string
	add, mul, min, max instruction
	compare, broadcast instruction
}

var (
	asm = build.NewContext()

	single = precision{"Float32", asm.VADDPS, asm.VMULPS, asm.VMINPS, asm.VMAXPS, asm.VCMPPS, asm.VBROADCASTSS}
	double = precision{"Float64", asm.VADDPD, asm.VMULPD, asm.VMINPD, asm.VMAXPD, asm.VCMPPD, asm.VBROADCASTSD}
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: kernelgen FILE.s")
	}

	reducer("sumInt32", direct(asm.VPADDD))
	reducer("sumInt64", direct(asm.VPADDQ))
	reducer("minInt32", direct(asm.VPMINSD))
	reducer("maxInt32", direct(asm.VPMAXSD))
	reducer("minUint32", direct(asm.VPMINUD))
	reducer("maxUint32", direct(asm.VPMAXUD))
	reducer("minInt64", loaded(func(l, r op) op { return choose(greaterSigned(l, r), r, l) }))
	reducer("maxInt64", loaded(func(l, r op) op { return choose(greaterSigned(l, r), l, r) }))
	reducer("minUint64", loaded(func(l, r op) op { return choose(greaterUnsigned(l, r), r, l) }))
	reducer("maxUint64", loaded(func(l, r op) op { return choose(greaterUnsigned(l, r), l, r) }))
	for _, p := range []precision{single, double} {
		p.summer()
		reducer("min"+p.name, loaded(p.extreme(p.min, or)))
		reducer("max"+p.name, loaded(p.extreme(p.max, and)))
		accumulator("accumulate"+p.name, p, p.scaler)
	}
	accumulator("accumulateComplex64", single, complex64Scaler)
	accumulator("accumulateComplex128", double, complex128Scaler)
	streamer()

	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(path string) error {
	file, err := asm.Result()
	if err != nil {
		return err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return err
	}
	text, err := printer.NewGoAsm(printer.Config{Name: "tools/kernelgen"}).Print(file)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}

const reducerSignature = "func(dst, left, right *byte, n int)"

func reducer(name string, combine combiner) {
	function(name, reducerSignature)
	dst, left, right := pointer("dst"), pointer("left"), pointer("right")
	loop("", dst, zero(), asm.VMOVDQU, func(at locator) op { return combine(emit(move, at(left)), at(right)) }, nil)
	finish()
}

func (p precision) summer() {
	function("sum"+p.name, reducerSignature)
	dst, left, right := pointer("dst"), pointer("left"), pointer("right")
	offset, found := zero(), zeroVector()
	p.wideSums(dst, left, right, offset, found)
	p.storeSums(dst, offset, found, func(at locator) op { return emit(p.add, at(right), emit(move, at(left))) })
}

// wideSums does the whole turns of storeSums with vectors of twice the width, if the processor has them.
func (p precision) wideSums(dst, left, right, offset reg.Register, found op) {
	const wide = 2 * vectorBytes
	asm.CMPB(operand.NewDataAddr(operand.Symbol{Name: "·hasWideVectors"}, 0), operand.U8(0))
	asm.JE(operand.LabelRef("narrow"))
	nans := asm.K()
	asm.KXORW(nans, nans, nans)
	turns("wide", offset, unroll*wide, func() {
		var sums [unroll]op
		for i := range sums {
			sums[i] = asm.ZMM()
			asm.VMOVUPD(indexed(left, offset, i*wide), sums[i])
			p.add(indexed(right, offset, i*wide), sums[i], sums[i])
		}
		for i, sum := range sums {
			asm.VMOVUPD(sum, indexed(dst, offset, i*wide))
		}
		for i := 0; i < unroll; i += 2 {
			k := asm.K()
			p.compare(operand.U8(3), sums[i], sums[i+1], k)
			asm.KORW(k, nans, nans)
		}
	})
	asm.KORTESTW(nans, nans)
	asm.JZ(operand.LabelRef("narrow"))
	asm.VPCMPEQD(found, found, found)
	asm.Label("narrow")
}

// accumulator emits dst += scale*src. The scaler loads the scale, and returns what emits one multiplication.
func accumulator(name string, p precision, scaler func(scale operand.Mem) func(op) op) {
	function(name, "func(dst, src *byte, n int, scale *[2]uint64)")
	scaled := scaler(operand.Mem{Base: pointer("scale")})
	dst, src := pointer("dst"), pointer("src")
	p.storeSums(dst, zero(), zeroVector(), func(at locator) op { return emit(p.add, at(dst), scaled(emit(move, at(src)))) })
}

// storeSums sets every bit of each sum that is NaN. Those are rare, so the loop only notes whether there was any, two
// vectors at a time, and a second pass mends them.
func (p precision) storeSums(dst, offset reg.Register, found op, sum func(locator) op) {
	loop("", dst, offset, asm.VMOVDQU, sum, func(sums []op) {
		for i := 0; i < len(sums); i += 2 {
			or(p.unordered(sums[i], sums[min(i+1, len(sums)-1)]), found, found)
		}
	})
	asm.VPTEST(found, found)
	asm.JZ(operand.LabelRef("done"))
	loop("mend_", dst, zero(), asm.VMOVDQU, func(at locator) op {
		v := emit(move, at(dst))
		return emit(or, p.unordered(v, v), v)
	}, nil)
	asm.Label("done")
	finish()
}

// streamer emits a copy whose stores bypass the cache. They are weakly ordered, so it ends with a fence.
func streamer() {
	function("stream", "func(dst, src *byte, n int)")
	dst, src := pointer("dst"), pointer("src")
	loop("", dst, zero(), asm.VMOVNTDQ, func(at locator) op { return emit(move, at(src)) }, nil)
	asm.SFENCE()
	finish()
}

func finish() {
	asm.VZEROUPPER()
	asm.RET()
}

func function(name, signature string) {
	asm.Function(name + "Vector")
	asm.Attributes(attr.NOSPLIT)
	asm.SignatureExpr(signature)
}

func pointer(param string) reg.Register { return asm.Load(asm.Param(param), asm.GP64()) }

func zero() reg.Register {
	r := asm.GP64()
	asm.XORQ(r, r)
	return r
}

func zeroVector() op {
	v := asm.YMM()
	xor(v, v, v)
	return v
}

func indexed(base, offset reg.Register, bytes int) op {
	return operand.Mem{Base: base, Index: offset, Scale: 1, Disp: bytes}
}

// turns repeats body, and moves offset on by step, for as long as that many of the n bytes are left.
func turns(label string, offset reg.Register, step int, body func()) {
	n, next := asm.Load(asm.Param("n"), asm.GP64()), asm.GP64()
	asm.JMP(operand.LabelRef(label + "Test"))
	asm.Label(label)
	body()
	asm.MOVQ(next, offset)
	asm.Label(label + "Test")
	asm.LEAQ(operand.Mem{Base: offset, Disp: step}, next)
	asm.CMPQ(next, n)
	asm.JLE(operand.LabelRef(label))
}

// loop stores a value to each vector of dst from offset on: several at a time while they last, then single ones. inspect,
// if not nil, sees each turn's values.
func loop(name string, dst, offset reg.Register, store func(from, to op), value func(locator) op, inspect func([]op)) {
	stage := func(label string, vectors int) {
		turns(label, offset, vectors*vectorBytes, func() {
			// All loads come first: one that follows a store to the same offset in another page may wait for it.
			results := make([]op, vectors)
			for i := range results {
				results[i] = value(func(base reg.Register) op { return indexed(base, offset, i*vectorBytes) })
			}
			for i, result := range results {
				store(result, indexed(dst, offset, i*vectorBytes))
			}
			if inspect != nil {
				inspect(results)
			}
		})
	}
	stage(name+"several", unroll)
	stage(name+"single", 1)
}

// emit gives an instruction a new register for its result.
func emit(i instruction, operands ...op) op {
	result := asm.YMM()
	i(append(operands, result)...)
	return result
}

// avo gives these a fixed number of operands, so they need adapting.
func move(o ...op)   { asm.VMOVDQU(o[0], o[1]) }
func and(o ...op)    { asm.VPAND(o[0], o[1], o[2]) }
func or(o ...op)     { asm.VPOR(o[0], o[1], o[2]) }
func xor(o ...op)    { asm.VPXOR(o[0], o[1], o[2]) }
func addSub(o ...op) { asm.VADDSUBPD(o[0], o[1], o[2]) }
func blend(o ...op)  { asm.VBLENDVPD(o[0], o[1], o[2], o[3]) }
func insert(o ...op) { asm.VINSERTF128(o[0], o[1], o[2], o[3]) }

func direct(i instruction) combiner { return func(l, r op) op { return emit(i, r, l) } }

// loaded is for a combiner that uses its right operand more than once.
func loaded(c combiner) combiner { return func(l, r op) op { return c(l, emit(move, r)) } }

// choose selects lanes by the top bit of mask.
func choose(mask, ifSet, ifClear op) op { return emit(blend, mask, ifSet, ifClear) }

func greaterSigned(l, r op) op { return emit(asm.VPCMPGTQ, r, l) }

// greaterUnsigned is right in the top bit only. The two orders differ just where the operands' top bits do.
func greaterUnsigned(l, r op) op { return emit(xor, greaterSigned(l, r), emit(xor, l, r)) }

// unordered sets every bit of the lanes where either operand is NaN.
func (p precision) unordered(l, r op) op { return emit(p.compare, operand.U8(3), r, l) }

// extreme is Go's min or max. Between two zeros the instruction returns a fixed operand, so it runs in both orders
// and merge settles the sign.
func (p precision) extreme(pick, merge instruction) combiner {
	return func(l, r op) op {
		return emit(or, p.unordered(l, r), emit(merge, emit(pick, l, r), emit(pick, r, l)))
	}
}

func (p precision) scaler(scale operand.Mem) func(op) op {
	s := emit(p.broadcast, scale)
	return func(v op) op { return emit(p.mul, s, v) }
}

func complex128Scaler(scale operand.Mem) func(op) op {
	re, im := emit(asm.VBROADCASTSD, scale), emit(asm.VBROADCASTSD, scale.Offset(8))
	return func(v op) op { return multiply(re, im, v) }
}

// complex64Scaler multiplies in float64, as Go does.
func complex64Scaler(scale operand.Mem) func(op) op {
	widen := func(part operand.Mem) op {
		x := asm.XMM()
		asm.VBROADCASTSS(part, x)
		return emit(asm.VCVTPS2PD, x)
	}
	re, im := widen(scale), widen(scale.Offset(4))
	return func(v op) op {
		low, high := asm.YMM(), asm.XMM()
		asm.VEXTRACTF128(operand.U8(1), v, high)
		asm.VCVTPD2PSY(multiply(re, im, emit(asm.VCVTPS2PD, high)), high)
		asm.VCVTPD2PSY(multiply(re, im, emit(asm.VCVTPS2PD, v.(reg.Vec).AsX())), low.AsX())
		return emit(insert, operand.U8(1), high, low)
	}
}

// multiply multiplies the two complex128 in v by re+im·i.
func multiply(re, im, v op) op {
	swapped := emit(asm.VPERMILPD, operand.U8(0b0101), v)
	return emit(addSub, emit(asm.VMULPD, im, swapped), emit(asm.VMULPD, re, v))
}
