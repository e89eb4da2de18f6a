// Package jobtest runs the project's own tests over every way in which ranks can be joined.
package jobtest

import (
	"context"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/join"
	"github.com/yonder-hpc/yonder/internal/join/face"
	"github.com/yonder-hpc/yonder/internal/transport/ofi/ofitest"
	"github.com/yonder-hpc/yonder/yondertest"
)

// Setting makes an option of settings that have no public one.
func Setting(apply func(*join.Settings)) yonder.Option { return face.Option(apply) }

// EachTransport runs test as a subtest for each transport. In the mixed one, each pair of ranks is a machine.
func EachTransport(t *testing.T, test func(t *testing.T, transport yonder.Option)) {
	t.Helper()
	t.Run("tcp", func(t *testing.T) { test(t, yonder.WithTransport("tcp")) })
	if runtime.GOOS != "linux" {
		return
	}
	t.Run("shm", func(t *testing.T) { test(t, yonder.WithTransport("shm")) })
	t.Run("mixed", func(t *testing.T) {
		test(t, Setting(func(s *join.Settings) {
			s.Transport, s.Machine = "auto", func(rank int) string { return strconv.Itoa(rank / 2) }
		}))
	})
	t.Run("ofi", func(t *testing.T) { test(t, Fabric(t)) })
}

// Fabric is the option for libfabric. Its provider stays on loopback, unless YONDER_PROVIDER names another.
func Fabric(t testing.TB) yonder.Option {
	t.Helper()
	provider := ofitest.Provider(t)
	return Setting(func(s *join.Settings) { s.Transport, s.Provider = "ofi", provider })
}

// Run is yondertest.Run over each transport.
func Run(t *testing.T, n int, body func(ctx context.Context, world *yonder.Group) error, opts ...yonder.Option) {
	t.Helper()
	EachTransport(t, func(t *testing.T, transport yonder.Option) {
		yondertest.Run(t, n, body, append(slices.Clip(opts), transport)...)
	})
}
