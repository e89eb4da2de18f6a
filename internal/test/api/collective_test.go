package api_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/yondertest"
)

// onOddSizes runs body on groups of 1, 2, 5 and 7 ranks, and in CI of 17, over every transport.
func onOddSizes(t *testing.T, body func(ctx context.Context, g *yonder.Group) error) {
	t.Helper()
	sizes := []int{1, 2, 5, 7, 17}[:testenv.Scale(4, 5)]
	jobtest.Run(t, slices.Max(sizes), func(ctx context.Context, world *yonder.Group) error {
		for _, size := range sizes {
			g, err := world.Split(ctx, min(size-1-world.Rank(), 0), 0)
			if g != nil {
				err = body(ctx, g)
			}
			if err != nil {
				return fmt.Errorf("on %d ranks: %w", size, err)
			}
		}
		return nil
	})
}

// noise has sums that depend on their bracketing.
func noise(n int, seed ...int) []float64 {
	r := rand.New(rand.NewPCG(uint64(seed[0]), uint64(seed[len(seed)-1])))
	data := make([]float64, n)
	for i := range data {
		data[i] = r.NormFloat64()
	}
	return data
}

func TestStartedCollectivesGiveTheBitsOfBlockingOnes(t *testing.T) {
	onOddSizes(t, func(ctx context.Context, g *yonder.Group) error {
		size, root := g.Size(), g.Size()/2
		var requests []yonder.Request
		var started, blocking [][]float64
		var errs []error
		both := func(dst []float64, start func(dst []float64) yonder.Request, block func(dst []float64) error) {
			other := slices.Clone(dst)
			requests, errs = append(requests, start(dst), g.StartBarrier()), append(errs, block(other))
			started, blocking = append(started, dst), append(blocking, other)
		}
		for _, n := range []int{3, 0, 1, 9001, 3} {
			src, wide := noise(n, g.Rank()), noise(n*size, g.Rank())
			both(make([]float64, n), func(dst []float64) yonder.Request { return yonder.StartAllreduce(g, dst, src, yonder.Sum) },
				func(dst []float64) error { return yonder.Allreduce(ctx, g, dst, src, yonder.Sum) })
			both(make([]float64, n), func(dst []float64) yonder.Request { return yonder.StartReduce(g, root, dst, src, yonder.Sum) },
				func(dst []float64) error { return yonder.Reduce(ctx, g, root, dst, src, yonder.Sum) })
			both(slices.Clone(src), func(dst []float64) yonder.Request { return yonder.StartBroadcast(g, root, dst) },
				func(dst []float64) error { copy(dst, noise(n, root)); return nil })
			both(make([]float64, n*size), func(dst []float64) yonder.Request { return yonder.StartAllgather(g, dst, src) },
				func(dst []float64) error { return yonder.Allgather(ctx, g, dst, src) })
			both(make([]float64, n*size), func(dst []float64) yonder.Request { return yonder.StartAlltoall(g, dst, wide) },
				func(dst []float64) error { return yonder.Alltoall(ctx, g, dst, wide) })
		}
		rand.Shuffle(len(requests), func(i, j int) { requests[i], requests[j] = requests[j], requests[i] })
		if err := errors.Join(append(errs, yonder.WaitAll(ctx, requests...))...); err != nil {
			return err
		}
		for i := range started {
			if !slices.Equal(started[i], blocking[i]) {
				return fmt.Errorf("call %d differs when it is started", i)
			}
		}
		return nil
	})
}

// A group's first collectives go by messages, and later ones within a machine on its board.
func TestBitsDoNotDependOnEarlierCalls(t *testing.T) {
	onOddSizes(t, func(ctx context.Context, g *yonder.Group) (err error) {
		const n = 40
		src, first := noise(n*g.Size(), g.Rank()), []float64(nil)
		for round := range 8 {
			got := make([]float64, 3*n)
			err = errors.Join(err, yonder.Allreduce(ctx, g, got[:n], src[:n], yonder.Sum),
				yonder.Reduce(ctx, g, g.Size()/2, got[n:2*n], src[:n], yonder.Sum), yonder.ReduceScatter(ctx, g, got[2*n:], src, yonder.Sum))
			if round == 0 {
				first = got
			} else if !slices.Equal(got, first) {
				err = errors.Join(err, fmt.Errorf("round %d differs from the first", round))
			}
		}
		return err
	})
}

