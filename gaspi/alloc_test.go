package gaspi_test

import (
	"context"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/gaspi"
	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestSmallOperationsAllocateNothing(t *testing.T) {
	if cpu.Race {
		t.Skip("under the race detector, sync.Pool drops what it is given")
	}
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		r := newRank(ctx, world)
		r.start()
		r.words(0, 4)
		sum := []int{1}
		equal(testing.AllocsPerRun(100, func() {
			must(r.Write(0, 0, 0, 0, 8, 8, 0))
			must(r.Read(0, 0, 0, 0, 8, 8, 0))
			must(r.WriteNotify(0, 0, 0, 0, 8, 8, 0, 1, 0))
			get(r.NotifyWaitsome(0, 0, 1, block))
			get(r.NotifyReset(0, 0))
			_, _ = r.NotifyWaitsome(0, 0, 1, gaspi.Test)
			must(r.Wait(0, block))
			get(r.AtomicFetchAdd(0, 0, 0, 1, block))
			must(r.Barrier(all, block))
			must(gaspi.Allreduce(r.Proc, sum, sum, gaspi.OpSum, all, gaspi.Test))
		}), 0)
		return r.Term(block)
	})
}
