package api_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/yondertest"
)

// onManySizes runs body on 5 ranks over each transport, and on 1, 2 and 17: over each too, given time.
func onManySizes(t *testing.T, body func(context.Context, *yonder.Group) error, opts ...yonder.Option) {
	for _, ranks := range []int{1, 2, 5, 17} {
		t.Run(strconv.Itoa(ranks), func(t *testing.T) {
			if ranks == 5 || testenv.Thorough() {
				jobtest.Run(t, ranks, body, opts...)
			} else {
				yondertest.Run(t, ranks, body, opts...)
			}
		})
	}
}

func (e *expectations) equal(name string, got, want any) {
	if !reflect.DeepEqual(got, want) {
		*e = append(*e, fmt.Errorf("%s: got %.200v, want %.200v", name, got, want))
	}
}

type dossier struct {
	Name   string
	Scores map[string][]float64
	Next   *dossier
}

func dossierOf(rank int) dossier {
	return dossier{strings.Repeat("\xff", rank%3*70_000), map[string][]float64{"rank": {float64(rank)}}, &dossier{Name: "next"}}
}

func TestValuesTravel(t *testing.T) {
	onManySizes(t, func(ctx context.Context, world *yonder.Group) error {
		var e expectations
		me, last := world.Rank(), world.Size()-1
		left := (me + last) % world.Size()
		e.is(nil, "ring", together(2, func(i int) error {
			if i == 0 {
				return yonder.SendValue(ctx, world, (me+1)%world.Size(), 7, dossierOf(me))
			}
			got, status, err := yonder.RecvValue[dossier](ctx, world, yonder.AnyRank, yonder.AnyTag)
			e.equal("received", got, dossierOf(left))
			e.equal("status", status, yonder.Status{Rank: left, Tag: 7, Count: 1})
			return err
		}))

		shared := dossierOf(me)
		shared.Scores["only on "+strconv.Itoa(me)] = nil
		want := dossierOf(last)
		want.Scores["only on "+strconv.Itoa(last)] = nil
		e.is(nil, "broadcast", yonder.BroadcastValue(ctx, world, last, &shared))
		e.equal("broadcast", shared, want)

		var all []dossier
		for rank := range world.Size() {
			all = append(all, dossierOf(rank%3))
		}
		got, err := yonder.AllgatherValues(ctx, world, all[me])
		e.is(nil, "allgather", err)
		e.equal("allgather", got, all)
		if got, err = yonder.GatherValues(ctx, world, last, all[me]); me != last {
			all = nil
		}
		e.is(nil, "gather", err)
		e.equal("gather", got, all)
		nothing, err := yonder.AllgatherValues(ctx, world, struct{}{})
		e.is(nil, "allgather of nothing", err)
		e.equal("allgather of nothing", len(nothing), world.Size())
		return e.err()
	})
}

func TestAValueOfAnotherTypeIsConsumedAndNamed(t *testing.T) {
	type label string
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		var e expectations
		mismatch := func(sent, received error, names ...string) {
			e.is(nil, "send", sent)
			e.is(yonder.ErrMismatch, "receive", received)
			for _, name := range names {
				e.says(name, received)
			}
		}
		mismatch(yonder.SendValue(ctx, world, 0, 0, dossier{}), third(yonder.RecvValue[[]int](ctx, world, 0, 0)), "dossier", "[]int")
		mismatch(yonder.SendValue(ctx, world, 0, 0, int64(1)), third(yonder.RecvValue[float64](ctx, world, 0, 0)), "int64", "float64")
		mismatch(yonder.SendValue(ctx, world, 0, 0, [2]int32{}), third(yonder.RecvValue[int32](ctx, world, 0, 0)), "8 bytes", "int32")
		mismatch(yonder.SendValue(ctx, world, 0, 0, byte(0)), third(yonder.RecvValue[string](ctx, world, 0, 0)), "1 bytes", "string")
		mismatch(yonder.SendValue(ctx, world, 0, 0, ""), third(yonder.RecvValue[[8]byte](ctx, world, 0, 0)), "string", "[8]uint8")
		mismatch(yonder.SendValue(ctx, world, 0, 0, "x"), second(yonder.Recv(ctx, world, 0, 0, make([]int, 9))), "string", "int64")

		e.is(nil, "send", errors.Join(yonder.SendValue(ctx, world, 0, 0, label("alike")), yonder.SendValue(ctx, world, 0, 0, 2.5)))
		text, _, err := yonder.RecvValue[string](ctx, world, 0, 0)
		number := []float64{0}
		e.is(nil, "receive", errors.Join(err, second(yonder.Recv(ctx, world, 0, 0, number))))
		e.equal("received", []any{text, number[0]}, []any{"alike", 2.5})

		e.is(yonder.ErrInvalid, "a channel", yonder.SendValue(ctx, world, 0, 0, make(chan int)))
		e.is(yonder.ErrInvalid, "an interface", third(yonder.RecvValue[any](ctx, world, 0, 0)))
		e.is(yonder.ErrInvalid, "a bad tag", yonder.SendValue(ctx, world, 0, -1, ""))
		e.is(yonder.ErrInvalid, "a bad rank", yonder.SendValue(ctx, world, 1, 0, ""))
		return e.err()
	})
}

func third[T, U any](_ T, _ U, err error) error { return err }

func TestOneBadValueFailsEveryMember(t *testing.T) {
	yondertest.Run(t, 4, func(ctx context.Context, world *yonder.Group) error {
		var e expectations
		d, odd := dossier{Name: "kept"}, world.Rank() == 2
		if odd {
			d.Next = &d
		}
		for _, err := range []error{
			yonder.BroadcastValue(ctx, world, 2, &d), second(yonder.GatherValues(ctx, world, 0, d)), second(yonder.AllgatherValues(ctx, world, d)),
		} {
			e.is(yonder.ErrInvalid, "a cycle", err)
			e.says("on rank 2, this api_test.dossier cannot travel between ranks: it has a cycle", err)
		}
		e.equal("the destination", d.Name, "kept")
		e.is(yonder.ErrInvalid, "no such root", yonder.BroadcastValue(ctx, world, 4, new("")))
		e.is(yonder.ErrInvalid, "nil", yonder.BroadcastValue[string](ctx, world, 0, nil))
		e.is(yonder.ErrMismatch, "two roots", yonder.BroadcastValue(ctx, world, world.Rank()/2, new("")))

		var err error
		if odd {
			err = yonder.BroadcastValue(ctx, world, 0, new([]int))
		} else {
			err = yonder.BroadcastValue(ctx, world, 0, new(""))
		}
		e.is(yonder.ErrMismatch, "two types", err)
		e.says("rank 0 called BroadcastValue of string, root 0; rank 2 called BroadcastValue of []int", err)
		return errors.Join(e.err(), world.Barrier(ctx))
	})
}
