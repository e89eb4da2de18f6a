package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/base/settings"
	"github.com/yonder-hpc/yonder/internal/bench"
)

type benchFlags struct {
	transport string
	json      bool
	budget    time.Duration
	driver    string
}

func newBenchCommand() *cobra.Command {
	var f benchFlags
	cmd := &cobra.Command{
		Use:   "bench [--transport T] [--json] [ROW...]",
		Short: "Measure the library on this machine",
		Long: "Measure the library on this machine, beside the time of the bare work that each row needs.\n\n" +
			"A ping-pong's time is one way. Each ROW is a name or a prefix; with none, all of these run:\n\n" + bench.Names(),
		Example:               "  yonder bench\n  yonder bench --transport tcp pingpong allreduce/8B",
		DisableFlagsInUseLine: true,
		RunE:                  f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.transport, "transport", "", "auto, shm, tcp or ofi (default $YONDER_TRANSPORT, or auto)")
	flags.BoolVar(&f.json, "json", false, "print JSON instead of a table")
	flags.DurationVar(&f.budget, "time", bench.DefaultBudget, "about how long to time each row")
	flags.StringVar(&f.driver, "driver", "", "be a rank of the benchmark that listens at this socket")
	flags.Lookup("driver").Hidden = true
	return cmd
}

func (f *benchFlags) run(cmd *cobra.Command, args []string) error {
	if f.driver != "" {
		yonder.Main(func(ctx context.Context, world *yonder.Group) error { return bench.Serve(ctx, world, f.driver) })
		return nil
	}
	rows, err := bench.Select(args)
	if err := errors.Join(err, settings.Check(os.Environ()), settings.Transport.Fill(&f.transport)); err != nil {
		return err
	}
	if f.budget <= 0 || f.budget > bench.MaxBudget {
		return fmt.Errorf("--time is %v, but must be above 0 and at most %v", f.budget, bench.MaxBudget)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	transport := f.transport
	ours := bench.Yonder(self, transport)
	progress, begun := bench.NewProgress(cmd.ErrOrStderr()), 0
	results, err := bench.Round{
		Contestants: []bench.Contestant{ours},
		Rows:        rows,
		Budget:      f.budget,
		Network:     transport != "auto" && transport != "shm",
		Watch: func(row bench.Row, _ bench.Contestant) func(bench.Sample) error {
			begun++
			progress.Show(fmt.Sprintf("%d of %d: %s", begun, len(rows), row.Name))
			return nil
		},
	}.Run(ctx)
	progress.Clear()
	if err != nil {
		return err
	}
	if f.json {
		return bench.WriteJSON(cmd.OutOrStdout(), ours.Name, results)
	}
	return bench.WriteTable(cmd.OutOrStdout(), ours.Name, results)
}
