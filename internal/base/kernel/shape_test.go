package kernel

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
)

// randomShape has blocks and strides in multiples of unit. Its blocks may touch, overlap or repeat.
func randomShape(r *rand.Rand, unit int) Shape {
	s := Shape{Block: unit * []int{0, 1, 1, 1, 2, 3, 4, 8, 16, 32, 1 + r.IntN(140)}[r.IntN(11)]}
	dense := Dim{Dst: s.Block, Src: s.Block}
	stride := func(dense int) int {
		return []int{dense, dense, dense + unit*r.IntN(5), unit * r.IntN(40)}[r.IntN(4)]
	}
	for i := range r.IntN(5) {
		d := Dim{1 + r.IntN([]int{14, 4, 3, 2}[i]), stride(dense.Dst), stride(dense.Src)}
		if r.IntN(40) == 0 {
			d.Count = 0
		}
		s.Dims, dense = append(s.Dims, d), Dim{Dst: d.Count * d.Dst, Src: d.Count * d.Src}
	}
	return s
}

// inPieces covers [0, total) with ranges of random length, in multiples of unit.
func inPieces(r *rand.Rand, total, unit int, f func(from, to int)) {
	longest := 1 + r.IntN(1+2*total/unit)
	for from := 0; from < total; {
		to := min(total, from+unit*r.IntN(longest+1))
		f(from, to)
		from = to
	}
	f(total, total)
}

func TestShapesMatchModel(t *testing.T) {
	r := newRand()
	for i := range 3000 {
		typ, copying := Uint8, i%2 == 0
		if !copying {
			typ = Int8 + Type(r.IntN(int(Complex128)))
		}
		unit, scale := typ.Size(), randomScale(r, typ)
		s := randomShape(r, unit)
		total, dstSpan, srcSpan, _ := s.Measure()
		before, src := elements(r, typ, dstSpan/unit), shifted(elements(r, typ, srcSpan/unit), r.IntN(8))

		want, stream := slices.Clone(before), []byte{}
		for _, b := range blocks(s.Dims) {
			if s.Block == 0 {
				break
			}
			block := src[b.Src:][:s.Block]
			stream = append(stream, block...)
			if copying {
				copy(want[b.Dst:], block)
			} else {
				model[typ].axpy(want[b.Dst:], block, scale)
			}
		}

		for _, s := range []Shape{s, Shape{s.Block, slices.Clone(s.Dims)}.Simplify()} {
			direct, directIntact := fenced(before, 0)
			if copying {
				s.Copy(direct, src)
			} else {
				s.Accumulate(typ, direct, src, scale)
			}
			mustEqual(t, direct, want, "%v of %v, copying %t", s, typ, copying)

			var packed []byte
			inPieces(r, total, 1, func(from, to int) {
				piece, intact := fenced(make([]byte, to-from), r.IntN(8))
				if s.Pack(piece, src, from); !intact() {
					t.Fatalf("packing [%d, %d) of %v wrote outside", from, to, s)
				}
				packed = append(packed, piece...)
			})
			mustEqual(t, packed, stream, "packing %v", s)

			unpacked, unpackedIntact := fenced(before, 0)
			inPieces(r, total, unit, func(from, to int) {
				if piece := shifted(stream[from:to], r.IntN(8)); copying {
					s.Unpack(unpacked, piece, from)
				} else {
					s.AccumulatePacked(typ, unpacked, piece, from, scale)
				}
			})
			mustEqual(t, unpacked, want, "unpacking %v of %v, copying %t", s, typ, copying)
			if !directIntact() || !unpackedIntact() {
				t.Fatalf("%v wrote outside its span", s)
			}
		}
	}
}

func TestBlocksMayOverlapTheirSources(t *testing.T) {
	original := elements(newRand(), Uint8, 2000)
	for block := 1; block < 140; block++ {
		for _, shift := range []int{-block, 1 - block, -1, 0, 1, block - 1, block} {
			s := Shape{block, []Dim{{6, block + 3, block + 3}}}
			got, want := slices.Clone(original), slices.Clone(original)
			s.Copy(got[200+shift:], got[200:])
			for _, b := range blocks(s.Dims) {
				copy(want[200+shift+b.Dst:][:block], want[200+b.Src:])
			}
			mustEqual(t, got, want, "blocks of %d moved by %d", block, shift)
		}
	}
}

func TestSimplify(t *testing.T) {
	for _, c := range []struct{ shape, want Shape }{
		{Shape{8, []Dim{{4, 8, 8}, {1, 5, 7}, {3, 32, 32}}}, Shape{96, nil}},
		{Shape{8, []Dim{{4, 8, 8}, {3, 32, 40}, {2, 96, 120}}}, Shape{32, []Dim{{6, 32, 40}}}},
		{Shape{8, []Dim{{4, 16, 8}, {3, 64, 40}}}, Shape{8, []Dim{{4, 16, 8}, {3, 64, 40}}}},
		{Shape{8, []Dim{{4, 16, 16}, {2, 8, 8}}}, Shape{8, []Dim{{4, 16, 16}, {2, 8, 8}}}},
		{Shape{8, []Dim{{math.MaxInt, 8, 8}, {0, 1, 1}}}, Shape{}},
	} {
		got := Shape{c.shape.Block, slices.Clone(c.shape.Dims)}.Simplify()
		if got.Block != c.want.Block || !slices.Equal(got.Dims, c.want.Dims) {
			t.Errorf("%v became %v, want %v", c.shape, got, c.want)
		}
	}
}

func TestMeasureMatchesExactArithmetic(t *testing.T) {
	const root = 1 << (math.MaxInt>>62*16 + 16) // the square root of an int's range
	values := []int{math.MinInt, -1, 0, 1, 1, 1, 2, 2, 3, 5, 8, root / 2, root - 1, root, root + 1,
		math.MaxInt / 2, math.MaxInt/2 + 1, math.MaxInt - 1, math.MaxInt}
	r := newRand()
	pick := func() int { return values[r.IntN(len(values))] }
	exact := func(v int) *big.Int { return big.NewInt(int64(v)) }
	for range 50000 {
		s := Shape{Block: pick()}
		want := [3]*big.Int{exact(s.Block), exact(s.Block), exact(s.Block)}
		wantOK := s.Block >= 0
		for range r.IntN(4) {
			d := Dim{pick(), pick(), pick()}
			s.Dims, wantOK = append(s.Dims, d), wantOK && min(d.Count, d.Dst, d.Src) >= 0
			want[0].Mul(want[0], exact(d.Count))
			want[1].Add(want[1], new(big.Int).Mul(exact(d.Count-1), exact(d.Dst)))
			want[2].Add(want[2], new(big.Int).Mul(exact(d.Count-1), exact(d.Src)))
		}
		var sizes, wantSizes [3]int
		if want[0].Sign() != 0 {
			wantOK = wantOK && slices.MaxFunc(want[:], (*big.Int).Cmp).Cmp(exact(math.MaxInt)) <= 0
			if wantOK {
				wantSizes = [3]int{int(want[0].Int64()), int(want[1].Int64()), int(want[2].Int64())}
			}
		}
		var ok bool
		if sizes[0], sizes[1], sizes[2], ok = s.Measure(); ok != wantOK || sizes != wantSizes {
			t.Fatalf("%v measures %v, %t; want %v, %t", s, sizes, ok, wantSizes, wantOK)
		}
	}
}
