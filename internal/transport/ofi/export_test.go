//go:build cgo && linux

package ofi

import (
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// StartJob makes n ranks on this machine.
func StartJob(t testing.TB, n int, provider string, timeout time.Duration) []transport.Transport {
	t.Helper()
	ranks, cards := make([]transport.Transport, n), make([][]byte, n)
	for rank := range ranks {
		cfg := Config{Provider: provider}
		cfg.Rank, cfg.Size, cfg.Loopback, cfg.Secret, cfg.Timeout = rank, n, true, []byte("the job's secret"), timeout
		tr, err := Listen(cfg)
		Must(t, err)
		t.Cleanup(func() { Must(t, tr.Close()) })
		ranks[rank], cards[rank] = tr, tr.Card()
	}
	for _, tr := range ranks {
		Must(t, tr.(*Transport).Start(cards))
	}
	return ranks
}

func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
