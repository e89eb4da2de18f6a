package gaspi_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/gaspi"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/yondertest"
)

func (r rank) refusesEveryCall() {
	one := []gaspi.Transfer{{Size: 1}}
	for _, err := range []error{
		r.Term(block), r.Kill(0, block), r.Ping(0, block), r.Connect(0, block), r.Disconnect(0, block), failure(r.StateVec()),
		failure(r.GroupCreate()), r.GroupDelete(1), r.GroupAdd(1, 0), r.GroupCommit(all, block), failure(r.GroupNum()),
		failure(r.GroupSize(all)), failure(r.GroupRanks(all)),
		r.SegmentAlloc(0, 1), r.SegmentBind(0, []byte{0}), r.SegmentRegister(0, 0, block), r.SegmentCreate(0, 1, all, block),
		r.SegmentUse(0, []byte{0}, all, block), r.SegmentDelete(0), failure(r.Segment(0)), failure(r.SegmentSize(0, 0)),
		failure(r.SegmentList()), failure(r.SegmentNum()), failure(r.SegmentAvailLocal()),
		r.Write(0, 0, 0, 0, 0, 1, 0), r.Read(0, 0, 0, 0, 0, 1, 0), r.WriteNotify(0, 0, 0, 0, 0, 1, 0, 1, 0),
		r.ReadNotify(0, 0, 0, 0, 0, 1, 0, 0), r.WriteList(0, one, 0), r.ReadList(0, one, 0),
		r.WriteListNotify(0, one, 0, 0, 1, 0), r.ReadListNotify(0, one, 0, 0, 0), r.Notify(0, 0, 0, 1, 0),
		failure(r.NotifyWaitsome(0, 0, 1, block)), failure(r.NotifyReset(0, 0)),
		r.Wait(0, block), failure(r.QueueCreate()), r.QueueDelete(0), r.QueuePurge(0), failure(r.QueueSize(0)), failure(r.QueueNum()),
		failure(r.AtomicFetchAdd(0, 0, 0, 1, block)), failure(r.AtomicCompareSwap(0, 0, 0, 0, 1, block)),
		r.PassiveSend(0, 0, 0, 1, block), failure(r.PassiveReceive(0, 0, 1, block)), r.PassiveQueuePurge(),
		r.Barrier(all, block), gaspi.Allreduce[int](r.Proc, nil, nil, gaspi.OpSum, all, block),
		gaspi.AllreduceUser[int](r.Proc, nil, nil, nil, all, block),
		failure(r.StatisticCounterGet(0)), r.StatisticCounterReset(0), r.PrintfTo(0, ""),
	} {
		fails(err, gaspi.ErrNotInitialized)
	}
	equal(r.Initialized(), false)
}

func TestInitResumesAndWorksAgainAfterTerm(t *testing.T) {
	runBare(t, 3, func(r rank) {
		r.refusesEveryCall()
		for round := range 3 {
			r.inTurn(func() {
				fails(r.Init(gaspi.Test), gaspi.ErrTimeout)
				fails(r.Init(brief), gaspi.ErrTimeout)
				equal(r.Initialized(), false)
			})
			must(r.Init(block))
			equal([]int{r.Rank(), r.Num()}, []int{r.me, 3})
			fails(r.Init(block), gaspi.ErrInitialized)
			fails(r.ConfigSet(gaspi.DefaultConfig()), gaspi.ErrInitialized)
			equal([]int{get(r.SegmentNum()), get(r.GroupNum()), get(r.QueueNum())}, []int{0, 1, 8})
			r.group(r.me)
			get(r.QueueCreate())

			// What was posted arrives, though its sender ends at once.
			words := r.boundWords(0, 1<<17)
			if r.me == 0 {
				words[len(words)-1] = uint64(round + 1)
				must(r.WriteNotify(0, 0, 1, 0, 0, 8*len(words), 0, 1, 0))
			}
			if r.me == 1 {
				r.take(0, 0)
				equal(words[len(words)-1], uint64(round+1))
			}
			must(poll(func() error { return r.Term(gaspi.Test) }))
			r.refusesEveryCall()
		}
	})
}

func TestTopologyNone(t *testing.T) {
	runBare(t, 2, func(r rank) {
		none := func(c *gaspi.Config) { c.BuildInfrastructure = gaspi.TopologyNone }
		r.inTurn(func() {
			r.start(none)
			must(r.SegmentAlloc(0, 8))
			fails(r.SegmentRegister(0, 1, brief), gaspi.ErrTimeout)
		})
		if r.me == 0 {
			must(r.SegmentRegister(0, 1, block))
		} else {
			r.start(none)
		}
		fails(r.Barrier(all, block), gaspi.ErrGroup)
		g := r.group(0, 1)
		equal(g, 1)
		must(r.GroupCommit(g, block))
		equal(get(r.SegmentSize(0, 0)), 8)
		for _, call := range []func(int, time.Duration) error{r.Connect, r.Ping, r.Disconnect, r.Disconnect, r.Connect} {
			must(call(r.me, block))
			must(poll(func() error { return call(r.right, gaspi.Test) }))
			fails(call(2, block), gaspi.ErrRank)
		}
		must(r.Term(block))
	})
}

