package lci_test

import (
	"slices"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/lci"
)

func TestSignalsFollowPutsAndGets(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		memory, local := make([]byte, 300_003), r.queue()
		signals, rcomp := r.mailbox(nil)
		_, rmrs := r.expose(r.DefaultDevice(), memory)
		for _, to := range []int{r.peer, r.me} {
			for _, size := range sizes {
				opt := &lci.Options{RemoteComp: rcomp, Tag: 65535, UserContext: size}
				out := payload(size, size+r.me)
				status := r.insist(func() (lci.Status, error) { return r.PostPut(r.ctx, to, out, local, 3, rmrs[to], opt) })
				if equal(status.IsPosted(), size > 8116); status.IsPosted() {
					status = r.next(local)
				}
				equal([2]any{status.Size, status.UserContext}, [2]any{size, size})
				clear(out)
				status = r.next(signals)
				equal([4]any{status.Rank, status.Tag, status.Size, status.UserContext}, [4]any{to, uint64(65535), 0, nil})
				same(memory[3:3+size], payload(size, size+to))
				r.barrier()

				status = r.insist(func() (lci.Status, error) { return r.PostGet(r.ctx, to, out, local, 3, rmrs[to], opt) })
				equal(status.Code, lci.Posted)
				equal(r.next(signals).Rank, to)
				clear(memory) // which the signal allows
				status = r.next(local)
				same(status.Data(), payload(size, size+r.me))
				r.barrier()
			}
		}
		empty(signals)
		empty(local)
	}, scarce)
}

func TestNetworkSemanticMeansDelivered(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		memory := make([]byte, 100_000)
		mr, rmrs := r.expose(r.DefaultDevice(), memory)
		equal(&mr.Bytes()[0], &memory[0])
		delivered := &lci.Options{CompSemantic: lci.SemanticNetwork}
		for _, size := range []int{8, len(memory)} {
			must(r.PostPut(r.ctx, r.peer, payload(size, size), nil, 0, rmrs[r.peer], delivered))
			r.meet()
			same(memory[:size], payload(size, size))
			r.meet()
		}
		ok(mr.Deregister())
		closed(mr.Deregister(), "memory region")
		closed(errOf(r.PostSend(r.ctx, 0, memory, 0, nil, &lci.Options{MR: mr})), "memory region")
		r.meet()
		closed(errOf(r.PostPut(r.ctx, r.peer, make([]byte, 8), nil, 0, rmrs[r.peer], delivered)), "put to rank")
		closed(errOf(r.PostGet(r.ctx, r.peer, make([]byte, 8), nil, 0, rmrs[r.peer], nil)), "get from rank")
		r.meet()
		same(memory, payload(len(memory), len(memory)))
	})
}

func TestListsOfTransfersCompleteOnce(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		small, large, local := make([]byte, 10), make([]byte, 100_000), r.queue()
		signals, rcomp := r.mailbox(nil)
		_, smalls := r.expose(r.DefaultDevice(), small)
		_, larges := r.expose(r.DefaultDevice(), large)
		opt := &lci.Options{
			RemoteComp: rcomp, NoRetry: true, Buffers: buffers(payload(4, 1), payload(len(large), 2)),
			RBuffers: []lci.RBuffer{{Disp: 6, RMR: smalls[r.peer]}, {RMR: larges[r.peer]}},
		}
		bad := *opt
		bad.RBuffers = slices.Clone(opt.RBuffers)
		bad.RBuffers[0].Disp, bad.RBuffers[1].Disp = 0, 1
		fails(errOf(r.PostComm(r.ctx, lci.Out, r.peer, nil, local, &bad)), yonder.ErrBounds, "displacement 1")

		for _, dir := range []lci.Direction{lci.Out, lci.In} {
			equal(must(r.PostComm(r.ctx, dir, r.peer, nil, local, opt)).IsPosted(), true)
			r.next(signals)
			same(small, append(make([]byte, 6), payload(4, 1)...))
			same(large, payload(len(large), 2))
			status := r.next(local)
			same(status.Buffers[0], payload(4, 1))
			same(status.Buffers[1], payload(len(large), 2))
			opt.Buffers = buffers(make([]byte, 4), make([]byte, len(large)))
			r.settle()
			empty(signals)
			empty(local)
			r.meet()
		}
	})
}

