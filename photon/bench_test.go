package photon_test

import (
	"context"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/photon"
	"github.com/yonder-hpc/yonder/yondertest"
)

// BenchmarkPutRoundTrip has two ranks answer each other's 8-byte puts, with both IDs probed.
func BenchmarkPutRoundTrip(b *testing.B) {
	for _, transport := range []string{"shm", "tcp"} {
		b.Run(transport, func(b *testing.B) {
			b.ReportAllocs()
			yondertest.Run(b, 2, func(ctx context.Context, world *yonder.Group) error {
				r := rank{must(photon.Init(world.Job(), photon.Config{})), ctx, world}
				buffers, other, src := share(r, []int{0}), 1-r.Rank(), []int{1}
				if r.Rank() == 0 {
					b.ResetTimer()
				}
				for turn := range 2 * b.N {
					if turn%2 == r.Rank() {
						check(photon.PutWithCompletion(r.Photon, other, src, buffers[other], none, none, 0))
						r.local()
					} else {
						r.remote(other)
					}
				}
				return r.Finalize(ctx)
			}, yonder.WithTransport(transport))
		})
	}
}
