package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestSelect(t *testing.T) {
	for patterns, want := range map[string]string{
		"get barrier get":  "get barrier",
		"barrier get":      "get barrier",
		"put-":             "put-notify put-rate",
		"pending/10":       "pending/10",
		"pending/1":        "pending/10 pending/100000",
		"allreduce/1001x8": "allreduce/1001x8B",
	} {
		rows, err := Select(strings.Fields(patterns))
		var names []string
		for _, row := range rows {
			names = append(names, row.Name)
		}
		if got := strings.Join(names, " "); got != want || err != nil {
			t.Errorf("%s: got %q and error %v, want %q", patterns, got, err, want)
		}
	}
	_, err := Select([]string{"get", "pong"})
	if err == nil || !strings.Contains(err.Error(), `"pong"`) || !strings.Contains(err.Error(), "pingpong/70kB") {
		t.Errorf("an unknown row got error %v", err)
	}
}

// small returns the rows, shrunk to what the race detector runs quickly.
func small() []Row {
	rows := slices.DeleteFunc(Rows(), func(r Row) bool { return r.Bytes > 70_000 || r.Backlog > 100 || r.Twin == "cold" })
	for i := range rows {
		rows[i].Shape.Ranks = min(rows[i].Shape.Ranks, 3)
	}
	return rows
}

func TestRowsPassTheirChecks(t *testing.T) {
	for _, row := range small() {
		t.Run(row.Name, func(t *testing.T) {
			yondertest.Run(t, row.Shape.Ranks, func(ctx context.Context, world *yonder.Group) error {
				sample, err := measure(ctx, world, row, time.Millisecond)
				if err == nil && world.Rank() == 0 && (sample.Value <= 0 || sample.Operations < batches) {
					return fmt.Errorf("measured %+v", sample)
				}
				return err
			})
		})
	}
}

// With a different seed at each stage on each rank, what arrives is never what is expected.
func TestRowsNoticeWrongData(t *testing.T) {
	for _, row := range small() {
		if row.Bytes == 0 || strings.Contains(row.Name, "allreduce") && row.Bytes == wordSize || row.Shape.Active != 0 || row.Backlog != 0 {
			continue // it has no data that depends on the seed, or is the ping-pong again
		}
		t.Run(row.Name, func(t *testing.T) {
			abandoned, abandon := context.WithCancelCause(t.Context())
			defer abandon(nil)
			yondertest.Run(t, row.Shape.Ranks, func(ctx context.Context, world *yonder.Group) error {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				context.AfterFunc(abandoned, cancel)
				if err := runConfused(ctx, world, row); err != nil {
					abandon(err)
				}
				return nil
			})
			if err := context.Cause(abandoned); !strings.Contains(fmt.Sprint(err), "wrong data") {
				t.Errorf("got error %v", err)
			}
		})
	}
}

func runConfused(ctx context.Context, g *yonder.Group, row Row) error {
	t, err := row.setup(ctx, g, row)
	if err != nil {
		return err
	}
	seed := uint64(10 * g.Rank())
	if t.prepare != nil {
		t.prepare(seed + 1)
	}
	if err := g.Barrier(ctx); err != nil {
		return err
	}
	if err := t.run(seed+2, 1); err != nil {
		return err
	}
	if err := g.Barrier(ctx); err != nil || t.check == nil {
		return err
	}
	return t.check(seed+3, 1)
}

var sink []byte

func TestPaceCountsAllocations(t *testing.T) {
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		sample, err := trial{operations: 1000, run: func(_ uint64, n int) error {
			for range 2000 * n {
				sink = make([]byte, 32)
			}
			return nil
		}}.pace(ctx, world, time.Millisecond)
		if sample.Allocations < 2 || sample.Allocations > 2.1 {
			t.Errorf("counted %v allocations an operation, want 2", sample.Allocations)
		}
		return err
	})
}

func TestTimingIgnoresAHiccup(t *testing.T) {
	const each, budget = 100 * time.Nanosecond, 30 * time.Millisecond
	for hiccup := range 20 {
		calls := 0
		batch := func(n int) (time.Duration, error) {
			if calls++; calls == hiccup {
				return time.Second, nil
			}
			return time.Duration(n) * each, nil
		}
		n, calibrateErr := calibrate(budget, batch)
		got, err := medianBatch(n, batch)
		timed := batches * time.Duration(n) * each
		if errors.Join(calibrateErr, err) != nil || got != float64(each) || timed < budget/4 || timed > budget {
			t.Errorf("hiccup at batch %d: %v ns each, timed for %v", hiccup, got, timed)
		}
	}
}

func TestFormat(t *testing.T) {
	for value, want := range map[float64]string{1.234: "1.23 ns", 99.96: "100 ns", 999.6: "1.00 µs", 25e6: "25.0 ms", 4e9: "4.00 s"} {
		if got := Pace.Format(value); got != want {
			t.Errorf("%v is %q, want %q", value, got, want)
		}
	}
}
