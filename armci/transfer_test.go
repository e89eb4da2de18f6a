package armci_test

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/armci"
)

func TestContiguous(t *testing.T) {
	run(t, 3, func(r *rank) {
		const n = 200_000
		a := malloc[int64](r, n+2)
		got := make([]int64, n)
		for _, size := range []int{0, 1, 1000, n} {
			p, src := a.At(r.next).Add(1), counting(r.me+size, size)
			ok(armci.Put(r.ctx, src, p))
			clear(src)
			ok(armci.Get(r.ctx, p, got[:size]))
			same(got[:size], counting(r.me+size, size)...)
			r.barrier()
			same(a.Local()[1:size+1], counting(r.previous+size, size)...)
			equal(a.Local()[0]|a.Local()[size+1], 0)
			r.barrier()
		}
	})
}

func TestValues(t *testing.T) {
	run(t, 2, func(r *rank) {
		values(r, int32(-7))
		values(r, int64(math.MinInt64+9))
		values(r, float32(1.5))
		values(r, math.Pi)
		values(r, 1+2i)
	})
}

func values[T yonder.Number](r *rank, v T) {
	a := malloc[T](r, 4)
	p := a.At(r.next)
	var h armci.Handle
	ok(armci.PutValue(r.ctx, v, p.Add(1)))
	ok(armci.NbPutValue(v+1, p.Add(2), &h))
	ok(h.Wait(r.ctx))
	equal(must(armci.GetValue(r.ctx, p.Add(2))), v+1)
	r.barrier()
	same(a.Local(), 0, v, v+1, 0)
	ok(a.Free(r.ctx))
}

// offsets lists the elements of a strided layout, in order.
func offsets(stride, count []int) []int {
	var all []int
	for i := range count[0] {
		all = append(all, i)
	}
	for level, step := range stride {
		inner := all
		all = nil
		for i := range count[level+1] {
			for _, offset := range inner {
				all = append(all, offset+i*step)
			}
		}
	}
	return all
}

func TestStridedAgainstAModel(t *testing.T) {
	run(t, 2, func(r *rank) {
		const n = 1 << 12
		a, model := malloc[int64](r, n), make([]int64, n)
		p, random := a.At(r.next).Add(3), rand.New(rand.NewPCG(1, uint64(r.me)))
		for round := range 6 * (armci.MaxStrideLevels + 1) {
			count, local, remote := []int{1 + random.IntN(5)}, []int(nil), []int(nil)
			for range round / 6 {
				count = append(count, 1+random.IntN(3))
				local, remote = append(local, random.IntN(200)), append(remote, random.IntN(200))
			}
			here, there := offsets(local, count), offsets(remote, count)
			buffer := counting(round*n, n)
			want := slices.Clone(buffer)
			for i := range here {
				switch round % 3 {
				case 0:
					model[3+there[i]] = want[here[i]]
				case 1:
					model[3+there[i]] -= 2 * want[here[i]]
				case 2:
					want[here[i]] = model[3+there[i]]
				}
			}
			var h armci.Handle
			switch round % 6 {
			case 0:
				ok(armci.PutS(r.ctx, buffer, local, p, remote, count))
			case 1:
				ok(armci.AccS(r.ctx, -2, buffer, local, p, remote, count))
			case 2:
				ok(armci.GetS(r.ctx, p, remote, buffer, local, count))
			case 3:
				ok(armci.NbPutS(buffer, local, p, remote, count, &h))
			case 4:
				ok(armci.NbAccS(-2, buffer, local, p, remote, count, &h))
			case 5:
				ok(armci.NbGetS(p, remote, buffer, local, count, &h))
			}
			clear(count)
			clear(local)
			clear(remote)
			ok(h.Wait(r.ctx))
			same(buffer, want...)
		}
		ok(armci.PutS(r.ctx, counting(0, 4), []int{2}, p, []int{1 << 40}, []int{2, 0}))
		got := make([]int64, n)
		ok(armci.Get(r.ctx, a.At(r.next), got))
		same(got, model...)
	})
}