func TestTransfersRefuseMisuse(t *testing.T) {
	attr := &lci.RuntimeAttr{ImmNBitsTag: 4, ImmNBitsRcomp: 5, Device: lci.DeviceAttr{NetMaxSends: 2}}
	run(t, 2, attr, func(r *rig) {
		q, b, other := r.queue(), make([]byte, 8), must(r.AllocDevice(r.ctx, nil))
		_, rmrs := r.expose(r.DefaultDevice(), make([]byte, 8))
		rmr := rmrs[r.peer]
		for _, dir := range []lci.Direction{lci.Out, lci.In} {
			post := func(rank int, opt lci.Options) error { return errOf(r.PostComm(r.ctx, dir, rank, b, q, &opt)) }
			fails(post(r.peer, lci.Options{RMR: rmr, RemoteDisp: 1}), yonder.ErrBounds, "outside its 8")
			fails(post(r.peer, lci.Options{RMR: rmr, RemoteDisp: -1}), yonder.ErrBounds, "outside its 8")
			refused(post(r.me, lci.Options{RMR: rmr}), "belongs to rank")
			refused(post(r.peer, lci.Options{RMR: rmr, Device: other}), "another device")
			refused(post(r.peer, lci.Options{RMR: rmr, RemoteComp: 9, Tag: 16}), "at most 15")
			refused(post(r.peer, lci.Options{RMR: rmr, RemoteComp: 32}), "at most 31")
			refused(post(r.peer, lci.Options{RBuffers: []lci.RBuffer{{RMR: rmr}}}), "1 remote")
		}
		refused(errOf(r.PostPut(r.ctx, r.peer, b, q, 0, lci.RMR{}, nil)), "remote memory")

		get := func(opt *lci.Options) lci.Code {
			return must(r.PostGet(r.ctx, r.peer, make([]byte, 8), q, 0, rmr, opt)).Code
		}
		patient := &lci.Options{NoRetry: true}
		equal(get(patient).IsPosted(), true)
		equal(get(patient).IsPosted(), true)
		equal(get(nil).IsRetry(), true)
		equal(get(patient), lci.PostedBacklog)
		for range 3 {
			r.next(q)
		}
		equal(get(nil), lci.Posted)
		r.next(q)
	})
}

