package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/yonder-hpc/yonder/internal/bench"
)

// standings are the medians of one transport's rounds.
type standings struct {
	transport string
	rounds    int
	names     []string // ours first
	lines     []line
}

type line struct {
	row     bench.Row
	medians []float64 // by contestant; 0 if it did not enter
	// ratio is the median of each round's own ratio to the fastest peer, or 0. If the machine changes pace during a race, the
	// two medians may fall on either side of that, while turns within one round seldom do.
	ratio       float64
	allocations float64 // ours
	limit       bench.Limit
}

func tally(transport string, contestants []bench.Contestant, rounds [][]bench.Result) standings {
	s := standings{transport: transport, rounds: len(rounds)}
	for _, c := range contestants {
		s.names = append(s.names, c.Name)
	}
	for i, first := range rounds[0] {
		over := func(figure func(bench.Result) float64) float64 {
			figures := make([]float64, len(rounds))
			for r, round := range rounds {
				figures[r] = figure(round[i])
			}
			slices.Sort(figures)
			return (figures[len(figures)/2] + figures[(len(figures)-1)/2]) / 2
		}
		l := line{row: first.Row, limit: first.Limit}
		l.limit.Nanoseconds = over(func(r bench.Result) float64 { return r.Limit.Nanoseconds })
		l.allocations = over(func(r bench.Result) float64 { return r.Samples[s.names[0]].Allocations })
		for _, name := range s.names {
			l.medians = append(l.medians, over(func(r bench.Result) float64 { return r.Samples[name].Value }))
		}
		if best := fastest(l.medians[1:]); best != 0 {
			peer := s.names[1+slices.Index(l.medians[1:], best)]
			l.ratio = over(func(r bench.Result) float64 { return r.Samples[peer].Value / r.Samples[s.names[0]].Value })
		}
		s.lines = append(s.lines, l)
	}
	return s
}

// fastest returns the least median of those that entered, or 0 if none did.
func fastest(medians []float64) float64 {
	entered := slices.DeleteFunc(slices.Clone(medians), func(median float64) bool { return median == 0 })
	if len(entered) == 0 {
		return 0
	}
	return slices.Min(entered)
}

// roundDown never flatters.
func roundDown(ratio float64) string { return fmt.Sprintf("%.2f", math.Floor(ratio*100+1e-9)/100) }

// table returns the cells, headings first.
func (s standings) table() [][]string {
	table := [][]string{slices.Concat([]string{"row"}, s.names, []string{"machine's limit", "allocs/op", "ratio"})}
	for _, l := range s.lines {
		cells := []string{l.row.Name}
		for _, median := range l.medians {
			cell := ""
			if median != 0 {
				cell = l.row.Metric.Format(median)
			}
			cells = append(cells, cell)
		}
		allocations, ratio := "", ""
		if l.row.Metric == bench.Pace {
			allocations = fmt.Sprintf("%.2f", l.allocations)
		}
		if l.ratio != 0 {
			ratio = roundDown(l.ratio)
		}
		table = append(table, slices.Concat(cells, []string{l.limit.String(), allocations, ratio}))
	}
	return table
}

// growths are pairs of our rows, of which the large should be as fast as the small.
var growths = []struct{ small, large string }{
	{"pending/10", "pending/100000"},
	{"unmatched/10", "unmatched/100000"},
	{"pingpong/8B", "64ranks/pingpong"},
}

// growthTable compares our rows with each other. It is nil if no pair of them ran.
func (s standings) growthTable() [][]string {
	ours := map[string]float64{}
	for _, l := range s.lines {
		ours[l.row.Name] = l.medians[0]
	}
	var table [][]string
	for _, g := range growths {
		if ours[g.small] != 0 && ours[g.large] != 0 {
			table = append(table, []string{g.small + " over " + g.large, roundDown(ours[g.small] / ours[g.large])})
		}
	}
	if table == nil {
		return nil
	}
	return slices.Insert(table, 0, []string{"growth of " + s.names[0], "ratio"})
}

func (s standings) writeText(w io.Writer) error {
	text := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(text, "Over %s: medians of %d rounds. The ratio is the fastest peer's time over ours, taken round by round.\n\n", s.transport, s.rounds)
	for _, table := range [][][]string{s.table(), s.growthTable()} {
		for _, cells := range table {
			fmt.Fprintln(text, strings.Join(cells, "\t"))
		}
		if table != nil {
			fmt.Fprintln(text)
		}
	}
	return text.Flush()
}

func (s standings) markdown() string {
	var tables []string
	for _, table := range [][][]string{s.table(), s.growthTable()} {
		if table == nil {
			continue
		}
		alignments := append([]string{"---"}, slices.Repeat([]string{"--:"}, len(table[0])-1)...)
		var text strings.Builder
		for _, cells := range slices.Insert(table, 1, alignments) {
			fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
		}
		tables = append(tables, text.String())
	}
	return strings.Join(tables, "\n")
}

// writeReport writes TRANSPORT.md into dir, and plots of the ping-pong rows if several ran.
func (s standings) writeReport(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	base := filepath.Join(dir, s.transport)
	if err := os.WriteFile(base+".md", []byte(s.markdown()), 0o644); err != nil {
		return err
	}
	return s.writePlots(base)
}