func TestALateMismatchOfSendersIsNamed(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, g *yonder.Group) (err error) {
		meet := func() error { return yonder.Allgather(ctx, g, []int{0, 0}, []int{0}) } // on the board, if there is one
		for range 100 {
			err = errors.Join(err, meet())
		}
		err = errors.Join(err, yonder.Broadcast(ctx, g, g.Rank(), []int{1}), meet(), meet())
		if !errors.Is(err, yonder.ErrMismatch) || !strings.Contains(err.Error(), "collective 101") || !strings.Contains(err.Error(), "root 1") {
			return fmt.Errorf("got %q", fmt.Sprint(err))
		}
		return nil
	})
}

func TestStartedCollectivesAdvanceUnattended(t *testing.T) {
	jobtest.Run(t, 3, func(ctx context.Context, g *yonder.Group) error {
		data := slices.Repeat([]int{1}, 100_000)
		r := yonder.StartAllreduce(g, data, data, yonder.Sum)
		<-r.Done()
		if _, err := r.Wait(ctx); err != nil || slices.Min(data) != 3 || slices.Max(data) != 3 {
			return fmt.Errorf("got %q, and %d to %d", fmt.Sprint(err), slices.Min(data), slices.Max(data))
		}
		return nil
	})
}

func TestCancellingAStartedCollectiveBreaksTheGroup(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, g *yonder.Group) error {
		if g.Rank() == 0 {
			ended, cancel := context.WithCancel(ctx)
			cancel()
			if _, err := g.StartBarrier().Wait(ended); !errors.Is(err, context.Canceled) {
				return fmt.Errorf("the wait gave %w", err)
			}
			return yonder.Send(ctx, g, 1, 0, []int{1})
		}
		if _, err := yonder.Recv(ctx, g, 0, 0, []int{0}); err != nil {
			return err
		}
		if err := yonder.WaitAll(ctx, g.StartBarrier(), g.StartBarrier()); !errors.Is(err, yonder.ErrClosed) && !errors.Is(err, yonder.ErrRankLeft) {
			return fmt.Errorf("later barriers gave %w", err)
		}
		return nil
	})
}

func TestBarriersCompleteEarlierPuts(t *testing.T) {
	jobtest.Run(t, 4, func(ctx context.Context, g *yonder.Group) error {
		const n = 50_000
		a, err := yonder.Alloc[int](ctx, g, n)
		for round := 1; round <= 20 && err == nil; round++ {
			// No barrier sends straight to the rank before, so its message cannot push the put ahead of it.
			err = a.Put(ctx, (g.Rank()+3)%4, 0, slices.Repeat([]int{round}, n))
			if round%2 == 0 {
				err = errors.Join(err, g.Barrier(ctx))
			} else {
				err = errors.Join(err, yonder.WaitAll(ctx, g.StartBarrier()))
			}
			if got := a.Local()[n-1]; got != round {
				return fmt.Errorf("read %d after the barrier of round %d", got, round)
			}
			err = errors.Join(err, g.Barrier(ctx))
		}
		return err
	})
}

