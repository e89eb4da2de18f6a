package tcp

import (
	"testing"

	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/transporttest"
)

var secret = []byte("the job's secret")

func listen(t testing.TB, cfg Config) *Transport {
	t.Helper()
	if cfg.Secret == nil {
		cfg.Secret = secret
	}
	tr, err := Listen(cfg)
	must(t, err)
	t.Cleanup(func() { must(t, tr.Close()) })
	return tr
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startJob makes n ranks on loopback.
func startJob(t testing.TB, n int, cfg Config) []*Transport {
	t.Helper()
	ranks, cards := make([]*Transport, n), make([][]byte, n)
	for rank := range ranks {
		cfg.Rank, cfg.Size, cfg.Loopback = rank, n, true
		ranks[rank] = listen(t, cfg)
		cards[rank] = ranks[rank].Card()
	}
	for _, tr := range ranks {
		must(t, tr.Start(cards))
	}
	return ranks
}

func TestConformance(t *testing.T) {
	transporttest.Run(t, func(t *testing.T, n int) (ranks []transport.Transport) {
		for _, tr := range startJob(t, n, Config{}) {
			ranks = append(ranks, tr)
		}
		return ranks
	})
}
