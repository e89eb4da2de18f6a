package api_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/join"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/yondertest"
)

// scarceCredit makes most messages rendezvous, and lets a sender leave only 128 of those unmatched.
var scarceCredit = jobtest.Setting(func(s *join.Settings) { s.Credit = 4096 })

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// Both ends cancel at random. The receives that succeed, in the order posted, must hold the sends that did.
func TestCancellingKeepsOrder(t *testing.T) {
	const tags, sends, longest = 2, 400, 3000
	lengths := []int{1, 1, 1, 40, longest}
	send := func(ctx context.Context, world *yonder.Group, random *rand.Rand) error {
		requests, sent := make([]yonder.Request, sends), make([]int, 0, sends)
		succeeded, length := make([]bool, sends), 1
		for first := 0; first < sends; {
			n := min(1+random.IntN(200), sends-first)
			for i := first; i < first+n; i++ {
				if random.IntN(8) == 0 {
					length = lengths[random.IntN(len(lengths))]
				}
				requests[i] = yonder.StartSend(world, 1, i/16%tags, slices.Repeat([]int{i}, length))
			}
			for k, i := range random.Perm(n) {
				wait := ctx
				if k < n/3 {
					wait = endedContext()
				}
				_, err := requests[first+i].Wait(wait)
				if succeeded[first+i] = err == nil; err != nil && !errors.Is(err, context.Canceled) {
					return err
				}
			}
			first += n
		}
		for i, ok := range succeeded {
			if ok {
				sent = append(sent, i)
			}
		}
		return yonder.Send(ctx, world, 1, tags, sent)
	}
	receive := func(ctx context.Context, world *yonder.Group, random *rand.Rand) error {
		var got [tags][]int
		sent, count := make([]int, sends), -1
		last := yonder.StartRecv(world, 0, tags, sent)
		for count != len(got[0])+len(got[1]) {
			if count < 0 && last.Ready() {
				st, err := last.Wait(ctx)
				if count = st.Count; err != nil {
					return err
				}
			}
			tag, n := random.IntN(tags), 1+random.IntN(6)
			buffers, requests := make([][]int, n), make([]yonder.Request, n)
			for i := range n {
				buffers[i] = make([]int, lengths[len(lengths)-1-random.IntN(2)])
				requests[i] = yonder.StartRecv(world, []int{0, yonder.AnyRank}[random.IntN(2)], tag, buffers[i])
			}
			for _, i := range random.Perm(n) {
				wait, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(3))*20*time.Microsecond)
				st, err := requests[i].Wait(wait)
				cancel()
				buffers[i] = buffers[i][:min(st.Count, len(buffers[i]))]
				switch {
				case errors.Is(err, context.DeadlineExceeded), errors.Is(err, yonder.ErrRankLeft):
					buffers[i] = nil
				case err != nil && !errors.Is(err, yonder.ErrTruncated):
					return err
				case slices.Min(buffers[i]) != slices.Max(buffers[i]):
					return fmt.Errorf("half a message: %d to %d", slices.Min(buffers[i]), slices.Max(buffers[i]))
				}
			}
			for _, b := range buffers {
				if b != nil {
					got[tag] = append(got[tag], b[0])
				}
			}
		}
		for tag := range tags {
			if want := slices.DeleteFunc(slices.Clone(sent[:count]), func(i int) bool { return i/16%tags != tag }); !slices.Equal(got[tag], want) {
				return fmt.Errorf("tag %d: sent %v\nreceived %v", tag, want, got[tag])
			}
		}
		return nil
	}
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		for seed := range uint64(testenv.Scale(3, 20)) {
			part := []func(context.Context, *yonder.Group, *rand.Rand) error{send, receive}[world.Rank()]
			if err := part(ctx, world, rand.New(rand.NewPCG(seed, uint64(world.Rank())))); err != nil {
				return fmt.Errorf("seed %d: %w", seed, err)
			}
			if err := world.Barrier(ctx); err != nil {
				return err
			}
		}
		return nil
	}, scarceCredit)
}

