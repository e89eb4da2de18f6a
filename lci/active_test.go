package lci_test

import (
	"sync/atomic"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/lci"
)

type countingAllocator struct {
	live atomic.Int64
	most int
}

func (a *countingAllocator) Allocate(size int) []byte {
	if size > a.most {
		return nil
	}
	a.live.Add(1)
	return make([]byte, size)
}

func (a *countingAllocator) Deallocate([]byte) { a.live.Add(-1) }

func TestActiveMessagesOfAnySize(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		allocator := &countingAllocator{most: 300_000}
		r.SetAllocator(allocator)
		equal(r.Allocator(), lci.Allocator(allocator))
		for _, zeroCopy := range []bool{false, true} {
			q, rcomp := r.mailbox(&lci.CompAttr{ZeroCopyAM: zeroCopy})
			for _, to := range []int{r.peer, r.me} {
				for _, size := range sizes {
					must(r.PostAM(r.ctx, to, payload(size, r.me), nil, rcomp, &lci.Options{Tag: 1<<63 + 5, UserContext: "mine"}))
					status := r.next(q)
					equal([4]any{status.Rank, status.Tag, status.Size, status.UserContext}, [4]any{to, uint64(1<<63 + 5), size, nil})
					same(status.Data(), payload(size, to))
					equal(status.InPacket(), zeroCopy && size <= 8116)
					equal(allocator.live.Load() == 1, !status.InPacket() && size > 23)
					ok(r.DefaultDevice().Release(&status))
					equal(allocator.live.Load(), 0)
					equal(len(status.Data()), 0)
					r.settle()
					r.meet()
				}
			}
			equal(r.DefaultPacketPool().Available(), 65536)
		}

		q, rcomp := r.mailbox(nil)
		allocator.most = 0
		must(r.PostAM(r.ctx, r.peer, make([]byte, 100), nil, rcomp, nil))
		fails(errOf(q.Wait(r.ctx, nil)), yonder.ErrNoMemory, "the allocator gave 0 bytes")
	})
}

func TestOnlyProgressOnItsDeviceDeliversAMessage(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		d := must(r.AllocDevice(r.ctx, nil))
		q, rcomp := r.mailbox(nil)
		must(r.PostAM(r.ctx, r.peer, nil, nil, rcomp, &lci.Options{Device: d, Tag: 4}))
		r.settle()
		empty(q)
		equal(must(q.Wait(r.ctx, &lci.WaitOptions{Device: d})).Tag, 4)

		r.meet()
		must(r.PostAM(r.ctx, r.peer, nil, nil, rcomp, &lci.Options{Device: d, Tag: 5}))
		ok(d.Free(r.ctx))
		equal(must(q.Pop()).Tag, 5)
	})
}

func TestRetryAndBacklog(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		q, rcomp := r.mailbox(nil)
		second := must(r.DefaultDevice().AllocEndpoint(r.ctx, nil))
		r.meet()
		count := []int{0}
		post := func(opt lci.Options) lci.Code {
			out := payload(50, count[0])
			opt.Tag = uint64(count[0])
			status := must(r.PostAM(r.ctx, 1, out, q, rcomp, &opt))
			if clear(out); !status.IsRetry() {
				count[0]++
			}
			return status.Code
		}
		if r.me == 0 {
			// Rank 1 makes no progress, so the credit runs out.
			for post(lci.Options{NoRetry: true}) == lci.Done {
			}
			for range 200 {
				equal(post(lci.Options{NoRetry: true}).IsDone(), true)
			}
			equal(post(lci.Options{NoRetry: true}), lci.DoneBacklog)
			equal(post(lci.Options{}), lci.RetryBacklog)
			equal(post(lci.Options{Endpoint: second}), lci.RetryNoMem)
			equal(must(r.PostAM(r.ctx, 1, nil, lci.NullRetry, rcomp, nil)).Code, lci.RetryBacklog)
		}
		ok(yonder.Broadcast(r.ctx, r.world, 0, count))
		if r.me == 1 {
			seen := map[uint64]bool{}
			for range count[0] {
				status := r.next(q)
				same(status.Data(), payload(50, int(status.Tag)))
				seen[status.Tag] = true
			}
			equal(len(seen), count[0])
		}
		r.settle()
		empty(q)
	}, scarce)
}

