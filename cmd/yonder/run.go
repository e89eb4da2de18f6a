package main

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/yonder-hpc/yonder/internal/launch"
	"github.com/yonder-hpc/yonder/internal/launch/cli"
)

var flagNames = cli.Names{Ranks: "ranks", HostFile: "hostfile"}

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run -n RANKS [flags] PROGRAM [ARGS...] [: -n RANKS PROGRAM [ARGS...]]...",
		Short: "Start a program on several ranks",
		Long: "Start a program on several ranks: on this machine, on the hosts given, or on those of the Slurm job.\n\n" +
			"PROGRAM is an executable, or a Go package folder or file, which is built first.\n" +
			"Flags after PROGRAM are its own. Ctrl-\\ (SIGQUIT) prints what each rank waits for.\n" +
			"mpirun's spellings work too, such as -np, -hostfile and -machinefile.",
		Example: "  yonder run -n 4 ./examples/ft -class S\n  yonder run --hostfile hosts --timeout 10m ./solver",
	}
	job := cli.Attach(cmd, flagNames, func(job *cli.Job) error {
		if !job.Sized() {
			return errors.New("say how many ranks, as in: yonder run -n 4 PROGRAM")
		}
		return job.Run()
	})
	cmd.Flags().BoolVar(&job.Survive, "survive", false, "a dead rank does not end the others, who may recover")
	return cmd
}

func newAgentCommand() *cobra.Command {
	return &cobra.Command{
		Use:    launch.AgentCommand,
		Short:  "Run this machine's ranks for a yonder run elsewhere, which starts it by ssh or srun",
		Hidden: true,
		Args:   cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			// A signal to the agent ends it, and with it the ranks. A broken connection must let it clean up first.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			return launch.ServeAgent(cmd.InOrStdin(), cmd.OutOrStdout(), args...)
		},
	}
}
