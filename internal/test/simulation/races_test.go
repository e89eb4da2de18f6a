package simulation

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/test/simnet"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// underManyTimings runs one short program, for a race that random scenarios meet too seldom.
func underManyTimings(t *testing.T, ranks int, body func(r *rank, g *engine.Group)) {
	t.Helper()
	for seed := range uint64(200) {
		w := simulate(newJob(machine{perNode: ranks, near: simnet.Medium(seed % 3), eagerLimit: 64, network: simnet.Config{
			Ranks: ranks, Seed: seed, Limits: transport.Limits{Payload: 4096, Chunk: 4096}, Capacity: 1 << 20,
			Latency: time.Microsecond,
		}}))
		if err := w.run(func(r *rank) {
			if r.start() {
				body(r, r.engine.World())
			}
		}); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestAnInterruptedMessageIsNotReplacedByTheNext(t *testing.T) {
	underManyTimings(t, 2, func(r *rank, g *engine.Group) {
		long := make([]byte, 1000)
		if r.id == 0 {
			g.Messages().StartSend(1, 0, 0, long, 0)
			g.Messages().StartSend(1, 0, 0, long[:1], 0)
			r.sleep(r.moment())
			g.Revoke()
			return
		}
		var st engine.Status
		r.sleep(r.moment())
		if err := g.Messages().Receive(context.Background(), 0, 0, long, 0, &st); err == nil && st.Size != len(long) {
			r.errorf("the second message came first")
		}
	})
}

func TestFreeingABrokenGroupHidesNoDeath(t *testing.T) {
	underManyTimings(t, 8, func(r *rank, g *engine.Group) {
		if r.id == 7 {
			r.kill()
			return
		}
		r.sleep(r.moment())
		c := call{kind: schedule.Alltoall, algorithm: schedule.Direct, element: kernel.Uint64, count: 100}
		if _, err := c.run(context.Background(), collective.NewTeam(g), 0); !errors.Is(err, fault.ErrRankFailed) {
			r.errorf("%v", err)
		}
		g.Free()
	})
}

func TestAFailedAllocHasNoMemoryToGiveBack(t *testing.T) {
	underManyTimings(t, 2, func(r *rank, g *engine.Group) {
		if r.id == 0 {
			if _, err := collective.NewTeam(g).Alloc(r.timeout(time.Millisecond), dtype.Opaque(1), 8); err == nil {
				r.errorf("one member allocated alone")
			}
			g.Lane().AwaitReleases(context.Background(), engine.Forever)
		} else {
			r.sleep(time.Second)
		}
	})
}

// The scenarios' deaths seldom fall between a leader's first and last word.
func TestShrinkIsUnanimousWhenLeadersDie(t *testing.T) {
	outcomes := map[*job]engine.ID{}
	underManyTimings(t, 4, func(r *rank, g *engine.Group) {
		if r.id < 2 {
			r.after(time.Duration(r.random.IntN(60))*time.Microsecond, r.kill)
			defer r.kill()
		}
		shrunk, err := g.Shrink(context.Background())
		if err != nil {
			if !r.killed.Load() {
				r.errorf("%v", err)
			}
			return
		}
		outcome := engine.ID(0).WithRanks(shrunk.Members())
		if other, known := outcomes[r.job]; known && other != outcome {
			r.errorf("it has %v, and another rank something else", shrunk.Members())
		}
		outcomes[r.job] = outcome
	})
}

func TestFreeingAWindowLeavesNoOtherWaitingForItsTarget(t *testing.T) {
	for seed := range uint64(10) {
		w := newHosts(seed, 1, 2)
		if err := w.run(func(r *rank) {
			r.start()
			ctx, team := context.Background(), collective.NewTeam(r.engine.World())
			a, errA := team.Alloc(ctx, dtype.Opaque(1), 8)
			b, errB := team.Alloc(ctx, dtype.Opaque(1), 8)
			if r.sleep(time.Second); errA != nil || errB != nil || r.id == 1 {
				return
			}
			w.processes[1].frozenUntil = time.Hour
			a.Parts()[1].PutNotify(0, 0, []byte{1})
			if a.Free(); !b.Parts()[1].Get(0, make([]byte, 8), 0).Finished() {
				r.errorf("a get from mapped memory waits for its owner")
			}
		}); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}
