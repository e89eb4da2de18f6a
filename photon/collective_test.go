package photon_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/photon"
)

// A trial is one member's arguments for a collective, with what result must hold afterwards.
type trial struct {
	blocking, background  photon.Coll
	in, out, result, want []int
}

// trials gives member m the input 1000m, 1000m+1 and so on, in blocks of n.
func trials(c *photon.Comm, n, root int) []trial {
	me, size := c.Rank(), c.Size()
	input := func(member, blocks int) []int { return series(n*blocks, 1000*member) }
	sum := func(members int) []int {
		s := make([]int, n)
		for i := range s {
			s[i] = 1000*members*(members-1)/2 + members*i
		}
		return s
	}
	var gathered, transposed []int
	for m := range size {
		gathered = append(gathered, input(m, 1)...)
		transposed = append(transposed, input(m, size)[me*n:][:n]...)
	}
	atRoot := func(s []int) []int {
		if me != root {
			return nil
		}
		return s
	}
	into := func(blocking, background photon.Coll, in, want []int) trial {
		out := make([]int, len(want))
		return trial{blocking, background, in, out, out, want}
	}
	data, inPlace := input(me, 1), input(me, 1)
	return []trial{
		into(photon.Barrier, photon.IBarrier, nil, nil),
		{photon.Bcast, photon.IBcast, data, nil, data, input(root, 1)},
		into(photon.Reduce, photon.IReduce, input(me, 1), atRoot(sum(size))),
		into(photon.Allreduce, photon.IAllreduce, input(me, 1), sum(size)),
		{photon.Allreduce, photon.IAllreduce, inPlace, inPlace, inPlace, sum(size)},
		into(photon.Gather, photon.IGather, input(me, 1), atRoot(gathered)),
		into(photon.Allgather, photon.IAllgather, input(me, 1), gathered),
		into(photon.Scatter, photon.IScatter, atRoot(input(me, size)), input(root, size)[me*n:][:n]),
		into(photon.Alltoall, photon.IAlltoall, input(me, size), transposed),
		into(photon.Scan, photon.IScan, input(me, 1), sum(me+1)),
	}
}

func (r rank) tryEveryCollective(c *photon.Comm, lengths ...int) {
	for _, n := range lengths {
		root := n % c.Size()
		for i, try := range trials(c, n, root) {
			check(photon.CollectiveJoin(r.ctx, must(c.CollectiveInit(try.blocking, id(i), 0)), try.in, try.out, root, photon.Sum))
			same(try.result, try.want)
			done, _, err := r.ProbeCompletion(photon.AnySource, photon.ProbeEVQ)
			check(err)
			equal(done, photon.Completion{ID: id(i), Source: photon.AnySource, Kind: photon.ProbeEVQ})
		}
	}
	open := map[photon.ID]trial{}
	for _, n := range lengths {
		root := n % c.Size()
		for _, try := range trials(c, n, root) {
			name := photon.BytesID(fmt.Append(nil, len(open)))
			open[name] = try
			check(photon.CollectiveJoin(r.ctx, must(c.CollectiveInit(try.background, name, 0)), try.in, try.out, root, photon.Sum))
		}
	}
	equal(r.Remaining(), len(open))
	for len(open) > 0 {
		name := r.local()
		try, known := open[name]
		equal(known, true)
		same(try.result, try.want)
		delete(open, name)
	}
	equal(r.Remaining(), 0)
}

func TestEveryCollective(t *testing.T) {
	for _, size := range []int{1, 2, 5} {
		counts := []int{0, 1, 7, 1001, 3, 64, 20_004}[:testenv.Scale(4, 7)]
		run(t, size, photon.Config{}, func(r rank) { r.tryEveryCollective(r.World(), counts...) })
	}
}

func reduced[T comparable](r rank, op photon.Op, mine T) T {
	out := make([]T, 1)
	check(photon.CollectiveJoin(r.ctx, must(r.World().CollectiveInit(photon.Allreduce, none, photon.NoLCE)), []T{mine}, out, -1, op))
	return out[0]
}

