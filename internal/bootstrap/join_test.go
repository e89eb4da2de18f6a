package bootstrap

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

func setEnvironment(t *testing.T, pairs string) {
	t.Helper()
	for _, l := range launchers() {
		for _, name := range l.signs {
			t.Setenv(name, "")
		}
	}
	for pair := range strings.FieldsSeq("YONDER_CLAIMED= YONDER_SECRET= YONDER_START_TIMEOUT= " + pairs) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

func TestJoinSaysWhatToDo(t *testing.T) {
	const plain = "YONDER_RANK=0 YONDER_SIZE=2 YONDER_ROOT=127.0.0.1:7 YONDER_SECRET=0123456789abcdef "
	for pairs, want := range map[string]string{
		"SLURM_STEP_NUM_TASKS=4":                                  "srun --mpi=pmi2",
		"OMPI_COMM_WORLD_SIZE=2":                                  "Open MPI started 2 processes",
		"PMI_SIZE=2 PMI_RANK=1":                                   "no way to find each other",
		"PALS_RANKID=1 PMI_RANK=1":                                "give all YONDER_SIZE, YONDER_ROOT",
		"PALS_RANKID=0 PALS_LOCAL_SIZE=4":                         "PALS started several processes",
		"RANK=0 WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=6": "set YONDER_SECRET",
		"FLUX_JOB_SIZE=3":                                         "flux run -o pmi=simple",
		"PMI_RANK=1":                                              "no way to find each other",
		"SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=0":                   "yonder run -n 1",
		"PMI_FD=987 PMI_RANK=0 PMI_SIZE=1 PMIX_NAMESPACE=n YONDER_PMIX_LIBRARY=/no/such": "the launcher speaks PMIx",
		plain + "YONDER_SECRET=0123456789abcde":                                          "YONDER_SECRET has fewer than 16 characters",
		"PMI_PORT=localhost:7":                                                           "-pmi-port",
		"PMIX_NAMESPACE=n YONDER_PMIX_LIBRARY=/no/such":                                  "the launcher speaks PMIx",
		"PMI_FD=987 PMI_RANK=0 PMI_SIZE=2":                                               "must keep that descriptor open",
		"PMI_FD=987 PMI_RANK=2 PMI_SIZE=2":                                               `PMI_RANK is "2", and must be a number from 0 to 1`,
		"YONDER_ROOT=127.0.0.1:7":                                                        "YONDER_RANK is not set",
		plain + "YONDER_SECRET=":                                                         "YONDER_SECRET is not set",
		plain + "YONDER_SIZE=many":                                                       `YONDER_SIZE is "many"`,
		plain + "YONDER_ROOT=localhost":                                                  "must be the host:port",
		plain + "YONDER_ROOT=localhost:0":                                                "must be the host:port",
		"YONDER_START_TIMEOUT=30":                                                        "a duration such as 90s",
	} {
		t.Run(pairs, func(t *testing.T) {
			setEnvironment(t, pairs)
			_, err := Join(t.Context(), Hooks{}, Network{})
			wantError(t, err, want)
		})
	}
}

func TestJoinWithoutALauncherIsOneRank(t *testing.T) {
	for _, pairs := range []string{"", "SLURM_JOB_ID=5 SLURM_NTASKS=8 SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=1", "WORLD_SIZE=100", "RANK=0 WORLD_SIZE=1"} {
		setEnvironment(t, pairs)
		checkJob(t, mustJoin(t, func() (Session, error) { return Join(t.Context(), Hooks{}, Network{}) }))
	}
}

const childVariable = "YONDER_TEST_CHILD"

// TestChild joins, when another test starts it.
func TestChild(t *testing.T) {
	if os.Getenv(childVariable) == "" {
		t.Skip("only other tests run this")
	}
	s, err := Join(t.Context(), Hooks{}, Network{Timeout: time.Minute})
	if err == nil {
		_, err = s.Allgather(t.Context(), nil)
		err = errors.Join(err, s.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("rank %d of %d", s.Rank(), s.Size())
}

var child = []string{os.Args[0], "-test.run=^TestChild$", "-test.v"}

func wantOutput(t *testing.T, pairs string, command []string, want string) {
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Env = append(os.Environ(), strings.Fields(childVariable+"=1 "+pairs)...)
	if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), want) {
		t.Errorf("with %s, got %s, want %q", pairs, out, want)
	}
}

func TestForeignNumbersJoin(t *testing.T) {
	setEnvironment(t, "YONDER_SECRET=0123456789abcdef")
	root := netip.MustParseAddrPort(freeRoot(t))
	for _, pairs := range []string{
		fmt.Sprint("RANK=# WORLD_SIZE=2 SLURM_STEP_NUM_TASKS=3 SLURM_PROCID=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=", root.Port()-1),
		fmt.Sprint("PALS_RANKID=# PALS_LOCAL_SIZE=1 YONDER_SIZE=2 YONDER_ROOT=", root),
		fmt.Sprint("FLUX_TASK_RANK=# FLUX_JOB_SIZE=2 YONDER_ROOT=", root),
	} {
		var ranks sync.WaitGroup
		for _, rank := range []string{"0", "1"} {
			ranks.Go(func() { wantOutput(t, strings.Replace(pairs, "#", rank, 1), child, "rank "+rank+" of 2") })
		}
		ranks.Wait()
	}
	wantOutput(t, "RANK=3 WORLD_SIZE=4 YONDER_SIZE=1", child, "rank 0 of 1")
}

func TestTypedInASlurmShell(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("Slurm runs on Linux")
	}
	testenv.Program(t, "script")
	setEnvironment(t, "")
	const step = "SLURM_PTY_PORT=1 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=8 PMIX_NAMESPACE=n PMIX_RANK=0 YONDER_PMIX_LIBRARY=/no/such"
	for line, want := range map[string]string{
		"%s; :":                 "rank 0 of 1",
		"exec %s":               "the launcher speaks PMIx", // as srun --pty PROGRAM
		"SLURM_STEP_ID=1 %s; :": "srun started 8 processes",
	} {
		line = "export SLURM_TASK_PID=$$; " + fmt.Sprintf(line, "'"+strings.Join(child, "' '")+"'")
		wantOutput(t, step+" SHELL=/bin/sh", []string{"script", "-qc", line, os.DevNull}, want)
	}
}
