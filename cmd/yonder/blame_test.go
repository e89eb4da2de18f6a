package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

func TestVerdicts(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "troubled")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w -s", "-o", program, "./testdata/troubled").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for reaction, want := range map[string]int{
		"none": 3, "shrink": 0, "acknowledge": 0, "acknowledge in Photon": 0,
		"commit": 0, "commit beforehand": 3, "shrink after a close": 3,
	} {
		cmd := exec.Command("yonder", "run", "-n", "3", "--survive", "--timeout", "1m", program, "die", reaction)
		if out, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != want {
			t.Errorf("with the reaction %q, got %v, want status %d:\n%s", reaction, err, want, out)
		}
	}
	// The first failure is named, and not those that it causes.
	for range testenv.Scale(1, 4) {
		for _, transport := range []string{"auto", "tcp"} {
			out, _ := exec.Command("yonder", "run", "-n", "8", "--transport", transport, program, "fail").CombinedOutput() // it fails
			if !strings.HasSuffix(string(out), "yonder: rank 2 exited with status 1\n") {
				t.Fatalf("over %s, got\n%s", transport, out)
			}
		}
	}
}
