//go:build linux

package capi

import (
	"testing"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

// This is the recipe of docs/clusters.md.
func TestSurvivorsUnderHydra(t *testing.T) {
	hydra, in := testenv.Program(t, "mpiexec.hydra"), installed(t, "")
	program := in.compile(t, "GPI2", gaspiSource("survivor.c"))
	out, _ := execute(t, nil, append(testenv.OnlyLoopback(t), // Hydra fails the job all the same.
		hydra, "-disable-auto-cleanup", "-hosts", "127.0.0.1", "-n", "3", "sh", "-c", "trap : USR1; "+program+"; exit $?")...)
	wantAll(t, out, "rank 0 survived", "rank 2 survived")
}