func TestWaitAny(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, g *yonder.Group) error {
		order := []int{2, 0, 1}
		if g.Rank() == 1 {
			var err error
			for _, tag := range order {
				_, recvErr := yonder.Recv(ctx, g, 0, 9, []int{})
				err = errors.Join(err, recvErr, yonder.Send(ctx, g, 0, tag, make([]int, tag)))
			}
			return err
		}
		requests := make([]yonder.Request, 5)
		for tag := range 3 {
			requests[tag] = yonder.StartRecv(g, 1, tag, make([]int, 2))
		}
		requests[4] = yonder.StartSend(g, 7, 0, []int{})
		ended, cancel := context.WithCancel(ctx)
		cancel()
		for _, want := range []struct {
			index int
			err   error
		}{{3, nil}, {4, yonder.ErrInvalid}, {-1, context.Canceled}} {
			if i, _, err := yonder.WaitAny(ended, requests...); i != want.index || !errors.Is(err, want.err) {
				return fmt.Errorf("got %d, %w; want %v", i, err, want)
			}
		}
		for _, tag := range order {
			if err := yonder.Send(ctx, g, 1, 9, []int{}); err != nil {
				return err
			}
			if i, st, err := yonder.WaitAny(ctx, requests...); i != tag || st != (yonder.Status{Rank: 1, Tag: tag, Count: tag}) || err != nil {
				return fmt.Errorf("got %d, %+v, %w; want tag %d", i, st, err, tag)
			}
		}
		if i, _, err := yonder.WaitAny(ctx, requests...); i != -1 || err != nil {
			return fmt.Errorf("with none left, got %d, %w", i, err)
		}
		return yonder.WaitAll(ctx, requests...)
	})
}

func TestUnevenCollectives(t *testing.T) {
	onOddSizes(t, func(ctx context.Context, g *yonder.Group) error {
		for _, longest := range []int{0, 2, 3, 20_000} {
			root, want := longest%g.Size(), make([][]float64, g.Size())
			for r := range want {
				want[r] = noise(longest*((r+2)%3)/2, r)
			}
			everywhere, errAll := yonder.Allgatherv(ctx, g, want[g.Rank()])
			atRoot, errGather := yonder.Gatherv(ctx, g, root, want[g.Rank()])
			mine, errScatter := yonder.Scatterv(ctx, g, root, atRoot)
			if err := errors.Join(errAll, errGather, errScatter); err != nil {
				return err
			}
			for _, part := range slices.Concat(everywhere, atRoot) {
				_ = append(part, -1)
			}
			same := func(parts [][]float64) bool { return slices.EqualFunc(parts, want, slices.Equal) }
			if !same(everywhere) || !slices.Equal(mine, want[g.Rank()]) || g.Rank() == root && !same(atRoot) || g.Rank() != root && atRoot != nil {
				return fmt.Errorf("parts of up to %d came wrong", longest)
			}
		}
		return nil
	})
}

func TestExscanAndAllreduceOne(t *testing.T) {
	onOddSizes(t, func(ctx context.Context, g *yonder.Group) error {
		r, n := g.Rank(), g.Size()
		sums := slices.Repeat([]int{r + 1}, 10_000)
		err := yonder.Exscan(ctx, g, sums, sums, yonder.Sum)
		total, errOne := yonder.AllreduceOne(ctx, g, complex(float64(r), 1), yonder.Sum)
		if slices.Min(sums) != r*(r+1)/2 || slices.Max(sums) != r*(r+1)/2 || total != complex(float64(n*(n-1)/2), float64(n)) {
			return fmt.Errorf("got %d and %v", sums[0], total)
		}
		return errors.Join(err, errOne,
			identityIs[int8](ctx, g, yonder.Min, math.MaxInt8), identityIs[int32](ctx, g, yonder.Max, math.MinInt32),
			identityIs[uint64](ctx, g, yonder.Min, math.MaxUint64), identityIs[uint16](ctx, g, yonder.Max, 0),
			identityIs(ctx, g, yonder.Min, float32(math.Inf(1))), identityIs(ctx, g, yonder.Max, math.Inf(-1)),
			identityIs(ctx, g, yonder.And, -1), identityIs(ctx, g, yonder.Xor, 0), identityIs[complex64](ctx, g, yonder.Prod, 1))
	})
}

func identityIs[T yonder.Number](ctx context.Context, g *yonder.Group, op yonder.Op, want T) error {
	got := []T{7}
	err := yonder.Exscan(ctx, g, got, []T{5}, op)
	if g.Rank() == 0 && got[0] != want || g.Rank() == 1 && got[0] != 5 {
		return fmt.Errorf("an exscan of %T with %v gave %v", want, op, got[0])
	}
	return err
}

