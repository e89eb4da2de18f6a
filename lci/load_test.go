package lci_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/lci"
	"github.com/yonder-hpc/yonder/yondertest"
)

// runOnce is run on one transport, for what does not depend on that.
func runOnce(t *testing.T, ranks int, attr *lci.RuntimeAttr, body func(r *rig), opts ...yonder.Option) {
	t.Helper()
	yondertest.Run(t, ranks, func(ctx context.Context, world *yonder.Group) error {
		r := newRig(ctx, world, attr)
		body(r)
		return r.Free(ctx)
	}, opts...)
}

func liveHeap() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestHandlersThatBlockNestOnlySoDeep(t *testing.T) {
	const requests = 1000
	runOnce(t, 2, nil, func(r *rig) {
		replies := must(r.AllocCounter(nil))
		reply := must(r.RegisterRcomp(replies))
		depth, deepest := 0, 0
		request := must(r.RegisterRcomp(must(r.AllocHandler(func(lci.Status) {
			depth++
			deepest = max(deepest, depth)
			must(r.PostAM(r.ctx, r.peer, []byte("reply"), nil, reply, &lci.Options{ForceZcopy: true}))
			depth--
		}, nil))))
		for range requests {
			must(r.PostAM(r.ctx, r.peer, nil, nil, request, nil))
		}
		r.meet()
		ok(r.DefaultDevice().Free(r.ctx)) // which waits for those that are deferred too
		equal(must(replies.Get()), requests)
		equal(deepest <= 128, true)
	})
}

func TestShortPayloadsOutliveTheirStatus(t *testing.T) {
	runOnce(t, 1, nil, func(r *rig) {
		q, rcomp := r.mailbox(nil)
		var status lci.Status
		var kept [][]byte
		for size := range 26 {
			must(r.PostAM(r.ctx, 0, payload(size, size), nil, rcomp, nil))
			status = r.next(q)
			kept = append(kept, status.Data())
		}
		for size, data := range kept {
			same(data, payload(size, size))
		}
		equal(status.Device, r.DefaultDevice())
	})
}

func TestPostsRefuseOptionsThatTheyWouldIgnore(t *testing.T) {
	runOnce(t, 1, nil, func(r *rig) {
		q, rcomp := r.mailbox(nil)
		b := make([]byte, 4)
		_, rmrs := r.expose(r.DefaultDevice(), make([]byte, 8))
		_, others := r.expose(r.DefaultDevice(), make([]byte, 8))
		for name, opt := range map[string]*lci.Options{
			"RemoteDisp": {RemoteDisp: 4}, "RMR": {RMR: others[0]}, "RBuffers": {RBuffers: []lci.RBuffer{{}}},
			"RemoteComp": {RemoteComp: rcomp + 1}, "Tag": {Tag: 2},
		} {
			refused(errOf(r.PostSend(r.ctx, 0, b, 1, nil, opt)), name)
			refused(errOf(r.PostRecv(r.ctx, 0, b, 1, nil, opt)), name)
			if opt.Tag == 0 {
				refused(errOf(r.PostAM(r.ctx, 0, b, nil, rcomp, opt)), name)
			}
			if opt.Tag == 0 && opt.RemoteComp == 0 {
				refused(errOf(r.PostPut(r.ctx, 0, b, nil, 0, rmrs[0], opt)), name)
				refused(errOf(r.PostGet(r.ctx, 0, b, nil, 0, rmrs[0], opt)), name)
			}
		}
		r.settle()
		empty(q)
	})
}

func TestAGetSignalsWhileItsRankWaitsElsewhere(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		q, rcomp := r.mailbox(nil)
		_, rmrs := r.expose(r.DefaultDevice(), make([]byte, 100_000))
		if r.me == 0 {
			must(r.PostGet(r.ctx, 1, make([]byte, 100_000), q, 0, rmrs[1], &lci.Options{RemoteComp: rcomp}))
			r.meet()
		}
		if r.next(q); r.me == 1 {
			r.meet()
		}
	})
}

