//go:build cgo && linux

package ofi

import (
	"cmp"
	"os"
	"slices"
	"testing"

	"github.com/yonder-hpc/yonder/internal/testenv"
	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/transporttest"
)

// provider is the one under test. Tests run themselves again in a new process to try another.
var provider = cmp.Or(os.Getenv("YONDER_PROVIDER"), "tcp;ofi_rxm")

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func needProvider(t testing.TB) {
	t.Helper()
	_, names, err := Providers()
	if err != nil {
		testenv.Missing(t, "%v", err)
	}
	if !slices.Contains(names, provider) {
		testenv.Missing(t, "libfabric has no provider %s, only %v", provider, names)
	}
}

// startJob makes n ranks on this machine.
func startJob(t testing.TB, n int, cfg Config) []transport.Transport {
	t.Helper()
	needProvider(t)
	ranks, cards := make([]transport.Transport, n), make([][]byte, n)
	for rank := range ranks {
		cfg.Rank, cfg.Size, cfg.Loopback, cfg.Secret, cfg.Provider = rank, n, true, []byte("the job's secret"), provider
		tr, err := Listen(cfg)
		must(t, err)
		t.Cleanup(func() { must(t, tr.Close()) })
		ranks[rank], cards[rank] = tr, tr.Card()
	}
	for _, tr := range ranks {
		must(t, tr.(*Transport).Start(cards))
	}
	return ranks
}

func TestConformance(t *testing.T) {
	needProvider(t)
	transporttest.Run(t, func(t *testing.T, n int) []transport.Transport { return startJob(t, n, Config{}) })
}
