package gaspi_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/gaspi"
	"github.com/yonder-hpc/yonder/internal/join/face"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
)

const (
	block = gaspi.Block
	all   = gaspi.GroupAll
	brief = 2 * time.Millisecond
)

// A rank is one rank of a test. Its checks panic, which fails the rank and so frees the others.
type rank struct {
	*gaspi.Proc
	ctx             context.Context
	world           *yonder.Group
	me, left, right int
}

func newRank(ctx context.Context, world *yonder.Group, opts ...gaspi.Option) rank {
	me, n := world.Rank(), world.Size()
	return rank{gaspi.New(world.Job(), opts...), ctx, world, me, (me + n - 1) % n, (me + 1) % n}
}

// runBare runs body over every transport, before Init.
func runBare(t *testing.T, n int, body func(r rank)) {
	t.Helper()
	jobtest.Run(t, n, func(ctx context.Context, world *yonder.Group) error {
		body(newRank(ctx, world))
		return nil
	})
}

// run runs body between Init and Term.
func run(t *testing.T, n int, body func(r rank), tune ...func(*gaspi.Config)) {
	t.Helper()
	runBare(t, n, func(r rank) {
		r.start(tune...)
		body(r)
		r.meet()
		must(r.Term(block))
	})
}

func (r rank) start(tune ...func(*gaspi.Config)) {
	config := r.ConfigGet()
	for _, f := range tune {
		f(&config)
	}
	must(r.ConfigSet(config))
	must(r.Init(block))
}

// meet is a barrier that GASPI knows nothing of.
func (r rank) meet() { must(r.world.Barrier(r.ctx)) }

// inTurn runs first on rank 0 while the others wait.
func (r rank) inTurn(first func()) {
	if r.me == 0 {
		first()
	}
	r.meet()
}

// words creates a segment of n words on all ranks.
func (r rank) words(id gaspi.SegmentID, n int) []uint64 {
	must(r.SegmentCreate(id, 8*n, all, block))
	return get(gaspi.SegmentOf[uint64](r.Proc, id))
}

// boundWords is words in memory that no other rank can map.
func (r rank) boundWords(id gaspi.SegmentID, n int) []uint64 {
	words := make([]uint64, n)
	must(r.SegmentUse(id, gaspi.Bytes(words), all, block))
	return words
}

// take waits for a notification and resets it.
func (r rank) take(segment gaspi.SegmentID, id int) uint32 {
	equal(get(r.NotifyWaitsome(segment, id, 1, block)), id)
	return get(r.NotifyReset(segment, id))
}

func (r rank) group(ranks ...int) gaspi.GroupID {
	g := get(r.GroupCreate())
	for _, member := range ranks {
		must(r.GroupAdd(g, member))
	}
	return g
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

func failure[T any](_ T, err error) error { return err }

func equal[T any](got, want T) {
	if !reflect.DeepEqual(got, want) {
		panic(fmt.Sprintf("got %v, want %v", got, want))
	}
}

// fails checks that err has a code, and wraps each cause.
func fails(err error, want gaspi.Code, causes ...error) {
	if got := gaspi.CodeOf(err); got != want || !errors.Is(err, want) {
		panic(fmt.Sprintf("got code %d (%v), want %d (%v)", got, err, want, want))
	}
	for _, cause := range causes {
		if !errors.Is(err, cause) {
			panic(fmt.Sprintf("%v does not wrap %v", err, cause))
		}
	}
}

// poll repeats a call for as long as it times out.
func poll(call func() error) error {
	for {
		if err := call(); !errors.Is(err, gaspi.ErrTimeout) {
			return err
		}
	}
}

// sleepers counts the goroutines of this rank that have given up polling.
func (r rank) sleepers() int { return len(face.Core(r.world.Job()).Engine().Waits()) }

// asleep returns once there are n.
func (r rank) asleep(n int) {
	for r.sleepers() < n {
		time.Sleep(time.Millisecond)
	}
}