func TestOperatorsAndTypes(t *testing.T) {
	run(t, 3, photon.Config{}, func(r rank) {
		n := []int{3, 7, 6}[r.Rank()]
		equal(reduced(r, photon.Sum, int8(-n)), -16)
		equal(reduced(r, photon.Prod, uint16(n)), 126)
		equal(reduced(r, photon.Min, float32(n)), 3)
		equal(reduced(r, photon.Max, float64(-n)), -3)
		equal(reduced(r, photon.And, int32(n)), 2)
		equal(reduced(r, photon.Or, uint64(n)), 7)
		equal(reduced(r, photon.Xor, byte(n)), 2)
		equal(reduced(r, photon.Sum, complex(1, float64(n))), 3+16i)
		r.findsNothing(photon.AnySource, photon.ProbeAny)
	})
}

func TestCollectivesPairByJoinOrder(t *testing.T) {
	run(t, 2, photon.Config{}, func(r rank) {
		requests := []*photon.Request{
			must(r.World().CollectiveInit(photon.IAllreduce, id(0), 0)),
			must(r.World().CollectiveInit(photon.IAllreduce, id(1), 0)),
		}
		hidden := must(r.World().CollectiveInit(photon.IBarrier, id(2), photon.NoLCE))
		if r.Rank() == 1 {
			slices.Reverse(requests)
			r.barrier()
		}
		first, second := []int{1}, []int{10}
		check(photon.CollectiveJoin(r.ctx, requests[0], first, first, 0, photon.Sum))
		check(photon.JoinBarrier(r.ctx, hidden))
		check(photon.CollectiveJoin(r.ctx, requests[1], second, second, 0, photon.Sum))
		if r.Rank() == 0 { // its joins have returned, though the other rank has made none
			r.findsNothing(photon.AnySource, photon.ProbeAny)
			equal(r.Remaining(), 3)
			r.barrier()
		}
		equal(r.local().Int()+r.local().Int(), 1)
		equal([2]int{first[0], second[0]}, [2]int{2, 20})
		for r.Remaining() > 0 {
			r.findsNothing(photon.AnySource, photon.ProbeAny)
		}
	})
}

func TestSubsetCommunicators(t *testing.T) {
	run(t, 5, photon.Config{}, func(r rank) {
		for _, members := range [][]int{{4, 0, 2}, {3, 1}, {4, 0, 2}, {1, 2, 3, 4}, {2}} {
			if !slices.Contains(members, r.Rank()) {
				fails(errOf(r.CollectiveCommCreate(members)), yonder.ErrInvalid, "not a member")
				continue
			}
			list := slices.Clone(members)
			c := must(r.CollectiveCommCreate(list))
			clear(list)
			same(c.Ranks(), members)
			equal([2]int{c.Rank(), c.Size()}, [2]int{slices.Index(members, r.Rank()), len(members)})
			r.tryEveryCollective(c, 2, 301)

			request, second, err := r.CollectiveInitNewComm(members, photon.IAllgather, id(7), 0)
			check(err)
			unjoined, ranks := must(second.CollectiveInit(photon.Barrier, none, 0)), make([]int, len(members))
			check(photon.CollectiveJoin(r.ctx, request, []int{r.Rank()}, ranks, 0, photon.OpNull))
			check(second.Free())
			equal(r.local(), id(7))
			same(ranks, members)
			fails(second.Free(), yonder.ErrClosed, "freed")
			fails(photon.JoinBarrier(r.ctx, unjoined), yonder.ErrClosed, "freed")
			fails(errOf(second.CollectiveInit(photon.Barrier, none, 0)), yonder.ErrClosed, "freed")
		}
	})
}