func TestOverlappingBuffers(t *testing.T) {
	yondertest.Run(t, 3, func(ctx context.Context, g *yonder.Group) error {
		const n = 5
		for name, c := range overlapCases(ctx, g, n) {
			for _, shift := range []int{-2, 0, 0, 1} {
				flat := noise(5*n, g.Rank())
				dst, src := flat[n+shift:][:c.dst], flat[n:][:c.src]
				want := slices.Clone(dst)
				if err := errors.Join(c.run(want, slices.Clone(src)), c.run(dst, src)); err != nil || !slices.Equal(dst, want) {
					return fmt.Errorf("case %d, shifted by %d: %w, and %v for %v", name, shift, err, dst, want)
				}
			}
		}
		// Parts cut from one slice have capacities that reach into each other, and here into the sources too.
		for length := range 4 {
			flat := slices.Repeat([]int{g.Rank()}, 9)
			dst, src := [][]int{flat[2:4], flat[0:2], flat[2:2]}, [][]int{flat[:length], flat[3:][:length], flat[6:][:length]}
			if err := yonder.Exchange(ctx, g, dst, src); err != nil {
				return err
			}
			for r, part := range dst {
				if !slices.Equal(part, slices.Repeat([]int{r}, length)) {
					return fmt.Errorf("parts of %d came as %v", length, dst)
				}
			}
			if length == 2 && &dst[1][0] != &flat[0] {
				return errors.New("a part that fits its room went elsewhere")
			}
		}
		return nil
	})
}

type overlapCase struct {
	dst, src int
	run      func(dst, src []float64) error
}

func overlapCases(ctx context.Context, g *yonder.Group, n int) []overlapCase {
	all := n * g.Size()
	return []overlapCase{
		{n, n, func(dst, src []float64) error { return yonder.Allreduce(ctx, g, dst, src, yonder.Sum) }},
		{n, n, func(dst, src []float64) error { return yonder.Reduce(ctx, g, 1, dst, src, yonder.Sum) }},
		{n, n, func(dst, src []float64) error { return yonder.Scan(ctx, g, dst, src, yonder.Sum) }},
		{n, n, func(dst, src []float64) error { return yonder.Exscan(ctx, g, dst, src, yonder.Sum) }},
		{n, all, func(dst, src []float64) error { return yonder.ReduceScatter(ctx, g, dst, src, yonder.Sum) }},
		{n, all, func(dst, src []float64) error { return yonder.Scatter(ctx, g, 1, dst, src) }},
		{all, n, func(dst, src []float64) error { return yonder.Gather(ctx, g, 1, dst, src) }},
		{all, n, func(dst, src []float64) error { return yonder.Allgather(ctx, g, dst, src) }},
		{all, all, func(dst, src []float64) error { return yonder.WaitAll(ctx, yonder.StartAlltoall(g, dst, src)) }},
	}
}

func TestMismatchesOfSendersAreReportedByClose(t *testing.T) {
	twoRoots := func(ctx context.Context, g *yonder.Group) error { return yonder.Broadcast(ctx, g, g.Rank(), []int{1}) }
	for name, mistake := range map[string]func(ctx context.Context, g *yonder.Group) error{
		"two roots": twoRoots,
		"no root": func(ctx context.Context, g *yonder.Group) error {
			return yonder.Gather(ctx, g, (g.Rank()+1)%3, nil, []int{1})
		},
		"after many calls": func(ctx context.Context, g *yonder.Group) (err error) {
			for range 100 {
				err = errors.Join(err, g.Barrier(ctx))
			}
			return errors.Join(err, twoRoots(ctx, g))
		},
		"in a freed group": func(ctx context.Context, world *yonder.Group) error {
			g, err := world.Split(ctx, 0, 0)
			if err != nil {
				return err
			}
			defer g.Free()
			return twoRoots(ctx, g)
		},
	} {
		t.Run(name, func(t *testing.T) {
			jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
				var told atomic.Bool
				yondertest.Run(t, 3, func(ctx context.Context, g *yonder.Group) error {
					// A slow member may instead be told that the others have gone.
					err := errors.Join(mistake(ctx, g), g.Job().Close(ctx))
					if errors.Is(err, yonder.ErrMismatch) || errors.Is(err, yonder.ErrRankLeft) && strings.Contains(err.Error(), "root") {
						told.Store(true)
					}
					return nil
				}, transport)
				if !told.Load() {
					t.Error("no rank was told")
				}
			})
		})
	}
}

