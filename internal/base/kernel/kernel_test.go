package kernel

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

func TestTypesMatchGo(t *testing.T) {
	checkType[int8](t, Int8, false)
	checkType[uint8](t, Uint8, false)
	checkType[int16](t, Int16, false)
	checkType[uint16](t, Uint16, false)
	checkType[int32](t, Int32, true)
	checkType[uint32](t, Uint32, true)
	checkType[int64](t, Int64, true)
	checkType[uint64](t, Uint64, true)
	checkType[float32](t, Float32, false)
	checkType[float64](t, Float64, false)
	checkType[complex64](t, Complex64, false)
	checkType[complex128](t, Complex128, false)
	for _, bad := range []Type{0, Complex128 + 1, 255} {
		if bad.Valid() || bad.Atomic() || bad.Size() != 0 || bad.One() != (Scalar{}) || bad.String() != fmt.Sprintf("Type(%d)", bad) {
			t.Errorf("%v passes for a type", bad)
		}
	}
	if got := fmt.Sprint(Op(0), Sum, LogicalOr, LogicalOr+1); got != "Op(0) Sum LogicalOr Op(10)" {
		t.Errorf("operators print as %s", got)
	}
}

func checkType[T integer | float | complex64 | complex128](t *testing.T, typ Type, atomic bool) {
	one := []T{1}
	var want Scalar
	size := copy(want.Bytes(), Bytes(one))
	if !typ.Valid() || typ.String() != fmt.Sprintf("%T", one[0]) || typ.Size() != size || typ.One() != want || typ.Atomic() != atomic {
		t.Errorf("%v does not describe %T", typ, one[0])
	}
}

func TestViewsShareMemory(t *testing.T) {
	s := []uint32{1, 2, 3}
	view := Slice[uint32](Bytes(s)[4:11])
	view[0] = 7
	if cap(view) != 1 || s[1] != 7 {
		t.Errorf("view %v of %v", view, s)
	}
	if len(Bytes[int](nil))+len(Slice[int](nil))+len(Slice[struct{}](Bytes(s)))+len(Bytes(make([]struct{}, 3))) != 0 {
		t.Error("a view of nothing is not empty")
	}
}

func TestReducersExistWhereDefined(t *testing.T) {
	for typ := range 256 {
		for op := range 256 {
			if got, want := ReducerFor(Type(typ), Op(op)) != nil, model[Type(typ)].ops[Op(op)] != nil; got != want {
				t.Errorf("%v on %v: defined is %t", Op(op), Type(typ), got)
			}
		}
	}
}

// Without vector instructions, the two tests that follow check the portable twin twice.
func TestAssemblyIsInUse(t *testing.T) {
	if !hasVectors {
		testenv.Missing(t, "the processor has neither AVX2 nor NEON")
	}
	b := baseOf(make([]byte, 1024))
	for typ := Int32; typ <= Float64; typ++ {
		ops := vectorReducers()[typ]
		for _, vector := range []vectorReducer{ops.sum, ops.min, ops.max} {
			if n := vector.prefix(b, b, b, 1024); n != 1024 {
				t.Errorf("%v: assembly handled %d bytes of 1024", typ, n)
			}
		}
	}
}

func TestReducersMatchModel(t *testing.T) {
	portable := newReducers(nil)
	for typ := range allTypes() {
		t.Run(typ.String(), func(t *testing.T) {
			r := newRand()
			check := func(left, right []byte) {
				want := make([]byte, len(left))
				for op, reference := range model[typ].ops {
					reference(want, left, right)
					for twin, reduce := range map[string]Reducer{"portable": portable[typ][op], "chosen": ReducerFor(typ, op)} {
						for alias, name := range []string{"apart", "left", "right"} {
							dst, intact := fenced([][]byte{make([]byte, len(left)), left, right}[alias], r.IntN(32))
							operands := [][]byte{nil, shifted(left, r.IntN(32)), shifted(right, r.IntN(32))}
							operands[alias] = dst
							reduce(dst, operands[1], operands[2])
							mustEqual(t, dst, want, "%s %v of %d bytes, dst %s", twin, op, len(dst), name)
							if !intact() {
								t.Fatalf("%s %v of %d bytes wrote outside dst", twin, op, len(dst))
							}
						}
					}
				}
			}
			var left, right []byte
			for _, l := range edges(typ) {
				for _, r := range edges(typ) {
					left, right = append(left, l...), append(right, r...)
				}
			}
			check(left, right)
			for _, n := range counts(typ) {
				check(elements(r, typ, n), elements(r, typ, n))
			}
		})
	}
}

