package api_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/join"
	"github.com/yonder-hpc/yonder/internal/join/face"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/yondertest"
)

func ignoreItems[T any](int, []T) error { return nil }

// passItems pushes numbered items, some of which handlers pass on, through two mailboxes for some epochs.
func passItems(ctx context.Context, world *yonder.Group) error {
	type token struct{ Epoch, Serial, Hops int32 }
	type letter struct {
		Serial int32
		Text   string
	}
	size, epoch, handled := world.Size(), int32(0), 0
	var sent, received [2][]int32
	for i := range sent {
		sent[i], received[i] = make([]int32, size), make([]int32, size)
	}
	next := func(serials []int32, rank int) int32 { serials[rank]++; return serials[rank] }
	text := func(serial int32) string { return strings.Repeat("x", int(serial%7+serial%100/99*70_000)) }
	letters, err := yonder.NewMailbox(ctx, world, func(from int, items []letter) error {
		for _, l := range items {
			if handled++; l.Serial != next(received[1], from) || l.Text != text(l.Serial) {
				return fmt.Errorf("letter %d from rank %d is wrong or out of order", l.Serial, from)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer letters.Free()
	var tokens *yonder.Mailbox[token]
	tokens, err = yonder.NewMailbox(ctx, world, func(from int, items []token) (err error) {
		for _, t := range items {
			to := (from + int(t.Serial)) % size
			switch handled++; {
			case err != nil:
			case t.Epoch != epoch || t.Serial != next(received[0], from):
				err = fmt.Errorf("%+v from rank %d came in epoch %d, or out of order", t, from, epoch)
			case t.Hops > 1:
				err = tokens.Push(ctx, to, token{epoch, next(sent[0], to), t.Hops - 1})
			case t.Hops == 1:
				serial := next(sent[1], to)
				err = letters.Push(ctx, to, letter{serial, text(serial)})
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	defer tokens.Free()
	for _, count := range []int{0, 1, testenv.Scale(40_000, 200_000) / size, 3, 0, 3} {
		pushed := 0
		for i := 0; i < count && err == nil; i++ {
			to, hops := i%size, int32(0)
			if i%200 == 0 {
				hops = 6
			}
			pushed += int(hops) + 1
			if err = tokens.Push(ctx, to, token{epoch, next(sent[0], to), hops}); i%30_000 == 1 {
				err = errors.Join(err, world.Poll(ctx))
			}
		}
		if err = errors.Join(err, world.Drain(ctx)); err != nil {
			return err
		}
		if epoch++; count != 3 { // otherwise the next epoch's pushes race with this one's end
			if left, err := yonder.AllreduceOne(ctx, world, pushed-handled, yonder.Sum); err != nil || left != 0 {
				return fmt.Errorf("%d items are left after epoch %d: %w", left, epoch, err)
			}
			pushed = handled
		}
		handled -= pushed
	}
	return nil
}

func TestItemsAreHandledInOrderOnceAndInTheirEpoch(t *testing.T) {
	onManySizes(t, passItems)
	t.Run("without credit", func(t *testing.T) {
		jobtest.Run(t, 3, passItems, jobtest.Setting(func(s *join.Settings) { s.Credit = 16 << 10 }))
	})
}

func TestPollAnswersWithoutDrain(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) (err error) {
		const rounds = 50
		var box *yonder.Mailbox[struct{}]
		got := 0
		box, err = yonder.NewMailbox(ctx, world, func(from int, items []struct{}) error {
			if got += len(items); got < rounds || world.Rank() == 1 {
				return errors.Join(box.Push(ctx, from, struct{}{}), world.Poll(ctx))
			}
			return nil
		})
		if err == nil && world.Rank() == 0 {
			err = box.Push(ctx, 1, struct{}{})
		}
		for err == nil && got < rounds {
			err = world.Poll(ctx)
		}
		return errors.Join(err, world.Drain(ctx))
	})
}

func TestPushWaitsForASlowReceiver(t *testing.T) {
	jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
		var pushed atomic.Int64
		stalled := newMeeting(2)
		yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
			handled := int64(0)
			box, err := yonder.NewMailbox(ctx, world, func(_ int, items [][64]int64) error { handled += int64(len(items)); return nil })
			if err != nil {
				return err
			}
			var e expectations
			for world.Rank() == 0 && err == nil && pushed.Load() < 4<<20/512 {
				brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
				if err = box.Push(brief, 1, [64]int64{}); err == nil {
					pushed.Add(1)
				}
				cancel()
			}
			stalled.attend()
			if e.is(nil, "drain", world.Drain(ctx)); world.Rank() == 0 {
				e.is(context.DeadlineExceeded, "a push before 4 MiB", err)
			} else {
				e.equal("items handled", handled, pushed.Load())
			}
			return e.err()
		}, transport)
	})
}

func TestPushDoesNotAllocate(t *testing.T) {
	if cpu.Race {
		t.Skip("the race detector allocates")
	}
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		box, err := yonder.NewMailbox(ctx, world, ignoreItems[int])
		if err != nil {
			return err
		}
		if n := testing.AllocsPerRun(20, func() {
			for i := range 20_000 {
				err = cmp.Or(err, box.Push(ctx, 0, i))
			}
			err = cmp.Or(err, world.Poll(ctx), world.Drain(ctx))
		}); n > 0 {
			t.Errorf("an epoch makes %v allocations", n)
		}
		return err
	})
}

