package yondertest

import (
	"slices"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

// grace is how long before the test's deadline the ranks are reported, and how long they then get to end.
const grace = 2 * time.Second

// watch returns nothing when the ranks have finished, or what they wait for if they hang.
func watch(t testing.TB, ranks []rank, finished <-chan struct{}, patience time.Duration) string {
	var late <-chan time.Time
	if limited, ok := t.(interface{ Deadline() (time.Time, bool) }); ok {
		if deadline, ok := limited.Deadline(); ok {
			left := time.Until(deadline)
			late = time.After(left - min(grace, left/4))
		}
	}
	look := time.NewTicker(max(patience/10, time.Millisecond))
	defer look.Stop()
	var calls uint64
	for {
		select {
		case <-finished:
			return ""
		case <-late:
			return stuck.Report(waits(ranks))
		case <-look.C:
			// A goroutine may sleep in a receive for good while others of its rank work, so calls must have ceased too.
			before := calls
			if calls = countCalls(ranks); calls != before {
				continue // Listing the waits allocates, which a test may be counting.
			}
			if all := waits(ranks); len(all) > 0 && allWaited(all, patience) {
				return stuck.Report(all)
			}
		}
	}
}

func countCalls(ranks []rank) (calls uint64) {
	for i := range ranks {
		if job := ranks[i].job.Load(); job != nil {
			calls += job.Engine().Calls()
		}
	}
	return calls
}

func waits(ranks []rank) map[int][]stuck.Wait {
	all := map[int][]stuck.Wait{}
	for i := range ranks {
		if job := ranks[i].job.Load(); job != nil && !ranks[i].done.Load() {
			all[i] = job.Engine().Waits()
		}
	}
	return all
}

func allWaited(all map[int][]stuck.Wait, patience time.Duration) bool {
	for _, waits := range all {
		if len(waits) == 0 || slices.ContainsFunc(waits, func(w stuck.Wait) bool { return w.For < patience }) {
			return false
		}
	}
	return true
}

// abandon ends ranks that hang. One that is stuck outside the library is left behind.
func abandon(ranks []rank, finished <-chan struct{}) {
	for i := range ranks {
		if job := ranks[i].job.Load(); job != nil {
			job.Crash(errHung)
		}
	}
	select {
	case <-finished:
	case <-time.After(grace / 4):
	}
}
