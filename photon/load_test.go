package photon_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/join/face"
	"github.com/yonder-hpc/yonder/photon"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestGoroutinesPostAndProbeAtOnce(t *testing.T) {
	const (
		ranks, goroutines, rounds = 3, 16, 40
		slots                     = goroutines * rounds
		// Each slot has five events, whose IDs are slot + slots*event.
		putDone, getDone, sumDone, putHere, getHere = 0, 1, 2, 3, 4
	)
	run(t, ranks, photon.Config{LedgerEntries: 2}, func(r rank) {
		right, left := (r.Rank()+1)%ranks, (r.Rank()+ranks-1)%ranks
		inbox, source := make([]int, slots), series(slots, slots*r.Rank())
		inboxes, sources := share(r, inbox), share(r, source)
		outbox, fetched, sums := series(slots, 1), make([]int, slots), series(slots, 0)
		var seen [5 * slots]atomic.Int32
		var total atomic.Int32
		unfinished, finish := context.WithCancel(r.ctx)
		defer finish()
		handle := func(c photon.Completion) {
			slot, event := int(c.ID.Int()%slots), c.ID.Int()/slots
			equal(c.Kind == photon.ProbeLedger, event >= putHere)
			switch event {
			case putDone:
				outbox[slot] = -1
			case getDone:
				equal(fetched[slot], slots*right+slot)
			case sumDone:
				equal(sums[slot], ranks*slot)
			case putHere:
				equal([2]int{c.Source, inbox[slot]}, [2]int{left, slot + 1})
			case getHere:
				source[slot] = -1
			}
			if equal(seen[c.ID.Int()].Add(1), 1); int(total.Add(1)) == len(seen) {
				finish()
			}
		}
		var workers sync.WaitGroup
		for g := range goroutines {
			comm := must(r.CollectiveCommCreate([]int{0, 1, 2}))
			workers.Go(func() {
				for slot := g * rounds; slot < (g+1)*rounds; slot++ {
					name := func(event int) photon.ID { return id(slot + slots*event) }
					check(photon.PutWithCompletion(r.Photon, right, outbox[slot:][:1], inboxes[right].At(slot), name(putDone), name(putHere), 0))
					check(photon.GetWithCompletion(r.Photon, right, fetched[slot:][:1], sources[right].At(slot), name(getDone), name(getHere), 0))
					coll := []photon.Coll{photon.IAllreduce, photon.Allreduce}[g%2]
					check(photon.CollectiveJoin(r.ctx, must(comm.CollectiveInit(coll, name(sumDone), 0)), sums[slot:][:1], sums[slot:][:1], 0, photon.Sum))
					c, found, err := r.ProbeCompletion(photon.AnySource, photon.ProbeAny)
					if check(err); found {
						handle(c)
					}
				}
				from := []int{photon.AnySource, left}[g%2]
				kind := []photon.Kind{photon.ProbeAny, photon.ProbeEVQ, photon.ProbeLedger}[g%3]
				for {
					c, err := r.WaitCompletion(unfinished, from, kind)
					if errors.Is(err, context.Canceled) {
						return
					}
					handle(must(c, err))
				}
			})
		}
		workers.Wait()
		equal(int(total.Load()), len(seen))
		equal(r.Remaining(), 0)
		r.barrier()
		r.findsNothing(photon.AnySource, photon.ProbeAny)
	}, scantCredit)
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // pools take two
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestUnprobedIDsStayWithTheirSender(t *testing.T) {
	const posts, entries = 2000, 8
	run(t, 2, photon.Config{LedgerEntries: entries}, func(r rank) {
		r.barrier()
		if r.Rank() == 1 {
			// Local probes make all the progress there is, and must not draw remote IDs in.
			flooded := yonder.StartRecv[byte](r.world, 0, 0, nil)
			for !flooded.Ready() {
				r.findsNothing(photon.AnySource, photon.ProbeEVQ)
			}
			must(flooded.Wait(r.ctx))
			for i := range posts {
				equal(r.remote(0), id(i))
			}
			check(photon.JoinBarrier(r.ctx, must(r.World().CollectiveInit(photon.Barrier, none, 0))))
			return
		}
		before := liveHeap()
		for i := range posts {
			check(r.signal(1, none, id(i), photon.NoLCE))
			r.findsNothing(photon.AnySource, photon.ProbeEVQ)
		}
		check(face.Core(r.world.Job()).Engine().World().Lane().Ping(1).Finish(r.ctx))
		if left := posts - r.Remaining(); left > 20 {
			failf("%d IDs have left for a rank with room for a dozen", left)
		}
		// The heap is both ranks'. A queued operation takes under 160 bytes, and an envelope at the target 250 more.
		if each := (liveHeap() - before) / posts; each > 256 {
			failf("each unprobed ID takes %d bytes", each)
		}
		check(yonder.Send[byte](r.ctx, r.world, 1, 0, nil))
		// The target joins only once it has every ID, so the join must send them.
		check(photon.JoinBarrier(r.ctx, must(r.World().CollectiveInit(photon.Barrier, none, photon.NoLCE))))
	}, scantCredit)
}

func TestLongWaitSleepsAndIsWoken(t *testing.T) {
	run(t, 1, photon.Config{}, func(r rank) {
		woken := make(chan photon.ID)
		go func() { woken <- r.local() }()
		engine := face.Core(r.world.Job()).Engine()
		for len(engine.Waits()) == 0 { // which lists only goroutines that sleep
			time.Sleep(time.Millisecond)
		}
		equal(strings.Contains(engine.Waits()[0].What, "local photon ID"), true)
		check(r.signal(0, id(1), none, 0))
		equal(<-woken, id(1))
	})
}

func TestMakingAndFreeingLeaksLittle(t *testing.T) {
	const times = 1000
	run(t, 1, photon.Config{}, func(r rank) {
		before := liveHeap()
		for range times {
			p := must(photon.Init(r.world.Job(), photon.Config{}))
			must(photon.RegisterBuffer(p, make([]byte, 4096)))
			must(p.CollectiveCommCreate([]int{0}))
			check(p.Finalize(r.ctx))
			check(must(r.CollectiveCommCreate([]int{0})).Free())
		}
		// The engine remembers the names of freed groups, to refuse their late messages.
		if each := (liveHeap() - before) / times; each > 512 {
			failf("each round keeps %d bytes", each)
		}
	})
}

func TestBacklogIsBoundedAndMovesWithoutProbes(t *testing.T) {
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		r := rank{must(photon.Init(world.Job(), photon.Config{LedgerEntries: 1024})), ctx, world}
		buffers, posted := share(r, []int{5}), []int{0}
		if r.Rank() == 0 {
			check(photon.GetWithCompletion(r.Photon, 1, []int{0}, buffers[1], none, id(0), photon.NoLCE))
		} else {
			equal(r.remote(0), id(0))
		}
		if r.barrier(); r.Rank() == 0 {
			var err error
			for ; err == nil && posted[0] < 100_000; posted[0]++ {
				err = r.signal(1, none, id(posted[0]), photon.NoLCE)
			}
			fails(err, photon.ErrResource, "try again")
		}
		check(yonder.Broadcast(ctx, world, 0, posted))
		for i := 0; i < posted[0]-1 && r.Rank() == 1; i++ {
			equal(r.remote(0), id(i))
		}
		r.barrier()
		return r.Finalize(ctx)
	})
}

