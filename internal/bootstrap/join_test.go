package bootstrap

import (
	"strings"
	"testing"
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
	const plain = "YONDER_RANK=0 YONDER_SIZE=2 YONDER_ROOT=127.0.0.1:7 YONDER_SECRET=s "
	for pairs, want := range map[string]string{
		"SLURM_STEP_NUM_TASKS=4":                        "srun --mpi=pmi2",
		"OMPI_COMM_WORLD_SIZE=2":                        "Open MPI started 2 processes",
		"PMI_SIZE=2 PMI_RANK=1":                         "no way to find each other",
		"PMI_PORT=localhost:7":                          "-pmi-port",
		"PMIX_NAMESPACE=n YONDER_PMIX_LIBRARY=/no/such": "the launcher speaks PMIx",
		"PMI_FD=987 PMI_RANK=0 PMI_SIZE=2":              "must keep that descriptor open",
		"PMI_FD=987 PMI_RANK=2 PMI_SIZE=2":              `PMI_RANK is "2", and must be a number from 0 to 1`,
		"YONDER_ROOT=127.0.0.1:7":                       "YONDER_RANK is not set",
		plain + "YONDER_SECRET=":                        "YONDER_SECRET is not set",
		plain + "YONDER_SIZE=many":                      `YONDER_SIZE is "many"`,
		plain + "YONDER_ROOT=localhost":                 "must be the host:port",
		plain + "YONDER_ROOT=localhost:0":               "must be the host:port",
		"YONDER_START_TIMEOUT=30":                       "a duration such as 90s",
	} {
		t.Run(pairs, func(t *testing.T) {
			setEnvironment(t, pairs)
			_, err := Join(t.Context(), Hooks{})
			wantError(t, err, want)
		})
	}
}

func TestJoinWithoutALauncherIsOneRank(t *testing.T) {
	for _, pairs := range []string{"", "SLURM_JOB_ID=5 SLURM_NTASKS=8 SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=1"} {
		setEnvironment(t, pairs)
		checkJob(t, mustJoin(t, func() (Session, error) { return Join(t.Context(), Hooks{}) }))
	}
}
