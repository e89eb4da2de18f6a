package api_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/yondertest"
)

func second[T any](_ T, err error) error { return err }

// expectations collects the calls that did not end as they should.
type expectations []error

func (e *expectations) is(want error, name string, got error) {
	if !errors.Is(got, want) {
		*e = append(*e, fmt.Errorf("%s: got %v, want %v", name, got, want)) //nolint:errorlint // either may be nil
	}
}

func (e *expectations) says(want string, got error) {
	if got == nil || !strings.Contains(got.Error(), want) {
		*e = append(*e, fmt.Errorf("got %v, want it to say %q", got, want)) //nolint:errorlint // it may be nil
	}
}

func (e *expectations) err() error { return errors.Join(*e...) }

func TestBadAccessesWriteNothing(t *testing.T) {
	jobtest.Run(t, 4, func(ctx context.Context, world *yonder.Group) error {
		a, err := yonder.Alloc[int64](ctx, world, 100)
		if err != nil {
			return err
		}
		var e expectations
		ones := slices.Repeat([]int64{1}, 20)
		e.says("put to rank 3: elements [90,110) are outside its 100", a.Put(ctx, 3, 90, ones))
		for _, rank := range []int{-1, 4, math.MinInt, math.MaxInt} {
			e.is(yonder.ErrInvalid, "put to no rank", a.Put(ctx, rank, 0, ones))
			e.is(yonder.ErrInvalid, "get from no rank", second(a.StartGet(rank, 0, ones).Wait(ctx)))
			e.is(yonder.ErrInvalid, "flush to no rank", a.Flush(ctx, rank))
			e.is(yonder.ErrInvalid, "atomic on no rank", second(yonder.FetchAdd(ctx, a, rank, 0, 1)))
			e.is(yonder.ErrInvalid, "strided put to no rank", a.PutStrided(ctx, rank, 0, ones))
		}
		for to := range 4 {
			for _, index := range []int{-1, 81, 101, math.MaxInt, math.MinInt, 1 << 61} {
				e.is(yonder.ErrBounds, "put", a.Put(ctx, to, index, ones))
				e.is(yonder.ErrBounds, "started put", second(a.StartPut(to, index, ones).Wait(ctx)))
				e.is(yonder.ErrBounds, "notified put", a.PutNotify(ctx, to, index, ones, 0))
				e.is(yonder.ErrBounds, "get", a.Get(ctx, to, index, ones))
				e.is(yonder.ErrBounds, "accumulate", yonder.Accumulate(ctx, a, to, index, 1, ones))
				e.is(yonder.ErrBounds, "strided put", a.PutStrided(ctx, to, index, ones, yonder.Dim{Count: 2, Local: 1, Remote: 19}))
			}
			e.is(yonder.ErrBounds, "swap", second(yonder.Swap(ctx, a, to, 100, 1)))
			for _, dims := range [][]yonder.Dim{
				{{Count: -1, Local: 1, Remote: 1}},
				{{Count: 2, Local: 1, Remote: -1}},
				{{Count: 2, Local: 20, Remote: 1}},
				{{Count: 2, Local: 1, Remote: 1 << 61}},
				{{Count: 5, Local: 1, Remote: 1 << 59}},
				{{Count: 1 << 32}, {Count: 1 << 32}},
			} {
				e.is(yonder.ErrInvalid, fmt.Sprint("put of ", dims), a.PutStrided(ctx, to, 0, ones, dims...))
				e.is(yonder.ErrInvalid, fmt.Sprint("get of ", dims), a.GetStrided(ctx, to, 0, ones, dims...))
				e.is(yonder.ErrInvalid, fmt.Sprint("accumulate of ", dims), yonder.AccumulateStrided(ctx, a, to, 0, 1, ones, dims...))
			}
			e.is(yonder.ErrInvalid, "notification", a.PutNotify(ctx, to, 0, ones, 65536))
			e.is(nil, "empty put at the end", a.Put(ctx, to, 100, nil))
			e.is(nil, "zero count", a.PutStrided(ctx, to, 0, nil, yonder.Dim{Count: 9, Local: 99, Remote: 99}, yonder.Dim{}))
		}
		e.is(yonder.ErrInvalid, "wait", a.WaitNotify(ctx, -1))
		e.is(nil, "sync", a.Sync(ctx))
		e.is(nil, "own part", same("own part", a.Local(), make([]int64, 100)))
		e.is(nil, "source", same("source", ones, slices.Repeat([]int64{1}, 20)))
		return e.err()
	})
}