func TestMisusedCollectives(t *testing.T) {
	run(t, 2, photon.Config{}, func(r rank) {
		world, one, two := r.World(), []float64{1}, make([]float64, 2)
		request := func(coll photon.Coll) *photon.Request { return must(world.CollectiveInit(coll, id(1), 0)) }
		invalid := func(err error, text string) { fails(err, yonder.ErrInvalid, text) }
		invalid(errOf(world.CollectiveInit(0, none, 0)), "no collective type 0")
		invalid(errOf(world.CollectiveInit(photon.IScan+1, none, 0)), "no collective type")
		invalid(errOf(world.CollectiveInit(photon.IScan, none, 8)), "non-blocking scan: there is no flag")
		invalid(errOf(world.CollectiveInit(photon.Scan, photon.BytesID(make([]byte, 9)), 0)), "9 bytes")
		invalid(errOf((*photon.Comm)(nil).CollectiveInit(photon.Scan, none, 0)), "nil")
		invalid(errOf(r.CollectiveCommCreate(nil)), "not a member")
		invalid(errOf(r.CollectiveCommCreate([]int{0, 1, 1})), "twice")
		invalid(errOf(r.CollectiveCommCreate([]int{0, 1, 2})), "outside")
		invalid(world.Free(), "world")
		invalid(photon.JoinBarrier(r.ctx, nil), "CollectiveInit")
		invalid(photon.JoinBarrier(r.ctx, new(photon.Request)), "CollectiveInit")
		invalid(photon.JoinBarrier(r.ctx, request(photon.Scan)), "scan")
		invalid(photon.CollectiveJoin(r.ctx, request(photon.Bcast), []*int{nil}, nil, 0, photon.OpNull), "pointers")
		invalid(photon.CollectiveJoin(r.ctx, request(photon.Scan), []bool{true}, []bool{true}, 0, photon.Sum), "does not apply")
		for _, coll := range []photon.Coll{photon.Bcast, photon.IReduce, photon.Gather, photon.IScatter} {
			invalid(photon.CollectiveJoin(r.ctx, request(coll), one, one, 2, photon.Sum), "root 2")
		}
		for _, coll := range []photon.Coll{photon.Reduce, photon.IGather, photon.Allgather, photon.Scatter, photon.IAlltoall, photon.Scan} {
			invalid(photon.CollectiveJoin(r.ctx, request(coll), two, two[:0], r.Rank(), photon.Sum), "equal blocks")
		}

		again := request(photon.Allreduce)
		invalid(photon.CollectiveJoin(r.ctx, again, one, one, 0, photon.OpNull), "no operator")
		invalid(photon.CollectiveJoin(r.ctx, again, one, one, 0, photon.Or), "does not apply")
		invalid(photon.CollectiveJoin(r.ctx, again, one, two, 0, photon.Sum), "equal blocks")
		equal(r.Remaining(), 0)
		check(photon.CollectiveJoin(r.ctx, again, one, one, 0, photon.Sum))
		invalid(photon.CollectiveJoin(r.ctx, again, one, one, 0, photon.Sum), "joined already")
		equal(r.local(), id(1))

		both := []int{0, 1}
		if r.Rank() == 0 { // a failed call must not put this rank's communicators out of step
			_, _, err := r.CollectiveInitNewComm(both, 0, none, 0)
			invalid(err, "no collective type")
		}
		mismatched, _, err := r.CollectiveInitNewComm(both, photon.IAllreduce, id(2), photon.NoLCE)
		check(err)
		check(photon.CollectiveJoin(r.ctx, mismatched, one, one, 0, []photon.Op{photon.Min, photon.Max}[r.Rank()]))
		c, err := r.WaitCompletion(r.ctx, photon.AnySource, photon.ProbeEVQ)
		equal(c.ID, id(2))
		fails(err, yonder.ErrMismatch, "disagree")

		abandoned, _, err := r.CollectiveInitNewComm(both, photon.Barrier, id(3), 0)
		check(err)
		if r.Rank() == 0 {
			ended, cancel := context.WithCancel(r.ctx)
			cancel()
			fails(photon.JoinBarrier(ended, abandoned), context.Canceled, "barrier")
		}
		r.barrier()
		equal(r.Remaining(), 0)
		r.findsNothing(photon.AnySource, photon.ProbeAny)
	})
}
