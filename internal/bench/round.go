package bench

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"time"
)

// A Contestant is a library, and the way to launch its ranks.
type Contestant struct {
	Name string
	// Command returns the launcher's command line, to which the driver's socket is added.
	Command func(Shape) []string
	Env     []string
	// Enters reports whether it runs a row. If nil, it runs all.
	Enters func(Row) bool
}

// Yonder returns the contestant that runs the yonder command at path.
func Yonder(path, transport string) Contestant {
	here := []string{"SLURM_JOB_NODELIST=", "SLURM_NODELIST="} // or the launcher would use all of a Slurm job's nodes
	return Contestant{Name: "yonder", Env: here, Command: func(shape Shape) []string {
		bind := "auto"
		if shape.Ranks > runtime.NumCPU() {
			bind = "core" // evenly, as the peers are
		}
		return []string{
			path, "run", "-n", strconv.Itoa(shape.Ranks), "--bind", bind, "--transport", transport, path, "bench", "--driver",
		}
	}}
}

func (c Contestant) enters(row Row) bool {
	return (c.Enters == nil || c.Enters(row)) && (row.Metric != Memory || runtime.GOOS == "linux")
}

const (
	// DefaultBudget is long enough for steady figures, and lets a round of all rows take seconds.
	DefaultBudget = 30 * time.Millisecond
	// MaxBudget is the most that cannot be taken for a hang.
	MaxBudget = patience / 12
)

// A Round measures each row once under each contestant.
type Round struct {
	Contestants []Contestant
	Rows        []Row
	Budget      time.Duration // about how long a row is timed
	Network     bool          // the limits are a socket's, not shared memory's

	// Watch, if not nil, is called before each measurement. What it returns, if not nil, can then refuse the sample.
	Watch func(Row, Contestant) func(Sample) error
}

// A Result is what a round found for one row.
type Result struct {
	Row     Row
	Samples map[string]Sample // by contestant
	Limit   Limit
}

// Run returns a result for each row, in order.
func (r Round) Run(ctx context.Context) ([]Result, error) {
	results := make([]Result, len(r.Rows))
	type heat struct {
		shape Shape
		paced bool
	}
	var order []heat
	heats := map[heat][]*Result{}
	for i, row := range r.Rows {
		results[i] = Result{Row: row, Samples: map[string]Sample{}}
		h := heat{row.Shape, row.Metric == Pace}
		if heats[h] == nil {
			order = append(order, h)
		}
		heats[h] = append(heats[h], &results[i])
	}
	for _, h := range order {
		run := r.runLifetimes
		if h.paced {
			run = r.runPaced
		}
		if err := run(ctx, h.shape, heats[h]); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		} else if err != nil {
			return nil, err
		}
	}
	return results, nil
}

func (r Round) entrants(results []*Result) []Contestant {
	return slices.DeleteFunc(slices.Clone(r.Contestants), func(c Contestant) bool {
		return !slices.ContainsFunc(results, func(result *Result) bool { return c.enters(result.Row) })
	})
}

// runPaced starts every contestant first, so that they take turns at each row before the machine's mood changes.
func (r Round) runPaced(ctx context.Context, shape Shape, results []*Result) error {
	entrants := r.entrants(results)
	var jobs []*job
	defer func() {
		for _, j := range jobs {
			j.abandon()
		}
	}()
	for _, c := range entrants {
		j, err := startJob(ctx, c, shape)
		if err != nil {
			return fmt.Errorf("start %d ranks of %s: %w", shape.Ranks, c.Name, err)
		}
		jobs = append(jobs, j)
	}
	for _, result := range results {
		for i, c := range entrants {
			if !c.enters(result.Row) {
				continue
			}
			sample, err := r.measure(jobs[i], c, result.Row, r.Budget)
			if err != nil {
				return err
			}
			result.Samples[c.Name] = sample
		}
		var err error
		if result.Limit, err = measureLimit(result.Row, r.Network, r.Budget/4); err != nil {
			return fmt.Errorf("the machine's limit for %s: %w", result.Row.Name, err)
		}
	}
	for i, j := range jobs {
		if err := j.finish(); err != nil {
			return fmt.Errorf("end %d ranks of %s: %w", shape.Ranks, entrants[i].Name, err)
		}
	}
	return nil
}

func (r Round) measure(j *job, c Contestant, row Row, budget time.Duration) (Sample, error) {
	var accept func(Sample) error
	if r.Watch != nil {
		accept = r.Watch(row, c)
	}
	sample, err := j.measure(row, budget)
	if err == nil && accept != nil {
		err = accept(sample)
	}
	if err != nil {
		return Sample{}, fmt.Errorf("%s under %s: %w", row.Name, c.Name, err)
	}
	return sample, nil
}

// runLifetimes runs one job at a time: two would share the pages of their libraries.
func (r Round) runLifetimes(ctx context.Context, shape Shape, results []*Result) error {
	for _, c := range r.entrants(results) {
		figures, err := r.live(ctx, c, results)
		if err != nil {
			return fmt.Errorf("run %d ranks of %s: %w", shape.Ranks, c.Name, err)
		}
		for _, result := range results {
			if c.enters(result.Row) {
				result.Samples[c.Name] = Sample{Value: figures[result.Row.Metric]}
			}
		}
	}
	return nil
}

// live takes one job from start to exit. The clock stops while its memory is read.
func (r Round) live(ctx context.Context, c Contestant, results []*Result) (map[Metric]float64, error) {
	row := results[0].Row
	start := time.Now()
	j, err := startJob(ctx, c, row.Shape)
	if err != nil {
		return nil, err
	}
	defer j.abandon()
	if _, err := r.measure(j, c, row, 0); err != nil {
		return nil, err
	}
	elapsed := time.Since(start)
	var memory int64
	if slices.ContainsFunc(results, func(result *Result) bool { return result.Row.Metric == Memory && c.enters(result.Row) }) {
		if memory, err = treeMemory(j.launcher.Process.Pid); err != nil {
			return nil, err
		}
	}
	start = time.Now()
	err = j.finish()
	return map[Metric]float64{Lifetime: float64(elapsed + time.Since(start)), Memory: float64(memory)}, err
}