func TestWithheldMessagesCanBeReceivedInAnyOrder(t *testing.T) {
	const n = 600
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		refused, err := world.Split(ctx, 0, 0)
		if err != nil {
			return err
		}
		if world.Rank() == 0 {
			var requests, lost []yonder.Request
			for tag := range n {
				requests = append(requests, yonder.StartSend(world, 1, tag, []int{tag}))
			}
			for tag := range 10 {
				lost = append(lost, yonder.StartSend(refused, 1, tag, []int{tag}))
			}
			var e expectations
			e.is(nil, "barrier", world.Barrier(ctx))
			e.is(yonder.ErrClosed, "sends to a freed group", yonder.WaitAll(ctx, lost...))
			return errors.Join(e.err(), world.Barrier(ctx), yonder.WaitAll(ctx, requests...))
		}
		yondertest.AllowLeftovers(world)
		err = world.Barrier(ctx)
		refused.Free()
		err = errors.Join(err, world.Barrier(ctx))
		for i, word := 0, []int{0}; i < n && err == nil; i++ {
			from, tag, want := 0, n-1-i, n-1-i
			if i >= n/2 {
				tag, want = yonder.AnyTag, i-n/2
			} else if i%2 == 0 {
				from = yonder.AnyRank
			}
			if _, err = yonder.Recv(ctx, world, from, tag, word); err == nil && word[0] != want {
				err = fmt.Errorf("receive %d got message %d, want %d", i, word[0], want)
			}
		}
		return err
	}, scarceCredit)
}

func TestUnmatchedMessagesTakeBoundedMemory(t *testing.T) {
	const n = 20_000
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapObjects)
	}
	// The ranks share a heap. The sender needs an object for each message, and the receiver must not need another.
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		word := []int{0}
		if world.Rank() == 1 {
			err := errors.Join(world.Barrier(ctx), world.Barrier(ctx))
			for i := 0; i < n && err == nil; i++ {
				_, err = yonder.Recv(ctx, world, 0, i, word)
			}
			return err
		}
		requests, before := make([]yonder.Request, n), heap()
		for tag := range requests {
			requests[tag] = yonder.StartSend(world, 1, tag, word)
		}
		err := world.Barrier(ctx)
		if grown := heap() - before; grown > n*3/2 {
			t.Errorf("%d unmatched messages take %d objects", n, grown)
		}
		return errors.Join(err, world.Barrier(ctx), yonder.WaitAll(ctx, requests...))
	}, scarceCredit)
}

func TestMessageOfAnotherTypeIsAMismatch(t *testing.T) {
	type point struct{ X, Y float64 }
	type sample struct {
		Step  int64
		Value float64
	}
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		var e expectations
		for _, n := range []int{2, 6000, 300_000} {
			if world.Rank() == 0 {
				for range 6 {
					e.is(nil, "send", yonder.Send(ctx, world, 1, 0, slices.Repeat([]float64{1.5}, n)))
				}
				e.is(nil, "send of bytes", yonder.Send(ctx, world, 1, 0, make([]byte, 8*n)))
				continue
			}
			into := make([]int64, n)
			_, err := yonder.Recv(ctx, world, 0, 0, into)
			if e.is(yonder.ErrMismatch, "Recv", err); err == nil || !strings.Contains(err.Error(), "float64 cannot be received as int64") {
				t.Errorf("the error is %v", err)
			}
			e.is(yonder.ErrMismatch, "StartRecv", yonder.WaitAll(ctx, yonder.StartRecv(world, 0, 0, into)))
			if slices.Max(into) != 0 {
				t.Error("a message of another type was written")
			}
			_, _, err = yonder.RecvAlloc[uint64](ctx, world, 0, 0)
			e.is(yonder.ErrMismatch, "RecvAlloc", err)
			e.is(yonder.ErrMismatch, "as structs", second(yonder.Recv(ctx, world, 0, 0, make([]sample, n))))
			e.is(nil, "as points", second(yonder.Recv(ctx, world, 0, 0, make([]point, n))))
			e.is(nil, "as bytes", second(yonder.Recv(ctx, world, 0, 0, make([]byte, 8*n))))
			e.is(nil, "from bytes", second(yonder.Recv(ctx, world, 0, 0, into)))
		}
		if world.Rank() == 0 {
			_ = yonder.Broadcast(ctx, world, 0, []point{{}}) // The root need not hear of it.
		} else {
			e.is(yonder.ErrMismatch, "broadcast", yonder.Broadcast(ctx, world, 0, []sample{{}}))
		}
		return e.err()
	})
}
