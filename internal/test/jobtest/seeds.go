package jobtest

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "the seed that random tests begin with")
	soak      = flag.Duration("soak", 0, "how long random tests go on over each transport, in place of a few seeds")
)

// EachSeed runs a random test for some seeds over each transport, or for as many as fit in the time that -soak gives.
func EachSeed(t *testing.T, seeds int, test func(t *testing.T, seed uint64, transport yonder.Option)) {
	t.Helper()
	EachTransport(t, func(t *testing.T, transport yonder.Option) {
		began, passed := time.Now(), 0
		for ; passed < seeds || time.Since(began) < *soak; passed++ {
			seed := *firstSeed + uint64(passed)
			if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, seed, transport) }) {
				t.Fatalf("to repeat it, pass -first-seed %d", seed)
			}
		}
		if *soak > 0 {
			fmt.Printf("%s: %d seeds passed\n", t.Name(), passed)
		}
	})
}
