package kernel

import (
	"bytes"
	"iter"
	"math"
	"math/rand/v2"
	"testing"
)

func allTypes() iter.Seq[Type] {
	return func(yield func(Type) bool) {
		for t := Int8; t.Valid() && yield(t); t++ {
		}
	}
}

func newRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// edges returns the values where implementations tend to disagree, as elements of t or of its parts.
func edges(t Type) (values [][]byte) {
	add := func(s Scalar, size int) { values = append(values, s.Bytes()[:size]) }
	switch t {
	case Float32, Complex64:
		for _, v := range []uint32{0, 1, 0x00800000, 0x3f800000, 0x3f800001, 0x7f7fffff, 0x7f800000, 0x7f800001, 0x7fc00123} {
			add(ScalarOf(v), 4)
			add(ScalarOf(v|1<<31), 4)
		}
	case Float64, Complex128:
		for _, v := range []uint64{0, 1, 1 << 52, 0x3ff << 52, 0x3ff<<52 + 1, 0x7ff<<52 - 1, 0x7ff << 52, 0x7ff<<52 + 1, 0xfff<<51 + 0x123} {
			add(ScalarOf(v), 8)
			add(ScalarOf(v|1<<63), 8)
		}
	default:
		top := uint64(1) << (8*t.Size() - 1)
		for _, v := range []uint64{0, 1, 2, top - 1, top, top + 1, 1 << (4 * t.Size()), math.MaxUint64} {
			add(ScalarOf(v), t.Size())
		}
	}
	return values
}

// elements returns a mixture of edge values, random bits, and floats close enough in size for rounding to show.
func elements(r *rand.Rand, t Type, count int) []byte {
	special := edges(t)
	size := len(special[0])
	b := make([]byte, 0, count*t.Size())
	for len(b) < count*t.Size() {
		s := Scalar{Low: r.Uint64()}
		switch kind := r.IntN(6); {
		case kind < 2:
			copy(s.Bytes(), special[r.IntN(len(special))])
		case kind < 5 && t >= Float32 && size == 4:
			s = ScalarOf(float32(r.NormFloat64()))
		case kind < 5 && t >= Float32:
			s = ScalarOf(r.NormFloat64())
		}
		b = append(b, s.Bytes()[:size]...)
	}
	return b
}

func randomScale(r *rand.Rand, t Type) (s Scalar) {
	if r.IntN(4) == 0 {
		return t.One()
	}
	copy(s.Bytes(), elements(r, t, 1))
	return s
}

const (
	fenceBytes = 160
	fenceValue = 0x5a
)

// fenced returns a copy of b that is shift bytes off alignment, and a function that reports writes around it.
func fenced(b []byte, shift int) (inside []byte, intact func() bool) {
	all := Bytes(make([]uint64, (len(b)+shift)/8+1+2*fenceBytes/8))
	before, inside, after := all[:fenceBytes+shift], all[fenceBytes+shift:][:len(b)], all[fenceBytes+shift+len(b):]
	copy(inside, b)
	for _, fence := range [][]byte{before, after} {
		copy(fence, bytes.Repeat([]byte{fenceValue}, len(fence)))
	}
	return inside, func() bool {
		return bytes.Count(before, []byte{fenceValue})+bytes.Count(after, []byte{fenceValue}) == len(before)+len(after)
	}
}

func shifted(b []byte, shift int) []byte {
	b, _ = fenced(b, shift)
	return b
}

// counts covers every tail of the unrolled loops, and both sides of a chunk's end.
func counts(t Type) (all []int) {
	for n := range 300 / t.Size() {
		all = append(all, n)
	}
	if t.Size() >= 4 && (!testing.Short() || t == Float64) { // Narrower types have no assembly to cut into chunks.
		all = append(all, (chunk+176)/t.Size())
	}
	return append(all, 2000)
}

func mustEqual(t *testing.T, got, want []byte, format string, args ...any) {
	t.Helper()
	if bytes.Equal(got, want) {
		return
	}
	t.Errorf(format, args...)
	i := 0
	for i+16 < min(len(got), len(want)) && bytes.Equal(got[i:i+16], want[i:i+16]) {
		i += 16
	}
	t.Fatalf("from byte %d:\n got %.16x\nwant %.16x", i, got[i:], want[i:])
}
