//go:build linux

package capi

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
)

// An armciRacer is testdata/armci/race.c, linked to one library and run with some settings.
type armciRacer struct {
	name    string
	env     []string
	command []string
	times   map[string][]float64 // nanoseconds, by call and round
}

func (r *armciRacer) race(b *testing.B) {
	for line := range strings.Lines(succeed(b, r.env, r.command...)) {
		var call string
		var nanoseconds float64
		if _, err := fmt.Sscanf(line, "time %s %f", &call, &nanoseconds); err == nil {
			r.times[call] = append(r.times[call], nanoseconds)
		}
	}
}

func (r *armciRacer) median(call string) float64 {
	sorted := slices.Sorted(slices.Values(r.times[call]))
	return sorted[len(sorted)/2]
}

// BenchmarkARMCIRace runs libarmci and Debian's ARMCI-MPI in alternation. A ratio divides the best of ARMCI-MPI's
// medians by the worse of libarmci's.
func BenchmarkARMCIRace(b *testing.B) {
	var ours, theirs []*armciRacer
	for _, mpi := range mpis {
		archive, in := library(b, "libarmci-"+mpi+".a"), installed(b, mpi)
		racer := func(name, program string, env ...string) *armciRacer {
			return &armciRacer{name + "/" + mpi, env, in.launcher(b, 2, "--bind-to", "core", program), map[string][]float64{}}
		}
		ours = append(ours, racer("yonder", in.compile(b, "armci", "-O2", armciProgram("race")), "YONDER_TRANSPORT=shm"))
		peer := filepath.Join(b.TempDir(), "peer")
		succeed(b, nil, "mpicc."+mpi, "-O2", "-o", peer, armciProgram("race"), archive, "-lm")
		theirs = append(theirs, racer("allocate", peer, "ARMCI_USE_WIN_ALLOCATE=1"), racer("create", peer, "ARMCI_USE_WIN_ALLOCATE=0"))
	}
	racers := slices.Concat(ours, theirs)
	for b.Loop() {
		for _, r := range racers {
			r.race(b)
		}
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "ns\t")
	for _, r := range racers {
		fmt.Fprint(table, r.name, "\t")
	}
	fmt.Fprintln(table, "ratio\t")
	for _, call := range []string{"put+fence", "get", "fetch-add", "strided-put", "lock+unlock", "acc-8B", "acc-8kB", "acc-patch", "acc-1MiB"} {
		fmt.Fprint(table, call, "\t")
		var medians []float64
		for _, r := range racers {
			medians = append(medians, r.median(call))
			fmt.Fprintf(table, "%.1f\t", r.median(call))
		}
		fmt.Fprintf(table, "%.2f\t\n", slices.Min(medians[len(ours):])/slices.Max(medians[:len(ours)]))
	}
	if err := table.Flush(); err != nil {
		b.Fatal(err)
	}
}
