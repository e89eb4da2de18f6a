// Package examples_test runs every example as a job of processes, on sizes that its author may not have tried.
package examples_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/launch"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

// tiny has the arguments that make an example quick. One that is not listed runs without any.
var tiny = map[string]string{
	"bfs":       "-vertices 2000",
	"frontier":  "-vertices 2000 -goroutines 2",
	"cg":        "-size 8",
	"kmers":     "-reads 200",
	"kv":        "-keys 200",
	"ft":        "-class S",
	"heat":      "-size 96 -steps 10 -png=",
	"matmul":    "-size 64 -tile 16",
	"overlap":   "-n 1000",
	"transpose": "-band 4 -rounds 2",
}

func TestEveryExampleRunsOnAnyNumberOfRanks(t *testing.T) {
	testenv.Long(t)
	built := t.TempDir()
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w -s", "-o", built, "./...").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	programs, _ := filepath.Glob(filepath.Join(built, "*")) // the pattern is valid
	if len(programs) < len(tiny) {
		t.Fatalf("found only %v", programs)
	}
	t.Chdir(t.TempDir())
	for _, program := range programs {
		for _, ranks := range []int{1, 3, 17, 64} {
			name := filepath.Base(program)
			t.Run(fmt.Sprint(name, "/", ranks), func(t *testing.T) {
				var out strings.Builder
				if err := launch.Run(t.Context(), launch.Config{
					Ranks: ranks, Command: append([]string{program}, strings.Fields(tiny[name])...),
					Survive: name == "resilient", Timeout: 2 * time.Minute, Stdout: &out, Stderr: &out,
				}); err != nil || out.Len() == 0 {
					t.Errorf("%v\n%.1000s", err, &out)
				}
			})
		}
	}
}
