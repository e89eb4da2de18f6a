package simulation

import (
	"flag"
	"fmt"
	"testing"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed to run; with no -seeds, the only one")
	seeds     = flag.Uint64("seeds", 0, "how many seeds to run")
	ranks     = flag.Int("ranks", 0, "the size of every job in Seeds, or of the largest in Growth")
)

// eachSeed plays the seeds that the flags name, or else a sample.
func eachSeed(t *testing.T, sample int, play func(seed uint64, log func(string, ...any)) error) {
	first, count := max(*firstSeed, 1), *seeds
	var log func(string, ...any)
	switch {
	case count > 0:
	case *firstSeed > 0:
		count, log = 1, t.Logf
	case cpu.Race || testing.Short():
		count = uint64(sample+4) / 5
	default:
		count = uint64(sample)
	}
	for seed, failures := first, 0; seed < first+count && failures < 5; seed++ {
		if err := play(seed, log); err != nil {
			failures++
			t.Errorf("seed %d, %v\nreplay: go test ./internal/test/simulation -run '%s$' -v -seed %[1]d", seed, err, t.Name())
		}
	}
}

func TestSeeds(t *testing.T) {
	eachSeed(t, testenv.Scale(199, 599), func(seed uint64, log func(string, ...any)) error {
		s := newScenario(seed, *ranks)
		s.log = log
		if err := s.play(); err != nil {
			return fmt.Errorf("with %d ranks: %w", len(s.ranks), err)
		}
		return nil
	})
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
