package clustertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/yonder-hpc/yonder/internal/bootstrap"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

// A starter runs a command on 3 nodes of 2 ranks, and returns its output.
type starter func(t *testing.T, command string) string

func (c *cluster) under(launcher string) starter {
	return func(t *testing.T, command string) string {
		t.Helper()
		return c.head.run(t, launcher+" "+command)
	}
}

// verify runs the programs that every way of starting must run.
func verify(t *testing.T, start starter) {
	t.Helper()
	out := start(t, "$PWD/testrank join gather join gather close print child=./alone gather close")
	wantCount(t, out, fmt.Sprintf(" of %d\n", ranks), ranks)
	wantCount(t, out, "rank 0 of 1\n", ranks)
	wantFT(t, start(t, "$PWD/ft -class S"))
	wantCount(t, start(t, "$PWD/heat -size 96 -steps 100 -png="), "verified", 1)
}

func wantFT(t *testing.T, out string) {
	t.Helper()
	wantCount(t, out, fmt.Sprintf("ranks %d\n", ranks), 1)
	wantCount(t, out, "class S verified", 1)
}

func TestLaunchers(t *testing.T) {
	c := newCluster(t)
	c.build(t, "./cmd/yonder", "./cmd/gaspi_run", "./examples/ft", "./examples/heat")
	c.head.run(t, `ln -s "$(command -v testrank)" .`) // a login has another PATH
	c.write(t, "alone", "#!/bin/sh\nexec @DIR@/testrank join gather print close\n")

	t.Run("variables", c.testVariables)
	t.Run("ssh", func(t *testing.T) {
		c.startSSH(t)
		t.Run("yonder run", c.testYonderRun)
		t.Run("MPICH under yonder run", c.testMPICH)
		t.Run("Hydra", c.testHydra)
		t.Run("Open MPI", c.testOpenMPI)
	})
	t.Run("Slurm", c.testSlurm)
}

func (c *cluster) testVariables(t *testing.T) {
	verify(t, func(t *testing.T, command string) string {
		outputs := make([]string, ranks)
		var running sync.WaitGroup
		for rank := range slices.Backward(outputs) {
			running.Go(func() {
				var err error
				outputs[rank], err = c.nodes[rank/ranksPerNode].try(t.Context(), fmt.Sprintf(
					"YONDER_RANK=%d YONDER_SIZE=%d YONDER_ROOT=node1:7070 YONDER_SECRET=made-up-for-this-test %s", rank, ranks, command))
				if err != nil {
					t.Errorf("rank %d: %v\n%s", rank, err, outputs[rank])
				}
			})
		}
		running.Wait()
		return strings.Join(outputs, "")
	})
}

func (c *cluster) testYonderRun(t *testing.T) {
	const launcher = "yonder run --hostfile hosts"
	verify(t, c.under(launcher))

	out := c.head.run(t, launcher+` sh -c 'echo "$PMI_RANK@$(cat /proc/sys/kernel/hostname) $0"' 'a  "b" $c'"'"`)
	for rank := range ranks {
		wantCount(t, out, fmt.Sprintf("%d@%s a  \"b\" $c'\n", rank, c.nodes[rank/ranksPerNode].name), 1)
	}

	// A program built on the head reaches nodes that do not share its folder for temporary files.
	c.write(t, "hello.go", "package main\n\nfunc main() { println(\"hello\") }\n")
	wantCount(t, c.head.run(t, "GOCACHE="+goCache(t)+" "+launcher+" hello.go"), "hello\n", ranks)
	c.nodes[0].run(t, `! ls $TMPDIR | grep yonder`)

	c.head.fail(t, launcher+" ./testrank join gather 3:kill hang", "rank 3 on node2 was killed by signal 9")
	c.checkSurvival(t, launcher+" --survive ./survivor")
	c.head.fail(t, "echo nowhere >bad; yonder run -m bad true", "cannot start on nowhere")
	c.checkRanksDieWith(t, launcher)
	wantDoctor(t, c.head.run(t, "yonder doctor --hostfile hosts"))
}

func wantDoctor(t *testing.T, out string) {
	t.Helper()
	for pattern, want := range map[string]int{`(?m)^node\d +node\d +tcp +- +eth0 +TLS 1.3 .* GB/s$`: 3, `(?m)^node\d +node\d +shm `: 3} {
		if len(regexp.MustCompile(pattern).FindAllString(out, -1)) != want {
			t.Errorf("want %d lines like %s:\n%s", want, pattern, out)
		}
	}
}

// checkRanksDieWith kills a launcher on the head in the middle of a job.
func (c *cluster) checkRanksDieWith(t *testing.T, launcher string) {
	t.Helper()
	c.head.run(t, fmt.Sprintf(`: >pids; %s $PWD/testrank deaf join gather pid hang >pids 2>&1 </dev/null &
		until test $(grep -c ^pid pids) = %d; do sleep 0.05; done; kill -9 $!`, launcher, ranks))
	for _, h := range append(c.nodes, c.head) {
		h.await(t, "! grep -qsx testrank /proc/[0-9]*/comm")
	}
}

// checkSurvival runs the manual's way to keep ranks alive. They outstay the time that a launcher takes to kill them.
func (c *cluster) checkSurvival(t *testing.T, command string) {
	t.Helper()
	c.write(t, "survivor", "#!/bin/sh\nexec @DIR@/testrank join gather 3:kill pause=1 print close\n")
	wantCount(t, c.head.run(t, command+" || true"), fmt.Sprintf(" of %d\n", ranks), ranks-1)
}

