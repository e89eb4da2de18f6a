// Command gaspi_run starts a GASPI program. It is yonder run with the flags, variables and rules of GPI-2's launcher.
package main

import (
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
)

type options struct {
	machineFile, rootProgram string
	ranks                    int
	numa, debug, ping        bool
}

func main() {
	var o options
	cmd := &cobra.Command{
		Use:   "gaspi_run [flags] PROGRAM [ARGS...]",
		Short: "Start a GASPI program on several ranks",
		Long: "Start a GASPI program on several ranks.\n\n" +
			"The job fails, and is ended, if rank 0 fails. Another rank's failure is reported, and the rest go on.",
		Example:               "  gaspi_run -n 4 ./solver\n  gaspi_run -m machines ./solver input.dat",
		DisableFlagsInUseLine: true,
		SilenceErrors:         true,
		SilenceUsage:          true,
		RunE:                  o.run,
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.SortFlags = false
	flags.StringVarP(&o.machineFile, "machinefile", "m", "", "a `FILE` with the host of each rank, one on a line")
	flags.IntVarP(&o.ranks, "nodes", "n", 0, "number of ranks: the first of the file, or else on this machine")
	flags.StringVarP(&o.rootProgram, "binary", "b", "", "another `PROGRAM` for rank 0")
	flags.BoolVarP(&o.numa, "NUMA", "N", false, "bind each machine's k-th rank to its k-th NUMA node")
	flags.BoolVarP(&o.debug, "debug", "d", false, "run rank 0 under gdb")
	flags.BoolVarP(&o.ping, "ping", "p", false, "first check that every host can be reached")
	if err := cmd.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "gaspi_run:", err)
		os.Exit(launch.Status(err))
	}
}

func (o *options) run(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return errors.New("no program to run (see gaspi_run -h)")
	case cmd.Flags().Changed("nodes") && o.ranks < 1:
		return fmt.Errorf("-n is %d, but must be at least 1", o.ranks)
	case o.machineFile == "" && o.ranks == 0:
		return errors.New("give a machine file with -m, or a number of ranks with -n")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	here, err := os.Hostname()
	if err != nil {
		return err
	}
	places, hosts, err := o.places(here)
	if err != nil {
		return err
	}
	signals, stop := launch.NotifySignals()
	defer stop()
	config := launch.Config{
		Stdout: os.Stdout, Stderr: os.Stderr, Signals: signals,
		SSH: strings.Fields(os.Getenv("YONDER_SSH")), Agent: filepath.Join(filepath.Dir(self), "yonder"),
	}
	if o.ping {
		check := config
		check.Command = []string{"true"}
		for _, group := range launch.ByHost(places) {
			check.Hosts = append(check.Hosts, launch.Host{Name: group[0].Host, Slots: 1})
		}
		if err := launch.Run(cmd.Context(), check); err != nil {
			return err
		}
	}

	config.Ranks, config.Hosts, config.Stdin = len(places), hosts, os.Stdin
	config.Command, config.RootCommand = args, o.rootCommand(args)
	config.Survive, config.RootDecides = true, true
	config.RankEnv = func(place launch.Place) []string { return o.variables(place, places[0].Host, here) }
	if o.numa {
		config.Bind = launch.BindNone // gaspi_proc_init binds
	}
	return launch.Run(cmd.Context(), config)
}

// places needs no ssh for this machine, whichever name the file gives it.
func (o *options) places(here string) (places []launch.Place, hosts []launch.Host, err error) {
	if o.machineFile != "" {
		if hosts, err = launch.ReadHostFile(o.machineFile); err != nil {
			return nil, nil, err
		}
		if o.machineFile, err = filepath.Abs(o.machineFile); err != nil {
			return nil, nil, err
		}
		slots := 0
		for i, host := range hosts {
			if slots += host.Slots; host.Name == here {
				hosts[i].Name = launch.LocalHost
			}
		}
		if o.ranks > slots {
			return nil, nil, fmt.Errorf("-n is %d, but %s has places for %d", o.ranks, o.machineFile, slots)
		}
	}
	places, err = launch.Places(hosts, o.ranks)
	return places, hosts, err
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
		gaspilog.HostVariable + "=" + master, gaspilog.PortVariable + "=" + gaspilog.Port(),
	}
}
