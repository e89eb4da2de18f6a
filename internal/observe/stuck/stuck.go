// Package stuck explains a job that does not move: what each rank waits for, in few lines however many ranks it has.
package stuck

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Wait is one blocked call.
type Wait struct {
	What  string        // "receive from rank 0, tag 7"
	For   time.Duration // 0 if unknown
	Where string        // "solver.go:88"; empty if unknown
	// Unmatched lists, with one of a rank's waits, the messages that have arrived there and match no receive.
	Unmatched string
}

// listedRanks bounds the lines about unmatched messages.
const listedRanks = 8

const numbering = "(all of these are world ranks)"

const outside = "outside the library (computing, or blocked on something else)"

// A state is what must be equal for ranks to share a line.
type state struct {
	what, where string
	calls       int
}

type line struct {
	state
	ranks   []int
	longest time.Duration
}

// Report gives a line to each kind of wait, with the ranks that are in it and the longest that any has waited. The
// last line has no newline.
func Report(byRank map[int][]Wait) string {
	var lines []*line
	byState := map[state]*line{}
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		for _, own := range countAlike(byRank[rank]) {
			shared := byState[own.state]
			if shared == nil {
				shared = &line{state: own.state}
				byState[own.state] = shared
				lines = append(lines, shared)
			}
			shared.ranks = append(shared.ranks, rank)
			shared.longest = max(shared.longest, own.longest)
		}
	}
	text := make([]string, len(lines))
	for i, l := range lines {
		text[i] = l.String()
	}
	listed := 0
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		for _, w := range byRank[rank] {
			if w.Unmatched != "" && listed < listedRanks {
				listed++
				text = append(text, fmt.Sprintf("rank %d has messages that match no receive: %s", rank, w.Unmatched))
			}
		}
	}
	return strings.Join(append(text, numbering), "\n")
}

func countAlike(waits []Wait) []line {
	if len(waits) == 0 {
		waits = []Wait{{What: outside}}
	}
	sorted := slices.SortedFunc(slices.Values(waits), func(a, b Wait) int {
		return cmp.Or(cmp.Compare(a.What, b.What), cmp.Compare(a.Where, b.Where))
	})
	var lines []line
	for i, w := range sorted {
		if i == 0 || w.What != sorted[i-1].What || w.Where != sorted[i-1].Where {
			lines = append(lines, line{state: state{what: w.What, where: w.Where}})
		}
		last := &lines[len(lines)-1]
		last.calls++
		last.longest = max(last.longest, w.For)
	}
	return lines
}

func (l *line) String() string {
	text := Ranks(l.ranks) + ": " + l.what
	switch {
	case l.longest >= time.Second:
		text += fmt.Sprintf(", for %d s", l.longest.Round(time.Second)/time.Second)
	case l.longest >= time.Millisecond:
		text += fmt.Sprintf(", for %d ms", l.longest.Milliseconds())
	}
	if l.where != "" {
		text += ", at " + l.where
	}
	if l.calls > 1 {
		text += fmt.Sprintf(" (%d calls)", l.calls)
	}
	return text
}

// Ranks names a set of ranks: "rank 2", or "ranks 0-3,7".
func Ranks(ranks []int) string {
	if len(ranks) == 1 {
		return "rank " + Ranges(ranks)
	}
	return "ranks " + Ranges(ranks)
}

// Ranges writes a set of numbers as "0-3,7".
func Ranges(numbers []int) string {
	sorted := slices.Sorted(slices.Values(numbers))
	var runs []string
	for len(sorted) > 0 {
		n := 1
		for n < len(sorted) && sorted[n] == sorted[0]+n {
			n++
		}
		run := strconv.Itoa(sorted[0])
		if n > 1 {
			run += "-" + strconv.Itoa(sorted[n-1])
		}
		runs = append(runs, run)
		sorted = sorted[n:]
	}
	return strings.Join(runs, ",")
}