func TestAccumulateMatchesModel(t *testing.T) {
	for typ := range allTypes() {
		t.Run(typ.String(), func(t *testing.T) {
			r := newRand()
			portable := func(typ Type, dst, src []byte, scale Scalar) {
				accumulatePortably(typ, baseOf(dst), baseOf(src), len(src), Dim{Count: 1}, &scale)
			}
			for _, n := range append(counts(typ), slices.Repeat([]int{1, 67}, 300)...) {
				before, scale, shift := elements(r, typ, n), randomScale(r, typ), r.IntN(32)
				if typ.Atomic() {
					shift &^= typ.Size() - 1
				}
				for _, aliased := range []bool{false, true} {
					src, want := before, slices.Clone(before)
					if !aliased {
						src = shifted(elements(r, typ, n), r.IntN(32))
					}
					model[typ].axpy(want, src, scale)
					for twin, accumulate := range map[string]func(Type, []byte, []byte, Scalar){"portable": portable, "chosen": Accumulate} {
						dst, intact := fenced(before, shift)
						if aliased {
							src = dst
						}
						accumulate(typ, dst, src, scale)
						mustEqual(t, dst, want, "%s, %d elements, scale %x, aliased %t", twin, n, scale, aliased)
						if !intact() {
							t.Fatalf("%s wrote outside %d elements", twin, n)
						}
					}
				}
			}
		})
	}
}

func TestScaleOfOneKeepsInfinitiesApart(t *testing.T) {
	for _, n := range []int{1, 9} {
		src, dst := slices.Repeat([]complex128{complex(math.Inf(1), 2)}, n), make([]complex128, n)
		Accumulate(Complex128, Bytes(dst), Bytes(src), Complex128.One())
		if !slices.Equal(dst, src) {
			t.Errorf("0 + %v = %v", src, dst)
		}
	}
}

func TestAtomicAccumulatesLoseNothing(t *testing.T) {
	const writers, rounds, count = 4, 5000, 16
	for typ := range allTypes() {
		if !typ.Atomic() {
			continue
		}
		repeated := func(v uint64) []byte { return bytes.Repeat(Bytes([]uint64{v})[:typ.Size()], count) }
		dst, src := shifted(repeated(0), 0), repeated(1)
		strided := Shape{typ.Size(), []Dim{{count, typ.Size(), 0}}}
		var wg sync.WaitGroup
		for range writers {
			wg.Go(func() {
				for range rounds {
					Accumulate(typ, dst, src, typ.One())
					strided.Accumulate(typ, dst, src, typ.One())
				}
			})
		}
		wg.Wait()
		mustEqual(t, dst, repeated(2*writers*rounds), "%v", typ)
	}
}

func TestCopyIsTheBuiltin(t *testing.T) {
	original := elements(newRand(), Uint64, 4*chunk/8)
	for _, n := range []int{0, 1, 33, 4097, chunk, chunk + 1, 2*chunk + 77} {
		for _, c := range []struct{ dst, src, dstExtra, srcExtra int }{
			{0, 0, 0, 0}, {1, 0, 0, 0}, {0, 1, 0, 0}, {chunk + 5, 3, 9, 0}, {3, chunk + 5, 0, 9}, {70, 3, 0, 9}, {3, 70, 9, 0},
		} {
			got, want := slices.Clone(original), slices.Clone(original)
			Copy(got[c.dst:][:n+c.dstExtra], got[c.src:][:n+c.srcExtra])
			copy(want[c.dst:][:n+c.dstExtra], want[c.src:][:n+c.srcExtra])
			mustEqual(t, got, want, "%d bytes, %+v", n, c)
		}
	}
}

