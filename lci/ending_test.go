package lci_test

import (
	"context"
	"errors"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/lci"
	"github.com/yonder-hpc/yonder/yondertest"
)

// The first ranks to free their runtimes leave the job while the others are still being released.
func TestManyRanksFreeAndLeave(t *testing.T) {
	for range testenv.Scale(2, 6) {
		yondertest.Run(t, 64, func(ctx context.Context, world *yonder.Group) error {
			return newRig(ctx, world, nil).Free(ctx)
		})
	}
}

// late makes a call that every rank must make. Rank 0's first attempt times out, and its second waits until before has
// returned, which the other rank's call may have by then.
func (r *rig) late(call func(ctx context.Context) error, before func()) {
	if r.me == 0 {
		fails(call(r.briefly()), context.DeadlineExceeded, "")
	}
	if r.meet(); r.me == 0 {
		before()
	}
	ok(call(r.ctx))
}

func TestCallsThatTimedOutCanBeRepeated(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		var (
			rt *lci.Runtime
			d  *lci.Device
			ep *lci.Endpoint
		)
		r.late(func(ctx context.Context) (err error) {
			rt, err = lci.AllocRuntime(ctx, r.world.Job(), nil)
			return err
		}, func() {})
		r.late(func(ctx context.Context) (err error) { d, err = rt.AllocDevice(ctx, nil); return err }, func() {})
		r.late(func(ctx context.Context) (err error) { ep, err = d.AllocEndpoint(ctx, nil); return err }, func() {})
		must(rt.PostSend(r.ctx, r.peer, []byte("one"), 0, nil, &lci.Options{Endpoint: ep}))
		equal(must(rt.PostRecv(r.ctx, r.peer, make([]byte, 8), 0, nil, &lci.Options{Device: d})).Size, 3)
		r.late(ep.Free, func() {})
		ok(rt.Barrier(r.ctx, &lci.CollectiveOptions{Device: d}))

		// What is sent between the attempts arrives, though the peer is freeing its device by then.
		arrived := must(rt.AllocCounter(nil))
		rcomp := must(rt.RegisterRcomp(arrived))
		r.late(d.Free, func() { must(rt.PostAM(r.ctx, 1, make([]byte, 100_000), nil, rcomp, &lci.Options{Device: d})) })
		equal(must(arrived.Get()), int64(r.me))
		r.late(rt.Free, func() {})
	})
}

func TestFreeingARuntimeGivesUpItsUnfinishedDevice(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		if r.me == 0 {
			fails(errOf(r.AllocDevice(r.briefly(), nil)), context.DeadlineExceeded, "allocate a device")
		}
		if r.meet(); r.me == 1 {
			must(r.AllocDevice(r.ctx, nil))
		}
		r.meet()
	})
}

func TestHandlersMayPostDuringFree(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		d := must(r.AllocDevice(r.ctx, nil))
		on := &lci.Options{Device: d}
		var replies, refusals int
		var reply lci.Rcomp
		// Replies answer each other for as long as they may.
		reply = must(r.RegisterRcomp(must(r.AllocHandler(func(lci.Status) {
			replies++
			if _, err := r.PostAM(r.ctx, r.peer, nil, nil, reply, on); err != nil {
				closed(err, "device")
				refusals++
			}
		}, nil))))
		request := must(r.RegisterRcomp(must(r.AllocHandler(func(lci.Status) {
			must(r.PostAM(r.ctx, r.peer, make([]byte, 1<<20), nil, reply, on))
			closed(errOf(r.PostRecv(r.ctx, r.peer, nil, 0, nil, on)), "") // nothing but the end of the device ends it
		}, nil))))
		if r.meet(); r.me == 0 {
			must(r.PostAM(r.ctx, 1, nil, nil, request, on))
		}
		r.meet()
		ok(d.Free(r.ctx))
		counts := []int{replies, refusals}
		ok(yonder.Allreduce(r.ctx, r.world, counts, counts, yonder.Sum))
		equal(counts[0] > 0 && counts[1] == 1, true)
	})
}

func TestNoTransferToDeregisteredMemorySucceeds(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		signals, rcomp := r.mailbox(nil)
		d, local := r.DefaultDevice(), r.queue()
		_, good := r.expose(d, make([]byte, 8))
		dead := func(size int) lci.RMR {
			mr, rmrs := r.expose(d, make([]byte, size))
			ok(mr.Deregister())
			r.meet()
			return rmrs[r.peer]
		}
		for _, size := range []int{8, 100_000} {
			// The error goes to the put that caused it, of two that are in flight together.
			rmr := dead(size)
			opt := lci.Options{RemoteComp: rcomp, CompSemantic: lci.SemanticNetwork, NoRetry: true, NoDone: true}
			must(r.PostPut(r.ctx, r.peer, make([]byte, size), local, 0, rmr, &opt))
			opt.Tag = 1
			must(r.PostPut(r.ctx, r.peer, make([]byte, 8), local, 0, good[r.peer], &opt))
			for _, q := range []*lci.CQ{local, local, signals, signals} {
				status, err := q.Wait(r.ctx, nil)
				equal([2]bool{status.IsDone(), errors.Is(err, yonder.ErrClosed)}, [2]bool{true, status.Tag == 0})
			}
			closed(errOf(r.PostPut(r.ctx, r.peer, make([]byte, 8), nil, 0, rmr, nil)), "deregistered")

			closed(errOf(r.PostGet(r.ctx, r.peer, make([]byte, size), nil, 0, dead(size), &lci.Options{RemoteComp: rcomp})), "get")
			closed(errOf(signals.Wait(r.ctx, nil)), "deregistered")
		}

		// A signal that is taken late is as good as it was.
		mr, rmrs := r.expose(d, make([]byte, 8))
		must(r.PostPut(r.ctx, r.peer, make([]byte, 8), nil, 0, rmrs[r.peer], &lci.Options{RemoteComp: rcomp, CompSemantic: lci.SemanticNetwork}))
		r.meet()
		ok(mr.Deregister())
		r.next(signals)

		must(r.PostPut(r.ctx, r.peer, make([]byte, 8), nil, 0, dead(8), nil))
		closed(r.complaint(), "the data is lost")
		r.meet()
	})
}

func TestFreeReportsALostPut(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		r := newRig(ctx, world, nil)
		mr, rmrs := r.expose(r.DefaultDevice(), make([]byte, 8))
		ok(mr.Deregister())
		r.meet()
		must(r.PostPut(ctx, r.peer, make([]byte, 8), nil, 0, rmrs[r.peer], nil))
		closed(r.Free(ctx), "the data is lost")
		return nil
	})
}
