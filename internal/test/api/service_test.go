package api_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestCallsFromManyGoroutines(t *testing.T) {
	onManySizes(t, func(ctx context.Context, world *yonder.Group) error {
		var served atomic.Int64
		s, err := yonder.NewService(ctx, world, func(_ context.Context, from int, in string) ([]string, error) {
			served.Add(1)
			return []string{fmt.Sprint(from, world.Rank()), in}, nil
		})
		if err != nil {
			return err
		}
		defer s.Free()
		const goroutines, rounds = 4, 2
		err = together(goroutines, func(g int) error {
			var e expectations
			for i := range rounds * world.Size() {
				to, in := i%world.Size(), fmt.Sprint(g, i)
				if i == 1 {
					in = strings.Repeat(in, 20_000<<(2*g)/world.Size())
				}
				out, err := s.Call(ctx, to, in)
				e.is(nil, "call", err)
				e.equal("the answer", out, []string{fmt.Sprint(world.Rank(), to), in})
			}
			return e.err()
		})
		if err = errors.Join(err, world.Barrier(ctx)); served.Load() != int64(goroutines*rounds*world.Size()) {
			err = errors.Join(err, fmt.Errorf("%d calls were served", served.Load()))
		}
		return err
	})
}

// Rank 0 calls only once the others have begun to close.
func TestServicesForwardCallsUntilAllHaveClosed(t *testing.T) {
	jobtest.Run(t, 3, func(ctx context.Context, world *yonder.Group) (err error) {
		var s *yonder.Service[int, int]
		s, err = yonder.NewService(ctx, world, func(ctx context.Context, _, hops int) (int, error) {
			if hops == 0 {
				return 0, nil
			}
			sum, err := s.Call(ctx, (world.Rank()+1)%3, hops-1)
			return sum + world.Rank(), err
		})
		if err = errors.Join(err, world.Barrier(ctx)); err != nil {
			return err
		}
		var e expectations
		switch world.Rank() {
		case 0:
			for from := 1; from < 3; from++ {
				e.is(yonder.ErrRankLeft, "a receive", second(yonder.Recv(ctx, world, from, 0, []int{})))
			}
			world.Free()
			sum, err := s.Call(ctx, 0, 30)
			e.is(nil, "call", err)
			e.equal("the sum of the ranks on the way", sum, 30)
		case 1:
			s.Free()
			e.is(yonder.ErrClosed, "a call after Free", second(s.Call(ctx, 0, 0)))
		}
		return e.err()
	})
}

// The first calls are brisk, so a worker is polling in place of the rank's own goroutine when one blocks.
func TestServeMayBlockOnOtherCallsAndOnItsRank(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		const callers = 20
		var arrived sync.WaitGroup
		arrived.Add(callers)
		received := make(chan struct{})
		s, err := yonder.NewService(ctx, world, func(_ context.Context, _ int, block bool) (struct{}, error) {
			if block {
				arrived.Done()
				arrived.Wait()
				<-received
			}
			return struct{}{}, nil
		})
		if err != nil {
			return err
		}
		defer s.Free()
		if world.Rank() == 1 {
			defer close(received)
			return third(yonder.RecvValue[int](ctx, world, 0, 0))
		}
		for range 100 {
			err = errors.Join(err, second(s.Call(ctx, 1, false)))
		}
		return errors.Join(err, together(callers+1, func(i int) error {
			if i == callers {
				return yonder.SendValue(ctx, world, 1, 0, 0)
			}
			return second(s.Call(ctx, 1, true))
		}))
	})
}

