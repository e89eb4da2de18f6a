package lci_test

import (
	"context"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/lci"
)

func TestSendAnswersByProtocol(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		sent, received := r.queue(), r.queue()
		for _, to := range []int{r.peer, r.me} {
			for _, size := range sizes {
				for _, opt := range []lci.Options{{}, {ForceZcopy: true}, {CompSemantic: lci.SemanticNetwork}, {NoDone: true}} {
					opt.UserContext, opt.NoRetry = size, true
					tag, in, out := uint64(size)<<40, make([]byte, size+5), payload(size, r.me)
					equal(must(r.PostRecv(r.ctx, to, in, tag, received, &lci.Options{UserContext: "in"})).Code, lci.Posted)
					r.barrier()
					status := must(r.PostSend(r.ctx, to, out, tag, sent, &opt))
					equal(status.IsPosted(), size > 8116 || opt.ForceZcopy || opt.NoDone || opt.CompSemantic == lci.SemanticNetwork)
					if status.IsPosted() {
						status = r.next(sent)
					}
					equal([4]any{status.Rank, status.Tag, status.Size, status.UserContext}, [4]any{to, tag, size, size})
					clear(out)
					status = r.next(received)
					equal([4]any{status.Rank, status.Tag, status.Size, status.UserContext}, [4]any{to, tag, size, "in"})
					same(status.Data(), payload(size, to))
					empty(sent)
				}
			}
		}
	})
}

func TestReceiveOfAWaitingMessage(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		q, sent, in := r.queue(), r.queue(), make([]byte, 8)
		for tag := range uint64(3) {
			must(r.PostSend(r.ctx, r.peer, payload(8, int(tag)), tag, nil, nil))
		}
		must(r.PostSend(r.ctx, r.peer, payload(8, 3), 3, sent, &lci.Options{ForceZcopy: true, NoRetry: true}))
		r.settle()
		empty(sent) // its receive is not posted
		equal(r.DefaultDevice().TestDrained(), false)
		r.meet()

		status := must(r.PostRecv(r.ctx, r.peer, in, 2, q, &lci.Options{ForceZcopy: true, NoRetry: true}))
		equal(status.Code, lci.Done)
		same(status.Data(), payload(8, 2))
		empty(q)
		equal(must(r.PostRecv(r.ctx, r.peer, in, 1, q, &lci.Options{NoDone: true})).Code, lci.Posted)
		equal(must(q.Pop()).Tag, 1)
		equal(must(r.PostRecv(r.ctx, r.peer, in, 0, lci.NullRetry, nil)).Code, lci.Done)
		equal(must(r.PostRecv(r.ctx, r.peer, in, 3, q, &lci.Options{NoPosted: true})).Code, lci.Done)
		same(in, payload(8, 3))
		empty(q)
		equal(r.next(sent).Tag, 3)
		equal(r.DefaultDevice().TestDrained(), true)
	})
}

func TestPoliciesNeverCollide(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		// With rank 0 and tag 0, the four keys are all zero.
		policies := []lci.MatchingPolicy{lci.MatchNone, lci.MatchTagOnly, lci.MatchRankOnly, lci.MatchRankTag}
		if r.me == 0 {
			for range 2 {
				for _, policy := range policies {
					must(r.PostSend(r.ctx, 1, []byte{byte(policy)}, 0, nil, &lci.Options{MatchingPolicy: policy}))
				}
			}
			must(r.PostSend(r.ctx, 1, []byte{10}, 1<<32, nil, nil))
			must(r.PostSend(r.ctx, 1, []byte{11}, 2<<32, nil, nil))
			return
		}
		receive := func(rank int, tag uint64, policy lci.MatchingPolicy) lci.MatchingPolicy {
			in := make([]byte, 1)
			equal(must(r.PostRecv(r.ctx, rank, in, tag, nil, &lci.Options{MatchingPolicy: policy})).Rank, 0)
			return lci.MatchingPolicy(in[0])
		}
		equal(receive(0, 2<<32, lci.MatchRankTag), 11)
		equal(receive(0, 0, lci.MatchRankTag), lci.MatchRankTag)
		equal(receive(0, 99, lci.MatchRankOnly), lci.MatchRankOnly)
		equal(receive(1, 0, lci.MatchTagOnly), lci.MatchTagOnly)
		equal(receive(1, 99, lci.MatchNone), lci.MatchNone)
		equal(receive(0, lci.AnyTag, lci.MatchNone), lci.MatchRankOnly)
		equal(receive(lci.AnySource, 0, lci.MatchRankTag), lci.MatchTagOnly)
		equal(receive(lci.AnySource, lci.AnyTag, lci.MatchRankTag), lci.MatchNone)

		// Two default sends are waiting, and no wildcard takes them.
		q := r.queue()
		equal(must(r.PostRecv(r.ctx, lci.AnySource, nil, lci.AnyTag, q, nil)).Code, lci.Posted)
		equal(receive(0, 1<<32, lci.MatchRankTag), 10)
		empty(q)
	})
}

