package observe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// eventsVariable bounds a trace.
const eventsVariable = "YONDER_TRACE_EVENTS"

// ReportVariable is how yonder run asks its ranks for reports. It holds the number of events that each may keep.
const ReportVariable = "YONDER_REPORT"

// Share returns each rank's part of a limit on events.
func Share(limit, ranks int) int { return max(limit/ranks, 1) }

// A Collection is what the ranks of a run have reported. A process may be in several jobs, which are numbered.
type Collection struct {
	ranks []map[int]*Report // by job; Events holds those of all reports so far
	room  []int
}

// NewCollection takes up to eventsPerRank events from each rank.
func NewCollection(ranks, eventsPerRank int) *Collection {
	return &Collection{ranks: make([]map[int]*Report, ranks), room: slices.Repeat([]int{eventsPerRank}, ranks)}
}

// Add takes a rank's next encoded report.
func (c *Collection) Add(rank, job int, encoded []byte) error {
	r, err := decode(encoded)
	if err == nil && r.Rank != rank {
		err = fmt.Errorf("the report is that of rank %d", r.Rank)
	}
	if err != nil {
		return err
	}
	if c.ranks[rank] == nil {
		c.ranks[rank] = map[int]*Report{}
	}
	before := cmp.Or(c.ranks[rank][job], &Report{})
	// A rank keeps its own limit, but for each job anew.
	kept := min(len(r.Events), c.room[rank])
	c.room[rank] -= kept
	if r.refused = before.refused + int64(len(r.Events)-kept); before.refused > 0 {
		r.FullSince = before.FullSince
	} else if r.refused > 0 {
		r.FullSince = r.Events[kept].End
	}
	before.Events = append(before.Events, r.Events[:kept]...)
	r.Events = before.Events
	c.ranks[rank][job] = &r
	return nil
}

// reports visits a rank's jobs in order.
func (c *Collection) reports(rank int) func(func(int, *Report) bool) {
	return func(yield func(int, *Report) bool) {
		for _, job := range slices.Sorted(maps.Keys(c.ranks[rank])) {
			if !yield(job, c.ranks[rank][job]) {
				return
			}
		}
	}
}

// silent returns the ranks that have reported nothing.
func (c *Collection) silent() (ranks []int) {
	for rank, jobs := range c.ranks {
		if jobs == nil {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
