//go:build cgo && linux

package ofi_test

import (
	"os"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/ofi"
	"github.com/yonder-hpc/yonder/internal/transport/ofi/ofitest"
	"github.com/yonder-hpc/yonder/internal/transport/transporttest"
)

// A provider takes some 10 ms to open each endpoint.
func start(t *testing.T, n int) []transport.Transport {
	if strings.HasSuffix(t.Name(), "ThousandLanes") && os.Getenv("YONDER_TEST_LANES") == "" {
		t.Skip("it opens 2000 endpoints: set YONDER_TEST_LANES=1")
	}
	return ofitest.Start(t, n, 0)
}

func TestConformance(t *testing.T) {
	ofitest.Provider(t)
	transporttest.Run(t, start)
}

func TestWithoutAWaitDescriptor(t *testing.T) {
	testenv.Long(t)
	ofitest.Provider(t)
	transporttest.Run(t, func(t *testing.T, n int) []transport.Transport {
		ranks := start(t, n)
		for _, rank := range ranks {
			ofi.FramesOnly(rank)
		}
		return ranks
	})
}

func TestLibfabric2(t *testing.T) {
	testenv.Long(t)
	library := os.Getenv("YONDER_TEST_LIBFABRIC2")
	if library == "" {
		testenv.Missing(t, "YONDER_TEST_LIBFABRIC2 does not give the path of a libfabric 2")
	}
	if output, err := runAgain(t, "Conformance|RDMA", "YONDER_LIBFABRIC="+library, "YONDER_PROVIDER=tcp"); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