func TestBadMessagesAndCollectives(t *testing.T) {
	type linked struct {
		Value [2]struct{ Name string }
	}
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		var e expectations
		one, two, three := make([]int32, 1), make([]int32, 2), make([]int32, 3)
		for name, err := range map[string]error{
			"send to no rank":      yonder.Send(ctx, world, 2, 0, one),
			"send to any rank":     yonder.Send(ctx, world, yonder.AnyRank, 0, one),
			"send with any tag":    yonder.Send(ctx, world, 0, yonder.AnyTag, one),
			"tag too big":          second(yonder.StartSend(world, 0, 1<<31, one).Wait(ctx)),
			"receive from no rank": second(yonder.Recv(ctx, world, -2, 0, one)),
			"negative tag":         second(yonder.StartRecv(world, 0, -2, one).Wait(ctx)),
			"pointers":             yonder.Send(ctx, world, 0, 0, []*int{nil}),
			"nested string":        second(yonder.Alloc[linked](ctx, world, 1)),
			"slices":               yonder.Broadcast(ctx, world, 0, [][]int{nil}),
			"interfaces":           second(yonder.Recv(ctx, world, 0, 0, []error{nil})),
			"no size":              yonder.Send(ctx, world, 0, 0, []struct{}{{}}),
			"negative length":      second(yonder.Alloc[byte](ctx, world, -1)),
			"no such root":         yonder.Broadcast(ctx, world, 2, one),
			"lengths differ":       yonder.Allreduce(ctx, world, one, two, yonder.Sum),
			"no operator":          yonder.Allreduce(ctx, world, one, one, 0),
			"bitwise floats":       yonder.Allreduce(ctx, world, []float64{1}, []float64{1}, yonder.Xor),
			"ordered complex":      yonder.Scan(ctx, world, []complex64{1}, []complex64{1}, yonder.Min),
			"no function":          yonder.AllreduceFunc(ctx, world, one, one, nil),
			"uneven blocks":        yonder.Alltoall(ctx, world, three, three),
			"short gather":         yonder.Allgather(ctx, world, three, two),
			"missing parts":        yonder.Exchange(ctx, world, make([][]int, 2), make([][]int, 1)),
		} {
			e.is(yonder.ErrInvalid, name, err)
		}
		e.is(nil, "a barrier afterwards", world.Barrier(ctx))
		return e.err()
	})
}

func TestTruncation(t *testing.T) {
	jobtest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
		var e expectations
		for _, n := range []int{3, 5000, 300000} {
			data := make([]int32, n)
			for i := range data {
				data[i] = int32(i)
			}
			for _, room := range []int{0, 1, n - 1} {
				send := yonder.StartSend(world, (world.Rank()+1)%3, 5, data)
				into := make([]int32, room+1)
				st, err := yonder.Recv(ctx, world, yonder.AnyRank, 5, into[:room])
				e.is(yonder.ErrTruncated, "receive", err)
				e.is(nil, "status", same("status", []yonder.Status{st}, []yonder.Status{{Rank: (world.Rank() + 2) % 3, Tag: 5, Count: n}}))
				e.is(nil, "prefix", same("prefix", into, append(slices.Clone(data[:room]), 0)))
				e.is(nil, "send", second(send.Wait(ctx)))
			}
		}
		e.is(nil, "send", yonder.Send(ctx, world, world.Rank(), 0, []byte{1, 2, 3}))
		e.is(yonder.ErrInvalid, "a broken element", second(yonder.Recv(ctx, world, world.Rank(), 0, make([]int32, 1))))
		return e.err()
	})
}

