package armci_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/armci"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
)

func TestReductions(t *testing.T) {
	run(t, 3, func(r *rank) {
		reductions[int32](r)
		reductions[int64](r)
		reductions[float32](r)
		reductions[float64](r)
		want := map[armci.Op][]int32{"&": {4, 0}, "|": {7, 3}, "or": {7, 3}, "&&": {1, 0}, "||": {1, 1}}
		for _, op := range []armci.Op{armci.And, armci.Or, "or", armci.LogicalAnd, armci.LogicalOr} {
			x := []int32{int32(4 + r.me), int32(r.me)}
			ok(armci.Gop(r.ctx, r.World(), x, op))
			same(x, want[op]...)
		}
	})
}

func reductions[T armci.Real](r *rank) {
	mine := [][]T{{-6, 2}, {3, -5}, {4, 1}}[r.me]
	for _, c := range []struct {
		op   armci.Op
		want []T
	}{
		{armci.Sum, []T{1, -2}}, {armci.Difference, []T{-13, 6}}, {armci.Product, []T{-72, -10}},
		{armci.Min, []T{-6, -5}}, {armci.Max, []T{4, 2}},
		{armci.AbsSum, []T{13, 8}}, {armci.AbsMin, []T{3, 1}}, {armci.AbsMax, []T{6, 5}},
	} {
		x := slices.Clone(mine)
		ok(armci.Gop(r.ctx, r.World(), x, c.op))
		same(x, c.want...)
		copy(x, mine)
		if ok(armci.Reduce(r.ctx, r.World(), x, c.op, 1)); r.me != 1 {
			c.want = mine
		}
		same(x, c.want...)
	}
}

func TestOneRankYieldsMagnitudesAndTruthValues(t *testing.T) {
	run(t, 1, func(r *rank) {
		for op, want := range map[armci.Op]int{armci.AbsMin: 4, armci.AbsMax: 4, armci.AbsSum: 4, armci.Difference: -4, armci.LogicalOr: 1} {
			x := []int{-4}
			ok(armci.Gop(r.ctx, r.World(), x, op))
			same(x, want)
		}
	})
}

func TestBroadcastAndSelect(t *testing.T) {
	run(t, 4, func(r *rank) {
		world, data := r.World(), counting(r.me, 10_000)
		ok(armci.Bcast(r.ctx, world, data, 2))
		same(data, counting(2, 10_000)...)

		keys := []float32{-9, 2, 7, 2}
		for _, c := range []struct {
			op         armci.Op
			contribute bool
			winner     int
		}{{armci.Min, true, 0}, {armci.Max, true, 2}, {armci.Min, r.me != 0, 1}, {armci.Max, r.me == 3, 3}, {armci.Max, false, -1}} {
			record := []float32{keys[r.me], float32(r.me)}
			if equal(must(armci.Select(r.ctx, world, record, c.op, c.contribute)), c.winner); c.winner < 0 {
				c.winner = r.me
			}
			same(record, keys[c.winner], float32(c.winner))
		}
	})
}

func TestMisusedCollectives(t *testing.T) {
	jobtest.Run(t, 2, body(func(r *rank) {
		world, x := r.World(), []float64{-1}
		fails(armci.Gop(r.ctx, world, x, "/"), yonder.ErrInvalid, `no operator "/"`)
		fails(armci.Gop(r.ctx, world, x, armci.LogicalAnd), yonder.ErrInvalid, "does not apply")
		fails(armci.Reduce(r.ctx, world, x, armci.AbsSum, 2), yonder.ErrInvalid, "rank 2")
		fails(armci.Bcast(r.ctx, world, x, -1), yonder.ErrInvalid, "rank -1")
		fails(errorOf(armci.Select(r.ctx, world, x, armci.Sum, true)), yonder.ErrInvalid, `"min" or "max"`)
		fails(errorOf(armci.Select(r.ctx, world, x[:0], armci.Min, true)), yonder.ErrInvalid, "no room")
		same(x, -1)
		for _, other := range []armci.Op{armci.Max, armci.AbsSum, armci.Difference} {
			g := must(world.Create([]int{0, 1}))
			fails(armci.Gop(r.ctx, g, x, []armci.Op{armci.Sum, other}[r.me]), yonder.ErrMismatch, "")
		}
		r.barrier()
	}))
}

