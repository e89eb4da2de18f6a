package gaspi_test

import (
	"testing"

	"github.com/yonder-hpc/yonder/gaspi"
)

func (r rank) counters() (values []uint64) {
	for c := range gaspi.Counter(gaspi.StatisticCounterMax) {
		values = append(values, get(r.StatisticCounterGet(c)))
	}
	return values
}

func TestStatistics(t *testing.T) {
	run(t, 2, func(r rank) {
		r.words(0, 16)
		work := func() {
			r.boundWords(1, 1)
			must(r.SegmentAlloc(2, 1))
			must(r.SegmentBind(3, []byte{0}))
			must(r.SegmentRegister(2, r.right, block))
			must(r.Write(0, 0, r.right, 0, 8, 1, 0))
			must(r.WriteList(r.right, []gaspi.Transfer{{RemoteOffset: 16, Size: 2}, {RemoteOffset: 24, Size: 4}}, 1))
			must(r.WriteNotify(0, 0, r.right, 0, 32, 8, 0, 1, 0))
			must(r.Read(0, 40, r.right, 0, 0, 3, 0))
			must(r.ReadNotify(0, 48, r.right, 0, 0, 5, 1, 0))
			fails(r.Write(0, 0, r.right, 0, 0, 1, 9), gaspi.ErrQueue)
			must(r.Wait(0, block))
			must(r.Wait(1, block))
			must(r.Barrier(all, block))
			fails(failure(r.NotifyWaitsome(0, 2, 1, brief)), gaspi.ErrTimeout)
			for id := range gaspi.SegmentID(3) {
				must(r.SegmentDelete(id + 1))
			}
		}
		want := []uint64{15, 8, 1, 2, 2, 1, 1, 1, 1, 1, 1, 3, 1, 1, 0, 0, 0, 0}
		work()
		equal(r.counters(), want)
		r.StatisticVerbosityLevel(0)
		work()
		equal(r.counters(), want)

		r.StatisticVerbosityLevel(2)
		work()
		times := r.counters()[gaspi.CounterBarrierTime:]
		equal(times[0] > 0 && times[1] > 0 && times[2] >= uint64(brief), true)
		equal(times[3], times[0]+times[1]+times[2])

		for c := range gaspi.Counter(gaspi.StatisticCounterMax) {
			equal(get(gaspi.StatisticCounterInfo(c)).VerbosityLevel == 1, want[c] != 0)
			must(r.StatisticCounterReset(c))
		}
		equal(r.counters(), make([]uint64, 18))
		fails(failure(gaspi.StatisticCounterInfo(-1)), gaspi.ErrFailed)
		fails(failure(r.StatisticCounterGet(18)), gaspi.ErrFailed)
		fails(r.StatisticCounterReset(18), gaspi.ErrFailed)
	})
}
