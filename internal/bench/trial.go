package bench

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/yonder-hpc/yonder"
)

// A trial is one rank's side of a row. Only run is timed, and it holds its own loop, so that no operation pays for an
// indirect call. Each batch has a new seed, so data left from the last one cannot pass a check. Only run is required.
type trial struct {
	operations int           // in one iteration, if more than 1
	computing  time.Duration // in one iteration, which does not count
	prepare    func(seed uint64)
	run        func(seed uint64, n int) error
	check      func(seed uint64, n int) error
	close      func() error
}

// A Sample is one measurement of a row.
type Sample struct {
	Value       float64 // in the unit of the row's Metric
	Operations  int     // how many were timed
	Allocations float64 // per operation, on the rank that makes most
}

// settling is the time that retired ranks get to reach their sleep, and leave the cores.
const settling = 200 * time.Millisecond

// measure runs a row on this rank for about the budget, or once and untimed if that is 0.
func measure(ctx context.Context, g *yonder.Group, row Row, budget time.Duration) (Sample, error) {
	if row.Shape.Active != 0 {
		active, err := retireAllBut(ctx, g, row.Shape.Active)
		if active == nil {
			return Sample{}, err
		}
		defer active.Free()
		g = active
		time.Sleep(settling)
	}
	t, err := row.setup(ctx, g, row)
	if err != nil {
		return Sample{}, err
	}
	var sample Sample
	if budget == 0 {
		err = t.checked(0, 1, func() error { return t.run(0, 1) })
	} else {
		sample, err = t.pace(ctx, g, budget)
	}
	if err == nil && t.close != nil {
		err = t.close()
	}
	return sample, err
}

// retireAllBut has every rank talk to every other, then returns the group of the first few, and nil to the rest.
func retireAllBut(ctx context.Context, g *yonder.Group, active int) (*yonder.Group, error) {
	if _, err := measure(ctx, g, Row{Bytes: wordSize, setup: alltoall}, 0); err != nil {
		return nil, err
	}
	color := 0
	if g.Rank() >= active {
		color = -1
	}
	return g.Split(ctx, color, g.Rank())
}

func (t trial) checked(seed uint64, n int, run func() error) error {
	if t.prepare != nil {
		t.prepare(seed)
	}
	if err := run(); err != nil || t.check == nil {
		return err
	}
	return t.check(seed, n)
}

func (t trial) pace(ctx context.Context, g *yonder.Group, budget time.Duration) (Sample, error) {
	var seed uint64
	elapsed := make([]time.Duration, 1)
	timed := func(n int) error {
		if err := g.Barrier(ctx); err != nil {
			return err
		}
		start := time.Now()
		if err := t.run(seed, n); err != nil {
			return err
		}
		// Every rank goes by rank 0's clock, so all choose the same n. The target of one-sided rows waits here.
		elapsed[0] = time.Since(start)
		return yonder.Broadcast(ctx, g, 0, elapsed)
	}
	batch := func(n int) (time.Duration, error) {
		seed++
		err := t.checked(seed, n, func() error { return timed(n) })
		return elapsed[0], err
	}
	n, err := calibrate(budget, batch)
	if err != nil {
		return Sample{}, err
	}
	each, err := medianBatch(n, batch)
	if err != nil {
		return Sample{}, err
	}

	// Counting allocations stops the world, so it has a batch of its own.
	var before, after runtime.MemStats
	seed++
	err = t.checked(seed, n, func() error {
		if err := g.Barrier(ctx); err != nil {
			return err
		}
		runtime.ReadMemStats(&before)
		defer runtime.ReadMemStats(&after)
		return timed(n)
	})
	operations := max(t.operations, 1)
	return Sample{
		Value:       (each - float64(t.computing)) / float64(operations),
		Operations:  batches * n * operations,
		Allocations: float64(after.Mallocs-before.Mallocs) / float64(n*operations),
	}, err
}

const batches = 7

// calibrate warms up, and returns the iterations that let all the batches fit the budget. It takes two long batches
// in a row to settle, since one may be a hiccup of the machine.
func calibrate(budget time.Duration, batch func(n int) (time.Duration, error)) (int, error) {
	goal := budget / (batches + 3)
	n := 1
	_, err := batch(n)
	for long := 0; long < 2 && err == nil; {
		var elapsed time.Duration
		if elapsed, err = batch(n); elapsed >= goal/2 {
			long++
		} else {
			long = 0
			n *= int(min(goal/max(elapsed, 1), 16))
		}
	}
	return n, err
}

// medianBatch returns the nanoseconds of one iteration in the median batch.
func medianBatch(n int, batch func(n int) (time.Duration, error)) (float64, error) {
	var times [batches]time.Duration
	for i := range times {
		var err error
		if times[i], err = batch(n); err != nil {
			return 0, err
		}
	}
	slices.Sort(times[:])
	return float64(times[batches/2]) / float64(n), nil
}

func pattern(seed uint64, i int) uint64 { return (seed<<32 | uint64(i)) * 0x9e3779b97f4a7c15 }

// term is a whole number so small that sums of them are exact, in any order.
func term(seed uint64, i int) float64 { return float64(pattern(seed, i)>>54) + 1 }

func fill(data []uint64, seed uint64) {
	for i := range data {
		data[i] = pattern(seed, i)
	}
}

func expectFilled(data []uint64, seed uint64) error {
	for i, got := range data {
		if want := pattern(seed, i); got != want {
			return wrongData(i, got, want)
		}
	}
	return nil
}

// expect checks each element of data against want.
func expect[T uint64 | float64](data []T, want func(i int) T) error {
	for i, got := range data {
		if got != want(i) {
			return wrongData(i, got, want(i))
		}
	}
	return nil
}

func wrongData[T uint64 | float64](i int, got, want T) error {
	return fmt.Errorf("wrong data: element %d is %v, not %v", i, got, want)
}
