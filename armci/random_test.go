package armci_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/armci"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

const (
	randomRanks, randomWorkers = 4, 3
	// Every part begins with these cells, which all share. Then each worker of each member has a plot.
	tickets, ticketSum, guarded, firstPlot = 0, 1, 2, 3
)

// Each round makes a group, an allocation and mutexes, lets several goroutines of each member loose on them, and frees all.
// Most calls get a deadline of microseconds, and are repeated. A worker's plots must always hold what its model does,
// and the shared cells what all have added. YONDER_TEST_SEED repeats a run, and YONDER_TEST_DURATION prolongs it.
func TestRandomPrograms(t *testing.T) {
	seed := must(strconv.ParseUint(cmp.Or(os.Getenv("YONDER_TEST_SEED"), "1"), 10, 64))
	length := must(time.ParseDuration(cmp.Or(os.Getenv("YONDER_TEST_DURATION"), "0s")))
	run(t, randomRanks, func(r *rank) {
		began, rounds, doubtful := time.Now(), 0, 0
		for more := []int{1}; more[0] != 0; rounds++ {
			doubtful += randomRound(r, seed, uint64(rounds))
			if rounds+1 >= testenv.Scale(3, 30) && time.Since(began) >= length {
				more[0] = 0
			}
			ok(armci.Bcast(r.ctx, r.World(), more, 0))
		}
		if r.me == 0 {
			t.Logf("seed %d: %d rounds, of which %d had a call in doubt and were not compared", seed, rounds, doubtful)
		}
	})
}

// A player is one goroutine's source of choices.
type player struct {
	*rank
	*rand.Rand
	doubt *atomic.Bool
}

// repeat makes a call until it does not time out. It reports false if the call's effect is in doubt, as it may be on a
// machine so busy that an answer takes a second.
func (p *player) repeat(call func(ctx context.Context) error) bool {
	for patience := time.Duration(p.IntN(100)) * time.Microsecond; ; patience = 2*patience + 1 {
		ctx, cancel := p.ctx, func() {}
		if p.IntN(4) > 0 {
			ctx, cancel = context.WithTimeout(ctx, patience)
		}
		err := call(ctx)
		switch cancel(); {
		case errors.Is(err, armci.ErrInDoubt):
			p.doubt.Store(true)
			return false
		case !errors.Is(err, context.DeadlineExceeded):
			ok(err)
			return true
		}
	}
}

func randomRound(r *rank, seed, round uint64) (doubtful int) {
	common := rand.New(rand.NewPCG(seed, round))
	members := common.Perm(randomRanks)[:1+common.IntN(randomRanks)]
	plot, host := 1+common.IntN(1<<(4+common.IntN(11))), members[common.IntN(len(members))]
	var doubt atomic.Bool
	playerOf := func(worker int) *player {
		return &player{r, rand.New(rand.NewPCG(seed^round<<16, uint64(r.me<<8+worker))), &doubt}
	}
	p, g := playerOf(randomWorkers), must(r.World().Create(members))
	defer g.Free()
	p.repeat(func(ctx context.Context) error { return r.CreateMutexes(ctx, 1) })
	if g.Rank() >= 0 {
		var a *armci.Allocation[int64]
		size := firstPlot + plot*randomWorkers*len(members)
		p.repeat(func(ctx context.Context) (err error) { a, err = armci.Malloc[int64](ctx, g, size); return err })

		// The sum of the members' models is what the parts must hold.
		model := make([]int64, size*len(members))
		var workers sync.WaitGroup
		for i := range randomWorkers {
			w := &worker{player: playerOf(i), a: a, members: members, host: host, model: model, size: size, plot: plot}
			w.start = firstPlot + plot*(g.Rank()*randomWorkers+i)
			workers.Go(w.work)
		}
		workers.Wait()
		p.repeat(func(ctx context.Context) error {
			_, err := r.Notify(ctx, members[(g.Rank()+1)%len(members)])
			return err
		})
		p.repeat(func(ctx context.Context) error {
			_, err := r.NotifyWait(ctx, members[(g.Rank()+len(members)-1)%len(members)])
			return err
		})
		p.repeat(g.Barrier)
		held := slices.Clone(a.Local())
		if doubt.Load() {
			doubtful = 1
		}
		model = append(model, int64(doubtful))
		p.repeat(func(ctx context.Context) error { return armci.Gop(ctx, g, model, armci.Sum) })
		if want := model[g.Rank()*size:][:size]; model[len(model)-1] == 0 {
			// Each ticket was drawn once.
			equal(want[ticketSum], want[tickets]*(want[tickets]-1)/2)
			same(held, want...)
		}
		p.repeat(a.Free)
	}
	p.repeat(r.DestroyMutexes)
	anyDoubt := []int{doubtful}
	p.repeat(func(ctx context.Context) error { return armci.Gop(ctx, r.World(), anyDoubt, armci.Max) })
	return anyDoubt[0]
}

type worker struct {
	*player
	a                 *armci.Allocation[int64]
	members           []int
	host              int
	model             []int64
	size, start, plot int
	handle            armci.Handle
}