func goCache(t *testing.T) string {
	t.Helper()
	out, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(out))
}

// testMPICH checks our PMI-1 server against a client that is not ours.
func (c *cluster) testMPICH(t *testing.T) {
	testenv.Program(t, "mpicc.mpich")
	c.write(t, "sum.c", `#include <mpi.h>
#include <stdio.h>
int main(void) {
	int rank, sum;
	MPI_Init(0, 0);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	printf("sum %d\n", sum);
	return MPI_Finalize();
}
`)
	if out, err := c.head.try(t.Context(), "mpicc.mpich -o sum sum.c"); err != nil {
		testenv.Missing(t, "MPICH programs cannot be built: %s", out)
	}
	wantCount(t, c.head.run(t, "yonder run -n 3 ./sum"), "sum 3\n", 3)
}

func (c *cluster) testHydra(t *testing.T) {
	testenv.Program(t, "mpiexec.hydra")
	const launcher = "mpiexec.hydra -launcher-exec $PWD/ssh -f hosts"
	verify(t, c.under(launcher))
	c.checkSurvival(t, launcher+` -disable-auto-cleanup sh -c 'trap : USR1; ./survivor; exit $?'`)
	c.head.fail(t, "YONDER_START_TIMEOUT=200ms "+launcher+" ./testrank 4:hang join gather", "YONDER_START_TIMEOUT")
	c.checkRanksDieWith(t, launcher)
}

func needPMIx(t *testing.T) {
	t.Helper()
	if _, err := bootstrap.ProbePMIx(); err != nil {
		testenv.Missing(t, "PMIx is missing: %v", err)
	}
}

func (c *cluster) checkNamesTheMissing(t *testing.T, launcher string) {
	t.Helper()
	c.write(t, "late", "#!/bin/sh\ntest $PMIX_RANK = 4 && exec sleep 100\nYONDER_START_TIMEOUT=2s exec @DIR@/testrank join gather\n")
	c.head.fail(t, launcher+" $PWD/late", "rank 4 did not arrive within 2s")
}

func (c *cluster) testOpenMPI(t *testing.T) {
	testenv.Program(t, "mpirun.openmpi")
	needPMIx(t)
	const launcher = "mpirun.openmpi --allow-run-as-root --bind-to none --mca plm_rsh_agent $PWD/ssh " +
		"--mca oob_tcp_if_exclude docker0,lo --host node1:2,node2:2,node3:2"
	verify(t, c.under(launcher))
	c.checkNamesTheMissing(t, launcher)
	// On one machine no daemon is left to kill the ranks, so they must notice by themselves.
	c.checkRanksDieWith(t, fmt.Sprintf("mpirun.openmpi --allow-run-as-root --oversubscribe -n %d", ranks))
}

func (c *cluster) testSlurm(t *testing.T) {
	c.startSlurm(t)
	const srun = "srun --quiet --nodes=3 --ntasks-per-node=2"
	t.Run("pmi2", func(t *testing.T) { verify(t, c.under(srun+" --mpi=pmi2")) })
	t.Run("pmix", func(t *testing.T) {
		needPMIx(t)
		verify(t, c.under(srun+" --mpi=pmix"))
		c.checkNamesTheMissing(t, srun+" --mpi=pmix --kill-on-bad-exit")
	})
	t.Run("survivors", func(t *testing.T) { c.checkSurvival(t, srun+" --mpi=pmi2 --kill-on-bad-exit=0 --wait=0 ./survivor") })
	t.Run("our launchers in an allocation", func(t *testing.T) {
		// This ssh shows that srun alone is used.
		const salloc = "mkdir -p no-ssh; ln -sf /bin/false no-ssh/ssh; PATH=$PWD/no-ssh:$PATH salloc --quiet --nodes=3 --ntasks-per-node=2 "
		wantFT(t, c.head.run(t, salloc+"gaspi_run ./ft -class S"))
		wantDoctor(t, c.head.run(t, salloc+"yonder doctor"))
		c.head.run(t, "head -c 1000000 /dev/urandom >big; "+salloc+"sh -c 'yonder run cat <big | cmp - big'")
	})
	t.Run("no PMI", func(t *testing.T) { c.head.fail(t, srun+" --mpi=none ./testrank join", "use srun --mpi=pmi2") })
	t.Run("the manual's batch script", func(t *testing.T) {
		c.write(t, "job.sbatch", manualExample(t, "#!/bin/sh\n#SBATCH"))
		c.head.run(t, "sbatch --output=job.out job.sbatch")
		c.head.await(t, `test -z "$(squeue -h)"`)
		wantFT(t, c.head.run(t, "cat job.out; scontrol show job | grep -A20 JobName=ft | grep JobState=COMPLETED"))
	})
}

// manualExample returns the block of docs/clusters.md that begins with the given text.
func manualExample(t *testing.T, beginning string) string {
	t.Helper()
	manual, err := os.ReadFile(filepath.Join(repository, "docs", "clusters.md"))
	_, rest, found := strings.Cut(string(manual), beginning)
	if err != nil || !found {
		t.Fatalf("the manual has no example that begins with %q: %v", beginning, err)
	}
	rest, _, _ = strings.Cut(rest, "```")
	return beginning + rest
}
