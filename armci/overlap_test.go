package armci_test

import (
	"slices"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/armci"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestOverlappingSidesReadTheWholeSourceFirst(t *testing.T) {
	yondertest.Run(t, 1, body(func(r *rank) {
		overlapping[float64](r)
		overlapping[int64](r)
	}))
}

// overlapping makes each transfer within one part, and between two, and compares.
func overlapping[T int64 | float64](r *rank) {
	const n = 40_000
	within, between := malloc[T](r, n), malloc[T](r, n)
	for _, c := range []struct{ src, dst, count []int }{
		{nil, nil, []int{999}},
		{nil, nil, []int{n / 2}},
		{[]int{32}, []int{32}, []int{8, 16}},
		{[]int{3, 100}, []int{5, 70}, []int{2, 9, 7}},
		{[]int{0}, []int{40}, []int{40, 20}},
	} {
		for _, shift := range []int{-32, 0, 1, 32} {
			for kind := range 3 {
				for i := range n {
					within.Local()[i], between.Local()[i] = T(i), T(i)
				}
				source, from, to := slices.Clone(within.Local()), 100, 100+shift
				switch kind {
				case 0:
					ok(armci.AccS(r.ctx, 2, within.Local()[from:], c.src, within.At(0).Add(to), c.dst, c.count))
					ok(armci.AccS(r.ctx, 2, source[from:], c.src, between.At(0).Add(to), c.dst, c.count))
				case 1:
					ok(armci.PutS(r.ctx, within.Local()[from:], c.src, within.At(0).Add(to), c.dst, c.count))
				case 2:
					ok(armci.GetS(r.ctx, within.At(0).Add(from), c.src, within.Local()[to:], c.dst, c.count))
				}
				if kind != 0 {
					ok(armci.PutS(r.ctx, source[from:], c.src, between.At(0).Add(to), c.dst, c.count))
				}
				same(within.Local(), between.Local()...)
			}
		}
	}
	own := within.Local()
	own[0], own[1], own[2] = 1, 2, 3
	ok(armci.Acc(r.ctx, 1, own[:2], within.At(0).Add(1)))
	same(own[:3], 1, 3, 5)
}

func TestUnalignedAccumulatesLoseNothing(t *testing.T) {
	run(t, 3, func(r *rank) {
		unaligned[int64](r)
		unaligned[float64](r)
	})
}

func unaligned[T interface {
	armci.Addend
	yonder.Number
}](r *rank) {
	// The elements straddle two of the locks' stripes.
	const start, n, rounds = 1<<16 - 203, 50, 40
	a, ones := malloc[byte](r, 1<<17), slices.Repeat([]T{1}, n)
	p := armci.Cast[T](a.At(0).Add(start))
	for range rounds {
		ok(armci.Acc(r.ctx, 1, ones, p))
		ok(armci.AccS(r.ctx, 2, ones, []int{5}, p, []int{5}, []int{5, n / 5}))
	}
	r.barrier()
	got := make([]T, n)
	ok(armci.Get(r.ctx, a.At(0).Add(start), kernel.Bytes(got)))
	same(got, slices.Repeat([]T{3 * 3 * rounds}, n)...)
}
