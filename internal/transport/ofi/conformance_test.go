//go:build cgo && linux

package ofi_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder/internal/testenv"
	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/ofi"
	"github.com/yonder-hpc/yonder/internal/transport/ofi/ofitest"
	"github.com/yonder-hpc/yonder/internal/transport/transporttest"
)

func TestConformance(t *testing.T) {
	provider := ofitest.Provider(t)
	transporttest.Run(t, func(t *testing.T, n int) []transport.Transport {
		if testing.Short() && strings.HasSuffix(t.Name(), "ThousandLanes") {
			t.Skip("a provider takes some 10 ms to open each endpoint")
		}
		return ofi.StartJob(t, n, provider, 0)
	})
}

// A process has one libfabric, so the others are tried in new processes.
func TestOtherFabrics(t *testing.T) {
	if testing.Short() {
		t.Skip("the same code runs in TestConformance")
	}
	ofitest.Provider(t)
	second := os.Getenv("YONDER_TEST_LIBFABRIC2")
	for _, c := range []struct{ name, library, provider string }{
		{"shm", "libfabric.so.1", "shm"},
		{"libfabric2", second, "tcp"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.library == "" {
				testenv.Missing(t, "YONDER_TEST_LIBFABRIC2 does not give the path of a libfabric 2")
			}
			t.Parallel()
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^Test(Conformance|RDMA)", "-test.timeout=5m")
			cmd.Env = append(os.Environ(), "CI=true", "YONDER_LIBFABRIC="+c.library, "YONDER_PROVIDER="+c.provider)
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
		})
	}
}
