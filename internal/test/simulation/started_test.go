package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/test/simnet"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// boardSlot is small, so that short calls take many rounds. Where nothing can be mapped, every board is denied.
func (w *world) boardSlot() int { return []int{64, 256, 1024, 64, 0}[w.network.Seed%5] }

// A misfortune befalls one rank in one of a series of started collectives.
type misfortune int

const (
	none misfortune = iota
	dies
	cancels
	differs
	leaves
)

func (m misfortune) explains(err error) bool {
	causes := [][]error{
		dies: {fault.ErrRankFailed}, cancels: {fault.ErrClosed, context.Canceled}, differs: {fault.ErrMismatch},
		leaves: {fault.ErrMismatch}, // from Close, if the rest only sent
	}[m]
	return m != none && errors.Is(err, fault.ErrRankLeft) || slices.ContainsFunc(causes, func(c error) bool { return errors.Is(err, c) })
}

// A series is many collectives, of which a few at a time are open together.
type series struct {
	calls        []call
	misfortune   misfortune
	victim, when int
	errs         []error
}

func drawSeries(r *rand.Rand, ranks int) *series {
	s := &series{misfortune: misfortune(max(r.IntN(6)-1, 0)), victim: r.IntN(ranks)}
	for len(s.calls) < 60 {
		c := drawCall(r, ranks)
		c.algorithm, c.op, c.count = schedule.Auto, kernel.Sum, c.count/pick(r, 1, 8, 64)
		// A run of one call lets a member that only sends get far ahead.
		s.calls = append(s.calls, slices.Repeat([]call{c.tidy()}, pick(r, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 40))...)
	}
	s.when = r.IntN(len(s.calls))
	return s
}

// overlap starts the calls from first up to end, and then waits for all that are open, in any order.
func (s *series) overlap(r *rank, team *collective.Team, first, end int, open []engine.Sized) (errs []error) {
	if first == end {
		return s.await(r, end, open)
	}
	c := s.calls[first]
	switch {
	case r.id != s.victim || first != s.when:
	case s.misfortune == dies:
		r.after(r.moment(), r.kill)
	case s.misfortune == differs:
		n := team.Group().Size()
		for c == s.calls[first] {
			c.root = r.random.IntN(n)
			c = pick(r.random, c, c, drawCall(r.random, n))
			c.algorithm, c.op = schedule.Auto, kernel.Sum
			c = c.tidy()
		}
	}
	if wrong, _ := c.runWith(team, first, func(args *collective.Args) error {
		if r.random.IntN(8) == 0 {
			r.sleep(r.moment())
		}
		var blockingErr error
		var request engine.Request
		if r.random.IntN(3) == 0 {
			blockingErr = team.Run(context.Background(), args)
		} else {
			request = team.Begin(args)
		}
		errs = s.overlap(r, team, first+1, end, append(open, engine.Sized{Request: request}))
		errs[len(open)] = errors.Join(errs[len(open)], blockingErr)
		return errs[len(open)]
	}); wrong {
		r.errorf("call %d, %+v, gave wrong data", first, c)
	}
	return errs
}

func (s *series) await(r *rank, end int, open []engine.Sized) []error {
	ctx, errs := context.Background(), make([]error, len(open))
	if r.id == s.victim && s.misfortune == cancels && end > s.when {
		ctx = r.timeout(r.moment())
	}
	for r.random.IntN(4) > 0 {
		if i, request, _ := engine.TakeAny(ctx, open); i >= 0 {
			errs[i] = request.Finish(ctx)
		}
	}
	for _, i := range r.random.Perm(len(open)) {
		errs[i] = errors.Join(errs[i], open[i].Finish(ctx))
	}
	return errs
}

func (s *series) play(r *rank) {
	if !r.start() {
		return
	}
	team, count := collective.NewTeam(r.engine.World()), len(s.calls)
	if r.id == s.victim && s.misfortune == leaves {
		count = s.when
	}
	var errs []error
	for first := 0; first < count; {
		end := min(first+pick(r.random, 1, 2, 5, 80), count)
		errs, first = append(errs, s.overlap(r, team, first, end, nil)...), end
	}
	for i, err := range append(errs, r.engine.Close(context.Background())) {
		if err != nil && !r.killed.Load() && !s.misfortune.explains(err) {
			r.errorf("call %d: %v", i, err)
		}
		s.errs = append(s.errs, err)
	}
}

func TestStartedCollectives(t *testing.T) {
	eachSeed(t, testenv.Scale(150, 1000), func(seed uint64, log func(string, ...any)) error {
		r := rand.New(rand.NewPCG(seed, 3))
		n := pick(r, 2, 2, 2, 3, 3, 4, 5, 7, 8, 17)
		j := newJob(machine{
			network: simnet.Config{
				Ranks: n, Seed: seed, Limits: transport.Limits{Payload: 4096, Chunk: 4096}, Capacity: pick(r, 200, 1<<20),
				Latency: pick[time.Duration](r, 1, 300) * time.Microsecond,
			},
			perNode: pick(r, 2, 3, n, n), crowded: r.IntN(2) == 0, observed: r.IntN(8) == 0,
			near:       pick(r, simnet.Socket, simnet.SharedMemory, simnet.SharedMemory, simnet.SharedMemory),
			eagerLimit: pick(r, 64, 6000), credit: pick(r, 4096, 1<<20),
		})
		s := drawSeries(r, n)
		j.log = log
		err := simulate(j).run(s.play)
		if err == nil && (s.misfortune == differs || s.misfortune == leaves) && errors.Join(s.errs...) == nil {
			err = errors.New("nobody got an error")
		}
		if err != nil {
			return fmt.Errorf("with %d ranks, and misfortune %d for rank %d at call %d: %w", n, s.misfortune, s.victim, s.when, err)
		}
		return nil
	})
}
