//go:build cgo && linux

package ofi_test

import (
	"os"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/ofi/ofitest"
	"github.com/yonder-hpc/yonder/internal/transport/transporttest"
)

func TestConformance(t *testing.T) {
	ofitest.Provider(t)
	transporttest.Run(t, func(t *testing.T, n int) []transport.Transport {
		if testing.Short() && strings.HasSuffix(t.Name(), "ThousandLanes") {
			t.Skip("a provider takes some 10 ms to open each endpoint")
		}
		return ofitest.Start(t, n, 0)
	})
}

func TestOtherFabrics(t *testing.T) {
	if testing.Short() {
		t.Skip("the same code runs in TestConformance")
	}
	ofitest.Provider(t)
	second := os.Getenv("YONDER_TEST_LIBFABRIC2")
	for _, c := range []struct{ name, library, provider, tests string }{
		{"shm", "libfabric.so.1", "shm", "Conformance|Signals"},
		{"libfabric2", second, "tcp", "Conformance|RDMA"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.library == "" {
				testenv.Missing(t, "YONDER_TEST_LIBFABRIC2 does not give the path of a libfabric 2")
			}
			t.Parallel()
			if output, err := runAgain(t, c.tests, "YONDER_LIBFABRIC="+c.library, "YONDER_PROVIDER="+c.provider); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
		})
	}
}