func TestAFailedHandlerFailsEveryMember(t *testing.T) {
	errFull := errors.New("the table is full")
	for name, fail := range map[string]func() error{
		"the table is full": func() error { return errFull },
		"panic: runtime error: index out of range [1] with length 0, at mailbox_test.go": func() error { return make([]error, 0)[len(errFull.Error())%16] },
	} {
		jobtest.Run(t, 4, func(ctx context.Context, world *yonder.Group) error {
			var e expectations
			box, err := yonder.NewMailbox(ctx, world, func(int, []int) error {
				if world.Rank() == 2 {
					return fail()
				}
				return nil
			})
			if err != nil {
				return err
			}
			// One rank floods it, and one waits for an answer that will never come.
			for err == nil && world.Rank() == 0 {
				err = box.Push(ctx, 2, 0)
			}
			for err == nil && world.Rank() == 1 {
				err = world.Poll(ctx)
			}
			if world.Rank() < 2 {
				e.is(yonder.ErrRemote, "push or poll", err)
			}
			err = world.Drain(ctx)
			e.is(yonder.ErrRemote, "drain", err)
			if e.says("a handler failed on rank 2: "+name, err); world.Rank() == 2 && name == errFull.Error() {
				e.is(errFull, "drain on that rank", err)
			}
			e.is(yonder.ErrClosed, "a later push", box.Push(ctx, 0, 0))
			e.is(yonder.ErrClosed, "a later poll", world.Poll(ctx))
			e.is(yonder.ErrClosed, "a later drain", world.Drain(ctx))

			got := 0
			if box, err = yonder.NewMailbox(ctx, world, func(_ int, items []int) error { got += len(items); return nil }); err == nil {
				err = errors.Join(box.Push(ctx, 3-world.Rank(), 0), world.Drain(ctx))
			}
			e.equal("items in a new mailbox", got, 1)
			return errors.Join(err, e.err())
		})
	}
}

