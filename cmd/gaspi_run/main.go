// Command gaspi_run starts a GASPI program. It is yonder run with the flags, variables and rules of GPI-2's launcher.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yonder-hpc/yonder/internal/gaspicore/gaspilog"
	"github.com/yonder-hpc/yonder/internal/launch"
	"github.com/yonder-hpc/yonder/internal/launch/cli"
)

type options struct {
	rootProgram, machineFile string
	numa, debug, ping        bool
}

func main() {
	var o options
	cmd := &cobra.Command{
		Use:   "gaspi_run [flags] PROGRAM [ARGS...]",
		Short: "Start a GASPI program on several ranks",
		Long: "Start a GASPI program on several ranks: on this machine, on the hosts given, or on those of the Slurm job.\n\n" +
			"The job is ended if rank 0 fails. After another rank's failure the rest go on, and the job fails\n" +
			"unless they commit a group without that rank.",
		Example: "  gaspi_run -n 4 ./solver\n  gaspi_run -m machines ./solver input.dat",
	}
	cli.Attach(cmd, cli.Names{Ranks: "nodes", HostFile: "machinefile"}, func(job *cli.Job) error { return o.run(cmd.Context(), job) })
	flags := cmd.Flags()
	flags.StringVarP(&o.rootProgram, "binary", "b", "", "another `PROGRAM` for rank 0")
	flags.BoolVarP(&o.numa, "NUMA", "N", false, "bind each machine's k-th rank to its k-th NUMA node")
	flags.BoolVarP(&o.debug, "debug", "d", false, "run rank 0 under gdb")
	flags.BoolVarP(&o.ping, "ping", "p", false, "first check that every host can be reached")
	if err := cmd.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "gaspi_run:", err)
		os.Exit(launch.Status(err))
	}
}

func (o *options) run(ctx context.Context, job *cli.Job) error {
	if !job.Sized() {
		return errors.New("give a machine file with -m, or a number of ranks with -n")
	}
	places, err := job.Places()
	if err != nil {
		return err
	}
	if job.HostFile != "" {
		if slots := launch.Slots(job.Hosts); len(places) > slots {
			return fmt.Errorf("-n is %d, but %s has places for %d", len(places), job.HostFile, slots)
		}
		if o.machineFile, err = filepath.Abs(job.HostFile); err != nil {
			return err
		}
	}
	if job.DryRun() {
		return job.Run()
	}
	command := job.Parts[0].Command
	if len(command) == 0 {
		return errors.New("no program to run (see gaspi_run -h)")
	}
	self, selfErr := os.Executable()
	here, hereErr := os.Hostname()
	if err := errors.Join(selfErr, hereErr); err != nil {
		return err
	}
	job.Agent = filepath.Join(filepath.Dir(self), "yonder")
	if o.ping {
		check := launch.Config{
			Command: []string{"true"}, Stderr: job.Stderr, CatchSignals: true, SSH: job.SSH, Srun: job.Srun, Agent: job.Agent,
		}
		for _, group := range launch.ByHost(places) {
			check.Hosts = append(check.Hosts, launch.Host{Name: group[0].Host, Slots: 1})
		}
		if err := launch.Run(ctx, check); err != nil {
			return err
		}
	}

	job.RootCommand = o.rootCommand(command)
	job.Survive, job.NeedsRoot, job.Logger = true, true, gaspilog.Port()
	job.RankEnv = func(place launch.Place) []string { return o.variables(place, places[0].Host, here) }
	if o.numa {
		job.Bind = launch.BindNone // gaspi_proc_init binds
	}
	return job.Run()
}

func (o *options) rootCommand(args []string) []string {
	var command []string
	if o.rootProgram != "" {
		command = slices.Concat([]string{o.rootProgram}, args[1:])
		args = command
	}
	if o.debug {
		// Go's runtime interrupts its own threads with SIGURG.
		command = slices.Concat([]string{"gdb", "-ex", "handle SIGURG nostop noprint pass", "--args"}, args)
	}
	return command
}

func (o *options) variables(place launch.Place, rootHost, here string) []string {
	master := rootHost[strings.LastIndex(rootHost, "@")+1:]
	if rootHost == launch.LocalHost && place.Host != launch.LocalHost {
		master = here
	}
	numa := "0"
	if o.numa {
		numa = "1"
	}
	return []string{
		"GASPI_RANK=" + strconv.Itoa(place.Rank), "GASPI_NRANKS=" + strconv.Itoa(place.Size),
		"GASPI_SOCKET=" + strconv.Itoa(place.LocalRank), "GASPI_SET_NUMA_SOCKET=" + numa, "GASPI_MFILE=" + o.machineFile,
		"GASPI_MASTER=" + master,
	}
}
