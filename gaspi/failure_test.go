package gaspi_test

import (
	"errors"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/gaspi"
	"github.com/yonder-hpc/yonder/yondertest"
)

func namesDead(err error, dead int) {
	fails(err, gaspi.ErrFailed, yonder.ErrRankFailed)
	who, _ := errors.AsType[*yonder.RankError](err)
	equal(who.WorldRank, dead)
}

func TestRecovery(t *testing.T) {
	const dead = 1
	runBare(t, 4, func(r rank) {
		r.start()
		words := r.words(0, 2)
		words[0] = uint64(r.me + 1)
		if r.me == dead {
			for other := range 3 {
				r.take(0, (other+2)%4)
			}
			yondertest.Kill(r.world)
			fails(failure(r.NotifyReset(0, 0)), gaspi.ErrFailed, yonder.ErrClosed)
			return
		}
		must(r.Notify(0, dead, r.me, 1, 2))

		namesDead(failure(r.NotifyWaitsome(0, 9, 1, block)), dead)
		namesDead(failure(r.PassiveReceive(0, 8, 8, block)), dead)
		fails(failure(r.NotifyWaitsome(0, 9, 1, brief)), gaspi.ErrTimeout)
		namesDead(poll(func() error { return r.Barrier(all, brief) }), dead)
		namesDead(r.SegmentCreate(1, 8, all, block), dead)
		namesDead(r.Ping(dead, block), dead)
		namesDead(r.Connect(dead, block), dead)
		namesDead(r.SegmentRegister(0, dead, block), dead)
		namesDead(r.PassiveSend(0, 0, dead, 8, block), dead)
		namesDead(failure(r.AtomicFetchAdd(0, 0, dead, 1, block)), dead)
		must(r.Disconnect(dead, block))

		must(r.WriteNotify(0, 0, dead, 0, 8, 8, 0, 1, 0))
		namesDead(r.Wait(0, block), dead)
		must(r.Wait(0, block))
		must(r.ReadNotify(0, 8, dead, 0, 0, 8, 9, 1))
		must(r.QueuePurge(1))
		must(r.QueuePurge(2))
		must(r.Wait(1, gaspi.Test))
		equal(get(r.NotifyReset(0, 9)), 0)

		equal(get(r.StateVec()), []gaspi.State{gaspi.Healthy, gaspi.Corrupt, gaspi.Healthy, gaspi.Healthy})
		hopeless := r.group(r.me, dead)
		namesDead(r.GroupCommit(hopeless, block), dead)
		survivors := r.group(0, 2, 3)
		must(r.GroupCommit(survivors, block))
		must(r.SegmentCreate(1, 8, survivors, block))
		must(r.WriteNotify(0, 0, []int{0: 2, 2: 3, 3: 0}[r.me], 1, 0, 8, 0, 1, 0))
		r.take(1, 0)
		sum := get(gaspi.SegmentOf[uint64](r.Proc, 1))
		must(gaspi.Allreduce(r.Proc, sum, sum, gaspi.OpSum, survivors, block))
		equal(sum[0], 1+3+4)
		must(r.Term(block))
	})
}

func TestFiniteTimeoutsAloneShowADeath(t *testing.T) {
	runBare(t, 4, func(r rank) {
		r.start()
		must(r.SegmentAlloc(0, 8))
		r.meet()
		if r.me == 3 {
			for range 3 {
				get(r.PassiveReceive(0, 0, 1, block))
			}
			yondertest.Kill(r.world)
			return
		}
		_ = r.PassiveSend(0, 0, 3, 1, block) // the death may overtake its success
		for get(r.StateVec())[3] == gaspi.Healthy {
			fails(failure(r.NotifyWaitsome(0, 0, 1, brief)), gaspi.ErrTimeout)
		}
		equal(get(r.StateVec())[:3], make([]gaspi.State, 3))
	})
}

func TestKill(t *testing.T) {
	runBare(t, 3, func(r rank) {
		r.start()
		if r.me != 0 {
			must(yonder.Send(r.ctx, r.world, 0, 0, []byte{}))
			<-r.ctx.Done()
			return
		}
		for victim := 1; victim < 3; victim++ {
			get(yonder.Recv(r.ctx, r.world, victim, 0, []byte{}))
		}
		fails(r.Kill(0, block), gaspi.ErrRank)
		fails(r.Kill(3, block), gaspi.ErrRank)
		must(r.Kill(1, block))
		equal(get(r.StateVec()), []gaspi.State{gaspi.Healthy, gaspi.Corrupt, gaspi.Healthy})
		must(r.Kill(1, block))
		must(poll(func() error { return r.Kill(2, gaspi.Test) }))
		equal(get(r.StateVec())[2], gaspi.Corrupt)
	})
}

func TestARankCanEndItsOwnWaitsOnceTheOthersHaveLeft(t *testing.T) {
	runBare(t, 3, func(r rank) {
		r.start()
		if r.words(0, 2); r.me != 0 {
			return
		}
		for other := 1; other < 3; other++ {
			equal(errors.Is(failure(yonder.Recv(r.ctx, r.world, other, 0, []byte{})), yonder.ErrRankLeft), true)
		}
		done := make(chan error, 2)
		go func() { done <- failure(r.NotifyWaitsome(0, 9, 1, block)) }()
		go func() { done <- failure(r.PassiveReceive(0, 0, 8, block)) }()
		for len(done) == 0 && r.sleepers() < 2 {
			time.Sleep(time.Millisecond)
		}
		equal(len(done), 0)
		must(r.Notify(0, 0, 9, 1, 0))
		must(r.PassiveSend(0, 8, 0, 8, block))
		must(errors.Join(<-done, <-done))
	})
}

func TestTermReportsAQueuesErrorAndEnds(t *testing.T) {
	runBare(t, 2, func(r rank) {
		r.start()
		if r.words(0, 1); r.me == 1 {
			must(r.SegmentDelete(0))
		}
		r.meet()
		r.inTurn(func() {
			must(r.Read(0, 0, 1, 0, 0, 8, 3))
			fails(poll(func() error { return r.Term(gaspi.Test) }), gaspi.ErrFailed, yonder.ErrClosed)
			equal(r.Initialized(), false)
		})
	})
}

func TestARefusedWriteFailsItsOwnQueueAndNotifiesNobody(t *testing.T) {
	run(t, 2, func(r rank) {
		const live, doomed, early, bad, good = 0, 1, 0, 1, 2
		r.words(live, 1)
		if r.boundWords(doomed, 1); r.me == 1 {
			r.take(doomed, 0)
			must(r.SegmentDelete(doomed))
			r.meet()
			r.take(live, 2)
			r.take(live, 3)
			equal([]uint32{get(r.NotifyReset(live, 0)), get(r.NotifyReset(live, 1))}, []uint32{0, 0})
			return
		}
		must(r.WriteNotify(live, 0, 1, doomed, 0, 8, 0, 1, early))
		r.meet()
		must(r.WriteListNotify(1, []gaspi.Transfer{{Local: live, Remote: doomed, Size: 8}}, live, 0, 1, bad))
		must(r.WriteNotify(live, 0, 1, live, 0, 8, 2, 1, good))
		must(r.Wait(good, block))
		must(r.Wait(early, block))
		must(r.Notify(live, 1, 1, 1, bad))
		fails(r.Wait(bad, block), gaspi.ErrFailed, yonder.ErrClosed)

		must(r.Write(live, 0, 1, doomed, 0, 8, bad))
		must(r.QueuePurge(bad))
		must(r.Notify(live, 1, 3, 1, bad))
		must(r.Wait(bad, block))
	})
}