func TestFreeDeliversTheBacklog(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		d, c := must(r.AllocDevice(r.ctx, nil)), must(r.AllocCounter(nil))
		rcomp := must(r.RegisterRcomp(c))
		for i := range 600 { // far beyond the credit
			equal(must(r.PostAM(r.ctx, r.peer, make([]byte, i%3*500), nil, rcomp, &lci.Options{Device: d})).IsDone(), true)
		}
		ok(d.Free(r.ctx))
		equal(must(c.Get()), 600)
	}, scarce)
}

func TestHandlersMayPostAndBlock(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		last, hops := must(r.AllocSync(nil)), 0
		var rcomp lci.Rcomp
		handler := must(r.AllocHandler(func(status lci.Status) {
			if hops++; status.Tag == 0 {
				ok(last.Signal(status))
				return
			}
			must(r.PostAM(r.ctx, r.peer, status.Data(), nil, rcomp, &lci.Options{Tag: status.Tag - 1}))
		}, nil))
		rcomp = must(r.RegisterRcomp(handler))
		must(r.PostAM(r.ctx, r.peer, payload(20_000, 0), nil, rcomp, &lci.Options{Tag: 9}))
		out := make([]lci.Status, 1)
		ok(last.Wait(r.ctx, out, nil))
		same(out[0].Data(), payload(20_000, 0))
		r.barrier()
		equal(hops, 10)
		ok(handler.Free())
		closed(handler.Free(), "completion object")
		closed(handler.Signal(lci.Status{}), "completion object")
		refused(errOf(r.AllocHandler(nil, nil)), "function")
	})
}

// tally is a user's own kind of completion object.
type tally struct{ bytes, packets int }

func (t *tally) Attr() lci.CompAttr { return lci.CompAttr{ZeroCopyAM: true} }

func (t *tally) Signal(status lci.Status) error {
	if t.bytes += status.Size; status.InPacket() {
		t.packets++
	}
	return nil
}

func TestRemoteCompletions(t *testing.T) {
	run(t, 2, &lci.RuntimeAttr{PacketPool: lci.PacketPoolAttr{NPackets: 2}}, func(r *rig) {
		own, q := new(tally), r.queue()
		equal(must(r.RegisterRcomp(own)), 9)
		equal(must(r.ReserveRcomps(100)), 10)
		equal(must(r.RegisterRcomp(q)), 110)
		ok(r.RegisterRcompAt(50, q))
		refused(r.RegisterRcompAt(50, q), "in use")
		refused(r.RegisterRcompAt(111, q), "not been reserved")
		refused(r.RegisterRcompAt(51, nil), "completion object")
		refused(errOf(r.RegisterRcomp(lci.NullRetry)), "completion object")
		refused(errOf(r.ReserveRcomps(0)), "cannot reserve")
		refused(errOf(r.ReserveRcomps(int(lci.MaxRcomp))), "cannot reserve")
		refused(r.DeregisterRcomp(1), "matching engine")
		refused(r.DeregisterRcomp(51), "not registered")

		for range 3 {
			must(r.PostAM(r.ctx, r.peer, make([]byte, 5), nil, 9, nil))
		}
		must(r.PostAM(r.ctx, r.peer, nil, nil, 50, &lci.Options{Tag: 1}))
		equal(r.next(q).Tag, 1)
		r.settle()
		equal(*own, tally{15, 2}) // the third found the pool empty

		ok(r.DeregisterRcomp(50))
		equal(must(r.RegisterRcomp(q)), 111)
		r.meet()
		must(r.PostAM(r.ctx, r.peer, make([]byte, 30), nil, 50, nil))
		refused(errOf(q.Wait(r.ctx, nil)), "remote completion 50")
		r.meet()
		ok(q.Free())
		must(r.PostAM(r.ctx, r.peer, nil, nil, 111, nil))
		closed(r.complaint(), "completion object")
	})
}

