package observe_test

import (
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/observe"
)

// A slice is an event of the Trace Event Format.
type slice struct {
	Ph, Name string
	Tid      int
	Ts, Dur  float64
	Flow     string `json:"bind_id"`
	Out      bool   `json:"flow_out"`
	In       bool   `json:"flow_in"`
	Args     struct {
		Name, Call                string
		Peer, Tag, Bytes, Dropped int
		Unfinished                bool
	}
	track string
}

func (s slice) begin() time.Duration { return time.Duration(math.Round(s.Ts * 1000)) }
func (s slice) end() time.Duration   { return s.begin() + time.Duration(math.Round(s.Dur*1000)) }

type trace struct {
	slices []slice
	arrows [][2]slice
}

// readTrace fails if slices overlap, but for a wait within its own collective, or an arrow lacks an end or runs backwards.
func readTrace(t *testing.T, path string) (tr trace) {
	t.Helper()
	var file struct{ TraceEvents []slice }
	data, err := os.ReadFile(path)
	if err := errors.Join(err, json.Unmarshal(data, &file)); err != nil {
		t.Fatal(err)
	}
	tracks, outer, ends := map[int]string{}, map[int]slice{}, 0
	departures := map[string]slice{}
	for _, s := range file.TraceEvents {
		if s.Ph == "M" {
			tracks[s.Tid] = s.Args.Name
			continue
		}
		if s.track = tracks[s.Tid]; s.track == "" || s.Ph != "X" || s.Ts < 0 || s.Dur < 0 {
			t.Fatalf("%+v is no slice on a named track", s)
		}
		switch before := outer[s.Tid]; {
		case s.Dur == 0:
		case s.begin() >= before.end():
			outer[s.Tid] = s
		case s.Name != "wait: "+before.Name || s.end() > before.end():
			t.Fatalf("%+v overlaps %+v", s, before)
		}
		if tr.slices = append(tr.slices, s); s.Out {
			departures[s.Flow] = s
			ends++
		}
	}
	for _, to := range tr.slices {
		if from, ok := departures[to.Flow]; to.In && (!ok || from.Ts >= to.Ts || from.Args.Tag != to.Args.Tag) {
			t.Fatalf("an arrow leads from %+v to %+v", from, to)
		} else if to.In {
			tr.arrows = append(tr.arrows, [2]slice{from, to})
		}
	}
	if len(tr.arrows) != ends {
		t.Fatalf("%d arrows begin, and %d end", ends, len(tr.arrows))
	}
	return tr
}

func (tr trace) named(name string) (found []slice) {
	for _, s := range tr.slices {
		if s.Name == name {
			found = append(found, s)
		}
	}
	return found
}

const epoch = 1e9 * time.Second

func merge(t *testing.T, reports ...observe.Report) (trace, string) {
	t.Helper()
	all, path := observe.NewCollection(len(reports), 1000), filepath.Join(t.TempDir(), "trace.json")
	for rank, r := range reports {
		r.Rank, r.Start = rank, r.Start+epoch
		if err := all.Add(rank, 1, r.Encode()); err != nil {
			t.Fatal(err)
		}
	}
	notes, err := all.WriteTrace(path)
	if err != nil {
		t.Fatal(err)
	}
	return readTrace(t, path), strings.Join(notes, "\n")
}

func sent(to int, at time.Duration, bytes int64) observe.Event {
	return observe.Event{Shape: observe.Departure, Kind: observe.Send, Peer: to, Begin: at, End: at, Bytes: bytes}
}

func received(from int, posted, at time.Duration, bytes int64) observe.Event {
	return observe.Event{Shape: observe.Arrival, Kind: observe.Receive, Peer: from, Begin: posted, End: at, Bytes: bytes}
}

func TestClocksAreAligned(t *testing.T) {
	barrier := func(begin, end time.Duration) observe.Event {
		return observe.Event{Shape: observe.Call, Kind: observe.Sync, Begin: begin, End: end, Meets: true, Channel: 9}
	}
	// All start together. Rank 2 plays ping-pong with rank 0, and rank 1 only meets rank 2 in a barrier.
	for _, skew := range []time.Duration{0, time.Hour, -3 * time.Millisecond} {
		tr, _ := merge(t,
			observe.Report{Machine: 0, Events: []observe.Event{sent(2, 1000, 8), received(2, 1001, 1500, 8)}},
			observe.Report{Machine: 1, Start: -2 * skew, Events: []observe.Event{barrier(2000, 2100)}},
			observe.Report{Machine: 2, Start: skew, Events: []observe.Event{received(0, 5, 1200, 8), sent(0, 1300, 8), barrier(2000, 2100)}},
		)
		var got []time.Duration
		for _, s := range tr.slices {
			got = append(got, s.begin())
		}
		if want := []time.Duration{1000, 1500, 2000, 1200, 1300, 2000}; !reflect.DeepEqual(got, want) || len(tr.arrows) != 2 {
			t.Errorf("with clocks %v apart, the events are at %v with %d arrows, want %v with 2", skew, got, len(tr.arrows), want)
		}
	}
}

