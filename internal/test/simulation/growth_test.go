package simulation

import (
	"context"
	"fmt"
	"math/bits"
	"strings"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/test/simnet"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// An activity is what every rank does in one row of the table.
type activity struct {
	name string
	do   func(r *rank, team *collective.Team) error
	// perDoubling bounds the frames that a rank sends on average, for each doubling of the job. Zero leaves them free.
	perDoubling int
}

func calling(kind schedule.Kind, words, perDoubling int) activity {
	name := fmt.Sprintf("%v, %d B", kind, 8*words)
	if kind == schedule.Barrier {
		name = kind.String()
	}
	return activity{name, func(_ *rank, team *collective.Team) error {
		wrong, err := call{kind: kind, element: kernel.Uint64, op: kernel.Sum, count: words}.tidy().run(context.Background(), team, 0)
		if wrong {
			return fmt.Errorf("%s gave wrong data", name)
		}
		return err
	}, perDoubling}
}

func closingOver(name string, spread time.Duration, perDoubling int) activity {
	return activity{name, func(r *rank, _ *collective.Team) error {
		r.sleep(time.Duration(r.random.Int64N(int64(spread) + 1)))
		return r.engine.Close(context.Background())
	}, perDoubling}
}

var activities = []activity{
	{"start-up", func(*rank, *collective.Team) error { return nil }, 1},
	calling(schedule.Barrier, 0, 2),
	calling(schedule.Broadcast, 1, 1), calling(schedule.Broadcast, 8192, 0),
	calling(schedule.Reduce, 1, 1),
	calling(schedule.Allreduce, 1, 2), calling(schedule.Allreduce, 8192, 0),
	calling(schedule.ReduceScatter, 1, 2), calling(schedule.Scan, 1, 2),
	calling(schedule.Gather, 1, 1), calling(schedule.Scatter, 1, 1),
	calling(schedule.Allgather, 1, 2), calling(schedule.Alltoall, 1, 0),
	{"split", func(r *rank, team *collective.Team) error {
		_, err := team.Split(context.Background(), r.id%2, 0)
		return err
	}, 2},
	{"alloc and free", func(_ *rank, team *collective.Team) error {
		w, err := team.Alloc(context.Background(), dtype.Opaque(1), 64)
		if err == nil {
			w.Free()
		}
		return err
	}, 5},
	{"shrink", func(_ *rank, team *collective.Team) error {
		_, err := team.Group().Shrink(context.Background())
		return err
	}, 4},
	closingOver("close, all together", 0, 1),
	closingOver("close, over 50 ms", 50*time.Millisecond, 40),
}

// measure returns what each rank sends for an activity, in a job of its own.
func measure(a activity, size int) ([]simnet.Traffic, error) {
	w := simulate(newJob(machine{perNode: 1, network: simnet.Config{
		Ranks: size, Limits: transport.Limits{Payload: 64 << 10, Chunk: 64 << 10}, Capacity: 1 << 20, Latency: 100,
	}}))
	traffic := make([]simnet.Traffic, size)
	err := w.run(func(r *rank) {
		if !r.start() {
			return
		}
		if err := a.do(r, collective.NewTeam(r.engine.World())); err != nil {
			r.errorf("%v", err)
		}
	})
	for id := range traffic {
		traffic[id] = w.net.Traffic(id)
	}
	return traffic, err
}

// TestGrowth logs a table of the frames, bytes and links of each rank: their mean, and their most.
func TestGrowth(t *testing.T) {
	var sizes []int
	for size := 16; size <= max(*ranks, 64); size *= 4 {
		sizes = append(sizes, size)
	}
	var table strings.Builder
	table.WriteString("| |")
	for _, size := range sizes {
		fmt.Fprintf(&table, " %d ranks: frames | bytes | links |", size)
	}
	table.WriteString("\n|---|" + strings.Repeat("--:|", 3*len(sizes)))
	for _, a := range activities {
		fmt.Fprintf(&table, "\n| %s |", a.name)
		for _, size := range sizes {
			traffic, err := measure(a, size)
			if err != nil {
				t.Fatalf("%s, on %d ranks: %v", a.name, size, err)
			}
			var sum, most [3]int
			for _, sent := range traffic {
				for i, n := range [...]int{sent.Frames, sent.Bytes, sent.Links} {
					sum[i], most[i] = sum[i]+n, max(most[i], n)
				}
			}
			for i := range sum {
				fmt.Fprintf(&table, " %.0f (%d) |", float64(sum[i])/float64(size), most[i])
			}
			if limit := a.perDoubling * bits.Len(uint(size-1)); limit > 0 && sum[0] > limit*size {
				t.Errorf("%s, on %d ranks: each sent %d frames on average, want at most %d", a.name, size, sum[0]/size, limit)
			}
		}
	}
	t.Log("\n" + table.String())
}