func TestUpacketsComeBackByEveryProtocol(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		pool := must(r.AllocPacketPool(&lci.PacketPoolAttr{NPackets: 1, PacketSize: 1076}))
		equal(pool.MaxBcopySize(), 1000)
		q, rcomp := r.mailbox(nil)
		memory := make([]byte, 1000)
		_, rmrs := r.expose(r.DefaultDevice(), memory)
		for _, size := range []int{0, 8, 1000} {
			for _, opt := range []lci.Options{{}, {ForceZcopy: true}, {CompSemantic: lci.SemanticNetwork}, {RMR: rmrs[r.peer]}} {
				opt.PacketPool, opt.RemoteComp = pool, rcomp
				upacket := pool.GetUpacket()
				equal(len(upacket), 1000)
				equal(pool.GetUpacket() == nil, true)
				equal(must(r.PostComm(r.ctx, lci.Out, r.peer, make([]byte, 65), q, &opt)).Code == lci.RetryNoPacket || opt.ForceZcopy, true)
				if opt.ForceZcopy {
					r.next(q)
					r.next(q)
					r.barrier()
				}
				copy(upacket, payload(size, 3))
				refused(errOf(r.PostComm(r.ctx, lci.Out, 2, upacket[:size], nil, &opt)), "ranks")
				must(r.PostComm(r.ctx, lci.Out, r.peer, upacket[:size], nil, &opt))
				if status := r.next(q); opt.RMR.Size() == 0 {
					same(status.Data(), payload(size, 3))
				} else {
					same(memory[:size], payload(size, 3))
				}
				r.settle()
				r.meet()
				equal(pool.Available(), 1)
				refused(pool.PutUpacket(upacket), "not a packet")
			}
		}
		upacket := pool.GetUpacket()
		refused(pool.PutUpacket(upacket[1:]), "not a packet")
		refused(r.DefaultPacketPool().PutUpacket(upacket), "not a packet")
		ok(pool.PutUpacket(upacket[:0]))
		equal(pool.Available(), 1)
	})
}

// A wait takes its message straight from the link while one peer does the sending. That must change nothing, whatever
// the next message's tag, size, kind or destination.
func TestAWaitTakesOnlyItsOwnMessages(t *testing.T) {
	lengths := []int{8, 0, 8, 23, 24, 1, 25, 8, 64}
	run(t, 2, nil, func(r *rig) {
		q, rcomp := r.mailbox(nil)
		other, otherRcomp := r.mailbox(nil)
		for hop := range 600 {
			data, tag := payload(lengths[hop%len(lengths)], hop), uint64(hop)
			if hop%2 == r.me {
				if hop%7 == 0 {
					must(r.PostAM(r.ctx, r.peer, data, nil, otherRcomp, &lci.Options{Tag: tag + 1}))
				}
				if hop%11 == 0 {
					must(r.PostSend(r.ctx, r.peer, data, tag, nil, nil))
				}
				must(r.PostAM(r.ctx, r.peer, data, nil, rcomp, &lci.Options{Tag: tag}))
				continue
			}
			check := func(status lci.Status, tag uint64) {
				equal(status.Rank, r.peer)
				equal(status.Tag, tag)
				same(status.Data(), data)
			}
			check(r.next(q), tag)
			if hop%7 == 0 {
				check(must(other.Pop()), tag+1)
			}
			if hop%11 == 0 {
				check(must(r.PostRecv(r.ctx, r.peer, make([]byte, len(data)), tag, nil, nil)), tag)
			}
		}
		empty(q)
		empty(other)

		ok(r.DeregisterRcomp(rcomp))
		r.meet()
		must(r.PostAM(r.ctx, r.peer, nil, nil, rcomp, nil))
		r.meet()
		refused(errOf(q.Wait(r.ctx, nil)), "has not registered")
	})
}
