package observe

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

// WriteTrace replaces a file with the merged timeline, in the Trace Event Format. It returns what the user should
// know to be missing from it.
func (c *Collection) WriteTrace(path string) (notes []string, err error) {
	t := c.timeline()
	notes = t.omissions()
	if silent := c.silent(); silent != nil {
		notes = append(notes, "the trace lacks "+stuck.Ranks(silent)+", which reported nothing")
	}
	if err := ReplaceFile(path, func(w io.Writer) error { return t.write(w, notes) }); err != nil {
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

// write gives the job one process, and each row of each rank a thread, since viewers draw a track for each thread.
func (t *timeline) write(to io.Writer, notes []string) error {
	w := bufio.NewWriterSize(to, 1<<16)
	line := fmt.Appendf(nil, `{"displayTimeUnit":"ns","otherData":{"missing":%s},"traceEvents":[`+"\n"+
		`{"ph":"M","pid":1,"name":"process_name","args":{"name":"yonder"}}`, appendText(nil, strings.Join(notes, "; ")))
	emit := func() {
		_, _ = w.Write(line) // Flush reports it
		line = line[:0]
	}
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
			line = fmt.Appendf(line, ",\n"+`{"ph":"M","pid":1,"tid":%d,"name":"thread_name","args":{"name":%q}}`, firstThread+row, name)
		}
		for i := range entries {
			if e := &entries[i]; e.row != noRow {
				line = e.appendJSON(line, firstThread+e.row)
				emit()
			}
		}
		firstThread += rows
	}
	line = append(line, "\n]}\n"...)
	emit()
	return w.Flush()
}

func (e *entry) appendJSON(b []byte, thread int) []byte {
	b = fmt.Appendf(b, ",\n"+`{"ph":"X","pid":1,"tid":%d,"ts":`, thread)
	b = append(appendMicroseconds(b, e.at()), `,"dur":`...)
	b = append(appendMicroseconds(b, e.End-e.at()), `,"name":`...)
	b = appendText(b, e.name())
	if e.arrow != 0 && e.Shape == Departure {
		b = fmt.Appendf(b, `,"bind_id":"%#x","flow_out":true`, e.arrow)
	} else if e.arrow != 0 {
		b = fmt.Appendf(b, `,"bind_id":"%#x","flow_in":true`, e.arrow)
	}
	if args := e.appendArgs(nil); args != nil {
		b = append(append(append(b, `,"args":{`...), args[1:]...), '}')
	}
	return append(b, '}')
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

// appendArgs puts a comma before each.
func (e *entry) appendArgs(b []byte) []byte {
	if e.Shape == gap {
		return fmt.Appendf(b, `,"dropped":%d`, e.Bytes)
	}
	if e.Peer != Nobody {
		b = fmt.Appendf(b, `,"peer":%d`, e.Peer)
	}
	if e.Tag != Nobody {
		b = fmt.Appendf(b, `,"tag":%d`, e.Tag)
	}
	if e.Bytes > 0 {
		b = fmt.Appendf(b, `,"bytes":%d`, e.Bytes)
	}
	if e.Shape == Call {
		b = appendText(append(b, `,"call":`...), e.Detail)
	}
	if e.unfinished {
		b = append(b, `,"unfinished":true`...)
	}
	return b
}

func appendMicroseconds(b []byte, d time.Duration) []byte {
	if d == 0 {
		return append(b, '0')
	}
	return strconv.AppendFloat(b, float64(d)/float64(time.Microsecond), 'f', 3, 64)
}

// appendText writes a JSON string. Importing encoding/json for that would add it to every program.
func appendText(b []byte, text string) []byte {
	b = append(b, '"')
	for _, r := range text {
		if r < ' ' || r == '"' || r == '\\' {
			b = fmt.Appendf(b, `\u%04x`, r)
		} else {
			b = append(b, string(r)...)
		}
	}
	return append(b, '"')
}
