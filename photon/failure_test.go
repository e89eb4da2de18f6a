package photon_test

import (
	"context"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/photon"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestDeathEndsEveryWait(t *testing.T) {
	const victim, posts = 2, 200
	run(t, 3, photon.Config{LedgerEntries: 4}, func(r rank) {
		buffers := share(r, make([]int, 1))
		if r.Rank() == victim {
			for survivor := range 2 {
				check(r.signal(survivor, none, id(5), photon.NoLCE))
			}
			equal(r.remote(0), id(0))
			equal(r.remote(1), id(0))
			for survivor := range 2 {
				must(yonder.Recv[byte](r.ctx, r.world, survivor, 0, nil))
			}
			yondertest.Kill(r.world)
			fails(errOf(r.WaitCompletion(r.ctx, victim, photon.ProbeAny)), yonder.ErrClosed, "")
			_ = r.Finalize(r.ctx)
			return
		}
		dead := func(err error) { names(err, yonder.ErrRankFailed, victim) }
		for i := range posts {
			check(photon.PutWithCompletion(r.Photon, victim, []int{i}, buffers[victim], id(i), id(i), 0))
		}
		check(photon.JoinBarrier(r.ctx, must(r.World().CollectiveInit(photon.IBarrier, id(posts), photon.NoLCE))))
		check(yonder.Send[byte](r.ctx, r.world, victim, 0, nil))
		dead(photon.JoinBarrier(r.ctx, must(r.World().CollectiveInit(photon.Barrier, none, 0))))

		outcomes := map[photon.ID]error{}
		for range posts + 1 {
			c, err := r.WaitCompletion(r.ctx, photon.AnySource, photon.ProbeEVQ)
			equal(c.Kind, photon.ProbeEVQ)
			outcomes[c.ID] = err
		}
		equal(len(outcomes), posts+1)
		check(outcomes[id(0)])
		dead(outcomes[id(posts-1)])
		dead(outcomes[id(posts)])

		equal(r.remote(victim), id(5))
		for _, source := range []int{victim, photon.AnySource, photon.AnySource} {
			dead(errOf(r.WaitCompletion(r.ctx, source, photon.ProbeAny)))
		}
		dead(photon.PutWithCompletion(r.Photon, victim, []int{1}, buffers[victim], none, none, 0))
		dead(photon.GetWithCompletion(r.Photon, victim, []int{1}, buffers[victim], none, none, 0))
		dead(r.signal(victim, none, none, 0))
		equal(r.Remaining(), 0)

		request, _, err := r.CollectiveInitNewComm([]int{0, 1}, photon.Barrier, none, photon.NoLCE)
		check(err)
		check(photon.JoinBarrier(r.ctx, request))
		same(r.AckFailed(), []int{victim})
		check(r.signal(1-r.Rank(), none, id(6), photon.NoLCE))
		equal(r.remote(photon.AnySource), id(6))
		dead(errOf(r.WaitCompletion(r.ctx, victim, photon.ProbeLedger)))
		dead(r.Finalize(r.ctx))
	}, scantCredit)
}

func TestRankThatLeavesWithoutFinalizing(t *testing.T) {
	run(t, 2, photon.Config{}, func(r rank) {
		buffers := share(r, []int{r.Rank() + 40})
		if r.Rank() == 1 {
			check(r.signal(0, none, id(1), photon.NoLCE))
			check(r.world.Job().Close(r.ctx))
			_, _, err := r.ProbeCompletion(photon.AnySource, photon.ProbeEVQ)
			fails(err, yonder.ErrClosed, "job")
			fails(errOf(photon.Init(r.world.Job(), photon.Config{})), yonder.ErrClosed, "job")
			fails(r.Finalize(r.ctx), yonder.ErrClosed, "job")
			return
		}
		equal(r.remote(1), id(1))
		names(errOf(r.WaitCompletion(r.ctx, 1, photon.ProbeAny)), yonder.ErrRankLeft, 1)
		r.findsNothing(photon.AnySource, photon.ProbeAny) // since this rank could still send itself an ID
		check(r.signal(0, none, id(3), photon.NoLCE))
		equal(r.remote(photon.AnySource), id(3))
		got := []int{0}
		check(photon.GetWithCompletion(r.Photon, 1, got, buffers[1], id(2), none, photon.NoRCE))
		equal(must(r.WaitCompletion(r.ctx, 1, photon.ProbeAny)).ID, id(2))
		equal(got[0], 41)
		names(r.Finalize(r.ctx), yonder.ErrRankLeft, 1)
	})
}

func TestFinalizeThatTimedOutCanBeRepeated(t *testing.T) {
	run(t, 2, photon.Config{}, func(r rank) {
		memory := []int{0}
		buffers := share(r, memory)
		if r.Rank() == 0 {
			brief, cancel := context.WithTimeout(r.ctx, time.Millisecond)
			defer cancel()
			fails(r.Finalize(brief), context.DeadlineExceeded, "finalize")
			equal(r.Initialized(), false)
		}
		if r.barrier(); r.Rank() == 1 {
			check(photon.PutWithCompletion(r.Photon, 0, []int{7}, buffers[0], none, none, 0))
		}
		check(r.Finalize(r.ctx))
		equal(memory[0], 7*(1-r.Rank()))
	})
}