func TestWaitingMessagesTakeMemoryByTheirSize(t *testing.T) {
	const messages = 5000
	runOnce(t, 2, nil, func(r *rig) {
		arrived := must(r.AllocCounter(nil))
		rcomp := must(r.RegisterRcomp(arrived))
		if r.me == 0 {
			before := liveHeap()
			for range messages {
				must(r.PostAM(r.ctx, 1, []byte{1}, nil, rcomp, nil))
			}
			if each := (liveHeap() - before) / messages; each > 2000 {
				t.Errorf("each takes %d bytes", each)
			}
		}
		r.meet()
		ok(arrived.Wait(r.ctx, int64(r.me*messages), nil))
	}, scarce)
}

func TestTheBacklogIsBounded(t *testing.T) {
	testenv.Long(t)
	runOnce(t, 1, &lci.RuntimeAttr{Device: lci.DeviceAttr{NetMaxCQEs: 10}}, func(r *rig) {
		done, opt := must(r.AllocCounter(nil)), &lci.Options{NoRetry: true, ForceZcopy: true}
		for range 10 + 1<<16 {
			must(r.PostSend(r.ctx, 0, nil, 0, done, opt))
		}
		fails(errOf(r.PostSend(r.ctx, 0, nil, 0, done, opt)), yonder.ErrNoMemory, "backlog is full")
		equal(must(r.PostAM(r.ctx, 0, nil, done, must(r.RegisterRcomp(done)), opt)).IsDone(), true)
	})
}

func TestRemoteCompletionsAndEnginesLeakNothing(t *testing.T) {
	const times = 20_000
	runOnce(t, 1, nil, func(r *rig) {
		q, before := r.queue(), liveHeap()
		for range times {
			ok(r.DeregisterRcomp(must(r.RegisterRcomp(q))))
			ok(must(r.AllocMatchingEngine(nil)).Free())
		}
		equal((liveHeap()-before)/times < 8, true)
	})
}

// A turnstile takes one signal each time that it is opened. Its type cannot be a map's key.
type turnstile func() error

func (t turnstile) Signal(lci.Status) error { return t() }

func TestFullObjectsAreOfferedOneCompletionATurn(t *testing.T) {
	const messages = 500
	runOnce(t, 1, nil, func(r *rig) {
		room, offers, taken := 0, 0, 0
		gate := turnstile(func() error {
			if offers++; room == 0 {
				return lci.ErrFull
			}
			room, taken = room-1, taken+1
			return nil
		})
		drain := func(c lci.Comp) {
			rcomp := must(r.RegisterRcomp(c))
			for range messages {
				must(r.PostAM(r.ctx, 0, nil, nil, rcomp, nil))
			}
			for offers, taken = 0, 0; taken < messages; room = 1 {
				_, _ = r.Progress() // which reports the first refusal
			}
			room = 0
		}
		drain(&gate)
		equal(offers < 4*messages, true)
		drain(gate)
	})
}

// A sleepy context counts the times that a goroutine goes to sleep under it.
type sleepy struct {
	context.Context
	sleeps *atomic.Int64
}

func (s sleepy) Done() <-chan struct{} {
	s.sleeps.Add(1)
	return nil
}

func TestASignalWakesOnlyWhomItSatisfies(t *testing.T) {
	const waiters = 200
	runOnce(t, 1, nil, func(r *rig) {
		counter, sync, asleep := must(r.AllocCounter(nil)), must(r.AllocSync(nil)), &lci.WaitOptions{NoProgress: true}
		ctx, done := sleepy{r.ctx, new(atomic.Int64)}, make(chan error)
		for i := range int64(waiters) {
			go func() { done <- counter.Wait(ctx, i+1, asleep) }()
			go func() { done <- sync.Wait(ctx, nil, asleep) }()
		}
		for ctx.sleeps.Load() < 2*waiters {
			runtime.Gosched()
		}
		for range waiters {
			for _, c := range []lci.Comp{counter, sync} {
				ok(c.Signal(lci.Status{}))
				ok(<-done)
			}
		}
		equal(ctx.sleeps.Load(), 2*waiters)
	})
}
