package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder/internal/bench"
)

// three returns the standings of three rounds, in which the peer "fast" sits out the get.
func three(t *testing.T) standings {
	t.Helper()
	rows, err := bench.Select([]string{"pingpong/8B", "pingpong/1MiB", "get"})
	if err != nil {
		t.Fatal(err)
	}
	var rounds [][]bench.Result
	for _, mood := range []float64{9, 1, 0.5} {
		sample := func(ns float64) bench.Sample { return bench.Sample{Value: ns * mood} }
		line := bench.Limit{Work: "cache line", Nanoseconds: 50 * mood}
		rounds = append(rounds, []bench.Result{
			{Row: rows[0], Limit: line, Samples: map[string]bench.Sample{"ours": sample(100), "slow": sample(300), "fast": sample(109.9)}},
			{Row: rows[1], Limit: line, Samples: map[string]bench.Sample{"ours": sample(5e4), "slow": sample(9e4), "fast": sample(5e4)}},
			{Row: rows[2], Samples: map[string]bench.Sample{"ours": sample(10), "slow": sample(30)}},
		})
	}
	return tally(shm, []bench.Contestant{{Name: "ours"}, {Name: "slow"}, {Name: "fast"}}, rounds)
}

func TestReportComparesWithTheFastestPeersMedian(t *testing.T) {
	dir := t.TempDir()
	if err := three(t).writeReport(dir); err != nil {
		t.Fatal(err)
	}
	table, err := os.ReadFile(filepath.Join(dir, "shm.md"))
	want := `
| pingpong/8B | 100 ns | 300 ns | 110 ns | 50.0 ns cache line | 0.00 | 1.09 |
| pingpong/1MiB | 50.0 µs | 90.0 µs | 50.0 µs | 50.0 ns cache line | 0.00 | 1.00 |
| get | 10.0 ns | 30.0 ns |  |  | 0.00 | 3.00 |
`
	if err != nil || !strings.HasSuffix(string(table), want) {
		t.Errorf("error %v, table:\n%s", err, table)
	}
	for _, name := range []string{"shm-latency.png", "shm-bandwidth.png"} {
		if picture, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !strings.HasPrefix(string(picture), "\x89PNG") {
			t.Errorf("%s is no PNG: %v", name, err)
		}
	}
}

func TestGrowthsNameRows(t *testing.T) {
	var names []string
	for _, g := range growths {
		names = append(names, g.small, g.large)
	}
	for _, name := range names {
		if !slices.ContainsFunc(bench.Rows(), func(r bench.Row) bool { return r.Name == name }) {
			t.Errorf("there is no row %s", name)
		}
	}
}

func TestTheWrongTransportIsRefused(t *testing.T) {
	const moved = 8 << 20
	for transport, honest := range map[string]int{shm: 0, tcp: moved} {
		if err := checkTraffic(transport, moved, honest); err != nil {
			t.Error(err)
		}
		if checkTraffic(transport, moved, moved-honest) == nil {
			t.Errorf("%s passed with %d bytes on the network", transport, moved-honest)
		}
	}
}

func TestPairedRatioSurvivesAChangeOfPace(t *testing.T) {
	var rounds [][]bench.Result
	for _, times := range [][2]float64{{100, 120}, {300, 120}, {300, 360}} { // it changes between the turns of round two
		rounds = append(rounds, []bench.Result{{Samples: map[string]bench.Sample{"ours": {Value: times[0]}, "peer": {Value: times[1]}}}})
	}
	if l := tally(shm, []bench.Contestant{{Name: "ours"}, {Name: "peer"}}, rounds).lines[0]; l.ratio != 1.2 {
		t.Errorf("the ratio is %v", l.ratio)
	}
}