func TestUseAfterTheEnd(t *testing.T) {
	jobtest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
		var e expectations
		one, next := []int64{1}, (world.Rank()+1)%3
		useArray := func(when string, a *yonder.Array[int64]) {
			for _, to := range []int{world.Rank(), next} {
				e.is(yonder.ErrClosed, "put "+when, a.Put(ctx, to, 0, one))
				e.is(yonder.ErrClosed, "empty get "+when, a.Get(ctx, to, 0, nil))
				e.is(yonder.ErrClosed, "strided get "+when, a.GetStrided(ctx, to, 0, one))
				e.is(yonder.ErrClosed, "accumulate "+when, yonder.Accumulate(ctx, a, to, 0, 1, one))
				e.is(yonder.ErrClosed, "atomic "+when, second(yonder.CompareAndSwap(ctx, a, to, 0, 0, 1)))
				e.is(yonder.ErrClosed, "flush "+when, a.Flush(ctx, to))
				e.is(yonder.ErrClosed, "notify "+when, a.PutNotify(ctx, to, 0, nil, 0))
			}
			e.is(yonder.ErrClosed, "wait "+when, a.WaitNotify(ctx, 0))
			e.is(yonder.ErrClosed, "sync "+when, a.Sync(ctx))
			e.is(nil, "local "+when, same("local", a.Local(), nil))
			a.Free()
		}
		useGroup := func(when string, g *yonder.Group) {
			e.is(yonder.ErrClosed, "send "+when, yonder.Send(ctx, g, next, 0, one))
			e.is(yonder.ErrClosed, "receive "+when, second(yonder.Recv(ctx, g, next, 0, one)))
			e.is(yonder.ErrClosed, "barrier "+when, g.Barrier(ctx))
			e.is(yonder.ErrClosed, "split "+when, second(g.Split(ctx, 0, 0)))
			e.is(yonder.ErrClosed, "alloc "+when, second(yonder.Alloc[int](ctx, g, 1)))
			g.Free()
		}
		freed, err1 := yonder.Alloc[int64](ctx, world, 1)
		kept, err2 := yonder.Alloc[int64](ctx, world, 1)
		g, err3 := world.Split(ctx, 0, 0)
		if err := errors.Join(err1, err2, err3); err != nil {
			return err
		}
		freed.Free()
		useArray("after Free", freed)
		pending := yonder.StartRecv(g, next, 1, one)
		g.Free()
		e.is(yonder.ErrClosed, "a pending receive", second(pending.Wait(ctx)))
		useGroup("after Free", g)

		own := yonder.StartRecv(world, world.Rank(), 1, one)
		e.is(nil, "send", yonder.Send(ctx, world, world.Rank(), 1, one))
		e.is(nil, "first wait", second(own.Wait(ctx)))
		e.is(yonder.ErrClosed, "second wait", second(own.Wait(ctx)))
		e.is(nil, "the zero request", second(yonder.Request{}.Wait(ctx)))

		e.is(nil, "close", world.Job().Close(ctx))
		e.is(yonder.ErrClosed, "second close", world.Job().Close(ctx))
		useArray("after Close", kept)
		useGroup("after Close", world)
		return e.err()
	})
}

func TestAllocationBeyondMemory(t *testing.T) {
	jobtest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
		var e expectations
		for _, huge := range []int{1 << 44, math.MaxInt} {
			n := 1
			if world.Rank() == 1 {
				n = huge
			}
			_, err := yonder.Alloc[float64](ctx, world, n)
			e.is(yonder.ErrNoMemory, "alloc", err)
			e.says("iB in all", err)
		}
		e.is(nil, "a small one afterwards", second(yonder.Alloc[float64](ctx, world, 1)))
		return e.err()
	})
}

func TestBadSettings(t *testing.T) {
	for name, value := range map[string]string{
		"YONDER_TRANSPORT": "pigeon", "YONDER_CREDIT": "1", "YONDER_EAGER_LIMIT": "big",
		"YONDER_NETWORK_TIMEOUT": "5", "YONDER_SINGLE_COPY": "maybe",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			_, err := yonder.Init(t.Context())
			if !errors.Is(err, yonder.ErrInvalid) || !strings.Contains(err.Error(), fmt.Sprintf("%q", value)) {
				t.Errorf("got %v, want ErrInvalid naming the value", err)
			}
		})
	}
}

func TestAnEndedContextStopsCallsThatNeedNotWait(t *testing.T) {
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		a, err := yonder.Alloc[int](ctx, world, 1)
		if err != nil {
			return err
		}
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		var e expectations
		one := []int{1}
		e.is(context.Canceled, "put", a.Put(ended, 0, 0, one))
		e.is(context.Canceled, "get", a.Get(ended, 0, 0, one))
		e.is(context.Canceled, "fetch-add", second(yonder.FetchAdd(ended, a, 0, 0, 1)))
		e.is(context.Canceled, "send", yonder.Send(ended, world, 0, 0, one))
		e.is(nil, "untouched", same("part and buffer", append(one, a.Local()[0]), []int{1, 0}))
		e.is(nil, "a put that cannot be cancelled", a.Put(context.Background(), 0, 0, one))
		return errors.Join(e.err(), same("part", a.Local(), one))
	})
}