func TestCollectivesDoNotAllocate(t *testing.T) {
	if cpu.Race {
		t.Skip("the race detector allocates, and empties pools")
	}
	yondertest.Run(t, 3, func(ctx context.Context, g *yonder.Group) (err error) {
		long := make([]float64, 7<<20) // a third of it is more scratch than any job keeps
		for name, c := range []struct {
			calls int
			limit uint64 // bytes a call, for all ranks together
			call  func() error
		}{
			{8, 2 * uint64(len(long)), func() error { return yonder.Allreduce(ctx, g, long, long, yonder.Sum) }},
			{2000, 8, func() error { _, err := yonder.AllreduceOne(ctx, g, 1.5, yonder.Sum); return err }},
			{2000, 8, func() error { return yonder.WaitAll(ctx, yonder.StartAllreduce(g, long[:1], long[1:2], yonder.Sum)) }},
		} {
			var before, after runtime.MemStats
			for i := -c.calls / 8; i < c.calls && err == nil; i++ {
				if i == 0 {
					runtime.ReadMemStats(&before)
				}
				err = c.call()
			}
			runtime.ReadMemStats(&after)
			if each := (after.TotalAlloc - before.TotalAlloc) / uint64(c.calls); each >= c.limit {
				return fmt.Errorf("case %d allocates %d bytes a call", name, each)
			}
			err = errors.Join(err, g.Barrier(ctx))
		}
		return err
	}, yonder.WithTransport("tcp"))
}

func TestBoardsAreBoundedAndGivenBack(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs shared memory")
	}
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		var errs []error
		mebibytes := func() int { // in a test, shared memory is on the heap
			var stats runtime.MemStats
			errs = append(errs, world.Barrier(ctx))
			runtime.GC()
			runtime.GC() // which empties the pools of earlier tests
			runtime.ReadMemStats(&stats)
			errs = append(errs, world.Barrier(ctx))
			return int(stats.HeapAlloc >> 20)
		}
		use := func() *yonder.Group {
			g, err := world.Split(ctx, 0, 0)
			if err == nil {
				data := slices.Repeat([]int{1}, 4096)
				if err = yonder.Allreduce(ctx, g, data, data, yonder.Sum); slices.Min(data) != 2 {
					err = errors.Join(err, errors.New("a wrong sum"))
				}
			}
			errs = append(errs, err)
			return g
		}
		before := mebibytes()
		var groups []*yonder.Group
		for range 150 {
			groups = append(groups, use())
		}
		held := mebibytes() - before
		for _, g := range groups {
			g.Free()
		}
		for range 100 {
			use().Free()
		}
		if left := mebibytes() - before; held < 24 || held > 56 || left > 12 {
			return fmt.Errorf("150 groups held %d MiB, where 64 boards take 33, and %d were left", held, left)
		}
		return errors.Join(errs...)
	}, yonder.WithTransport("shm"))
}

// BenchmarkOpenCollectives should take as long for each call however many are open, with one rank far behind.
func BenchmarkOpenCollectives(b *testing.B) {
	for _, transport := range []string{"auto", "tcp"} {
		for _, open := range []int{5000, 50_000} {
			b.Run(fmt.Sprint(transport, "/", open), func(b *testing.B) {
				yondertest.Run(b, 3, func(ctx context.Context, g *yonder.Group) (err error) {
					data, requests := make([]int, open), make([]yonder.Request, open)
					for round := 0; round < b.N && err == nil; round++ {
						if g.Rank() > 0 {
							_, err = yonder.Recv(ctx, g, g.Rank()-1, 0, []int{})
						}
						for i := range requests {
							requests[i] = yonder.StartAllreduce(g, data[i:i+1], data[i:i+1], yonder.Sum)
						}
						if g.Rank() < 2 {
							err = errors.Join(err, yonder.Send(ctx, g, g.Rank()+1, 0, []int{}))
						}
						err = errors.Join(err, yonder.WaitAll(ctx, requests...))
					}
					return err
				}, yonder.WithTransport(transport))
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*open), "ns/call")
			})
		}
	}
}
