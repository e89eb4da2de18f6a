package api_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

func randomIndexes(r *rand.Rand, count, below int) []int {
	indexes := make([]int, count)
	for i := range indexes {
		indexes[i] = r.IntN(below)
	}
	return indexes
}

// scatterAndGather has each rank alone write to its neighbour, and read back with no flush between.
func scatterAndGather[T comparable](ctx context.Context, world *yonder.Group, length, most int, element func(uint64) T) error {
	a, err := yonder.Alloc[T](ctx, world, length)
	if err != nil {
		return err
	}
	defer a.Free()
	r, to, model := rand.New(rand.NewPCG(uint64(world.Rank()), 1)), (world.Rank()+1)%world.Size(), make([]T, length)
	for _, count := range []int{0, 1, 7, most} {
		indexes, src := randomIndexes(r, count, length), make([]T, count)
		for i, index := range indexes {
			src[i] = element(r.Uint64())
			model[index] = src[i]
		}
		err = errors.Join(err, a.PutIndexed(ctx, to, indexes, src))
		clear(indexes)
		clear(src)
		indexes = randomIndexes(r, count, length)
		got, started, want := src, make([]T, count), make([]T, count)
		for i, index := range indexes {
			want[i] = model[index]
		}
		request := a.StartGetIndexed(to, indexes, started)
		err = errors.Join(err, a.GetIndexed(ctx, to, indexes, got), yonder.WaitAll(ctx, request))
		if !slices.Equal(got, want) || !slices.Equal(started, want) {
			err = errors.Join(err, fmt.Errorf("%d elements of %T came back wrong", count, want))
		}
	}
	return errors.Join(err, a.Sync(ctx))
}

func TestIndexedPutsAndGets(t *testing.T) {
	onManySizes(t, func(ctx context.Context, world *yonder.Group) error {
		return errors.Join(
			scatterAndGather(ctx, world, 5000, testenv.Scale(40_000, 400_000)/world.Size(), func(x uint64) uint64 { return x }),
			scatterAndGather(ctx, world, 50, 9000, func(x uint64) byte { return byte(x) }),
			scatterAndGather(ctx, world, 50, 9000, func(x uint64) [3]uint16 { return [3]uint16{uint16(x), 1, uint16(x >> 16)} }),
			scatterAndGather(ctx, world, 2, 3, func(x uint64) (big [10_001]uint64) { big[0], big[10_000] = x, ^x; return big }),
		)
	})
}

// updateFromAll has every rank update rank 0 with operands whose order cannot matter.
func updateFromAll[T yonder.Number](ctx context.Context, world *yonder.Group, op yonder.Op, first T, combine func(a, b T) T, operands ...T) error {
	const length = 300
	a, err := yonder.Alloc[T](ctx, world, length)
	if err != nil {
		return err
	}
	defer a.Free()
	model := slices.Repeat([]T{first}, length)
	copy(a.Local(), model)
	err = a.Sync(ctx)
	for rank := range world.Size() {
		r := rand.New(rand.NewPCG(uint64(rank), uint64(op)))
		indexes, src := randomIndexes(r, 700, length), make([]T, 700)
		for i, index := range indexes {
			src[i] = operands[r.IntN(len(operands))]
			model[index] = combine(model[index], src[i])
		}
		for i, v := range src[:100] {
			model[5+i] = combine(model[5+i], v)
		}
		if rank == world.Rank() {
			err = errors.Join(err, yonder.UpdateIndexed(ctx, a, 0, indexes, src, op), yonder.Update(ctx, a, 0, 5, src[:100], op))
		}
	}
	if err = errors.Join(err, a.Sync(ctx)); world.Rank() == 0 {
		err = errors.Join(err, same(fmt.Sprintf("%v of %T", op, first), a.Local(), model))
	}
	return err
}