func (w *worker) work() {
	for step := 0; step < 25 && !w.doubt.Load(); step++ {
		member := w.IntN(len(w.members))
		if part := w.model[member*w.size:][:w.size]; w.IntN(4) == 0 {
			w.share(w.a.At(member), part)
		} else {
			w.transfer(w.a.At(member).Add(w.start), part[w.start:][:w.plot])
		}
	}
}

func (w *worker) share(at armci.Ptr[int64], model []int64) {
	var old int64
	if w.IntN(2) == 0 {
		w.repeat(func(ctx context.Context) (err error) { old, err = armci.FetchAdd(ctx, at.Add(tickets), 1); return err })
		w.repeat(func(ctx context.Context) error { return armci.Acc(ctx, old, []int64{1}, at.Add(ticketSum)) })
		atomic.AddInt64(&model[tickets], 1)
		atomic.AddInt64(&model[ticketSum], old)
		return
	}
	w.repeat(func(ctx context.Context) error { return w.Lock(ctx, 0, w.host) })
	w.repeat(func(ctx context.Context) (err error) { old, err = armci.GetValue(ctx, at.Add(guarded)); return err })
	w.repeat(func(ctx context.Context) error { return armci.PutValue(ctx, old+1, at.Add(guarded)) })
	atomic.AddInt64(&model[guarded], 1)
	w.repeat(func(ctx context.Context) error { return w.Unlock(ctx, 0, w.host) })
}

// transfer makes one put, get or accumulate, of blocks at a stride, in any of its six forms.
func (w *worker) transfer(at armci.Ptr[int64], model []int64) {
	block := 1 + w.IntN(w.plot)>>w.IntN(8)
	stride := block + w.IntN(4)
	form, blocks := w.IntN(3), 1
	if form > 0 {
		blocks += w.IntN(min(1+(w.plot-block)/stride, 40))
	}
	first := w.IntN(w.plot - (blocks-1)*stride - block + 1)
	at, model = at.Add(first), model[first:]
	local, near, far, count := counting(w.IntN(1000), block*blocks), []int{block}, []int{stride}, []int{block, blocks}
	segments := make([]armci.Segment[int64], blocks)
	for i := range segments {
		segments[i] = armci.Segment[int64]{Local: local[i*block:][:block], Remote: at.Add(i * stride)}
	}
	const put, get, acc, scale = 0, 1, 2, -3
	kind := w.IntN(3)
	if w.IntN(2) == 0 {
		if !w.repeat([][]func(context.Context) error{
			put: {
				func(ctx context.Context) error { return armci.Put(ctx, local, at) },
				func(ctx context.Context) error { return armci.PutS(ctx, local, near, at, far, count) },
				func(ctx context.Context) error { return armci.PutV(ctx, segments) },
			},
			get: {
				func(ctx context.Context) error { return armci.Get(ctx, at, local) },
				func(ctx context.Context) error { return armci.GetS(ctx, at, far, local, near, count) },
				func(ctx context.Context) error { return armci.GetV(ctx, segments) },
			},
			acc: {
				func(ctx context.Context) error { return armci.Acc(ctx, scale, local, at) },
				func(ctx context.Context) error { return armci.AccS(ctx, scale, local, near, at, far, count) },
				func(ctx context.Context) error { return armci.AccV(ctx, scale, segments) },
			},
		}[kind][form]) {
			return
		}
	} else {
		h, wait := w.anyHandle(at.Rank())
		ok([][]func() error{
			put: {
				func() error { return armci.NbPut(local, at, h) },
				func() error { return armci.NbPutS(local, near, at, far, count, h) },
				func() error { return armci.NbPutV(segments, h) },
			},
			get: {
				func() error { return armci.NbGet(at, local, h) },
				func() error { return armci.NbGetS(at, far, local, near, count, h) },
				func() error { return armci.NbGetV(segments, h) },
			},
			acc: {
				func() error { return armci.NbAcc(scale, local, at, h) },
				func() error { return armci.NbAccS(scale, local, near, at, far, count, h) },
				func() error { return armci.NbAccV(scale, segments, h) },
			},
		}[kind][form]())
		w.repeat(wait)
	}
	for i, v := range local {
		switch cell := &model[i/block*stride+i%block]; {
		case kind == put:
			*cell = v
		case kind == acc:
			*cell += scale * v
		case v != *cell:
			panic(fmt.Sprintf("element %d of a get of form %d from rank %d is %d, and should be %d", i, form, at.Rank(), v, *cell))
		}
	}
	clear(local)
	if w.IntN(8) == 0 {
		w.repeat(func(ctx context.Context) error { return w.Fence(ctx, at.Rank()) })
	}
}

// anyHandle returns no handle, a plain one or an aggregate one, and a wait that covers it.
func (w *worker) anyHandle(target int) (*armci.Handle, func(context.Context) error) {
	waits := []func(context.Context) error{w.WaitAll, func(ctx context.Context) error { return w.WaitProc(ctx, target) }, w.handle.Wait}
	switch w.IntN(3) {
	case 0:
		return nil, waits[w.IntN(2)]
	case 1:
		w.handle.SetAggregate()
	default:
		w.handle.UnsetAggregate()
	}
	return &w.handle, waits[w.IntN(3)]
}