func TestNetworkLayer(t *testing.T) {
	run(t, 2, &lci.RuntimeAttr{NoDefaultDevice: true, NoDefaultPacketPool: true}, func(r *rig) {
		d := must(r.AllocDevice(r.ctx, &lci.DeviceAttr{NetMaxRecvs: 2, NetMaxCQEs: 8}))
		ep, memory := d.DefaultEndpoint(), make([]byte, 50_000)
		mr, rmrs := r.expose(d, memory)
		rmr, mine := rmrs[r.peer], &lci.NetOptions{UserContext: "mine"}
		expect := func(want ...lci.NetStatus) {
			statuses := make([]lci.NetStatus, 32)
			for len(want) > 0 {
				for _, got := range statuses[:must(d.NetPollCQ(len(want), statuses))] {
					got.Rank -= r.peer
					i := slices.Index(want, got)
					equal(got, want[max(i, 0)])
					want = slices.Delete(want, i, i+1)
				}
			}
			r.meet()
		}
		taken := func(post func() (lci.Code, error)) lci.Code {
			for {
				if code := must(post()); !code.IsRetry() {
					return code
				}
			}
		}

		short := make([]byte, 64)
		equal(must(d.NetPostRecv(short, nil)), lci.Posted)
		equal(must(d.NetPostRecv(memory, &lci.NetOptions{MR: mr, UserContext: "in"})), lci.Posted)
		equal(must(d.NetPostRecv(short, nil)), lci.RetryNoMem)
		r.meet()
		equal(taken(func() (lci.Code, error) { return ep.NetPostSends(r.peer, payload(64, 1), 1<<32-1) }), lci.Done)
		equal(taken(func() (lci.Code, error) { return ep.NetPostSend(r.peer, payload(40_000, 2), 2, mine) }), lci.Posted)
		expect(
			lci.NetStatus{Opcode: lci.NetRecv, Length: 64, ImmData: 1<<32 - 1},
			lci.NetStatus{Opcode: lci.NetRecv, Length: 40_000, ImmData: 2, UserContext: "in"},
			lci.NetStatus{Opcode: lci.NetSend, Length: 40_000, ImmData: 2, UserContext: "mine"},
		)
		same(short, payload(64, 1))
		same(memory[:40_000], payload(40_000, 2))
		r.meet()

		equal(taken(func() (lci.Code, error) { return ep.NetPostPuts(r.peer, []byte("ab"), 0, rmr) }), lci.Done)
		equal(taken(func() (lci.Code, error) { return ep.NetPostPutImms(r.peer, []byte("cd"), 2, rmr, 0) }), lci.Done)
		taken(func() (lci.Code, error) { return ep.NetPostPut(r.peer, []byte("ef"), 4, rmr, mine) })
		taken(func() (lci.Code, error) { return ep.NetPostPutImm(r.peer, payload(9000, 0), 6, rmr, 1<<31, nil) })
		expect(
			lci.NetStatus{Opcode: lci.NetRemoteWrite},
			lci.NetStatus{Opcode: lci.NetRemoteWrite, ImmData: 1 << 31},
			lci.NetStatus{Opcode: lci.NetWrite, Length: 2, UserContext: "mine"},
			lci.NetStatus{Opcode: lci.NetWrite, Length: 9000, ImmData: 1 << 31},
		)
		same(memory[:9006], append([]byte("abcdef"), payload(9000, 0)...))
		taken(func() (lci.Code, error) { return ep.NetPostGet(r.peer, short[:6], 0, rmr, mine) })
		expect(lci.NetStatus{Opcode: lci.NetRead, Length: 6, UserContext: "mine"})
		same(short[:6], []byte("abcdef"))

		for range 8 {
			taken(func() (lci.Code, error) { return ep.NetPostGet(r.peer, nil, 0, rmr, nil) })
		}
		equal(must(ep.NetPostGet(r.peer, nil, 0, rmr, nil)), lci.RetryNoMem)
		equal(must(d.NetPollCQ(32, nil)), 8)

		refused(errOf(d.NetPollCQ(0, nil)), "0 completions")
		refused(errOf(d.NetPollCQ(33, nil)), "33 completions")
		refused(errOf(d.NetPollCQ(2, make([]lci.NetStatus, 1))), "must fit")
		refused(errOf(ep.NetPostSends(0, make([]byte, 65), 0)), "MaxInjectSize")
		refused(errOf(ep.NetPostPuts(r.peer, make([]byte, 65), 0, rmr)), "MaxInjectSize")
		refused(errOf(ep.NetPostPutImms(r.peer, make([]byte, 65), 0, rmr, 0)), "MaxInjectSize")
		refused(errOf(ep.NetPostSend(2, nil, 0, nil)), "ranks 0 to 1")
		refused(errOf(d.NetPostRecv(short, &lci.NetOptions{MR: mr})), "outside its memory region")
		fails(errOf(ep.NetPostPut(r.peer, short, 49_999, rmr, nil)), yonder.ErrBounds, "put to")
		fails(errOf(ep.NetPostPutImm(r.peer, short, 49_999, rmr, 0, nil)), yonder.ErrBounds, "put to")
		fails(errOf(ep.NetPostGet(r.peer, short, 49_999, rmr, nil)), yonder.ErrBounds, "get from")
	})
}
