package observe

import (
	"cmp"
	"slices"
	"time"
)

// An entry is an event on the timeline of the whole run, where times count from the earliest rank's start.
type entry struct {
	Event
	rank, job  int
	machine    int
	unfinished bool
	arrow      int // shared by a departure and its arrival; zero for none
	row        int // of its rank's tracks, or noRow
}

// at is where the entry begins on its track.
func (e *entry) at() time.Duration {
	if e.Shape == Arrival {
		return e.End
	}
	return e.Begin
}

func (e *entry) shift(by time.Duration) { e.Begin, e.End = e.Begin+by, e.End+by }

// A timeline has a list of entries for each rank, and the clock of each rank's machine.
type timeline struct {
	ranks    [][]entry
	machines []int
	starts   []time.Duration // of the ranks
}

func (c *Collection) timeline() *timeline {
	n := len(c.ranks)
	t := &timeline{ranks: make([][]entry, n), machines: make([]int, n), starts: make([]time.Duration, n)}
	machines := map[int]int{}
	for rank := range c.ranks {
		for job, r := range c.reports(rank) {
			if t.starts[rank] == 0 {
				if _, known := machines[r.Machine]; !known {
					machines[r.Machine] = len(machines)
				}
				t.starts[rank], t.machines[rank] = r.Start, machines[r.Machine]
			}
			add := func(e Event, unfinished bool) {
				e.Begin, e.End = e.Begin+r.Start, e.End+r.Start
				t.ranks[rank] = append(t.ranks[rank], entry{Event: e, rank: rank, job: job, machine: t.machines[rank], unfinished: unfinished})
			}
			t.ranks[rank] = slices.Grow(t.ranks[rank], len(r.Events))
			for _, e := range r.Events {
				add(e, false)
			}
			for _, e := range r.Unfinished {
				add(e, true)
			}
			if r.Dropped+r.refused > 0 {
				add(Event{Shape: gap, Begin: r.FullSince, End: r.FullSince, Bytes: r.Dropped + r.refused}, false)
			}
		}
	}
	t.align(len(machines))
	t.drawArrows()
	for _, entries := range t.ranks {
		place(entries)
	}
	return t
}

// gap marks where a rank began to drop events, and has their number as its Bytes.
const gap = shapes

func (t *timeline) all(yield func(*entry) bool) {
	for _, entries := range t.ranks {
		for i := range entries {
			if !yield(&entries[i]) {
				return
			}
		}
	}
}

// pairs visits each departure with its arrival. Messages on one channel match in the order that their sends and their
// receives were started in, so they need carry nothing for a trace. Notifications have no sender once they are counted,
// and are taken to be served in the order sent, which is sure only if one rank sends them.
func (t *timeline) pairs(visit func(from, to *entry, sure bool)) {
	type key struct {
		channel       uint64
		job, from, to int
	}
	type queue struct{ departures, arrivals []*entry }
	queues := map[key]*queue{}
	var inOrder []*queue
	for e := range t.all {
		k := key{e.Channel, e.job, e.Peer, e.rank}
		switch {
		case e.Shape == Departure && e.Kind == Notify:
			k.from, k.to = Nobody, e.Peer
		case e.Shape == Departure:
			k.from, k.to = e.rank, e.Peer
		case e.Shape != Arrival:
			continue
		}
		q := queues[k]
		if q == nil {
			q = new(queue)
			queues[k], inOrder = q, append(inOrder, q)
		}
		if e.Shape == Departure {
			q.departures = append(q.departures, e)
		} else {
			q.arrivals = append(q.arrivals, e)
		}
	}
	earlier := func(a, b *entry) int { return cmp.Compare(a.Begin, b.Begin) }
	for _, q := range inOrder {
		slices.SortStableFunc(q.departures, earlier)
		slices.SortStableFunc(q.arrivals, earlier)
		oneSender := !slices.ContainsFunc(q.departures, func(e *entry) bool { return e.rank != q.departures[0].rank })
		for i, from := range q.departures[:min(len(q.departures), len(q.arrivals))] {
			if from.Bytes != q.arrivals[i].Bytes {
				break // one side has dropped an event
			}
			visit(from, q.arrivals[i], oneSender)
		}
	}
}

func (t *timeline) drawArrows() {
	arrows := 0
	t.pairs(func(from, to *entry, sure bool) {
		if to.End <= from.Begin {
			if !sure {
				return
			}
			to.End = from.Begin + 1 // what is left of the error between two clocks
		}
		arrows++
		from.arrow, to.arrow = arrows, arrows
	})
}

const (
	// maxRows bounds the tracks of one rank.
	maxRows = 64
	noRow   = -1
)

// place sorts a rank's entries, and gives each wait and call the first row that is free. Only a wait for a call lies
// within another slice: that of the call. Events without a length go on the first row.
func place(entries []entry) {
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.at(), b.at()) })
	type key struct {
		job     int
		channel uint64
	}
	calls := map[key]*entry{}
	var busyUntil []time.Duration
	for i := range entries {
		e := &entries[i]
		if e.Shape != Wait && e.Shape != Call {
			continue
		}
		if call := calls[key{e.job, e.Channel}]; e.Shape == Wait && e.Kind.collective() && call != nil && e.Begin <= call.End {
			e.row, e.End = call.row, min(e.End, call.End) // a waiter wakes a little after its call has ended
			continue
		}
		e.row = slices.IndexFunc(busyUntil, func(end time.Duration) bool { return end < e.Begin })
		if e.row != noRow {
			busyUntil[e.row] = e.End
		} else if len(busyUntil) < maxRows {
			e.row, busyUntil = len(busyUntil), append(busyUntil, e.End)
		}
		if e.Shape == Call {
			calls[key{e.job, e.Channel}] = e
		}
	}
}