func TestHugeCopyIsTheBuiltin(t *testing.T) {
	const n = streamMin + 77
	pattern := elements(newRand(), Uint8, 1021)
	src := bytes.Repeat(pattern, n/len(pattern)+2)
	for _, shift := range []int{0, 13} {
		dst, intact := fenced(make([]byte, n), shift)
		Copy(dst, src[5:])
		if mustEqual(t, dst, src[5:][:n], "shifted by %d", shift); !intact() {
			t.Errorf("shifted by %d: wrote outside dst", shift)
		}
		Copy(dst, dst[1:])
		mustEqual(t, dst[:n-1], src[6:][:n-1], "overlapping")
	}
}

func TestMisusePanicsAndWritesNothing(t *testing.T) {
	dst, src := Bytes(make([]uint64, 64)), bytes.Repeat([]byte{1}, 512)
	s, one := Shape{8, []Dim{{4, 16, 24}, {2, 100, 200}}}, Float64.One() // 64 bytes; spans 156 and 280
	misuses := map[string]func(){
		"accumulate, short dst":      func() { Accumulate(Float64, dst[:120], src[:128], one) },
		"accumulate, part element":   func() { Accumulate(Float64, dst, src[:12], one) },
		"accumulate, no type":        func() { Accumulate(0, dst, src, one) },
		"copy, short dst":            func() { s.Copy(dst[:155], src) },
		"copy, short src":            func() { s.Copy(dst, src[:279]) },
		"copy, negative stride":      func() { Shape{8, []Dim{{2, -8, 8}}}.Copy(dst[8:], src) },
		"copy, overflowing stride":   func() { Shape{8, []Dim{{5, math.MaxInt/2 + 1, 8}}}.Copy(dst, src) },
		"pack, short src":            func() { s.Pack(dst[:64], src[:279], 0) },
		"pack, past the end":         func() { s.Pack(dst[:8], src, 57) },
		"pack, far past the end":     func() { s.Pack(dst[:8], src, math.MaxInt) },
		"unpack, before the start":   func() { s.Unpack(dst, src[:8], -1) },
		"unpack, short dst":          func() { s.Unpack(dst[:155], src[:64], 0) },
		"strided, no type":           func() { s.Accumulate(0, dst, src, one) },
		"strided, part element":      func() { s.Accumulate(Complex128, dst, src, one) },
		"packed, starts in element":  func() { s.AccumulatePacked(Float64, dst, src[:8], 4, one) },
		"packed, ends in an element": func() { s.AccumulatePacked(Float64, dst, src[:12], 0, one) },
		"oversized scalar":           func() { ScalarOf([17]byte{}) },
	}
	for typ, m := range model {
		for op := range m.ops {
			for _, n := range []int{16, 256} {
				misuses[fmt.Sprint(typ, op, n, " short left")] = func() { ReducerFor(typ, op)(dst[:n], src[:n-1], src[:n]) }
				misuses[fmt.Sprint(typ, op, n, " short right")] = func() { ReducerFor(typ, op)(dst[:n], src[:n], src[:n-1]) }
			}
		}
	}
	for name, misuse := range misuses {
		func() {
			defer func() {
				if _, deliberate := recover().(string); !deliberate {
					t.Errorf("%s: not refused", name)
				}
			}()
			misuse()
		}()
		mustEqual(t, dst, make([]byte, len(dst)), "%s: wrote", name)
	}
}

func TestNothingAllocatesOrEscapes(t *testing.T) {
	heap := make([]byte, 256)
	allocations := testing.AllocsPerRun(10, func() {
		var dst, src [256]byte
		s := Shape{64, []Dim{{2, 72, 80}, {1, 0, 0}}}
		s.Measure()
		s.Copy(dst[:], src[:])
		s.Pack(dst[:50], src[:], 30)
		s.Unpack(dst[:], src[:50], 30)
		s.Accumulate(Float64, dst[:], src[:], ScalarOf(2.0))
		s.Simplify().AccumulatePacked(Complex64, dst[:], src[:80], 8, Complex64.One())
		Accumulate(Float32, dst[:], src[:], Float32.One())
		Copy(dst[:], src[:])
		ReducerFor(Float64, Sum)(heap, heap, heap)
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
