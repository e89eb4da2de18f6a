package lci_test

import (
	"context"
	"math"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/lci"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestDefaults(t *testing.T) {
	run(t, 2, &lci.RuntimeAttr{UserContext: 1, MatchingEngine: lci.MatchingEngineAttr{UserContext: 2}}, func(r *rig) {
		equal([2]int{r.RankMe(), r.RankN()}, [2]int{r.world.Rank(), 2})
		equal([3]any{r.Attr().UserContext, r.Attr().MaxImmTag(), r.Attr().MaxImmRcomp()}, [3]any{1, uint64(65535), lci.Rcomp(32767)})
		net, pool, d := r.DefaultNetContext(), r.DefaultPacketPool(), r.DefaultDevice()
		equal(net.Attr(), lci.NetContextAttr{MaxMsgSize: math.MaxInt32, MaxInjectSize: 64})
		equal(net.Backend(r.me)+net.Backend(2), "self")
		equal(pool.Attr(), lci.PacketPoolAttr{PacketSize: 8192, NPackets: 65536})
		equal(pool.MaxBcopySize(), 8116)
		equal(d.Attr(), lci.DeviceAttr{NetContext: net, PacketPool: pool, NetMaxSends: 64, NetMaxRecvs: 4096, NetMaxCQEs: 65536})
		equal(r.DefaultEndpoint().Device(), d)
		equal(r.DefaultMatchingEngine().Attr().UserContext, 2)
		equal(r.queue().Attr(), lci.CompAttr{SyncThreshold: 1, CQType: lci.CQGrowing, CQDefaultLength: 65536})
	})
}

func TestVariablesChangeDefaults(t *testing.T) {
	t.Setenv("LCI_ATTR_NPACKETS", "5")
	t.Setenv("LCI_ATTR_PACKET_SIZE", "100")
	t.Setenv("LCI_ATTR_CQ_TYPE", "array_atomic")
	t.Setenv("LCI_ATTR_ALLOC_DEFAULT_MATCHING_ENGINE", "0")
	run(t, 1, &lci.RuntimeAttr{PacketPool: lci.PacketPoolAttr{PacketSize: 200}}, func(r *rig) {
		equal(r.DefaultPacketPool().Attr(), lci.PacketPoolAttr{PacketSize: 200, NPackets: 5})
		equal(r.queue().Attr().CQType, lci.CQArray)
		refused(errOf(r.PostRecv(r.ctx, 0, nil, 0, nil, nil)), "no matching engine")
	})
	t.Setenv("LCI_ATTR_NPACKETS", "many")
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		refused(errOf(lci.AllocRuntime(ctx, world.Job(), nil)), `LCI_ATTR_NPACKETS is "many"`)
		return nil
	})
}

func TestGlobalRuntime(t *testing.T) {
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		for range 2 {
			refused(lci.GRuntimeFina(ctx), "no global runtime")
			rt := must(lci.GRuntimeInit(ctx, world.Job(), nil))
			equal(lci.GRuntime(), rt)
			refused(errOf(lci.GRuntimeInit(ctx, world.Job(), nil)), "already")
			ok(lci.GRuntimeFina(ctx))
			equal(lci.GRuntime(), nil)
			closed(rt.Barrier(ctx, nil), "device")
		}
		return nil
	})
}

func TestRuntimesCoexist(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		second := newRig(r.ctx, r.world, nil)
		mine, rcomp := r.mailbox(nil)
		theirs, number := second.mailbox(nil)
		equal(rcomp, number)
		must(second.PostAM(r.ctx, r.peer, nil, nil, rcomp, &lci.Options{Tag: 2}))
		must(r.PostAM(r.ctx, r.peer, nil, nil, rcomp, &lci.Options{Tag: 1}))
		equal(r.next(mine).Tag, 1)
		equal(second.next(theirs).Tag, 2)

		ok(second.Free(r.ctx))
		closed(second.Free(r.ctx), "runtime")
		closed(errOf(second.AllocDevice(r.ctx, nil)), "runtime")
		closed(errOf(second.AllocNetContext(nil)), "runtime")
		closed(errOf(second.AllocPacketPool(nil)), "runtime")
		closed(errOf(second.AllocMatchingEngine(nil)), "runtime")
		closed(errOf(second.AllocCQ(nil)), "runtime")
		refused(errOf(lci.AllocRuntime(r.ctx, nil, nil)), "job")
		refused(errOf(lci.AllocRuntime(r.ctx, r.world.Job(), &lci.RuntimeAttr{ImmNBitsTag: 17})), "31 bits")

		bare := newRig(r.ctx, r.world, &lci.RuntimeAttr{NoDefaultDevice: true})
		equal(bare.DefaultEndpoint(), nil)
		refused(errOf(bare.Progress()), "no device")
		refused(errOf(bare.PostSend(r.ctx, 0, nil, 0, nil, nil)), "no device")
		refused(errOf(bare.queue().Wait(r.ctx, nil)), "no device")
		refused(errOf(bare.AllocDevice(r.ctx, &lci.DeviceAttr{NetContext: r.DefaultNetContext()})), "another runtime")
	})
}

