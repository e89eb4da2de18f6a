//go:build linux

package capi

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

func TestTheLibraryIsAGoodGuest(t *testing.T) {
	in := installed(t, "")
	program := filepath.Join(t.TempDir(), "host")
	succeed(t, nil, "cc", "-O1", "-frounding-math", "-Wall", "-Werror", "-I", filepath.Join(in.prefix, "include"), "-o", program,
		armciProgram("guest"), "-ldl", "-lm")
	armciPasses(t, in, "shm", 2, "env", "YONDER_TRANSPORT=none", program, filepath.Join(in.prefix, "lib", "libarmci.so"))
}

func TestALowAddressSpaceLimitGetsOneLine(t *testing.T) {
	program := installed(t, "").compile(t, "armci", armciProgram("mistakes"))
	out, err := execute(t, nil, "sh", "-c", `ulimit -v 400000 && exec "$0"`, program)
	if err == nil || strings.Count(out, "\n") != 1 || !strings.Contains(out, "raise ulimit -v") {
		t.Errorf("got %v:\n%s", err, out)
	}
}

func TestValgrindIsQuiet(t *testing.T) {
	testenv.Long(t)
	in := installed(t, "")
	out := in.run(t, "shm", 2, testenv.Program(t, "valgrind"), "-q", "--fair-sched=yes", "--sim-hints=lax-ioctls", "--leak-check=full",
		"--suppressions="+filepath.Join(in.prefix, "share", "yonder", "valgrind.supp"), in.compile(t, "armci", armciProgram("mistakes")))
	if out != strings.Repeat("passed on one of 2\n", 2) {
		t.Errorf("got %.3000s", out)
	}
}
