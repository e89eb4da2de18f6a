package shm

import (
	"testing"

	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/transporttest"
)

func connect(t *testing.T, n int, cfg Config) []*Transport {
	t.Helper()
	ends, cards := make([]*Transport, n), make([][]byte, n)
	for rank := range ends {
		cfg.Rank = rank
		end, err := Listen(cfg)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = end.Close() })
		ends[rank], cards[rank] = end, end.Card()
	}
	for _, end := range ends {
		if err := end.Start(cards, []byte("secret")); err != nil {
			t.Fatal(err)
		}
	}
	return ends
}

func TestConformance(t *testing.T) {
	for name, cfg := range map[string]Config{"default": {}, "smallest rings": {RingSize: MinRingSize}} {
		t.Run(name, func(t *testing.T) {
			transporttest.Run(t, func(t *testing.T, n int) (all []transport.Transport) {
				for _, end := range connect(t, n, cfg) {
					all = append(all, end)
				}
				return all
			})
		})
	}
}
