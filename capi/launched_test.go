//go:build linux

package capi

import (
	"path/filepath"
	"testing"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

func TestAProgramUnderOurLaunchers(t *testing.T) {
	in, program := installed(t, ""), filepath.Join(t.TempDir(), "program")
	// It is linked without a run path.
	succeed(t, nil, testenv.Program(t, "cc"), "-o", program, gaspiSource("launched.c"),
		"-I"+filepath.Join(in.prefix, "include"), "-L"+filepath.Join(in.prefix, "lib"), "-lGPI2")
	env := []string{"LD_LIBRARY_PATH="}
	wantAll(t, succeed(t, env, in.bin("yonder"), "run", "-n", "2", program, "signal"), "^pending 15$")
	out, _ := execute(t, env, in.bin("gaspi_run"), "-n", "2", program, "fork") // it fails
	wantAll(t, out, "^last words$", "^barrier fails$", "rank 1 was killed .* did not recover")
}
