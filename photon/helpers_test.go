package photon_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/join"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/photon"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// scantCredit leaves room for about a dozen unprobed IDs from each rank.
var scantCredit = jobtest.Setting(func(s *join.Settings) { s.Credit = 4096 })

var none photon.ID

// A rank is one member of a test's job. Its checks panic, which yondertest reports as that rank's failure.
type rank struct {
	*photon.Photon
	ctx   context.Context
	world *yonder.Group
}

// run gives each of n ranks a Photon, over every transport, and finalizes it unless the body has.
func run(t *testing.T, n int, config photon.Config, body func(r rank), opts ...yonder.Option) {
	t.Helper()
	jobtest.Run(t, n, func(ctx context.Context, world *yonder.Group) error {
		p, err := photon.Init(world.Job(), config)
		if err != nil {
			return err
		}
		if body(rank{p, ctx, world}); !p.Initialized() {
			return nil
		}
		return p.Finalize(ctx)
	}, opts...)
}

func failf(format string, args ...any) {
	_, file, line, _ := runtime.Caller(2)
	panic(fmt.Sprintf("%s:%d: %s", file, line, fmt.Sprintf(format, args...)))
}

func check(err error) {
	if err != nil {
		failf("%v", err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		failf("%v", err)
	}
	return v
}

func errOf[T any](_ T, err error) error { return err }

func equal[T comparable](got, want T) {
	if got != want {
		failf("got %v, want %v", got, want)
	}
}

func same[T comparable](got, want []T) {
	if !slices.Equal(got, want) {
		failf("got %d elements %v, want %d: %v", len(got), got[:min(len(got), 16)], len(want), want[:min(len(want), 16)])
	}
}

func fails(err, kind error, text string) {
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		failf("got error %v, want %q that says %q", err, kind, text)
	}
}

func names(err, kind error, worldRank int) {
	var who *yonder.RankError
	if !errors.Is(err, kind) || !errors.As(err, &who) || who.WorldRank != worldRank {
		failf("got error %v, want %q for rank %d", err, kind, worldRank)
	}
}

func id(n int) photon.ID { return photon.IntID(uint64(n)) }

func series(n, first int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = first + i
	}
	return s
}

func (r rank) barrier() { check(r.world.Barrier(r.ctx)) }

func (r rank) local() photon.ID {
	return must(r.WaitCompletion(r.ctx, photon.AnySource, photon.ProbeEVQ)).ID
}

func (r rank) remote(source int) photon.ID {
	return must(r.WaitCompletion(r.ctx, source, photon.ProbeLedger)).ID
}

func (r rank) findsNothing(source int, kind photon.Kind) {
	if c, found, err := r.ProbeCompletion(source, kind); found || err != nil {
		failf("the probe found %v, %v", c, err)
	}
}

func (r rank) signal(to int, local, remote photon.ID, flags photon.Flags) error {
	return photon.PutWithCompletion(r.Photon, to, nil, photon.Buffer[byte]{}, local, remote, flags)
}

// share registers data, and returns every rank's descriptor.
func share[T any](r rank, data []T) []photon.Buffer[T] {
	mine := []photon.Buffer[T]{must(photon.RegisterBuffer(r.Photon, data))}
	all := make([]photon.Buffer[T], r.Size())
	check(photon.CollectiveJoin(r.ctx, must(r.World().CollectiveInit(photon.Allgather, none, photon.NoLCE)), mine, all, 0, photon.OpNull))
	return all
}
