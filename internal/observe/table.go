package observe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

// detailedRanks is the most ranks that get a table each. More get a line each.
const detailedRanks = 8

// A summary is one rank's counters, over all its jobs.
type summary struct {
	Report
	cut bool // it did not close some job
}

// Table lays out the counters of all ranks. It does not end in a newline.
func (c *Collection) Table() string {
	var ranks []summary
	var cut []int
	for rank, jobs := range c.ranks {
		if jobs == nil {
			continue
		}
		s := summary{Report: Report{Rank: rank}}
		for _, r := range jobs {
			s.Elapsed, s.Waiting, s.cut = s.Elapsed+r.Elapsed, s.Waiting+r.Waiting, s.cut || !r.Final
			s.Counters = append(s.Counters, r.Counters...)
		}
		s.Counters = merged(s.Counters)
		if ranks = append(ranks, s); s.cut {
			cut = append(cut, rank)
		}
	}
	var parts []string
	if len(ranks) > detailedRanks {
		parts = append(parts, byRank(ranks), byKind(ranks))
	} else {
		for _, s := range ranks {
			parts = append(parts, s.Table())
		}
	}
	if cut != nil {
		parts = append(parts, stuck.Ranks(cut)+" did not close the job: the figures stop at the last report")
	}
	if silent := c.silent(); silent != nil {
		parts = append(parts, stuck.Ranks(silent)+" reported nothing")
	}
	return strings.Join(parts, "\n\n")
}

func compareCounters(a, b Counter) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Transport, b.Transport))
}

// merged sorts counters, and sums those of one kind and transport.
func merged(counters []Counter) (sums []Counter) {
	for _, k := range slices.SortedFunc(slices.Values(counters), compareCounters) {
		if last := len(sums) - 1; last >= 0 && compareCounters(sums[last], k) == 0 {
			sums[last].add(k.Tally)
		} else {
			sums = append(sums, k)
		}
	}
	return sums
}

// Table lays out one rank's counters. It does not end in a newline.
func (r *Report) Table() string {
	rows := [][]string{{"  kind", "transport", "operations", "bytes", "waiting"}}
	for _, k := range merged(r.Counters) {
		rows = append(rows, append([]string{"  " + k.Kind.String(), k.Transport}, k.cells()...))
	}
	return fmt.Sprintf("rank %d waited %s of %s (%s)\n%s",
		r.Rank, duration(r.Waiting), duration(r.Elapsed), r.waitingShare(), columns("llrrr", rows))
}

func (r *Report) waitingShare() string {
	return fmt.Sprintf("%.0f%%", 100*r.Waiting.Seconds()/max(r.Elapsed, 1).Seconds())
}

func (t Tally) cells() []string {
	return []string{orDash(t.Operations, grouped), orDash(t.Bytes, size), orDash(t.Waiting, duration)}
}

func byRank(ranks []summary) string {
	used := map[string]bool{}
	for _, s := range ranks {
		for _, k := range s.Counters {
			if k.Bytes > 0 {
				used[k.Transport] = true
			}
		}
	}
	transports := slices.Sorted(maps.Keys(used))
	head := []string{"rank", "time", "waiting", "share", "operations"}
	for _, name := range transports {
		head = append(head, name+" bytes")
	}
	rows := [][]string{append(head, "waits most in")}
	for _, s := range ranks {
		var operations int64
		var longest Counter
		bytes := map[string]int64{}
		for _, k := range s.Counters {
			operations += k.Operations
			if bytes[k.Transport] += k.Bytes; k.Waiting > longest.Waiting {
				longest = k
			}
		}
		row := []string{strconv.Itoa(s.Rank), duration(s.Elapsed), duration(s.Waiting), s.waitingShare(), grouped(operations)}
		for _, name := range transports {
			row = append(row, orDash(bytes[name], size))
		}
		rows = append(rows, append(row, orDash(longest.Waiting, func(d time.Duration) string {
			return fmt.Sprintf("%v (%s, %s)", longest.Kind, longest.Transport, duration(d))
		})))
	}
	return columns(strings.Repeat("r", len(head))+"l", rows)
}

func byKind(ranks []summary) string {
	var all []Counter
	for _, s := range ranks {
		all = append(all, s.Counters...)
	}
	rows := [][]string{{"all ranks", "transport", "operations", "bytes", "waiting", "least", "rank", "most", "rank"}}
	for _, sum := range merged(all) {
		type wait struct {
			time.Duration
			rank int
		}
		var waits []wait
		for _, s := range ranks {
			if i, found := slices.BinarySearchFunc(s.Counters, sum, compareCounters); found {
				waits = append(waits, wait{s.Counters[i].Waiting, s.Rank})
			}
		}
		row := append([]string{sum.Kind.String(), sum.Transport}, sum.cells()...)
		if shorter := func(a, b wait) int { return cmp.Compare(a.Duration, b.Duration) }; sum.Waiting > 0 {
			for _, w := range []wait{slices.MinFunc(waits, shorter), slices.MaxFunc(waits, shorter)} {
				row = append(row, orDash(w.Duration, duration), strconv.Itoa(w.rank))
			}
		}
		rows = append(rows, row)
	}
	return columns("llrrrrrrr", rows)
}

// columns aligns each column to the left or the right, as the letters say. text/tabwriter cannot mix the two.
func columns(sides string, rows [][]string) string {
	widths := make([]int, len(sides))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	lines := make([]string, len(rows))
	for n, row := range rows {
		var line []byte
		for i, cell := range row {
			width := widths[i]
			if sides[i] == 'l' {
				width = -width
			}
			line = fmt.Appendf(line, "%*s  ", width, cell)
		}
		lines[n] = strings.TrimRight(string(line), " ")
	}
	return strings.Join(lines, "\n")
}

func orDash[T ~int64](value T, format func(T) string) string {
	if value == 0 {
		return "-"
	}
	return format(value)
}

// grouped writes 1234567 as 1,234,567.
func grouped(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

func size(bytes int64) string { return scaled(bytes, "B", "kB", "MB", "GB", "TB", "PB") }

func duration(d time.Duration) string { return scaled(int64(d), "ns", "µs", "ms", "s") }

// scaled writes n to three digits, in units that are each a thousand of the one before.
func scaled(n int64, units ...string) string {
	value, unit := float64(n), 0
	for ; value >= 999.5 && unit < len(units)-1; unit++ {
		value /= 1000
	}
	decimals := 0
	if unit > 0 && value < 9.995 {
		decimals = 2
	} else if unit > 0 && value < 99.95 {
		decimals = 1
	}
	return fmt.Sprintf("%.*f %s", decimals, value, units[unit])
}