func TestResourcesAreMadeAndFreed(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		net := must(r.AllocNetContext(&lci.NetContextAttr{MaxMsgSize: 10}))
		pool := must(r.AllocPacketPool(nil))
		d := must(r.AllocDevice(r.ctx, &lci.DeviceAttr{NetContext: net, PacketPool: pool, NoDefaultEndpoint: true}))
		refused(errOf(r.PostSend(r.ctx, 0, nil, 0, nil, &lci.Options{Device: d})), "no endpoint")
		ep := must(d.AllocEndpoint(r.ctx, &lci.EndpointAttr{UserContext: 3}))
		equal(ep.Attr().UserContext, 3)
		refused(errOf(r.PostSend(r.ctx, 0, make([]byte, 11), 0, nil, &lci.Options{Endpoint: ep})), "MaxMsgSize, 10")
		ids := make([][3]uint64, 2)
		ok(lci.Allgather(r.ctx, r.Runtime, [][3]uint64{{d.UID(), ep.UID(), r.DefaultDevice().UID()}}, ids, nil))
		equal(ids[0] == ids[1] && ids[0][0] != ids[0][1] && ids[0][0] != ids[0][2], true)

		refused(pool.Deregister(nil), "not registered")
		ok(pool.Register(r.DefaultDevice()))
		ok(pool.Deregister(r.DefaultDevice()))
		must(r.PostSend(r.ctx, r.me, nil, 9, nil, &lci.Options{PacketPool: pool}))
		ok(pool.Deregister(nil))
		refused(pool.Deregister(d), "made with")
		refused(pool.Free(), "still has a device")
		refused(net.Free(), "still has a device")

		q := r.queue()
		must(r.PostRecv(r.ctx, r.peer, nil, 1, q, &lci.Options{Device: d}))
		must(r.PostSend(r.ctx, r.peer, nil, 2, q, &lci.Options{Endpoint: ep, ForceZcopy: true, NoRetry: true}))
		ok(ep.Free(r.ctx))
		closed(ep.Free(r.ctx), "endpoint")
		closed(errOf(r.PostSend(r.ctx, 0, nil, 0, nil, &lci.Options{Endpoint: ep})), "endpoint")
		if r.me == 0 {
			brief, cancel := context.WithTimeout(r.ctx, time.Millisecond)
			defer cancel()
			fails(d.Free(brief), context.DeadlineExceeded, "free a device")
		}
		r.meet()
		ok(d.Free(r.ctx))
		closed(errOf(q.Pop()), "")
		closed(errOf(q.Pop()), "")
		empty(q)
		closed(d.Free(r.ctx), "device")
		closed(errOf(d.Progress()), "")
		closed(errOf(d.RegisterMemory(nil)), "")
		closed(errOf(d.AllocEndpoint(r.ctx, nil)), "device")

		ok(pool.Free())
		ok(net.Free())
		closed(pool.Free(), "packet pool")
		closed(net.Free(), "net context")
		closed(pool.Register(nil), "packet pool")
		equal(pool.GetUpacket() == nil, true)
		closed(errOf(r.AllocDevice(r.ctx, &lci.DeviceAttr{NetContext: net})), "net context")
		closed(errOf(r.AllocDevice(r.ctx, &lci.DeviceAttr{PacketPool: pool})), "packet pool")
		refused(errOf(r.AllocDevice(r.ctx, &lci.DeviceAttr{NetMaxSends: -1})), "NetMaxSends")
		refused(errOf(r.AllocNetContext(&lci.NetContextAttr{MaxInjectSize: -1})), "MaxInjectSize")
		refused(errOf(r.AllocPacketPool(&lci.PacketPoolAttr{PacketSize: 76})), "not 76")
	})
}

