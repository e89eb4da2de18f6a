package observe

import (
	"slices"
	"sync"
	"time"
)

// A Via is a transport, as an index among those of a Recorder. The further a transport reaches, the higher it is.
type Via uint8

// The transports that every rank has. Its real ones follow from FirstTransport on.
const (
	Any Via = iota // the operation names no peer
	Self
	FirstTransport
)

// A Recorder counts one rank's operations, and keeps the first events of its timeline. It is safe for concurrent use.
type Recorder struct {
	rank, machine int
	transports    []string
	start         time.Time
	limit         int

	mu      sync.Mutex
	tallies [][kinds]Tally // by Via
	spans   []span
	free    []Span

	waiters      int
	waitingSince time.Duration
	waited       time.Duration
	stopped      time.Duration // zero until Stop

	events    [][]Event // in blocks, so that growing never copies
	kept      int
	dropped   int64
	fullSince time.Duration
}

// A Span names a wait or a call between Begin and End.
type Span int32

type span struct {
	Event
	via  Via
	open bool
}

const eventsPerBlock = 512

// NewRecorder starts a rank's clock. It keeps up to the given number of events, which may be zero.
func NewRecorder(rank, machine int, transports []string, events int) *Recorder {
	transports = append([]string{Any: "any", Self: "self"}, transports...)
	return &Recorder{
		rank: rank, machine: machine, transports: transports, start: time.Now(), limit: events,
		tallies: make([][kinds]Tally, len(transports)),
	}
}

// Tracing reports whether there is a timeline. If not, only an event's shape, kind and bytes matter.
func (r *Recorder) Tracing() bool { return r.limit > 0 }

// Now returns the time for an event, which is never zero. Without a timeline it spares the clock.
func (r *Recorder) Now() time.Duration {
	if !r.Tracing() {
		return 1
	}
	return r.now()
}

func (r *Recorder) now() time.Duration { return time.Since(r.start) + 1 }

// Count adds to a counter.
func (r *Recorder) Count(kind Kind, via Via, operations, bytes int) {
	r.mu.Lock()
	r.tallies[via][kind].add(Tally{Operations: int64(operations), Bytes: int64(bytes)})
	r.mu.Unlock()
}

// Mark counts and records a departure or an arrival.
func (r *Recorder) Mark(e *Event, via Via) {
	if e.End = e.Begin; e.Shape == Arrival {
		e.End = r.Now()
	}
	r.mu.Lock()
	r.tallies[via][e.Kind].add(Tally{Operations: 1, Bytes: e.Bytes})
	r.keep(e)
	r.mu.Unlock()
}

// Begin opens a wait or a call. A call counts as an operation from now on.
func (r *Recorder) Begin(e *Event, via Via) Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.Shape == Call {
		e.Begin = r.Now()
		r.tallies[via][e.Kind].Operations++
	} else {
		e.Begin = r.now()
		if r.waiters++; r.waiters == 1 {
			r.waitingSince = e.Begin
		}
	}
	if len(r.free) == 0 {
		r.free = append(r.free, Span(len(r.spans)))
		r.spans = append(r.spans, span{})
	}
	s := r.free[len(r.free)-1]
	r.free, r.spans[s] = r.free[:len(r.free)-1], span{*e, via, true}
	return s
}

// EndWait closes a wait, whose transport may have become known only now.
func (r *Recorder) EndWait(s Span, via Via) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.end(s, r.now())
	r.tallies[via][e.Kind].Waiting += e.End - e.Begin
	if r.waiters--; r.waiters == 0 {
		r.waited += e.End - r.waitingSince
	}
}

// EndCall closes a call. One that failed has met nobody.
func (r *Recorder) EndCall(s Span, failed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spans[s].Meets = r.spans[s].Meets && !failed
	r.end(s, r.Now())
}

func (r *Recorder) end(s Span, now time.Duration) *Event {
	ended := &r.spans[s]
	ended.open, ended.End = false, now
	r.free = append(r.free, s)
	r.keep(&ended.Event)
	return &ended.Event
}

func (r *Recorder) keep(e *Event) {
	if r.kept == r.limit {
		if r.dropped++; r.dropped == 1 {
			r.fullSince = e.End
		}
		return
	}
	if r.kept%eventsPerBlock == 0 {
		r.events = append(r.events, make([]Event, eventsPerBlock))
	}
	r.events[r.kept/eventsPerBlock][r.kept%eventsPerBlock] = *e
	r.kept++
}

// Stop ends the rank's time, and makes later reports final.
func (r *Recorder) Stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = r.now()
}

// Counters returns a report without the timeline. Waits that are open count up to now.
func (r *Recorder) Counters() Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counters()
}

func (r *Recorder) counters() Report {
	now := r.now()
	report := Report{
		Rank: r.rank, Machine: r.machine, Start: time.Duration(r.start.UnixNano()), Elapsed: now, Waiting: r.waited,
	}
	if r.waiters > 0 {
		report.Waiting += now - r.waitingSince
	} else if r.stopped != 0 {
		report.Elapsed = r.stopped
	}
	report.Final = r.stopped != 0
	tallies := slices.Clone(r.tallies)
	for _, s := range r.spans {
		if s.open && s.Shape == Wait {
			tallies[s.via][s.Kind].Waiting += now - s.Begin
		}
	}
	for kind := range kinds {
		for via, name := range r.transports {
			if t := tallies[via][kind]; t != (Tally{}) {
				report.Counters = append(report.Counters, Counter{kind, name, t})
			}
		}
	}
	return report
}

// Report returns the counters, and the timeline but for its first skip events.
func (r *Recorder) Report(skip int) Report {
	r.mu.Lock()
	report, blocks, kept := r.counters(), r.events, r.kept
	if r.Tracing() {
		report.Dropped, report.FullSince = r.dropped, r.fullSince
		for _, s := range r.spans {
			if s.open {
				s.End, s.Meets = report.Elapsed, false
				report.Unfinished = append(report.Unfinished, s.Event)
			}
		}
	}
	r.mu.Unlock()
	// Events never change once kept, so the program need not wait for this copy.
	report.Events = slices.Grow(report.Events, kept-skip)
	for i := skip; i < kept; i++ {
		report.Events = append(report.Events, blocks[i/eventsPerBlock][i%eventsPerBlock])
	}
	return report
}
