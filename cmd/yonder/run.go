package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/yonder-hpc/yonder/internal/launch"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

type runFlags struct {
	config   launch.Config
	hostFile string
	ssh      string
	env      []string
	dryRun   bool
}

func newRunCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run -n RANKS [flags] PROGRAM [ARGS...]",
		Short: "Start a program on several ranks",
		Long: "Start a program on several ranks, on this machine or over ssh.\n\n" +
			"PROGRAM is an executable, or a Go package folder or file, which is built first.\n" +
			"Flags after PROGRAM are its own. Ctrl-\\ (SIGQUIT) prints what each rank waits for.",
		Example:               "  yonder run -n 4 ./examples/ft -class S\n  yonder run --hostfile hosts --timeout 10m ./solver",
		DisableFlagsInUseLine: true,
		RunE:                  f.run,
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.SortFlags = false
	flags.IntVarP(&f.config.Ranks, "ranks", "n", 0, "number of ranks (with a host file, by default one for each slot)")
	flags.StringVar(&f.config.Transport, "transport", "", "auto, shm, tcp or ofi (default $YONDER_TRANSPORT, or auto)")
	flags.StringVar((*string)(&f.config.Bind), "bind", string(launch.BindAuto), "auto (share the cores out while there are enough), core or none")
	flags.BoolVar(&f.config.Survive, "survive", false, "a dead rank does not end the others")
	flags.DurationVar(&f.config.Timeout, "timeout", 0, "end the job after this long, saying what each rank was waiting for")
	flags.BoolVar(&f.config.Label, "label", false, "prefix each output line with its rank")
	flags.BoolVar(&f.config.Stats, "stats", false, "end with a table of each rank's operations, bytes and time waiting")
	flags.StringVar(&f.config.Trace, "trace", "", "write a timeline of all ranks to `FILE`, for Perfetto")
	flags.StringVarP(&f.hostFile, "hostfile", "m", "", "run over ssh on the machines that `FILE` lists")
	flags.StringVar(&f.ssh, "ssh", os.Getenv("YONDER_SSH"), "the ssh `COMMAND`, with any options (default $YONDER_SSH, or ssh)")
	flags.StringArrayVarP(&f.env, "env", "x", nil, "give every rank a variable: `NAME`=VALUE, or NAME for its value here")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print where the ranks would run, and start nothing")
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command, args []string) (err error) {
	config := f.config
	switch given := cmd.Flags().Changed; {
	case given("ranks") && config.Ranks < 1:
		return fmt.Errorf("-n is %d, but must be at least 1", config.Ranks)
	case given("trace") && config.Trace == "":
		return errors.New("--trace needs the name of a file")
	case given("hostfile"):
		if config.Hosts, err = launch.ReadHostFile(f.hostFile); err != nil {
			return err
		}
	case !given("ranks"):
		return errors.New("say how many ranks, as in: yonder run -n 4 PROGRAM")
	}
	if f.dryRun {
		return printPlaces(cmd.OutOrStdout(), config)
	}

	for _, pair := range f.env {
		if !strings.Contains(pair, "=") {
			value, ok := os.LookupEnv(pair)
			if !ok {
				return fmt.Errorf("--env %s: there is no such variable here", pair)
			}
			pair += "=" + value
		}
		config.Env = append(config.Env, pair)
	}
	config.Command, config.SSH = args, strings.Fields(f.ssh)
	config.Stdin, config.Stdout, config.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	signals, stop := launch.NotifySignals()
	defer stop()
	config.Signals = signals
	return launch.Run(cmd.Context(), config)
}

func printPlaces(out io.Writer, config launch.Config) error {
	places, err := launch.Places(config.Hosts, config.Ranks)
	if err != nil {
		return err
	}
	for _, group := range launch.ByHost(places) {
		var ranks []int
		for _, place := range group {
			ranks = append(ranks, place.Rank)
		}
		if _, err := fmt.Fprintf(out, "%s: %s\n", group[0].Host, stuck.Ranks(ranks)); err != nil {
			return err
		}
	}
	return nil
}

func newAgentCommand() *cobra.Command {
	return &cobra.Command{
		Use:    launch.AgentCommand,
		Short:  "Run this machine's ranks for a yonder run elsewhere, which starts it over ssh",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A signal to the agent ends it, and with it the ranks. A broken connection must let it clean up first.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			return launch.ServeAgent(cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
}
