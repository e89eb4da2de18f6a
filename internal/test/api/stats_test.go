package api_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/join/face"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/yondertest"
)

// counts holds operations and bytes, by "kind transport".
type counts map[string][2]int64

func (c counts) add(kind, transport string, operations, bytes int64) {
	key := kind + " " + transport
	if c[key] = [2]int64{c[key][0] + operations, c[key][1] + bytes}; c[key] == [2]int64{} {
		delete(c, key)
	}
}

// expectCounts runs the steps, and checks what they add to the counters.
func expectCounts(world *yonder.Group, want counts, steps func() error) error {
	got := counts{}
	for _, s := range world.Job().Stats() {
		got.add(s.Kind, s.Transport, -s.Operations, -s.Bytes)
	}
	if err := steps(); err != nil {
		return err
	}
	for _, s := range world.Job().Stats() {
		got.add(s.Kind, s.Transport, s.Operations, s.Bytes)
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("counted %v, want %v", got, want)
	}
	return nil
}

func transportTo(world *yonder.Group, rank int) string {
	return face.Core(world.Job()).Engine().TransportTo(rank)
}

func TestStatsCountExactly(t *testing.T) {
	jobtest.Run(t, 4, func(ctx context.Context, world *yonder.Group) error {
		a, err := yonder.Alloc[int64](ctx, world, 1000)
		for apart := 0; apart < 3 && err == nil; apart++ { // itself, and with mixed transports a near and a far rank
			peer := world.Rank() ^ apart
			err = errors.Join(countMessages(ctx, world, peer), countAccesses(ctx, world, a, peer), world.Barrier(ctx))
		}
		return errors.Join(err, countCollectives(ctx, world))
	}, yonder.WithStats())
}

func countMessages(ctx context.Context, world *yonder.Group, peer int) error {
	via := transportTo(world, peer)
	const short, medium, long = 8, 70_000, 2 << 20
	each := [2]int64{5, 0 + 2*short + medium + long}
	return expectCounts(world, counts{"send " + via: each, "receive " + via: each}, func() (err error) {
		for _, size := range []int{0, short, medium, long} {
			receive := yonder.StartRecv(world, yonder.AnyRank, 1, make([]byte, size))
			err = errors.Join(err, yonder.Send(ctx, world, peer, 1, make([]byte, size)), yonder.WaitAll(ctx, receive))
		}
		err = errors.Join(err, yonder.WaitAll(ctx, yonder.StartSend(world, peer, 2, make([]byte, short))))
		if _, truncated := yonder.Recv(ctx, world, peer, 2, make([]byte, 1)); !errors.Is(truncated, yonder.ErrTruncated) {
			return fmt.Errorf("a short receive gave %w", truncated)
		}

		// None of these moves anything.
		over, cancel := context.WithCancel(ctx)
		cancel()
		for _, r := range []yonder.Request{
			yonder.StartRecv(world, peer, 3, make([]byte, 1)),
			yonder.StartSend(world, peer, 4, make([]byte, long)),
			yonder.StartSend(world, world.Size(), 4, make([]byte, 1)),
		} {
			if _, failure := r.Wait(over); failure == nil {
				return errors.New("an operation that has no partner succeeded")
			}
		}
		return err
	})
}

func countAccesses(ctx context.Context, world *yonder.Group, a *yonder.Array[int64], peer int) error {
	via := transportTo(world, peer)
	const goroutines, each = 4, 25
	return expectCounts(world, counts{
		"put " + via: {4, 8 * (1 + 100 + 6 + 1)}, "get " + via: {3, 8 * (1 + 100 + 6)}, "accumulate " + via: {1, 80},
		"atomic " + via: {2 + goroutines*each, 8 * (2 + goroutines*each)}, "flush " + via: {1, 0}, "notify " + via: {1, 0},
		"wait-notify any": {1, 0},
	}, func() error {
		buffer, everyOther := make([]int64, 100), []yonder.Dim{{Count: 6, Local: 1, Remote: 2}}
		errs := make([]error, goroutines)
		var adders sync.WaitGroup
		for g := range errs {
			adders.Go(func() {
				for i := 0; i < each && errs[g] == nil; i++ {
					_, errs[g] = yonder.FetchAdd(ctx, a, peer, 900, 1)
				}
			})
		}
		adders.Wait()
		_, swapErr := yonder.Swap(ctx, a, peer, 901, 42)
		old, err := yonder.CompareAndSwap(ctx, a, peer, 901, 42, 0)
		if old != 42 || a.Put(ctx, peer, 999, buffer) == nil {
			return fmt.Errorf("a counted atomic gave %d, or a put beyond the end succeeded", old)
		}
		return errors.Join(append(errs, swapErr, err,
			a.Put(ctx, peer, 0, buffer[:1]), a.Put(ctx, peer, 0, buffer), a.PutStrided(ctx, peer, 0, buffer, everyOther...),
			a.Get(ctx, peer, 0, buffer[:1]), a.Get(ctx, peer, 0, buffer), a.GetStrided(ctx, peer, 0, buffer, everyOther...),
			yonder.Accumulate(ctx, a, peer, 0, 1, buffer[:10]), a.Flush(ctx, peer),
			a.PutNotify(ctx, peer, 0, buffer[:1], 5), a.WaitNotify(ctx, 5))...)
	})
}

func countCollectives(ctx context.Context, world *yonder.Group) error {
	want, furthest := counts{}, transportTo(world, world.Rank()^2)
	want.add("barrier", furthest, 2, 0)
	want.add("alltoall", furthest, 1, 0)
	const block = 50_000 // long enough to go straight to its rank
	for apart := 1; apart < world.Size(); apart++ {
		want.add("alltoall", transportTo(world, world.Rank()^apart), 0, block)
	}
	return expectCounts(world, want, func() error {
		size := block * world.Size()
		return errors.Join(world.Barrier(ctx), yonder.Alltoall(ctx, world, make([]byte, size), make([]byte, size)), world.Barrier(ctx))
	})
}

func TestStatsShowAWaitWhileItLasts(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		if world.Rank() == 1 {
			_, err := yonder.Recv(ctx, world, 0, 0, []int{})
			return errors.Join(err, yonder.Send(ctx, world, 0, 0, []int{}))
		}
		received := make(chan error)
		go func() {
			_, err := yonder.Recv(ctx, world, 1, 0, []int{})
			received <- err
		}()
		var during []yonder.Stat
		for during == nil && ctx.Err() == nil {
			during = world.Job().Stats()
		}
		if err := errors.Join(yonder.Send(ctx, world, 1, 0, []int{}), <-received, world.Job().Close(ctx)); err != nil {
			return err
		}
		open, after := during[0], world.Job().Stats()[1]
		if open.Kind != "receive" || open.Operations != 0 || after.Operations != 1 || after.Waiting <= open.Waiting {
			return fmt.Errorf("got %+v during the wait, and %+v after it", open, after)
		}
		return nil
	}, yonder.WithStats())
}

func TestNoStatsUnlessAskedFor(t *testing.T) {
	t.Setenv("YONDER_STATS", "")
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		return expectCounts(world, counts{}, func() error { return world.Barrier(ctx) })
	})
}
