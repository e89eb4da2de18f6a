package simulation

import (
	"flag"
	"testing"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed to run; with no -seeds, the only one")
	seeds     = flag.Uint64("seeds", 0, "how many seeds to run")
	ranks     = flag.Int("ranks", 0, "the size of every job in Seeds, or of the largest in Growth")
)

func TestSeeds(t *testing.T) {
	first, count := max(*firstSeed, 1), *seeds
	switch {
	case count > 0:
	case *firstSeed > 0:
		count = 1
	case cpu.Race || testing.Short():
		count = 60
	default:
		count = 299
	}
	failures := 0
	for seed := first; seed < first+count && failures < 5; seed++ {
		s := newScenario(seed, *ranks)
		if count == 1 {
			s.log = t.Logf
		}
		if err := s.play(); err != nil {
			failures++
			t.Errorf("seed %d, with %d ranks: %v\nreplay: go test ./internal/test/simulation -run Seeds -seed %[1]d -ranks %[2]d",
				seed, len(s.ranks), err)
		}
	}
}

func TestSeedDecidesEverything(t *testing.T) {
	traces := map[uint64]bool{}
	for seed := uint64(1); seed <= 40; seed++ {
		a := newScenario(seed, 0)
		b := newScenario(seed, len(a.ranks))
		if errA, errB := a.play(), b.play(); a.trace != b.trace || (errA == nil) != (errB == nil) {
			t.Errorf("seed %d ran in two different ways", seed)
		}
		if traces[a.trace] {
			t.Errorf("seed %d ran as an earlier one did", seed)
		}
		traces[a.trace] = true
	}
}
