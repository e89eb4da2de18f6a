package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheFirstFailureIsNamed(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "troubled")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, "./testdata/troubled").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for range 4 {
		for _, transport := range []string{"auto", "tcp"} {
			out, _ := exec.Command("yonder", "run", "-n", "8", "--transport", transport, program, "fail").CombinedOutput() // it fails
			if !strings.HasSuffix(string(out), "yonder: rank 2 exited with status 1\n") {
				t.Fatalf("over %s, got\n%s", transport, out)
			}
		}
	}
}