func TestPacking(t *testing.T) {
	packed, spread := make([]int64, 4), make([]int64, 7)
	ok(armci.WriteStrided(counting(1, 7), []int{5}, []int{2, 2}, packed))
	same(packed, 1, 2, 6, 7)
	ok(armci.ReadStrided(spread, []int{4}, []int{2, 2}, packed))
	same(spread, 1, 2, 0, 0, 6, 7, 0)
	fails(armci.WriteStrided(spread, []int{6}, []int{2, 2}, packed), yonder.ErrInvalid, "reach 64 bytes")
	fails(armci.ReadStrided(spread, []int{2}, []int{2, 3}, packed), yonder.ErrInvalid, "48 bytes of 32")
	fails(armci.ReadStrided(spread, []int{-2}, []int{2, 2}, packed), yonder.ErrInvalid, "negative")
	fails(armci.ReadStrided(spread, nil, nil, packed), yonder.ErrInvalid, "0 counts")
}

func TestVectors(t *testing.T) {
	run(t, 3, func(r *rank) {
		a, b := malloc[int64](r, 4), malloc[int64](r, 2)
		p, q := a.At(r.next), b.At(r.previous)
		segments := func(locals ...[]int64) []armci.Segment[int64] {
			return []armci.Segment[int64]{{locals[0], p}, {locals[1], q}, {locals[2], p.Add(1)}, {locals[3], p.Add(1)}}
		}
		written := segments([]int64{1, 2}, []int64{3, 4}, []int64{5}, []int64{6, 7})
		check := func(times int64, get func([]armci.Segment[int64])) {
			got := make([]int64, 6)
			get(segments(got[:3], got[3:5], got[5:], nil))
			second := 6 + (times-1)*(2+5+6)
			same(got, times, second, 7*times, 3*times, 4*times, second)
		}
		ok(armci.PutV(r.ctx, written))
		check(1, func(s []armci.Segment[int64]) { ok(armci.GetV(r.ctx, s)) })
		ok(armci.AccV(r.ctx, 2, written))
		check(3, func(s []armci.Segment[int64]) { ok(armci.GetV(r.ctx, s)) })

		var h armci.Handle
		ok(armci.NbPutV(written, &h))
		ok(h.Wait(r.ctx))
		ok(armci.NbAccV(4, written, nil))
		ok(r.WaitAll(r.ctx))
		check(5, func(s []armci.Segment[int64]) {
			ok(armci.NbGetV(s, &h))
			clear(s)
			ok(h.Wait(r.ctx))
		})

		written[3].Remote = p.Add(3)
		fails(armci.AccV(r.ctx, 1, written), yonder.ErrBounds, "segment 3")
		fails(armci.NbPutV(written, &h), yonder.ErrBounds, "segment 3")
		check(5, func(s []armci.Segment[int64]) { ok(armci.GetV(r.ctx, s)) })
		ok(armci.PutV[int64](r.ctx, nil))
	})
}

func TestAccumulatesLoseNothing(t *testing.T) {
	run(t, 4, func(r *rank) {
		contend[int32](r, -3, 2)
		contend[int64](r, 1<<33, 2)
		contend[float32](r, 0.5, 3)
		contend[float64](r, 0.25, 3)
		contend[complex64](r, 2i, 1+3i)
		contend[complex128](r, 1-2i, 1+3i)
	})
}

func contend[T armci.Addend](r *rank, scale, term T) {
	const n, goroutines, rounds = 300, 3, 5
	a, src := malloc[T](r, n), slices.Repeat([]T{term}, n)
	p := a.At(0)
	var workers sync.WaitGroup
	for range goroutines {
		workers.Go(func() {
			var h armci.Handle
			for range rounds {
				ok(armci.Acc(r.ctx, scale, src, p))
				ok(armci.NbAcc(scale, src, p, &h))
				ok(armci.AccS(r.ctx, scale, src, []int{10, 20}, p, []int{n / 2, 10}, []int{10, 2, n / 20}))
				ok(armci.AccV(r.ctx, scale, []armci.Segment[T]{{src, p}, {src, p}}))
			}
			ok(h.Wait(r.ctx))
		})
	}
	workers.Wait()
	r.barrier()
	if r.me == 0 {
		var want T
		for range r.Size() * goroutines * rounds * 5 {
			want += scale * term
		}
		same(a.Local(), slices.Repeat([]T{want}, n)...)
	}
	same(src, slices.Repeat([]T{term}, n)...)
	ok(a.Free(r.ctx))
}