func updateWithEvery[T yonder.Word | int8 | uint16](ctx context.Context, world *yonder.Group) error {
	minus := ^T(0)
	return errors.Join(
		updateFromAll(ctx, world, yonder.Sum, 1, func(a, b T) T { return a + b }, 3, minus),
		updateFromAll(ctx, world, yonder.Prod, 1, func(a, b T) T { return a * b }, 3, minus),
		updateFromAll(ctx, world, yonder.Min, 50, func(a, b T) T { return min(a, b) }, 60, 60, 60, 40, minus),
		updateFromAll(ctx, world, yonder.Max, 50, func(a, b T) T { return max(a, b) }, 40, 40, 40, 60, minus),
		updateFromAll(ctx, world, yonder.And, minus, func(a, b T) T { return a & b }, minus, minus-1, minus-4),
		updateFromAll(ctx, world, yonder.Or, 0, func(a, b T) T { return a | b }, 0, 1, 4),
		updateFromAll(ctx, world, yonder.Xor, 0, func(a, b T) T { return a ^ b }, 1, 6, minus),
	)
}

func TestUpdatesWithEveryOperator(t *testing.T) {
	jobtest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
		return errors.Join(
			updateWithEvery[int64](ctx, world), updateWithEvery[uint64](ctx, world), updateWithEvery[int32](ctx, world),
			updateWithEvery[uint32](ctx, world), updateWithEvery[int8](ctx, world), updateWithEvery[uint16](ctx, world),
			updateFromAll(ctx, world, yonder.Sum, 0, func(a, b float64) float64 { return a + b }, 0.5, -2),
			updateFromAll(ctx, world, yonder.Sum, 0, func(a, b float32) float32 { return a + b }, 0.5, -2),
			updateFromAll(ctx, world, yonder.Min, 0, func(a, b float32) float32 { return min(a, b) }, 1, 1, 1, -1),
			updateFromAll(ctx, world, yonder.Prod, 1, func(a, b complex128) complex128 { return a * b }, 1i, -1),
		)
	})
}

func fetchUpdates[T yonder.Word](ctx context.Context, world *yonder.Group) error {
	a, err := yonder.Alloc[T](ctx, world, 3)
	if err != nil {
		return err
	}
	defer a.Free()
	var e expectations
	held, to := T(0), 1-world.Rank()
	for _, step := range []struct {
		op      yonder.Op
		operand T
		result  T
	}{
		{yonder.Sum, 5, 5}, {yonder.Prod, 3, 15}, {yonder.And, 6, 6}, {yonder.Or, 3, 7}, {yonder.Xor, 2, 5}, {yonder.Max, 9, 9},
		{yonder.Min, ^T(0), min(9, ^T(0))}, {yonder.Max, ^T(1), max(min(9, ^T(0)), ^T(1))}, {yonder.Sum, 0, 0},
	} {
		old, err := yonder.FetchUpdate(ctx, a, to, 1, step.operand, step.op)
		e.is(nil, "fetch and update", err)
		e.equal(fmt.Sprintf("the %T before %v", old, step.op), old, held)
		held = step.result
	}
	e.is(nil, "sync", a.Sync(ctx))
	e.equal("its neighbours", a.Local()[0]|a.Local()[2], T(0))
	return e.err()
}

func TestFetchUpdateReturnsTheOldValue(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		return errors.Join(fetchUpdates[int](ctx, world), fetchUpdates[uint64](ctx, world), fetchUpdates[int32](ctx, world), fetchUpdates[uint32](ctx, world))
	})
}

func contend[T int64 | float64](ctx context.Context, world *yonder.Group) error {
	const rounds, far = 200, 40_000 // in another stripe
	a, err := yonder.Alloc[T](ctx, world, far+1)
	if err != nil {
		return err
	}
	indexes, ones := slices.Repeat([]int{0, far}, 50), slices.Repeat([]T{1}, 100)
	for range rounds {
		err = errors.Join(err, yonder.UpdateIndexed(ctx, a, 0, indexes, ones, yonder.Sum), yonder.Accumulate(ctx, a, 0, far, 1, ones[:1]),
			yonder.Update(ctx, a, 0, 0, ones[:1], yonder.Prod))
	}
	if err = errors.Join(err, a.Sync(ctx)); world.Rank() == 0 {
		each := T(rounds * world.Size())
		err = errors.Join(err, same("sums", []T{a.Local()[0], a.Local()[far]}, []T{50 * each, 51 * each}))
	}
	return err
}

