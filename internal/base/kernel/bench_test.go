package kernel

import (
	"fmt"
	"testing"
)

var benchSizes = []int{8, 32, 64, 1 << 10, 1 << 20}

func bench(b *testing.B, name string, bytes int, f func(b *testing.B)) {
	b.Run(fmt.Sprintf("%s/%d", name, bytes), func(b *testing.B) {
		b.SetBytes(int64(bytes))
		f(b)
	})
}

// touched returns memory with pages of its own: untouched ones all share one page of zeros.
func touched(n int) []byte {
	b := Bytes(make([]uint64, n/8))
	for i := range b {
		b[i] = 0x3f
	}
	return b
}

func BenchmarkReduce(b *testing.B) {
	portable := newReducers(nil)
	for _, typ := range []Type{Float64, Int64} {
		for _, op := range []Op{Sum, Max} {
			for twin, reduce := range []Reducer{ReducerFor(typ, op), portable[typ][op]} {
				for _, n := range benchSizes {
					dst, src := touched(n), touched(n)
					bench(b, fmt.Sprintf("%v/%v/%s", typ, op, []string{"chosen", "portable"}[twin]), n, func(b *testing.B) {
						for range b.N {
							reduce(dst, dst, src)
						}
					})
				}
			}
		}
	}
}

func BenchmarkAccumulate(b *testing.B) {
	for _, c := range []struct {
		typ   Type
		scale Scalar
	}{{Float64, ScalarOf(2.0)}, {Int64, ScalarOf[int64](2)}, {Complex64, ScalarOf[complex64](2i)}, {Complex128, ScalarOf(2i)}} {
		for _, n := range benchSizes {
			n = max(n, c.typ.Size())
			dst, src := touched(n), touched(n)
			bench(b, c.typ.String(), n, func(b *testing.B) {
				for range b.N {
					Accumulate(c.typ, dst, src, c.scale)
				}
			})
		}
	}
}

func BenchmarkCopy(b *testing.B) {
	for _, n := range []int{8, 32 << 10, 1 << 20, 4 << 20, 64 << 20} {
		dst, src := touched(n), touched(n)
		bench(b, "kernel", n, func(b *testing.B) {
			for range b.N {
				Copy(dst, src)
			}
		})
		bench(b, "builtin", n, func(b *testing.B) {
			for range b.N {
				copy(dst, src)
			}
		})
	}
}

func BenchmarkStrided(b *testing.B) {
	for _, c := range []struct{ count, block int }{{2, 8}, {1024, 1}, {1024, 8}, {1024, 16}, {1024, 24}, {1024, 32}, {1024, 64}} {
		s := Shape{c.block, []Dim{{c.count, 2 * c.block, c.block}}}
		n := c.count * c.block
		dst, src, name := touched(2*n), touched(n), fmt.Sprintf("%dx%d", c.count, c.block)
		bench(b, "copy/"+name, n, func(b *testing.B) {
			for range b.N {
				s.Copy(dst, src)
			}
		})
		if c.block%8 == 0 {
			bench(b, "accumulate/"+name, n, func(b *testing.B) {
				for range b.N {
					s.Accumulate(Float64, dst, src, Float64.One())
				}
			})
		}
	}
}
