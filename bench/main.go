// Race runs the rows of `yonder bench` under yonder and the MPI libraries in turn, and compares their medians.
// `make race` installs the peers and runs it.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/yonder-hpc/yonder/internal/bench"
)

type options struct {
	yonder, cache, report string
	transports, peers     []string
	rounds                int
	budget                time.Duration
	rows                  []bench.Row
	apart                 []string // see secondHost
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "race:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	o, err := parseOptions(os.Args[1:])
	if err != nil {
		return err
	}
	if err := isolate(); err != nil {
		return err
	}
	for _, transport := range o.transports {
		if transport != shm && o.apart == nil {
			if o.apart, err = secondHost(ctx); err != nil {
				return err
			}
		}
		s, err := race(ctx, o, transport)
		if err != nil {
			return err
		}
		if len(s.lines) == 0 {
			fmt.Printf("None of these rows is raced over %s.\n", transport)
			continue
		}
		if err := s.writeText(os.Stdout); err != nil {
			return err
		}
		if o.report != "" {
			if err := s.writeReport(o.report); err != nil {
				return err
			}
		}
	}
	return nil
}

func parseOptions(args []string) (options, error) {
	var o options
	flags := flag.NewFlagSet("race", flag.ExitOnError)
	flags.StringVar(&o.yonder, "yonder", "yonder", "the yonder command")
	flags.StringVar(&o.cache, "cache", "", "the folder that holds the peers")
	flags.StringVar(&o.report, "report", "", "a folder for Markdown tables and plots")
	flags.IntVar(&o.rounds, "rounds", 7, "how many times each contestant runs each row")
	flags.DurationVar(&o.budget, "time", bench.DefaultBudget, "about how long each of those lasts")
	transports := flags.String("transport", "shm tcp tls", "any of shm, tcp and tls")
	peers := flags.String("peers", "", "names or prefixes of the peers to race (default all)")
	err := flags.Parse(args)
	if err != nil {
		return o, err
	}
	split := func(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }
	o.transports, o.peers = split(*transports), split(*peers)
	if len(o.transports) == 0 || slices.ContainsFunc(o.transports, func(t string) bool { return t != shm && t != tcp && t != tls }) {
		return o, fmt.Errorf("the transport must be any of shm, tcp and tls, not %q", *transports)
	}
	if o.rounds < 1 || o.budget <= 0 || o.budget > bench.MaxBudget {
		return o, fmt.Errorf("there must be at least one round, and a row's time must be above 0 and at most %v", bench.MaxBudget)
	}
	o.rows, err = bench.Select(flags.Args())
	return o, err
}

// field returns the contestants, ours first.
func field(o options, transport string) ([]bench.Contestant, error) {
	ours := func(name, encrypt string) bench.Contestant {
		c := wrapped(bench.Yonder(o.yonder, tcp), o.apart, 3)
		c.Name, c.Env = name, []string{"YONDER_ENCRYPT=" + encrypt}
		return c
	}
	if transport == tls {
		return []bench.Contestant{ours("yonder", "on"), ours("yonder-clear", "off")}, nil
	}
	others, err := choosePeers(peers(o.cache, transport), o.peers)
	if transport == shm {
		return slices.Insert(others, 0, bench.Yonder(o.yonder, shm)), err
	}
	for i, c := range others {
		others[i] = wrapped(c, o.apart, 2)
	}
	return slices.Insert(others, 0, ours("yonder", "off")), err
}

func race(ctx context.Context, o options, transport string) (standings, error) {
	contestants, err := field(o, transport)
	if err != nil {
		return standings{}, err
	}
	rows := o.rows
	if transport != shm {
		// Matching and files do not depend on the transport, and a crowd on two cores measures little but the kernel's scheduler.
		rows = slices.DeleteFunc(slices.Clone(rows), func(r bench.Row) bool {
			return r.Shape.Ranks > 2 || r.Backlog > 0 || strings.HasPrefix(r.Name, "file/")
		})
	}
	progress := bench.NewProgress(os.Stderr)
	defer progress.Clear()
	rounds := make([][]bench.Result, o.rounds)
	for i := range rounds {
		first := i % len(contestants) // no contestant always follows the same pause
		rounds[i], err = bench.Round{
			Contestants: slices.Concat(contestants[first:], contestants[:first]),
			Rows:        rows,
			Budget:      o.budget,
			Network:     transport != shm,
			Watch: func(row bench.Row, c bench.Contestant) func(bench.Sample) error {
				progress.Show(fmt.Sprintf("%s, round %d of %d: %s under %s", transport, i+1, o.rounds, row.Name, c.Name))
				return auditTransport(transport, row)
			},
		}.Run(ctx)
		if err != nil {
			return standings{}, err
		}
	}
	return tally(transport, contestants, rounds), nil
}