func TestEnginesPairWhateverTheDevice(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		e, d, q := must(r.AllocMatchingEngine(nil)), must(r.AllocDevice(r.ctx, nil)), r.queue()
		ep := must(d.AllocEndpoint(r.ctx, nil))
		for _, size := range []int{8, 50_000} {
			in, other := make([]byte, size), r.queue()
			must(r.PostRecv(r.ctx, r.peer, nil, 1, other, nil))
			must(r.PostRecv(r.ctx, r.peer, in, 1, q, &lci.Options{MatchingEngine: e}))
			must(r.PostSend(r.ctx, r.peer, payload(size, 0), 1, nil, &lci.Options{MatchingEngine: e, Endpoint: ep}))
			must(q.Wait(r.ctx, &lci.WaitOptions{Device: d}))
			same(in, payload(size, 0))
			empty(other)
			r.meet()
		}

		must(r.PostRecv(r.ctx, r.peer, nil, 2, q, &lci.Options{MatchingEngine: e}))
		ok(e.Free())
		closed(errOf(q.Pop()), "matching engine")
		closed(e.Free(), "matching engine")
		closed(errOf(r.PostRecv(r.ctx, 0, nil, 0, q, &lci.Options{MatchingEngine: e})), "matching engine")
		closed(errOf(r.PostSend(r.ctx, 0, nil, 0, q, &lci.Options{MatchingEngine: e})), "matching engine")

		if r.me == 0 {
			must(r.PostSend(r.ctx, 1, nil, 7, nil, &lci.Options{MatchingEngine: must(r.AllocMatchingEngine(nil))}))
		} else {
			refused(r.complaint(), "rank 0 sent tag 7 to a matching engine")
		}
	})
}

func TestLongMessageStaysInItsBuffer(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		q, sent := r.queue(), r.queue()
		for _, size := range []int{20, 5000, 300_000} {
			for _, early := range []bool{true, false} {
				send := func() {
					must(r.PostSend(r.ctx, r.peer, payload(size, 0), 0, sent, &lci.Options{NoRetry: true, NoDone: true}))
					r.settle()
				}
				if early {
					send()
				}
				in := make([]byte, size)
				must(r.PostRecv(r.ctx, r.peer, in[:10], 0, q, &lci.Options{NoDone: true}))
				if r.meet(); !early {
					send()
				}
				status, err := q.Wait(r.ctx, nil)
				fails(err, yonder.ErrTruncated, "does not fit in 10")
				equal(status.Size, size)
				same(in, append(payload(10, 0), make([]byte, size-10)...))
				r.next(sent)
			}
		}
	})
}

func buffers(parts ...[]byte) (list []lci.Buffer) {
	for _, part := range parts {
		list = append(list, lci.Buffer{Data: part})
	}
	return list
}