func TestRmw(t *testing.T) {
	run(t, 4, func(r *rank) {
		rmw[int32](r)
		rmw[int64](r)
	})
}

func rmw[T int32 | int64](r *rank) {
	const rounds = 50
	a := malloc[T](r, 3)
	counter, cell := a.At(1), a.At(1).Add(1)
	swapped, last := []T{0}, T(1)
	for i := T(0); i < rounds; i++ {
		old := must(armci.FetchAdd(r.ctx, counter, -1))
		equal(old < last, true)
		last = old - 2
		ok(armci.Acc(r.ctx, 1, []T{-2}, counter))
		swapped[0] += must(armci.Swap(r.ctx, cell, -i-1))
	}
	r.barrier()
	ok(armci.Gop(r.ctx, r.World(), swapped, armci.Sum))
	equal(must(armci.GetValue(r.ctx, counter)), -3*4*rounds)
	equal(swapped[0]+must(armci.GetValue(r.ctx, cell)), -4*rounds*(rounds+1)/2)
	equal(must(armci.GetValue(r.ctx, cell.Add(1))), 0)
	ok(a.Free(r.ctx))
}

// The target makes no call while it waits, as Global Arrays does for ghost cells.
func TestAFlagNeverOvertakesItsData(t *testing.T) {
	run(t, 3, func(r *rank) {
		const n = 50_000
		data, flags := malloc[int64](r, n), malloc[int32](r, 1)
		for round := int32(1); round <= 3; round++ {
			src := counting(int(round), n)
			ok(armci.PutSFlag(r.ctx, src, []int{100}, data.At(r.next), []int{100}, []int{99, n / 100}, flags.At(r.next), round))
			for atomic.LoadInt32(&flags.Local()[0]) != round {
				runtime.Gosched()
			}
			same(data.Local()[n-100:], append(src[n-100:n-1], 0)...)
			r.barrier()
		}
		put := func(flag armci.Ptr[int32]) error {
			return armci.PutSFlag(r.ctx, []int64{-1}, nil, data.At(r.next), nil, []int{1}, flag, 1)
		}
		fails(put(flags.At(r.me)), yonder.ErrInvalid, "the flag is on rank")
		fails(put(flags.At(r.next).Add(1)), yonder.ErrBounds, "flag")
		fails(put(armci.Ptr[int32]{}), yonder.ErrInvalid, "nil")
		equal(must(armci.GetValue(r.ctx, data.At(r.next))), 3)
	})
}