func TestClosingTheJobEndsGASPI(t *testing.T) {
	runBare(t, 2, func(r rank) {
		r.start()
		r.words(0, 1)
		must(r.world.Job().Close(r.ctx))
		fails(failure(r.NotifyWaitsome(0, 0, 1, block)), gaspi.ErrFailed, yonder.ErrClosed)
		fails(r.SegmentRegister(0, r.right, block), gaspi.ErrFailed, yonder.ErrClosed)
		must(r.Write(0, 0, r.right, 0, 0, 8, 0))
		fails(r.Wait(0, block), gaspi.ErrFailed, yonder.ErrClosed)
		must(r.Term(block))
		fails(r.Init(block), gaspi.ErrFailed, yonder.ErrClosed)
	})
}

func TestConfig(t *testing.T) {
	runBare(t, 1, func(r rank) {
		for field, spoil := range map[string]func(*gaspi.Config){
			"QueueNum":               func(c *gaspi.Config) { c.QueueNum = 17 },
			"QueueSizeMax":           func(c *gaspi.Config) { c.QueueSizeMax = 4097 },
			"GroupMax":               func(c *gaspi.Config) { c.GroupMax = 256 },
			"SegmentMax":             func(c *gaspi.Config) { c.SegmentMax = 256 },
			"TransferSizeMax":        func(c *gaspi.Config) { c.TransferSizeMax++ },
			"NotificationNum":        func(c *gaspi.Config) { c.NotificationNum = -1 },
			"PassiveTransferSizeMax": func(c *gaspi.Config) { c.PassiveTransferSizeMax++ },
			"AllreduceElemMax":       func(c *gaspi.Config) { c.AllreduceElemMax = 0 },
			"RWListElemMax":          func(c *gaspi.Config) { c.RWListElemMax++ },
			"BuildInfrastructure":    func(c *gaspi.Config) { c.BuildInfrastructure = 3 },
		} {
			config := r.ConfigGet()
			spoil(&config)
			err := r.ConfigSet(config)
			fails(err, gaspi.ErrConfig)
			equal(strings.Contains(err.Error(), field), true)
			equal(r.ConfigGet(), gaspi.DefaultConfig())
		}
		equal(r.ConfigGet().AllreduceBufSize(), 2040)
	})
}

func TestCodesAreThoseOfGPI2(t *testing.T) {
	for code, want := range map[gaspi.Code]int{
		gaspi.CodeOf(os.ErrClosed): -1, gaspi.CodeOf(nil): 0, gaspi.ErrTimeout: 1, gaspi.ErrNotInitialized: 6, gaspi.ErrSegment: 10,
		gaspi.ErrTransferSize: 16, gaspi.ErrQueueFull: 23, gaspi.ErrMemory: 28,
	} {
		if int(code) != want {
			t.Errorf("%v is %d, want %d", code, int(code), want)
		}
	}
	texts := map[string]bool{}
	for code := gaspi.ErrFailed; code <= gaspi.ErrMemory+1; code++ {
		if texts[code.Error()] {
			t.Errorf("code %d has no text of its own", int(code))
		}
		texts[code.Error()] = true
	}
}

func TestLocalRanksAndPrinting(t *testing.T) {
	host, _ := os.Hostname()
	jobtest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
		var out strings.Builder
		r := newRank(ctx, world, gaspi.WithOutput(&out))
		neighbours := 0
		for other := range 3 {
			if world.Node(other) == world.Node(r.me) {
				neighbours++
			}
		}
		label := func(rank int) string { return fmt.Sprintf("[%s:%d:%d] ", host, rank, localRank(world, rank)) }
		equal([]int{r.LocalRank(), r.LocalNum()}, []int{localRank(world, r.me), neighbours})
		r.Printf("early %d\n", r.me)
		r.start(func(c *gaspi.Config) { c.Logger = r.me != 2 })
		r.Printf("%2000s", "")
		r.meet()
		must(r.PrintfTo(r.right, "hello\n"))
		fails(r.PrintfTo(3, ""), gaspi.ErrRank)
		r.meet()
		must(r.Term(block))
		want := fmt.Sprintf("%searly %d\n", label(r.me), r.me)
		if r.me != 2 {
			want += fmt.Sprintf("%-1024s", label(r.me))
		}
		if r.left != 2 {
			want += label(r.left) + "hello\n"
		}
		equal(out.String(), want)
		return nil
	})
}

func localRank(world *yonder.Group, rank int) (n int) {
	for other := range rank {
		if world.Node(other) == world.Node(rank) {
			n++
		}
	}
	return n
}

// A rank ends as soon as it has its data, which its neighbour has not waited for.
func TestEndingInAnyOrder(t *testing.T) {
	for _, n := range []int{3, testenv.Scale(9, 64)} {
		for _, transport := range []string{"auto", "tcp"} {
			yondertest.Run(t, n, func(ctx context.Context, world *yonder.Group) error {
				r := newRank(ctx, world)
				r.start(func(c *gaspi.Config) { c.NotificationNum = 1 })
				r.boundWords(0, 2)
				must(r.WriteNotify(0, 0, r.right, 0, 8, 8, 0, 1, 0))
				r.take(0, 0)
				time.Sleep(time.Duration(r.me%3) * brief)
				return r.Term(block)
			}, yonder.WithTransport(transport))
		}
	}
}