func TestGroups(t *testing.T) {
	run(t, 5, func(r *rank) {
		list := [][]int{{4, 0, 2}, {3, 1}}[r.me%2]
		for range 2 {
			g := must(r.World().Create(list))
			equal(g.Size(), len(list))
			equal(g.AbsoluteID(g.Rank()), r.me)
			equal(g.AbsoluteID(len(list)), -1)

			a := must(armci.Malloc[int](r.ctx, g, 1))
			equal(a.At(0).Rank(), list[0])
			ok(armci.Acc(r.ctx, 1, []int{r.me}, a.At(0)))
			ok(r.Fence(r.ctx, list[0]))
			ok(g.Barrier(r.ctx))
			sum := slices.Clone(a.Local())
			ok(armci.Bcast(r.ctx, g, sum, list[0]))
			same(sum, []int{6, 4}[r.me%2])
			fails(armci.Bcast(r.ctx, g, sum, (r.me+1)%2), yonder.ErrInvalid, "not in the group")
			ok(a.Free(r.ctx))

			inner := must(g.Create([]int{1}))
			equal(inner.AbsoluteID(0), list[1])
			if r.me == list[1] {
				ok(inner.Barrier(r.ctx))
			} else {
				equal(inner.Rank(), -1)
				fails(errorOf(armci.Malloc[int](r.ctx, inner, 1)), yonder.ErrInvalid, "not in the group")
			}
			inner.Free()
			node := must(g.Scope(armci.ScopeNode))
			ok(node.Barrier(r.ctx))
			g.Free()
			fails(g.Barrier(r.ctx), yonder.ErrClosed, "")
			fails(node.Barrier(r.ctx), yonder.ErrClosed, "")
			fails(errorOf(g.Scope(armci.ScopeMasters)), yonder.ErrClosed, "")
		}
		fails(errorOf(r.World().Create([]int{1, 1})), yonder.ErrInvalid, "listed twice")
		fails(errorOf(r.World().Create([]int{5})), yonder.ErrInvalid, "outside 0 to 4")

		root, up, left, right := must(r.World().Create([]int{3, 2, 1, 0})).Bintree()
		same([]int{root, up, left, right}, [][]int{{3, 2, -1, -1}, {3, 3, -1, -1}, {3, 3, 0, -1}, {3, -1, 2, 1}, {3, -1, -1, -1}}[r.me]...)
	})
}

func TestMessages(t *testing.T) {
	run(t, 2, func(r *rank) {
		into := make([]int64, 3)
		receive := func(tag, from int) ([]int64, error) {
			n, sender, err := armci.Recv(r.ctx, r.Runtime, tag, into, from)
			if err != nil {
				return nil, err
			}
			equal(sender, r.previous)
			return into[:n], nil
		}
		ok(yonder.Send(r.ctx, r.job, r.next, 7, []int64{-1}))
		for i, tag := range []int{7, 8, 7, 9} {
			ok(armci.Send(r.ctx, r.Runtime, tag, counting(i, i+1), r.next))
		}
		ok(armci.Send(r.ctx, r.Runtime, 10, []byte{1}, r.next))
		same(must(receive(8, yonder.AnyRank)), 1, 2)
		same(must(receive(7, r.previous)), 0)
		same(must(receive(7, r.previous)), 2, 3, 4)
		fails(errorOf(receive(9, r.previous)), yonder.ErrTruncated, "")
		fails(errorOf(receive(10, r.previous)), yonder.ErrInvalid, "whole elements")
		fails(errorOf(receive(-1, 0)), yonder.ErrInvalid, "tag -1")
		fails(errorOf(receive(0, 2)), yonder.ErrInvalid, "ranks 0 to 1")
		fails(armci.Send(r.ctx, r.Runtime, 1<<31, into, 0), yonder.ErrInvalid, "tag")
		fails(armci.Send(r.ctx, r.Runtime, 0, into, -1), yonder.ErrInvalid, "ranks 0 to 1")
		fails(armci.Send(r.cancelled(), r.Runtime, 0, into, 0), context.Canceled, "")
		must(yonder.Recv(r.ctx, r.job, r.previous, 7, into))
	})
}

func TestSelectsThatDisagreeAreSpeltOut(t *testing.T) {
	jobtest.Run(t, 2, body(func(r *rank) {
		_, err := armci.Select(r.ctx, r.World(), []int64{1}, []armci.Op{armci.Min, armci.Max}[r.me], true)
		fails(err, yonder.ErrMismatch, "select by int64, max")
	}))
}

func TestARankCanStillSendToItselfOnceTheOthersHaveLeft(t *testing.T) {
	jobtest.Run(t, 2, body(func(r *rank) {
		if r.me == 1 {
			return
		}
		names(errorOf(r.NotifyWait(r.ctx, 1)), yonder.ErrRankLeft, 1)
		soon, cancel := context.WithTimeout(r.ctx, 5*time.Millisecond)
		defer cancel()
		_, _, err := armci.Recv(soon, r.Runtime, 0, []byte{0}, yonder.AnyRank)
		fails(err, context.DeadlineExceeded, "")
		go func() { ok(armci.Send(r.ctx, r.Runtime, 0, []byte{1}, 0)) }()
		_, sender, err := armci.Recv(r.ctx, r.Runtime, 0, []byte{0}, yonder.AnyRank)
		equal(must(sender, err), 0)
	}))
}
