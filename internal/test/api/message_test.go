package api_test

import (
	"context"
	"errors"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/join"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
)

func TestMessagesThatPassAFloodGetCredit(t *testing.T) {
	const flood, floodTag, passTag = 200, 0, 1
	send := func(ctx context.Context, world *yonder.Group) error {
		word, requests := []int{0}, make([]yonder.Request, flood)
		for i := range requests {
			requests[i] = yonder.StartSend(world, 1, floodTag, word)
		}
		var e expectations
		e.is(nil, "the first to pass", yonder.Send(ctx, world, 1, passTag, word))
		e.is(nil, "barrier", world.Barrier(ctx))
		// Its receive comes only after the barrier, so without credit this would wait for ever.
		e.is(nil, "the second to pass", yonder.Send(ctx, world, 1, passTag, word))
		return errors.Join(e.err(), world.Barrier(ctx), yonder.WaitAll(ctx, requests...))
	}
	receive := func(ctx context.Context, world *yonder.Group) error {
		take := func(tag int) error { return second(yonder.Recv(ctx, world, 0, tag, []int{0})) }
		err := errors.Join(take(passTag), world.Barrier(ctx), world.Barrier(ctx), take(passTag))
		for range flood {
			err = errors.Join(err, take(floodTag))
		}
		return err
	}
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) (err error) {
		for round := 0; round < 3 && err == nil; round++ {
			if world.Rank() == 0 {
				err = send(ctx, world)
			} else {
				err = receive(ctx, world)
			}
			err = errors.Join(err, world.Barrier(ctx))
		}
		return err
	}, jobtest.Setting(func(s *join.Settings) { s.Credit = 16 << 10 }))
}

// A receive may take its message straight from the link, but never ahead of an older receive or an older message.
func TestShortCutsKeepTheOrderOfMatching(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) (err error) {
		for round := 0; round < 300 && err == nil; round++ {
			if err = world.Barrier(ctx); world.Rank() == 0 {
				for i, tag := range []int{1, 1, 1, 1, 2, 3, 2} {
					err = errors.Join(err, yonder.Send(ctx, world, 1, tag, []int{i}))
				}
				continue
			}
			got := make([]int, 7)
			start := func(from, tag, i int) yonder.Request { return yonder.StartRecv(world, from, tag, got[i:i+1]) }
			wait := func(r yonder.Request) error { return second(r.Wait(ctx)) }
			receive := func(tag, i int) error { return second(yonder.Recv(ctx, world, 0, tag, got[i:i+1])) }
			wild := start(yonder.AnyRank, 1, 0)
			err = errors.Join(err, receive(1, 1), wait(wild))
			older, younger := start(0, 1, 2), start(0, 1, 3)
			err = errors.Join(err, wait(younger), wait(older), receive(3, 5), receive(2, 4), receive(2, 6),
				same("messages", got, []int{0, 1, 2, 3, 4, 5, 6}))
		}
		return err
	})
}

func TestWaitAllChecksEachMessageOfARun(t *testing.T) {
	const run, odd = 40, 25
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		var e expectations
		for _, c := range []struct {
			bytes int
			want  error
		}{{16, nil}, {8, nil}, {0, nil}, {12, yonder.ErrInvalid}, {24, yonder.ErrTruncated}} {
			got, want, requests := make([]int, 2*run), make([]int, 2*run), make([]yonder.Request, run)
			for i := range requests {
				if want[2*i], want[2*i+1] = i, -i; world.Rank() == 1 {
					requests[i] = yonder.StartRecv(world, 0, 0, got[2*i:2*i+2])
				}
			}
			want[2*odd], want[2*odd+1] = 0, 0
			e.is(nil, "barrier", world.Barrier(ctx))
			if world.Rank() == 1 {
				e.is(c.want, "wait", yonder.WaitAll(ctx, requests...))
				e.is(nil, "data", same("messages", got, want))
				continue
			}
			for i := range run {
				if i == odd {
					e.is(nil, "send", yonder.Send(ctx, world, 1, 0, make([]byte, c.bytes)))
				} else {
					e.is(nil, "send", yonder.Send(ctx, world, 1, 0, want[2*i:2*i+2]))
				}
			}
		}
		return e.err()
	})
}
