// Package ofitest is for tests that need libfabric.
package ofitest

import (
	"cmp"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/ofi"
)

// Provider returns YONDER_PROVIDER, or else one that every build of libfabric has. It ends the test if that is missing.
func Provider(t testing.TB) string {
	t.Helper()
	provider := cmp.Or(os.Getenv("YONDER_PROVIDER"), "tcp;ofi_rxm")
	_, names, err := ofi.Providers()
	if err != nil {
		testenv.Missing(t, "%v", err)
	}
	if !slices.Contains(names, provider) {
		testenv.Missing(t, "libfabric has no provider %s, only %v", provider, names)
	}
	return provider
}

// Start makes the transports of n ranks on this machine, and closes them when the test ends. A timeout of 0 is the default.
func Start(t testing.TB, n int, timeout time.Duration) []transport.Transport {
	t.Helper()
	cfg := ofi.Config{Provider: Provider(t)}
	cfg.Size, cfg.Loopback, cfg.Timeout = n, true, timeout
	ranks, cards := make([]transport.Transport, n), make([][]byte, n)
	for cfg.Rank = range n {
		rank, err := ofi.Listen(cfg)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := rank.Close(); err != nil {
				t.Error(err)
			}
		})
		ranks[cfg.Rank], cards[cfg.Rank] = rank, rank.Card()
	}
	for _, rank := range ranks {
		if err := rank.(*ofi.Transport).Start(cards); err != nil {
			t.Fatal(err)
		}
	}
	return ranks
}
