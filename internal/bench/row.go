// Package bench measures the library through its public API.
//
// A driver ([Round]) starts a job for each contestant and orders its ranks ([Serve]) to measure one row at a time.
// The MPI program in bench/mpi obeys the same orders, so contestants can take turns within milliseconds.
package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/yonder-hpc/yonder"
)

// Rows returns every row, in the order shown. A file that adds rows adds its list here.
func Rows() []Row {
	return slices.Concat(
		messageRows(),
		oneSidedRows(),
		collectiveRows(),
		solverRows(),
		programRows(),
		growthRows(),
		computingRows(),
		irregularRows(),
		gaspiRows(),
		armciRows(),
		lciRows(),
	)
}

// A Row is one figure to measure.
type Row struct {
	Name    string
	Twin    string // the trial of bench/mpi that does the same work, if any
	Shape   Shape
	Bytes   int // moved by one operation
	Backlog int // requests left waiting while it runs, or the microseconds of work in a step
	Stride  int // in words, at the target; 0 if it is contiguous
	Metric  Metric
	Path    Path

	setup func(ctx context.Context, g *yonder.Group, row Row) (trial, error)
}

// A Shape is the job that a row needs.
type Shape struct {
	Ranks  int
	Active int // if not 0, only this many work; the others exchange a word with everyone, then sleep
}

var pair = Shape{Ranks: 2}

// A Metric is what a row's figure means.
type Metric int

const (
	// Pace is the nanoseconds of one operation. A ping-pong counts each way as one.
	Pace Metric = iota
	// Lifetime is the nanoseconds to launch a job, run the trial once and exit.
	Lifetime
	// Memory is the bytes of that job and its launcher, as summed proportional set sizes.
	Memory
)

// Select returns the rows that the patterns name, or all for none. A pattern is a row's name or, failing that, a
// prefix.
func Select(patterns []string) ([]Row, error) {
	all := Rows()
	chosen := make([]bool, len(all))
	for _, pattern := range patterns {
		matches := func(r Row) bool { return r.Name == pattern }
		if !slices.ContainsFunc(all, matches) {
			matches = func(r Row) bool { return strings.HasPrefix(r.Name, pattern) }
		}
		if !slices.ContainsFunc(all, matches) {
			return nil, fmt.Errorf("no row is named %q or begins so; the rows are:\n%s", pattern, Names())
		}
		for i, row := range all {
			chosen[i] = chosen[i] || matches(row)
		}
	}
	var rows []Row
	for i, row := range all {
		if chosen[i] || len(patterns) == 0 {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// Names lists the rows, a family to a line.
func Names() string {
	var list strings.Builder
	previous := ""
	for _, row := range Rows() {
		if family, _, _ := strings.Cut(row.Name, "/"); family != previous {
			list.WriteString("\n ")
			previous = family
		}
		list.WriteString(" " + row.Name)
	}
	return strings.TrimPrefix(list.String(), "\n")
}

// bySize repeats a row for each size, which it adds to the name.
func bySize(row Row, sizes ...int) []Row {
	rows := make([]Row, len(sizes))
	for i, size := range sizes {
		rows[i] = row
		rows[i].Name += "/" + sizeName(size)
		rows[i].Bytes = size
	}
	return rows
}

const (
	kib = 1 << 10
	mib = 1 << 20

	wordSize = 8
	oddSize  = 1001 * wordSize // no vector width divides it
)

func sizeName(bytes int) string {
	switch {
	case bytes%mib == 0:
		return fmt.Sprintf("%dMiB", bytes/mib)
	case bytes%kib == 0:
		return fmt.Sprintf("%dKiB", bytes/kib)
	case bytes%1000 == 0:
		return fmt.Sprintf("%dkB", bytes/1000)
	case bytes > kib:
		return fmt.Sprintf("%dx%dB", bytes/wordSize, wordSize)
	}
	return fmt.Sprintf("%dB", bytes)
}

func (r Row) words() int { return r.Bytes / wordSize }
