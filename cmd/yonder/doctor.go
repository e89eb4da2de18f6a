package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/bootstrap"
	"github.com/yonder-hpc/yonder/internal/launch/cli"
	"github.com/yonder-hpc/yonder/internal/launch/doctor"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [flags]",
		Short: "Start a short job, and report how its machines reach each other and what would hurt",
		Long: "Start a short job, and report how its machines reach each other and what would hurt.\n\n" +
			"Give it the hosts and flags that you would give yonder run, or start it under another launcher.",
		Example: "  yonder doctor --hostfile hosts\n  srun --mpi=pmi2 yonder doctor",
	}
	job := cli.Attach(cmd, flagNames, func(job *cli.Job) error {
		part := &job.Parts[0]
		if len(part.Command) > 0 {
			return fmt.Errorf("doctor runs no program, so leave out %s", part.Command[0])
		}
		if !job.Sized() && !job.DryRun() && bootstrap.Launcher() != "" {
			yonder.Main(func(ctx context.Context, world *yonder.Group) error {
				return doctor.Examine(ctx, world, version(), job.Stdout)
			}, yonder.WithTransport(job.Transport))
			return nil
		}
		if !job.Sized() {
			part.Ranks = 2
		}
		part.Command, job.Self, job.Stdin = []string{"yonder", cmd.Name()}, true, nil
		return job.Run()
	})
	cmd.Flags().BoolVar(&job.Survive, "survive", false, "a dead rank does not end the others")
	return cmd
}