func TestArrowsFollowTheOrderOfMatching(t *testing.T) {
	// The long message is sent first and finishes last.
	tr, _ := merge(t,
		observe.Report{Events: []observe.Event{sent(1, 20, 8), sent(1, 10, 1<<20)}},
		observe.Report{Events: []observe.Event{received(0, 2, 30, 8), received(0, 1, 900, 1<<20)}},
	)
	if len(tr.arrows) != 2 || tr.arrows[0][0].begin() != 20 || tr.arrows[1][0].begin() != 10 {
		t.Errorf("got the arrows %+v", tr.arrows)
	}
}

func TestTracksAreBounded(t *testing.T) {
	var r observe.Report
	for i := range time.Duration(70) {
		r.Events = append(r.Events, observe.Event{Kind: observe.Other, Begin: i, End: 100 + i, Detail: "a \"b\"\n\\ \xff µ"})
	}
	tr, notes := merge(t, r)
	if waits := tr.named("wait: a \"b\"\n\\ \ufffd µ"); len(waits) != 64 || !strings.Contains(notes, "lacks 6 waits") {
		t.Errorf("got %d waits, and the notes %q", len(waits), notes)
	}
}

func TestEventsAreBoundedOverAllJobs(t *testing.T) {
	all, path := observe.NewCollection(1, 3), filepath.Join(t.TempDir(), "trace.json")
	for job := range 3 {
		r := observe.Report{Start: epoch, Events: []observe.Event{sent(0, 1, 1), sent(0, 2, 1)}}
		if err := all.Add(0, job, r.Encode()); err != nil {
			t.Fatal(err)
		}
	}
	notes, err := all.WriteTrace(path)
	if n := len(readTrace(t, path).named("send")); n != 3 || !strings.Contains(strings.Join(notes, ""), "lacks 3 later events of rank 0") {
		t.Errorf("got %d events, the notes %q and the error %v", n, notes, err)
	}
}

func FuzzReport(f *testing.F) {
	r := observe.Report{
		Start: epoch, Elapsed: 5, Counters: []observe.Counter{{Kind: observe.Put, Transport: "shm"}},
		Events: []observe.Event{sent(0, 1, 8), received(0, 1, 2, 8), sent(99, 3, 8)}, Unfinished: []observe.Event{{Detail: "x"}},
	}
	whole := r.Encode()
	for n := range whole {
		if observe.NewCollection(1, 9).Add(0, 0, whole[:n]) == nil {
			f.Errorf("the first %d bytes of %d pass for a report", n, len(whole))
		}
	}
	if err := observe.NewCollection(1, 9).Add(0, 0, append([]byte{1}, whole[1:]...)); err == nil || !strings.Contains(err.Error(), "version 1") {
		f.Errorf("another version gave %v", err)
	}
	f.Add(whole)
	f.Fuzz(func(t *testing.T, data []byte) {
		if all := observe.NewCollection(1, 9); all.Add(0, 0, data) == nil {
			path := filepath.Join(t.TempDir(), "trace.json")
			_, err := all.WriteTrace(path)
			if text, _ := os.ReadFile(path); err != nil || !json.Valid(text) || all.Table() == "" {
				t.Errorf("got %s and the error %v", text, err)
			}
		}
	})
}

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path, full := filepath.Join(dir, "trace.json"), errors.New("disk full")
	for _, outcome := range []error{nil, full} {
		err := observe.ReplaceFile(path, 0o600, func(w io.Writer) error {
			_, err := io.WriteString(w, map[error]string{nil: "old", full: "half"}[outcome])
			return errors.Join(err, outcome)
		})
		text, _ := os.ReadFile(path)
		if left, _ := os.ReadDir(dir); !errors.Is(err, outcome) || string(text) != "old" || len(left) != 1 {
			t.Errorf("got %v, the text %q and the files %v", err, text, left)
		}
	}
}