func TestPrivateDescriptorsComeFromTheSmallestRegistration(t *testing.T) {
	run(t, 1, photon.Config{}, func(r rank) {
		random, memory := rand.New(rand.NewPCG(1, 1)), make([]byte, 4096)
		draw := func() (from, to int) {
			from = random.IntN(len(memory))
			return from, from + 1 + random.IntN(min(len(memory)-from, 1<<random.IntN(11)))
		}
		var ranges [][2]int
		for range 40 {
			from, to := draw()
			must(photon.RegisterBuffer(r.Photon, memory[from:to]))
			ranges = append(ranges, [2]int{from, to})
		}
		slices.SortFunc(ranges, func(a, b [2]int) int { return cmp.Or(a[1]-a[0]-b[1]+b[0], a[0]-b[0]) })
		for range 300 {
			from, to := draw()
			b, err := photon.GetBufferPrivate(r.Photon, memory[from:to])
			i := slices.IndexFunc(ranges, func(outer [2]int) bool { return outer[0] <= from && to <= outer[1] })
			if equal(err == nil, i >= 0); i >= 0 {
				whole := must(photon.GetBufferPrivate(r.Photon, memory[ranges[i][0]:ranges[i][1]]))
				region := func(b photon.Buffer[byte]) string { return strings.Fields(fmt.Sprint(b))[0] }
				equal(region(b), region(whole))
			}
		}
	})
}

func TestStatsUsePhotonsNames(t *testing.T) {
	run(t, 2, photon.Config{}, func(r rank) {
		buffers, other := share(r, []int{0, 0}), 1-r.Rank()
		check(photon.PutWithCompletion(r.Photon, other, []int{1}, buffers[other], none, none, 0))
		check(photon.GetWithCompletion(r.Photon, other, []int{0}, buffers[other].At(1), none, none, 0))
		for range 4 {
			must(r.WaitCompletion(r.ctx, other, photon.ProbeAny))
		}
		got := map[string][2]int64{}
		for _, s := range r.world.Job().Stats() {
			got[s.Kind] = [2]int64{got[s.Kind][0] + s.Operations, got[s.Kind][1] + s.Bytes}
		}
		delete(got, "allgather")
		equal(fmt.Sprint(got), "map[photon-get:[1 8] photon-id:[2 0] photon-probe:[2 0] photon-put:[1 8]]")
	}, yonder.WithStats())
}

func TestUnprobedIDsLeaveCreditForMessages(t *testing.T) {
	run(t, 2, photon.Config{}, func(r rank) {
		const posts = 100
		if r.Rank() == 0 {
			for i := range posts {
				check(r.signal(1, none, id(i), photon.NoLCE))
			}
			// Its receive comes only after the barrier, so without credit this would wait for ever.
			check(yonder.Send(r.ctx, r.world, 1, 0, make([]int, 8)))
		}
		if r.barrier(); r.Rank() == 1 {
			must(yonder.Recv(r.ctx, r.world, 0, 0, make([]int, 8)))
			for i := range posts {
				equal(r.remote(0), id(i))
			}
		}
	}, scantCredit)
}
