package gaspi_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/yonder-hpc/yonder/gaspi"
)

// Under Test, an addition that travels in frames nearly always times out before it ends.
func TestAtomicsLoseAndRepeatNothing(t *testing.T) {
	const ranks, workers, each = 3, 2, 50
	run(t, ranks, func(r rank) {
		for id, words := range [][]uint64{r.words(0, 2), r.boundWords(1, 2)} {
			seg, errs := gaspi.SegmentID(id), make([]error, workers)
			tickets := make([]uint64, workers)
			var adding sync.WaitGroup
			for w := range workers {
				adding.Go(func() {
					for i := 0; i < each && errs[w] == nil; i++ {
						errs[w] = poll(func() error {
							old, err := r.AtomicFetchAdd(seg, 0, 0, 1, gaspi.Test)
							tickets[w] += old
							return err
						})
					}
				})
			}
			adding.Wait()
			must(errors.Join(errs...))
			must(gaspi.Allreduce(r.Proc, tickets, tickets, gaspi.OpSum, all, block))
			const total = ranks * workers * each
			equal(tickets[0]+tickets[1], total*(total-1)/2)

			equal(get(r.AtomicFetchAdd(seg, 8, r.right, gaspi.AtomicMax, block)), 0)
			equal(get(r.AtomicFetchAdd(seg, 8, r.right, 3, block)), gaspi.AtomicMax)
			equal(get(r.AtomicCompareSwap(seg, 8, r.right, 1, 8, block)), 2)
			must(poll(func() error { return failure(r.AtomicCompareSwap(seg, 8, r.right, 2, 9, gaspi.Test)) }))
			must(r.Barrier(all, block))
			equal(words[1], 9)
			if r.me == 0 {
				equal(words[0], total)
			}
		}
		fails(failure(r.AtomicFetchAdd(0, 4, r.right, 1, block)), gaspi.ErrUnaligned)
		fails(failure(r.AtomicFetchAdd(0, 12, r.right, 1, block)), gaspi.ErrTransferSize)
		fails(failure(r.AtomicFetchAdd(0, 16, r.right, 1, block)), gaspi.ErrRemoteOffset)
		fails(failure(r.AtomicCompareSwap(0, 0, ranks, 0, 1, block)), gaspi.ErrRank)
		fails(failure(r.AtomicCompareSwap(2, 0, 0, 0, 1, block)), gaspi.ErrNullPointer)
	})
}