func TestListsKeepTheirBoundaries(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		sent := r.queue()
		parts := [][]byte{payload(3, 1), nil, payload(200_000, 2)}
		out := &lci.Options{Buffers: buffers(parts...), NoRetry: true}
		exchange := func(out *lci.Options, in ...[]byte) (lci.Status, error) {
			equal(must(r.PostSend(r.ctx, r.peer, nil, 0, sent, out)).IsPosted(), true)
			defer r.next(sent)
			return r.PostRecv(r.ctx, r.peer, nil, 0, nil, &lci.Options{Buffers: buffers(in...)})
		}
		check := func(status lci.Status) {
			equal([2]int{len(status.Buffers), status.Size}, [2]int{3, 200_003})
			for i, part := range parts {
				same(status.Buffers[i], part)
			}
		}
		check(must(exchange(out, make([]byte, 9), make([]byte, 9), make([]byte, 250_000))))
		fails(errOf(exchange(out, make([]byte, 2), nil, make([]byte, 250_000))), yonder.ErrTruncated, "buffer 0")
		fails(errOf(exchange(out, make([]byte, 250_000))), yonder.ErrMismatch, "list of 3")
		fails(errOf(exchange(out)), yonder.ErrMismatch, "list of 3")
		fails(errOf(exchange(&lci.Options{NoDone: true, NoRetry: true}, nil, nil)), yonder.ErrMismatch, "one buffer")

		q, rcomp := r.mailbox(nil)
		check(must(r.PostAM(r.ctx, r.peer, nil, nil, rcomp, out)))
		check(r.next(q))
		empty(q)
	})
}

// The receiver wants the last message first, which must get through however many are ahead of it.
func TestFloodIsBoundedAndReceivedInAnyOrder(t *testing.T) {
	const packets, inFlight, messages = 8, 100, 400
	attr := &lci.RuntimeAttr{PacketPool: lci.PacketPoolAttr{NPackets: packets}, Device: lci.DeviceAttr{NetMaxCQEs: inFlight}}
	run(t, 2, attr, func(r *rig) {
		q, rcomp := r.mailbox(nil)
		if r.me == 1 {
			r.next(q)
			for tag := messages - 1; tag >= 0; tag-- {
				in := make([]byte, 1000)
				must(r.PostRecv(r.ctx, 0, in, uint64(tag), nil, nil))
				same(in, payload(1000, tag))
			}
			return
		}
		tag, posted := 0, 0
		send := func(opt *lci.Options) lci.Code {
			out := payload(1000, tag)
			status := must(r.PostSend(r.ctx, 1, out, uint64(tag), q, opt))
			if status.IsDone() {
				clear(out)
			} else if status.IsPosted() {
				posted++
			}
			if !status.IsRetry() {
				tag++
			}
			return status.Code
		}
		for posted < inFlight-packets/2 {
			send(nil)
		}
		equal(tag <= 32+inFlight, true) // the credit is for fewer than 32
		equal(send(nil), lci.RetryNoMem)
		equal(r.DefaultPacketPool().Available(), packets/2)
		for tag < messages {
			equal(send(&lci.Options{NoRetry: true}), lci.PostedBacklog)
		}
		must(r.PostAM(r.ctx, 1, nil, nil, rcomp, nil))
		for range posted {
			r.next(q)
		}
		for !r.DefaultDevice().TestDrained() {
			must(r.Progress())
		}
		equal(r.DefaultPacketPool().Available(), packets)
	}, scarce)
}

func TestCancellingLosesNoMessage(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		brief, cancel := context.WithTimeout(r.ctx, 5*time.Millisecond)
		defer cancel()
		in := make([]byte, 200_000)
		fails(errOf(r.PostRecv(brief, r.peer, in, 1, nil, nil)), context.DeadlineExceeded, "receive from rank")
		fails(errOf(r.PostSend(brief, r.peer, payload(len(in), 1), 2, nil, nil)), context.DeadlineExceeded, "send to rank")
		r.settle()

		sent := r.queue()
		must(r.PostSend(r.ctx, r.peer, payload(8, 0), 1, nil, nil))
		must(r.PostSend(r.ctx, r.peer, payload(len(in), 2), 2, sent, &lci.Options{NoRetry: true}))
		equal(must(r.PostRecv(r.ctx, r.peer, in, 1, nil, nil)).Size, 8)
		must(r.PostRecv(r.ctx, r.peer, in, 2, nil, nil))
		same(in, payload(len(in), 2))
		r.next(sent)
	})
}