func TestInsert(t *testing.T) {
	run(t, 1, nil, func(r *rig) {
		e := r.DefaultMatchingEngine()
		for i := range 50 {
			equal(must(e.Insert(math.MaxUint64-uint64(i%25), i, lci.EntrySend)), nil)
		}
		equal(must(e.Insert(0, "waits", lci.EntryRecv)), nil)
		for i := 24; i >= 0; i-- {
			equal(must(e.Insert(math.MaxUint64-uint64(i), "", lci.EntryRecv)), any(i))
			equal(must(e.Insert(math.MaxUint64-uint64(i), "", lci.EntryRecv)), any(i+25))
		}
		equal(must(e.Insert(0, "", lci.EntrySend)), "waits")
		refused(errOf(e.Insert(0, nil, lci.EntrySend)), "value")
		refused(errOf(e.Insert(0, "", 2)), "EntrySend")
		ok(e.Free())
		closed(errOf(e.Insert(0, "", lci.EntrySend)), "matching engine")
	})
}

func TestDevicesLeakNothing(t *testing.T) {
	type usage struct{ heap, goroutines, files int }
	measure := func() usage {
		runtime.GC()
		runtime.GC() // the second empties the pools
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		files, _ := os.ReadDir("/dev/fd") // none where the system does not list them
		return usage{int(m.HeapAlloc), runtime.NumGoroutine(), len(files)}
	}
	run(t, 2, nil, func(r *rig) {
		q, rcomp := r.mailbox(nil)
		cycle := func(n int) (u usage) {
			for range n {
				d := must(r.AllocDevice(r.ctx, nil))
				must(d.RegisterMemory(make([]byte, 1000)))
				must(r.PostAM(r.ctx, r.peer, nil, nil, rcomp, &lci.Options{Device: d}))
				must(r.PostSend(r.ctx, r.peer, make([]byte, 1000), 0, nil, &lci.Options{Device: d}))
				ok(d.Free(r.ctx))
				equal(must(q.Pop()).Code, lci.Done)
			}
			if r.meet(); r.me == 0 {
				u = measure()
			}
			r.meet()
			return u
		}
		// The slack is for what the last device is still closing. A leak of one thing a device is far beyond it.
		devices := testenv.Scale(100, 1000)
		if r.DefaultNetContext().Backend(r.peer) == "ofi" || cpu.Race {
			devices = testenv.Scale(20, 200) // each takes ten times as long
		}
		before, after := cycle(5), cycle(devices)
		if after.heap-before.heap > 256<<10 || after.goroutines-before.goroutines > 16 || after.files-before.files > 16 {
			t.Errorf("use went from %+v to %+v", before, after)
		}
	})
}

func TestShortMessagesAllocateNothing(t *testing.T) {
	if cpu.Race {
		t.Skip("the race detector makes sync.Pool drop what it is given")
	}
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		r := newRig(ctx, world, nil)
		q, rcomp := r.mailbox(nil)
		b, d := make([]byte, 1000), r.DefaultDevice()
		_, rmrs := r.expose(d, make([]byte, 1000))
		equal(testing.AllocsPerRun(200, func() {
			must(r.PostAM(ctx, 0, b[:8], q, rcomp, &lci.Options{Tag: 1, Device: d, UserContext: q}))
			r.next(q)
			must(r.PostRecv(ctx, 0, b, 2, q, &lci.Options{MatchingPolicy: lci.MatchTagOnly}))
			must(r.PostSend(ctx, 0, b, 2, nil, &lci.Options{MatchingPolicy: lci.MatchTagOnly}))
			r.next(q)
			must(r.PostPut(ctx, 0, b, nil, 0, rmrs[0], &lci.Options{RemoteComp: rcomp}))
			r.next(q)
			must(r.PostGet(ctx, 0, b, nil, 0, rmrs[0], &lci.Options{NoRetry: true}))
		}), 0)
		return r.Free(ctx)
	})
}
