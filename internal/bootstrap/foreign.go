package bootstrap

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
)

// A mute launcher numbers its processes, but gives them no way to find each other. They must not run as so many jobs
// of one rank. Given YONDER_ROOT and YONDER_SECRET they can meet, under the launcher's numbers.
type mute struct {
	name       string
	sign       string   // it is present if this variable is set
	rank, size string   // its variables; it may leave the size unset
	marks      []string // further ones that tell one start from another
	advice     string   // what gives a channel
}

// mutes are in order of precedence: those that are usually started by another come first.
var mutes = []mute{
	{"torchrun", "WORLD_SIZE", "RANK", "WORLD_SIZE", []string{"MASTER_PORT"}, "set YONDER_SECRET, and they meet at the port after MASTER_PORT"},
	{"Flux", "FLUX_JOB_SIZE", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", []string{"FLUX_JOB_ID"}, "use flux run -o pmi=simple"},
	{"PALS", "PALS_RANKID", "PALS_RANKID", "PMI_SIZE", []string{"PALS_APID"}, "use mpiexec --pmi=pmix"},
	{"Open MPI", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", nil, withoutPMIx},
	{"mpirun_rsh", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", nil, withoutPMIx},
	{"aprun", "ALPS_APP_PE", "ALPS_APP_PE", "PMI_SIZE", nil, withoutPMIx},
	{
		"srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", []string{"SLURM_JOB_ID", "SLURM_STEP_ID"},
		"use srun --mpi=pmi2, or from an interactive shell yonder run -n 1",
	},
	{"a launcher", "PMI_SIZE", "PMI_RANK", "PMI_SIZE", nil, withoutPMIx},
	{"a launcher", "PMI_RANK", "PMI_RANK", "PMI_SIZE", nil, withoutPMIx},
}

func above(variable string, limit int) bool {
	n, _ := strconv.Atoi(strings.TrimSpace(os.Getenv(variable)))
	return n > limit
}

// several reports whether the launcher has started more processes than this one.
func (m mute) several() bool {
	switch {
	case os.Getenv(m.sign) == "", m.name == "torchrun" && os.Getenv(m.rank) == "": // Any program may have a WORLD_SIZE.
		return false
	case m.name == "PALS" && (above("PALS_LOCAL_SIZE", 1) || above("PALS_NODEID", 0)):
		return true
	}
	return above(m.rank, 0) || above(m.size, 1)
}

func (m mute) launcher() launcher {
	return launcher{m.name + " without PMI", []string{m.sign}, slices.Concat([]string{m.rank, m.size}, m.marks), m.open}
}

func (m mute) open(ctx context.Context) (joiner, error) {
	if !m.several() {
		return nil, nil
	}
	if torchRoot() != "" && os.Getenv("YONDER_SECRET") != "" {
		return openPlain(ctx)
	}
	count, needed := os.Getenv(m.size), "YONDER_ROOT=host:port of the first, and YONDER_SECRET"
	if count == "" {
		count, needed = "several", "YONDER_SIZE, "+needed
	}
	return nil, fmt.Errorf("%s started %s processes with no way to find each other: %s; or give all %s; or set YONDER_SIZE=1 to run each alone",
		m.name, count, m.advice, needed)
}

// numbering returns the variables that hold this process's rank and the job's size.
func numbering() (rank, size string) {
	rank, size = "YONDER_RANK", "YONDER_SIZE"
	i := slices.IndexFunc(mutes, mute.several)
	if i < 0 && os.Getenv(size) != "" { // Rank 0 cannot tell from a launcher that gives no size.
		i = slices.IndexFunc(mutes, func(m mute) bool { return m.sign == m.rank && os.Getenv(m.sign) != "" })
	}
	if i >= 0 && os.Getenv(rank) == "" {
		if rank = mutes[i].rank; os.Getenv(size) == "" && os.Getenv(mutes[i].size) != "" {
			size = mutes[i].size
		}
	}
	return rank, size
}

// torchRoot is where ranks meet under torchrun, which keeps MASTER_PORT for itself. It is empty under other launchers.
func torchRoot() string {
	port, err := strconv.Atoi(os.Getenv("MASTER_PORT"))
	if err != nil || !mutes[0].several() || os.Getenv("MASTER_ADDR") == "" {
		return ""
	}
	return net.JoinHostPort(os.Getenv("MASTER_ADDR"), strconv.Itoa(port+1))
}

// slurmShell returns the variables with which srun --pty started the shell that this program was typed in, or nil.
// They were meant for the shell: the step's other tasks are not this program.
func slurmShell() map[string]string {
	task := os.Getenv("SLURM_TASK_PID")
	if os.Getenv("SLURM_PTY_PORT") == "" || task == strconv.Itoa(os.Getpid()) {
		return nil
	}
	// The tasks of an srun typed there inherit SLURM_PTY_PORT, but not the terminal.
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return nil
	}
	defer terminal.Close()
	environ, _ := os.ReadFile("/proc/" + task + "/environ")
	variables := map[string]string{}
	for pair := range strings.SplitSeq(string(environ), "\x00") {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	return variables
}