func TestACollectiveBeforeDrainIsAnError(t *testing.T) {
	t.Run("after a push", func(t *testing.T) {
		yondertest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
			var e expectations
			box, err := yonder.NewMailbox(ctx, world, func(int, []int) error {
				e.is(yonder.ErrInvalid, "a handler's drain", world.Drain(ctx))
				return nil
			})
			if err != nil {
				return err
			}
			e.is(nil, "push", box.Push(ctx, 0, 0))
			for _, err := range []error{
				world.Barrier(ctx), second(yonder.AllreduceOne(ctx, world, 1, yonder.Sum)), second(yonder.Alloc[int](ctx, world, 1)),
				yonder.WaitAll(ctx, world.StartBarrier()), second(yonder.NewMailbox(ctx, world, ignoreItems[int])),
			} {
				e.is(yonder.ErrInvalid, "a collective", err)
				e.says("must be Drain", err)
			}
			e.is(nil, "drain", errors.Join(world.Drain(ctx), world.Barrier(ctx)))
			return e.err()
		})
	})
	t.Run("while another waits in Push", func(t *testing.T) {
		jobtest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
			var e expectations
			box, err := yonder.NewMailbox(ctx, world, ignoreItems[int])
			for err == nil && world.Rank() == 1 {
				err = box.Push(ctx, 2, 0)
			}
			if err == nil {
				err = world.Barrier(ctx)
			}
			e.is(yonder.ErrMismatch, "push or barrier", err)
			e.says("drain", err)
			return e.err()
		})
	})
}

func TestBadMailboxes(t *testing.T) {
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) (err error) {
		var e expectations
		e.is(nil, "without a mailbox", errors.Join(world.Poll(ctx), world.Drain(ctx)))
		e.is(yonder.ErrInvalid, "of channels", second(yonder.NewMailbox(ctx, world, ignoreItems[chan int])))
		if world.Rank() == 0 {
			e.is(yonder.ErrInvalid, "without a handler", second(yonder.NewMailbox[int](ctx, world, nil)))
			err = second(yonder.NewMailbox(ctx, world, ignoreItems[int]))
		} else {
			e.is(yonder.ErrInvalid, "without a handler elsewhere", second(yonder.NewMailbox(ctx, world, ignoreItems[int])))
			err = second(yonder.NewMailbox(ctx, world, ignoreItems[string]))
		}
		e.says("rank 0 called NewMailbox[int]; rank 1 called NewMailbox[string]", err)
		box, err := yonder.NewMailbox(ctx, world, ignoreItems[*dossier])
		if err != nil {
			return err
		}
		ring := new(dossier)
		ring.Next = ring
		e.is(yonder.ErrInvalid, "a cycle", box.Push(ctx, 0, ring))
		e.is(yonder.ErrInvalid, "no such rank", box.Push(ctx, 2, nil))
		if world.Rank() == 0 {
			box.Free()
			e.is(yonder.ErrClosed, "freed", box.Push(ctx, 0, nil))
		} else {
			e.is(nil, "push", box.Push(ctx, 0, nil))
		}
		e.says("items came from rank 1 for a mailbox that is closed", world.Drain(ctx))
		return e.err()
	})
}

func TestCancellingDrainClosesEveryMembersMailboxes(t *testing.T) {
	jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
		made, told := newMeeting(3), newMeeting(3)
		yondertest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
			var e expectations
			box, err := yonder.NewMailbox(ctx, world, ignoreItems[int])
			if made.attend(); err != nil {
				return err
			}
			cancelled, cancel := context.WithCancel(ctx)
			switch cancel(); world.Rank() {
			case 0:
				e.is(context.Canceled, "drain", world.Drain(cancelled))
			case 1:
				e.says("rank 0 cancelled", world.Drain(ctx))
			default:
				for err == nil {
					err = box.Push(ctx, 0, 0)
				}
				e.says("rank 0 cancelled", err)
			}
			e.is(yonder.ErrClosed, "a later push", box.Push(ctx, 0, 0))
			told.attend()
			return e.err()
		}, transport)
	})
}

