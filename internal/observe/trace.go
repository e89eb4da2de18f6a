package observe

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

// WriteTrace writes the merged timeline in the Trace Event Format, over nothing but an earlier trace or an empty file.
// It returns what the user should know to be missing from it.
func (c *Collection) WriteTrace(path string) (notes []string, err error) {
	t := c.timeline()
	notes = t.omissions()
	if silent := c.silent(); silent != nil {
		notes = append(notes, "the trace lacks "+stuck.Ranks(silent)+", which reported nothing")
	}
	if err = checkReplaceable(path); err == nil {
		err = ReplaceFile(path, 0o666, func(w io.Writer) error { return t.write(w, notes) })
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write the trace: %w", err)
	}
	return notes, nil
}

func (t *timeline) omissions() (notes []string) {
	var dropped, crowded int64
	var full []int
	first := unbounded
	for e := range t.all {
		if e.row == noRow {
			crowded++
		} else if e.Shape == gap {
			dropped, first = dropped+e.Bytes, min(first, e.Begin)
			if len(full) == 0 || full[len(full)-1] != e.rank {
				full = append(full, e.rank)
			}
		}
	}
	if dropped > 0 {
		notes = append(notes, fmt.Sprintf("the trace is whole for the first %s, and lacks %s later events of %s (see %s)",
			duration(first), grouped(dropped), stuck.Ranks(full), eventsVariable))
	}
	if crowded > 0 {
		notes = append(notes, fmt.Sprintf("the trace lacks %s waits and collectives that began while %d others of their rank were open",
			grouped(crowded), maxRows))
	}
	return notes
}

// A traceEvent is an event of the Trace Event Format.
type traceEvent struct {
	Phase    string   `json:"ph"`
	Process  int      `json:"pid"`
	Thread   int      `json:"tid,omitzero"`
	Start    *float64 `json:"ts,omitzero"` // in microseconds
	Duration *float64 `json:"dur,omitzero"`
	Name     string   `json:"name"`
	Arrow    string   `json:"bind_id,omitzero"`
	Out      bool     `json:"flow_out,omitzero"`
	In       bool     `json:"flow_in,omitzero"`
	Args     details  `json:"args,omitzero"`
}

type details struct {
	Name       string `json:"name,omitzero"`
	Dropped    int64  `json:"dropped,omitzero"`
	Peer       *int   `json:"peer,omitzero"`
	Tag        *int64 `json:"tag,omitzero"`
	Bytes      int64  `json:"bytes,omitzero"`
	Call       string `json:"call,omitzero"`
	Unfinished bool   `json:"unfinished,omitzero"`
}

// write gives the job one process, and each row of each rank a thread, since viewers draw a track for each thread.
func (t *timeline) write(to io.Writer, notes []string) error {
	w := bufio.NewWriterSize(to, 1<<16)
	missing, _ := json.Marshal(strings.Join(notes, "; ")) // plain data always encodes
	separator := traceStart + string(missing) + `},"traceEvents":[`
	emit := func(e traceEvent) {
		e.Process = 1
		text, _ := json.Marshal(e)
		fmt.Fprintf(w, "%s\n%s", separator, text) // Flush reports a failure
		separator = ","
	}
	emit(traceEvent{Phase: "M", Name: "process_name", Args: details{Name: "yonder"}})
	firstThread := 2 // thread 1 would pass for the main one of process 1
	for rank, entries := range t.ranks {
		rows := 1
		for i := range entries {
			rows = max(rows, entries[i].row+1)
		}
		for row := range rows {
			name := fmt.Sprintf("rank %d", rank)
			if row > 0 {
				name += fmt.Sprintf(" (%d)", row+1)
			}
			emit(traceEvent{Phase: "M", Thread: firstThread + row, Name: "thread_name", Args: details{Name: name}})
		}
		for i := range entries {
			if e := &entries[i]; e.row != noRow {
				emit(e.slice(firstThread + e.row))
			}
		}
		firstThread += rows
	}
	fmt.Fprint(w, "\n]}\n")
	return w.Flush()
}

func (e *entry) slice(thread int) traceEvent {
	s := traceEvent{Phase: "X", Thread: thread, Name: e.name(), Start: new(float64(e.at()) / 1e3), Duration: new(float64(e.End-e.at()) / 1e3)}
	if e.Shape == gap {
		s.Args.Dropped = e.Bytes
		return s
	}
	s.Args = details{Bytes: e.Bytes, Unfinished: e.unfinished}
	if e.arrow != 0 {
		s.Arrow, s.Out, s.In = fmt.Sprintf("%#x", e.arrow), e.Shape == Departure, e.Shape != Departure
	}
	if e.Peer != Nobody {
		s.Args.Peer = &e.Peer
	}
	if e.Tag != Nobody {
		s.Args.Tag = &e.Tag
	}
	if e.Shape == Call {
		s.Args.Call = e.Detail
	}
	return s
}

func (e *entry) name() string {
	switch {
	case e.Shape == gap:
		return "trace full"
	case e.Shape == Arrival && e.Kind == WaitNotify:
		return "notified"
	case e.Shape != Wait:
		return e.Kind.String()
	case e.Kind == WaitNotify:
		return "wait: notification"
	case e.Kind == Other:
		return "wait: " + cmp.Or(e.Detail, "other")
	}
	return "wait: " + e.Kind.String()
}
