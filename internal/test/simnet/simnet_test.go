package simnet

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/transporttest"
)

func TestConformance(t *testing.T) {
	for name, medium := range map[string]Medium{"socket": Socket, "shared memory": SharedMemory, "fabric": Fabric} {
		t.Run(name, func(t *testing.T) { conform(t, medium) })
	}
}

func conform(t *testing.T, medium Medium) {
	transporttest.Run(t, func(t *testing.T, ranks int) (all []transport.Transport) {
		n := New(Config{
			Ranks: ranks, Limits: transport.Limits{Payload: 16 << 10, Chunk: 4 << 10}, Capacity: 64 << 10,
			Latency: time.Microsecond, Medium: func(_, _ int) Medium { return medium },
		})
		var stepping sync.WaitGroup
		stepping.Go(func() {
			for t.Context().Err() == nil {
				if !n.Step() {
					runtime.Gosched()
				}
			}
		})
		t.Cleanup(stepping.Wait)
		for rank := range ranks {
			all = append(all, n.Transport(rank))
		}
		return all
	})
}