// transfers returns every call that takes an address, each of which touches the element at p.
func transfers(ctx context.Context, p armci.Ptr[int64]) (blocking, nonblocking []func() error) {
	one, count := []int64{1}, []int{1}
	vector := []armci.Segment[int64]{{one, p}}
	return []func() error{
			func() error { return armci.Put(ctx, one, p) },
			func() error { return armci.Get(ctx, p, one) },
			func() error { return armci.Acc(ctx, 1, one, p) },
			func() error { return armci.PutS(ctx, one, nil, p, nil, count) },
			func() error { return armci.GetS(ctx, p, nil, one, nil, count) },
			func() error { return armci.AccS(ctx, 1, one, nil, p, nil, count) },
			func() error { return armci.PutSFlag(ctx, one, nil, p, nil, count, armci.Cast[int32](p), 1) },
			func() error { return armci.PutV(ctx, vector) },
			func() error { return armci.GetV(ctx, vector) },
			func() error { return armci.AccV(ctx, 1, vector) },
			func() error { return armci.PutValue(ctx, 1, p) },
			func() error { return errorOf(armci.GetValue(ctx, p)) },
			func() error { return errorOf(armci.FetchAdd(ctx, p, 1)) },
			func() error { return errorOf(armci.Swap(ctx, p, 1)) },
		}, []func() error{
			func() error { return armci.NbPut(one, p, nil) },
			func() error { return armci.NbGet(p, one, nil) },
			func() error { return armci.NbAcc(1, one, p, nil) },
			func() error { return armci.NbPutS(one, nil, p, nil, count, nil) },
			func() error { return armci.NbGetS(p, nil, one, nil, count, nil) },
			func() error { return armci.NbAccS(1, one, nil, p, nil, count, nil) },
			func() error { return armci.NbPutV(vector, nil) },
			func() error { return armci.NbGetV(vector, nil) },
			func() error { return armci.NbAccV(1, vector, nil) },
			func() error { return armci.NbPutValue(1, p, nil) },
		}
}

func everyTransfer(ctx context.Context, p armci.Ptr[int64]) []func() error {
	blocking, nonblocking := transfers(ctx, p)
	return append(blocking, nonblocking...)
}

func TestMisusedTransfersWriteNothing(t *testing.T) {
	run(t, 2, func(r *rank) {
		a, freed := malloc[int64](r, 4), malloc[int64](r, 4)
		ok(freed.Free(r.ctx))
		p := a.At(r.next)
		for _, c := range []struct {
			p    armci.Ptr[int64]
			kind error
			text string
		}{
			{p.Add(4), yonder.ErrBounds, "outside its 32"},
			{p.Add(-1), yonder.ErrBounds, "outside its 32"},
			{p.Add(1 << 61), yonder.ErrBounds, "outside"},
			{p.Add(math.MaxInt).Add(math.MaxInt).Add(2), yonder.ErrBounds, "outside"},
			{a.At(2), yonder.ErrInvalid, "nil"},
			{a.At(-1).Add(1), yonder.ErrInvalid, "nil"},
			{freed.At(r.next), yonder.ErrClosed, "closed"},
		} {
			for _, call := range everyTransfer(r.ctx, c.p) {
				fails(call(), c.kind, c.text)
			}
		}
		blocking, _ := transfers(r.cancelled(), p)
		for _, call := range blocking {
			fails(call(), context.Canceled, "")
		}

		src := counting(1, 4)
		fails(armci.PutS(r.ctx, src, []int{2}, p, []int{3}, []int{2, 2}), yonder.ErrBounds, "40 bytes")
		fails(armci.PutS(r.ctx, src, []int{3}, p, []int{2}, []int{2, 2}), yonder.ErrInvalid, "local buffer")
		fails(armci.PutS(r.ctx, src[:1], nil, p, nil, []int{2}), yonder.ErrInvalid, "local buffer")
		fails(armci.PutS(r.ctx, src, nil, p, nil, []int{-1}), yonder.ErrInvalid, "negative")
		fails(armci.AccS(r.ctx, 1, src, []int{1}, p, []int{-1}, []int{1, 2}), yonder.ErrInvalid, "negative")
		fails(armci.PutS(r.ctx, src, []int{1}, p, []int{1 << 61}, []int{1, 2}), yonder.ErrInvalid, "overflow")
		fails(armci.GetS(r.ctx, p, []int{1}, src, nil, []int{1, 2}), yonder.ErrInvalid, "0 destination strides")
		fails(armci.NbPutS(src, make([]int, 9), p, make([]int, 9), make([]int, 10), nil), yonder.ErrInvalid, "0 to 8 strides")

		odd := armci.Cast[int64](armci.Cast[byte](p).Add(4))
		fails(errorOf(armci.FetchAdd(r.ctx, odd, 1)), yonder.ErrInvalid, "multiple")
		r.barrier()
		same(a.Local(), 0, 0, 0, 0)
	})
}