func TestServiceErrorsComeBack(t *testing.T) {
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		s, err := yonder.NewService(ctx, world, func(_ context.Context, _ int, how string) (*dossier, error) {
			d := new(dossier)
			switch how {
			case "error":
				return nil, errors.New("no such key")
			case "panic":
				panic("out of range")
			case "exit":
				runtime.Goexit()
			case "cycle":
				d.Next = d
			}
			return d, nil
		})
		if err != nil {
			return err
		}
		defer s.Free()
		var e expectations
		for how, want := range map[string]string{"error": "no such key", "panic": "panic: out of range, at service_test.go", "exit": "runtime.Goexit"} {
			err := second(s.Call(ctx, 1, how))
			e.is(yonder.ErrRemote, how, err)
			e.says("call to rank 1: "+want, err)
		}
		e.is(yonder.ErrInvalid, "a result with a cycle", second(s.Call(ctx, 1, "cycle")))
		e.is(yonder.ErrInvalid, "no such rank", second(s.Call(ctx, 2, "")))
		e.is(nil, "a good call", second(s.Call(ctx, 1, "")))
		e.is(yonder.ErrInvalid, "no function", second(yonder.NewService[int, int](ctx, world, nil)))
		if world.Rank() == 0 {
			err = second(yonder.NewService(ctx, world, func(context.Context, int, int) (string, error) { return "", nil }))
		} else {
			err = second(yonder.NewService(ctx, world, func(context.Context, int, string) (int, error) { return 0, nil }))
		}
		e.is(yonder.ErrMismatch, "other types", err)
		return e.err()
	})
}

// interruptCall has rank 0 call a function on rank 1 that waits for its context, and each rank then do its part.
func interruptCall(t *testing.T, meanwhile func(ctx context.Context, world *yonder.Group, cancel func()) error, check func(error) error) {
	jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
		made, begun, ended := newMeeting(3), make(chan struct{}), make(chan struct{})
		yondertest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
			s, err := yonder.NewService(ctx, world, func(ctx context.Context, _, size int) ([]byte, error) {
				close(begun)
				<-ctx.Done()
				close(ended)
				return make([]byte, size), nil
			})
			if made.attend(); err != nil {
				return err
			}
			defer s.Free()
			calling, cancel := context.WithCancel(context.WithoutCancel(ctx))
			defer cancel()
			return together(2, func(i int) error {
				if i == 0 && world.Rank() == 0 {
					return check(second(s.Call(calling, 1, 2<<20)))
				} else if i == 0 {
					<-ended
					return nil
				}
				<-begun
				return meanwhile(ctx, world, cancel)
			})
		}, transport)
	})
}

func TestAnInterruptedCallEndsItsFunctionsContext(t *testing.T) {
	is := func(want error) func(error) error {
		return func(got error) error {
			var e expectations
			e.is(want, "call", got)
			return e.err()
		}
	}
	kill := func(victim int) func(context.Context, *yonder.Group, func()) error {
		return func(_ context.Context, world *yonder.Group, _ func()) error {
			if world.Rank() == victim {
				yondertest.Kill(world)
			}
			return nil
		}
	}
	t.Run("cancelled", func(t *testing.T) {
		interruptCall(t, func(_ context.Context, _ *yonder.Group, cancel func()) error { cancel(); return nil }, is(context.Canceled))
	})
	t.Run("the caller dies", func(t *testing.T) { interruptCall(t, kill(0), is(yonder.ErrClosed)) })
	t.Run("the server dies", func(t *testing.T) {
		interruptCall(t, kill(1), func(err error) error { return blames("call", err, yonder.ErrRankFailed, 1) })
	})
	t.Run("shrink", func(t *testing.T) {
		interruptCall(t, func(ctx context.Context, world *yonder.Group, _ func()) error { return second(world.Shrink(ctx)) }, is(yonder.ErrRankFailed))
	})
}

func TestCallsBetweenLiveRanksGoOn(t *testing.T) {
	jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
		made := newMeeting(3)
		yondertest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
			s, err := yonder.NewService(ctx, world, func(_ context.Context, _, in int) (int, error) { return in, nil })
			if made.attend(); world.Rank() == 2 {
				yondertest.Kill(world)
				return nil
			}
			defer s.Free()
			for err == nil {
				err = second(s.Call(ctx, 2, 0))
			}
			return errors.Join(blames("call", err, yonder.ErrRankFailed, 2), second(s.Call(ctx, 1-world.Rank(), 0)))
		}, transport)
	})
}
