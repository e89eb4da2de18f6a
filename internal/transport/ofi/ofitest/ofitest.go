// Package ofitest is for tests that need libfabric.
package ofitest

import (
	"cmp"
	"os"
	"slices"
	"testing"

	"github.com/yonder-hpc/yonder/internal/testenv"
	"github.com/yonder-hpc/yonder/internal/transport/ofi"
)

// Provider returns YONDER_PROVIDER, or else one that every build of libfabric has. It ends the test if that is missing.
func Provider(t testing.TB) string {
	t.Helper()
	provider := cmp.Or(os.Getenv("YONDER_PROVIDER"), "tcp;ofi_rxm")
	_, names, err := ofi.Providers()
	if err != nil {
		testenv.Missing(t, "%v", err)
	}
	if !slices.Contains(names, provider) {
		testenv.Missing(t, "libfabric has no provider %s, only %v", provider, names)
	}
	return provider
}