func TestPostCommPicksTheOperation(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		q, rcomp := r.mailbox(nil)
		memory, in := make([]byte, 8), make([]byte, 4)
		_, rmrs := r.expose(r.DefaultDevice(), memory)
		post := func(dir lci.Direction, buffer []byte, opt lci.Options) {
			must(r.PostComm(r.ctx, dir, r.peer, buffer, nil, &opt))
		}
		post(lci.Out, []byte("send"), lci.Options{Tag: 1})
		post(lci.In, in, lci.Options{Tag: 1})
		same(in, []byte("send"))
		post(lci.Out, []byte("am"), lci.Options{Tag: 2, RemoteComp: rcomp})
		status := r.next(q)
		same(status.Data(), []byte("am"))
		post(lci.Out, []byte("put!"), lci.Options{Tag: 3, RemoteComp: rcomp, RMR: rmrs[r.peer], RemoteDisp: 4})
		equal(r.next(q).Tag, 3)
		same(memory[4:], []byte("put!"))
		post(lci.In, in, lci.Options{RMR: rmrs[r.peer], RemoteDisp: 4})
		same(in, []byte("put!"))
		refused(errOf(r.PostComm(r.ctx, lci.In, 0, in, q, &lci.Options{RemoteComp: rcomp})), "remote completion")
		refused(errOf(r.PostComm(r.ctx, 2, 0, in, q, nil)), "direction")
	})
}

func TestPostsRefuseMisuse(t *testing.T) {
	run(t, 2, &lci.RuntimeAttr{NetContext: lci.NetContextAttr{MaxMsgSize: 100}}, func(r *rig) {
		q, b, memory := r.queue(), make([]byte, 8), make([]byte, 16)
		other, stranger := must(r.AllocDevice(r.ctx, nil)), newRig(r.ctx, r.world, nil)
		mr := must(r.DefaultDevice().RegisterMemory(memory))
		for _, post := range []func(context.Context, int, []byte, uint64, lci.Comp, *lci.Options) (lci.Status, error){r.PostSend, r.PostRecv} {
			refused(errOf(post(r.ctx, 2, b, 0, q, nil)), "ranks 0 to 1")
			refused(errOf(post(r.ctx, 0, make([]byte, 101), 0, q, nil)), "MaxMsgSize")
			refused(errOf(post(r.ctx, 0, b, 0, nil, &lci.Options{NoDone: true})), "done or posted")
			for mention, opt := range map[string]*lci.Options{
				"done or posted":              {NoDone: true, NoPosted: true},
				"no such matching policy":     {MatchingPolicy: 4},
				"completion semantic":         {CompSemantic: 2},
				"both a buffer and a list":    {Buffers: buffers(b)},
				"outside its memory region":   {MR: mr},
				"registered with another":     {MR: mr, Device: other},
				"endpoint belongs to another": {Device: other, Endpoint: r.DefaultEndpoint()},
				"device belongs to another":   {Device: stranger.DefaultDevice()},
				"engine belongs to another":   {MatchingEngine: stranger.DefaultMatchingEngine()},
				"another runtime":             {PacketPool: stranger.DefaultPacketPool()},
			} {
				status, err := post(r.ctx, 0, b, 0, q, opt)
				refused(err, mention)
				equal(status.Code, lci.Retry)
			}
			must(post(r.ctx, r.me, memory[8:], 0, nil, &lci.Options{MR: mr, PacketPool: r.DefaultPacketPool()}))
		}
		refused(errOf(r.PostSend(r.ctx, lci.AnySource, b, 0, q, nil)), "rank -1")
		refused(errOf(r.PostSend(r.ctx, 0, b, lci.AnyTag, q, nil)), "wildcard")
		refused(errOf(r.PostAM(r.ctx, 0, b, q, 0, nil)), "remote completion")
		empty(q)
		ok(stranger.Free(r.ctx))
	})
}
