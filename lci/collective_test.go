package lci_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/lci"
)

// digits concatenate, which shows the order in which they were combined.
type digits struct{ value, scale int64 }

func concatenate(left, right, dst []digits) {
	for i := range dst {
		dst[i] = digits{left[i].value*right[i].scale + right[i].value, left[i].scale * right[i].scale}
	}
}

func TestCollectives(t *testing.T) {
	const ranks = 3
	run(t, ranks, nil, func(r *rig) {
		d := must(r.AllocDevice(r.ctx, nil))
		done := must(r.AllocSync(&lci.CompAttr{SyncThreshold: 7}))
		vector := func(n int, value func(i int) int, scale int64) []digits {
			v := make([]digits, n)
			for i := range v {
				v[i] = digits{int64(value(i)), scale}
			}
			return v
		}
		for _, n := range []int{0, 1, 5000} {
			mine := func(n int) []digits { return vector(n, func(i int) int { return r.me + i%7 }, 10) }
			combined := func(from int) []digits { return vector(n, func(i int) int { return 12 + 111*((from+i)%7) }, 1000) }
			for algorithm := range lci.AlgorithmRing + 1 {
				for _, comp := range []lci.Comp{nil, done} {
					opt := &lci.CollectiveOptions{Endpoint: d.DefaultEndpoint(), Comp: comp, Algorithm: algorithm, UserContext: n}
					data, reduced, all := mine(n), make([]digits, n), mine(n)
					block, gathered, swapped := make([]digits, n), make([]digits, ranks*n), make([]digits, ranks*n)
					ok(r.Barrier(r.ctx, opt))
					ok(lci.Broadcast(r.ctx, r.Runtime, data, 2, opt))
					ok(lci.Reduce(r.ctx, r.Runtime, mine(n), reduced, concatenate, 1, opt))
					ok(lci.Allreduce(r.ctx, r.Runtime, all, all, concatenate, opt))
					ok(lci.ReduceScatter(r.ctx, r.Runtime, mine(ranks*n), block, concatenate, opt))
					ok(lci.Allgather(r.ctx, r.Runtime, mine(n), gathered, opt))
					ok(lci.Alltoall(r.ctx, r.Runtime, mine(ranks*n), swapped, opt))
					if comp != nil {
						statuses := make([]lci.Status, 7)
						ok(done.Wait(r.ctx, statuses, &lci.WaitOptions{Device: d}))
						equal(statuses[6].UserContext, any(n))
					}
					equal(slices.Equal(data, vector(n, func(i int) int { return 2 + i%7 }, 10)), true)
					equal(r.me != 1 || slices.Equal(reduced, combined(0)), true)
					equal(slices.Equal(all, combined(0)), true)
					equal(slices.Equal(block, combined(r.me*n)), true)
					equal(slices.Equal(gathered, vector(ranks*n, func(i int) int { return i/n + i%n%7 }, 10)), true)
					equal(slices.Equal(swapped, vector(ranks*n, func(i int) int { return i/n + (r.me*n+i%n)%7 }, 10)), true)
				}
			}
		}
	})
}

func TestBarrierWaitsForEveryRank(t *testing.T) {
	var entered atomic.Int64
	run(t, 3, nil, func(r *rig) {
		if r.me == 1 {
			time.Sleep(2 * time.Millisecond)
		}
		entered.Add(1)
		r.barrier()
		equal(entered.Load()%3, 0)
	})
}

func TestCollectivesRefuseMisuse(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		one, two := make([]digits, 1), make([]digits, 2)
		refused(lci.Broadcast(r.ctx, r.Runtime, one, 2, nil), "root 2")
		refused(lci.Broadcast(r.ctx, r.Runtime, []string{""}, 0, nil), "pointers")
		refused(lci.Reduce(r.ctx, r.Runtime, one, one, nil, 0, nil), "operator")
		refused(lci.Allreduce(r.ctx, r.Runtime, one, two, concatenate, nil), "do not suit")
		refused(lci.ReduceScatter(r.ctx, r.Runtime, one, one, concatenate, nil), "do not suit")
		refused(lci.Allgather(r.ctx, r.Runtime, one, one, nil), "do not suit")
		refused(lci.Alltoall(r.ctx, r.Runtime, one, one, nil), "do not suit")
		refused(r.Barrier(r.ctx, &lci.CollectiveOptions{Algorithm: 4}), "algorithm")

		d := must(r.AllocDevice(r.ctx, nil))
		if r.me == 0 {
			brief, cancel := context.WithTimeout(r.ctx, time.Millisecond)
			defer cancel()
			fails(r.Barrier(brief, &lci.CollectiveOptions{Device: d}), context.DeadlineExceeded, "barrier")
		}
		r.barrier()
		mine := two[:1+r.me]
		fails(lci.Allreduce(r.ctx, r.Runtime, mine, mine, concatenate, nil), yonder.ErrMismatch, "allreduce")
	})
}