func TestMailboxesAfterADeath(t *testing.T) {
	jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
		made, told := newMeeting(4), newMeeting(3)
		yondertest.Run(t, 4, func(ctx context.Context, world *yonder.Group) error {
			box, err := yonder.NewMailbox(ctx, world, ignoreItems[int])
			made.attend()
			for err == nil {
				switch world.Rank() {
				case 0:
					err = box.Push(ctx, 3, 0)
				case 1:
					err = world.Poll(ctx)
				case 2:
					err = world.Drain(ctx)
				default:
					yondertest.Kill(world)
					return nil
				}
			}
			if told.attend(); blames("the call", err, yonder.ErrRankFailed, 3) != nil {
				return blames("the call", err, yonder.ErrRankFailed, 3)
			}
			shrunk, err := shrinkTo(ctx, world, 0, 1, 2)
			if err != nil {
				return err
			}
			return passItems(ctx, shrunk)
		}, transport)
	})
}

func TestLeavingWithoutDrainIsReported(t *testing.T) {
	jobtest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
		box, err := yonder.NewMailbox(ctx, world, ignoreItems[int])
		for err == nil {
			switch world.Rank() {
			case 0:
				err = box.Push(ctx, 2, 0)
			case 1:
				err = world.Drain(ctx)
			default:
				return nil
			}
		}
		return blames("push or drain", err, yonder.ErrRankLeft, 2)
	})
}

func TestStatsCountBatchesAndCalls(t *testing.T) {
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		box, err1 := yonder.NewMailbox(ctx, world, ignoreItems[int32])
		s, err2 := yonder.NewService(ctx, world, func(context.Context, int, int64) (byte, error) { return 0, nil })
		a, err3 := yonder.Alloc[int64](ctx, world, 2)
		if err := errors.Join(err1, err2, err3); err != nil {
			return err
		}
		want := counts{
			"push self": {1, 8}, "handle self": {1, 8}, "drain self": {3, 0}, "call self": {1, 8}, "serve self": {1, 8}, "reply self": {2, 2},
			"put self": {1, 16}, "get self": {1, 16}, "accumulate self": {1, 16},
		}
		indexes, words := []int{1, 0}, make([]int64, 2)
		return expectCounts(world, want, func() error {
			return errors.Join(box.Push(ctx, 0, 1), box.Push(ctx, 0, 2), world.Drain(ctx), second(s.Call(ctx, 0, 0)),
				a.PutIndexed(ctx, 0, indexes, words), a.GetIndexed(ctx, 0, indexes, words), yonder.UpdateIndexed(ctx, a, 0, indexes, words, yonder.Or))
		})
	}, yonder.WithStats())
}

func TestAHangNamesPushDrainAndCall(t *testing.T) {
	jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
		seen := newMeeting(3)
		yondertest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
			box, err1 := yonder.NewMailbox(ctx, world, ignoreItems[int])
			s, err2 := yonder.NewService(ctx, world, func(ctx context.Context, _, _ int) (int, error) { <-ctx.Done(); return 0, nil })
			if err := errors.Join(err1, err2); err != nil {
				return err
			}
			want := []string{"push, for rank 2 to take its items", "drain, for", "call to rank 0"}[world.Rank()]
			go func() {
				engine := face.Core(world.Job()).Engine()
				for waits := engine.Waits(); len(waits) != 1 || !strings.HasPrefix(waits[0].What, want); waits = engine.Waits() {
					time.Sleep(time.Millisecond)
				}
				seen.attend()
				yondertest.Kill(world)
			}()
			switch world.Rank() {
			case 0:
				for box.Push(ctx, 2, 0) == nil {
				}
			case 1:
				_ = world.Drain(ctx) // It fails once a rank is killed.
			default:
				_, _ = s.Call(ctx, 0, 0)
			}
			<-ctx.Done()
			return nil
		}, transport)
	})
}

func TestCloseReportsItemsThatWereNeverDrained(t *testing.T) {
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		m, err := yonder.NewMailbox(ctx, world, ignoreItems[int])
		if err != nil {
			return err
		}
		yondertest.AllowLeftovers(world)
		var e expectations
		e.is(nil, "push", m.Push(ctx, 0, 1))
		e.is(yonder.ErrInvalid, "close", world.Job().Close(ctx))
		return e.err()
	})
}