func TestUpdatesAreAtomicAgainstAccumulates(t *testing.T) {
	jobtest.Run(t, 4, func(ctx context.Context, world *yonder.Group) error {
		return errors.Join(contend[int64](ctx, world), contend[float64](ctx, world))
	})
}

func TestBadIndexedCallsWriteNothing(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		a, err := yonder.Alloc[float64](ctx, world, 10)
		if err != nil {
			return err
		}
		var e expectations
		to, ones := 1-world.Rank(), []float64{1, 1, 1}
		for _, bad := range []int{-1, 10, math.MinInt, 1 << 61} {
			indexes := []int{0, 1, bad}
			e.is(yonder.ErrBounds, "put", a.PutIndexed(ctx, to, indexes, ones))
			e.is(yonder.ErrBounds, "update", yonder.UpdateIndexed(ctx, a, to, indexes, ones, yonder.Max))
			e.is(yonder.ErrBounds, "contiguous update", yonder.Update(ctx, a, to, bad, ones, yonder.Max))
			e.is(yonder.ErrBounds, "started get", second(a.StartGetIndexed(to, indexes, ones).Wait(ctx)))
			e.says(fmt.Sprintf("get from rank %d: indexes[2] is %d", to, bad), a.GetIndexed(ctx, to, indexes, ones))
		}
		indexes := []int{0, 1, 2}
		e.is(yonder.ErrInvalid, "too few indexes", a.PutIndexed(ctx, to, indexes[:2], ones))
		e.is(yonder.ErrInvalid, "no such rank", a.GetIndexed(ctx, 2, indexes, ones))
		e.is(yonder.ErrInvalid, "no such operator", yonder.Update(ctx, a, to, 0, ones, 0))
		e.says("Xor does not apply to float64", yonder.UpdateIndexed(ctx, a, to, indexes, ones, yonder.Xor))
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		e.is(context.Canceled, "cancelled", a.PutIndexed(cancelled, to, indexes, ones))
		e.is(nil, "sync", a.Sync(ctx))
		e.equal("the part", a.Local(), make([]float64, 10))
		e.equal("the destination", ones, []float64{1, 1, 1})
		a.Free()
		e.is(yonder.ErrClosed, "freed", a.GetIndexed(ctx, to, nil, nil))
		return e.err()
	})
}

func TestIndexedBuffersMayOverlap(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		a, err := yonder.Alloc[int](ctx, world, 4)
		if err != nil {
			return err
		}
		var e expectations
		me, part := world.Rank(), a.Local()
		copy(part, []int{1, 2, 3, 0})
		e.is(nil, "put", a.PutIndexed(ctx, me, part, part))
		e.equal("the part put by itself", part, []int{0, 1, 2, 3})
		e.is(nil, "get", a.GetIndexed(ctx, me, []int{3, 2, 1, 0}, part))
		e.equal("the part reversed", part, []int{3, 2, 1, 0})
		e.is(nil, "sync", a.Sync(ctx))
		chase := []int{0, 1, 3, 9}
		e.is(nil, "get", a.GetIndexed(ctx, 1-me, chase[:3], chase[1:]))
		e.equal("indexes got over", chase, []int{0, 3, 2, 0})
		return errors.Join(e.err(), world.Barrier(ctx))
	})
}

func TestStartedStridedTransfers(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		a, err := yonder.Alloc[int](ctx, world, 6)
		if err != nil {
			return err
		}
		peer, got, everyOther := 1-world.Rank(), make([]int, 3), yonder.Dim{Count: 3, Local: 1, Remote: 2}
		err = errors.Join(yonder.WaitAll(ctx, a.StartPutStrided(peer, 1, []int{7, 8, 9}, everyOther)), a.Sync(ctx))
		err = errors.Join(err, yonder.WaitAll(ctx, a.StartGetStrided(peer, 1, got, everyOther)))
		return errors.Join(err, same("the part", a.Local(), []int{0, 7, 0, 8, 0, 9}), same("what was got", got, []int{7, 8, 9}))
	})
}
