package simulation

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/test/simnet"
	"github.com/yonder-hpc/yonder/internal/transport"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// Each cycle is given a group of all ranks, and returns the one for the next.
var cycles = map[string]func(ctx context.Context, r *rank, team *collective.Team) (*engine.Group, error){
	"split": func(ctx context.Context, _ *rank, team *collective.Team) (*engine.Group, error) {
		return team.Split(ctx, 0, 0)
	},
	"shrink": func(ctx context.Context, _ *rank, team *collective.Team) (*engine.Group, error) {
		return team.Group().Shrink(ctx)
	},
	"a cancelled collective": func(ctx context.Context, r *rank, team *collective.Team) (*engine.Group, error) {
		if r.id == 0 {
			_, _ = team.Alloc(r.timeout(r.moment()), dtype.Opaque(1), 8) // It fails, since the others never call it.
		}
		r.sleep(time.Millisecond)
		return team.Group().Shrink(ctx)
	},
}

func TestCyclesLeaveNothingThatGrows(t *testing.T) {
	const warm, rounds, allowed = 2500, 2048, 100 << 10 // The first fill what is bounded.
	for name, cycle := range cycles {
		w := simulate(newJob(machine{perNode: 1, network: simnet.Config{
			Ranks: 3, Limits: transport.Limits{Payload: 4096, Chunk: 4096}, Capacity: 1 << 20, Latency: 100,
		}}))
		var heap []int
		if err := w.run(func(r *rank) {
			r.start()
			for i, g := 0, r.engine.World(); i <= warm+rounds; i++ {
				if r.id == 0 && (i == warm || i == warm+rounds) {
					heap = append(heap, liveHeap())
				}
				next, err := cycle(context.Background(), r, collective.NewTeam(g))
				if err != nil {
					r.errorf("%v", err)
					return
				}
				g.Free()
				g = next
			}
		}); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if grown := heap[1] - heap[0]; grown > allowed {
			t.Errorf("%s: the heap grew by %d bytes in %d rounds", name, grown, rounds)
		}
	}
}
