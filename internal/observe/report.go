// Package observe shows where a job's time goes. A Recorder counts what one rank does, and may keep a timeline of it.
// A Collection takes the reports of many ranks, and writes them out as a table or as a trace.
package observe

import (
	"time"

	"github.com/yonder-hpc/yonder/internal/engine/schedule"
)

// A Kind is a sort of operation.
type Kind uint8

// The kinds. Those from Collective lie between Other and Split.
const (
	Send Kind = iota
	Receive
	Put
	Get
	Accumulate
	Atomic
	Flush
	Notify
	WaitNotify
	Other // a wait for a condition, which is how some faces and Close wait
	Split = Other + Kind(schedule.Exchange) + 1
	Alloc = Split + 1
	Sync  = Alloc + 1
)

// The faces' own kinds.
const (
	Push   = Sync + 1 + iota // a mailbox's batch that leaves
	Handle                   // and one that arrives
	Drain                    // one wave
	Calling
	Serve
	Reply // that leaves or arrives
	LCISend
	LCIReceive
	LCIActive
	LCIPut
	LCIGet
	LCISignal
	LCIArrival // of an active message or a signal
	LCIWait
	PhotonPut
	PhotonGet
	PhotonID    // a remote one that leaves
	PhotonProbe // one that arrives, or a wait for any

	kinds
)

var kindNames = [kinds]string{
	Send: "send", Receive: "receive", Put: "put", Get: "get", Accumulate: "accumulate", Atomic: "atomic", Flush: "flush",
	Notify: "notify", WaitNotify: "wait-notify", Other: "other", Split: "split", Alloc: "alloc", Sync: "sync",
	Push: "push", Handle: "handle", Drain: "drain", Calling: "call", Serve: "serve", Reply: "reply",
	LCISend: "lci-send", LCIReceive: "lci-recv", LCIActive: "lci-am", LCIPut: "lci-put", LCIGet: "lci-get",
	LCISignal: "lci-signal", LCIArrival: "lci-arrival", LCIWait: "lci-wait",
	PhotonPut: "photon-put", PhotonGet: "photon-get", PhotonID: "photon-id", PhotonProbe: "photon-probe",
}

// Collective returns the kind of a user's collective call.
func Collective(k schedule.Kind) Kind { return Other + Kind(k) }

func (k Kind) collective() bool { return k > Other && k <= Sync }

func (k Kind) String() string {
	if name := kindNames[k]; name != "" {
		return name
	}
	return schedule.Kind(k - Other).String()
}

// A Counter sums the operations of one kind over one transport.
type Counter struct {
	Kind      Kind
	Transport string
	Tally
}

// A Tally is how much was done, and how long goroutines waited for it.
type Tally struct {
	Operations, Bytes int64
	Waiting           time.Duration
}

func (t *Tally) add(more Tally) {
	t.Operations += more.Operations
	t.Bytes += more.Bytes
	t.Waiting += more.Waiting
}

// A Shape is how an event appears on a timeline.
type Shape uint8

// The shapes.
const (
	Wait      Shape = iota // a goroutine waited from Begin to End
	Call                   // a collective was open from Begin to End
	Departure              // a message or a notification was started at Begin
	Arrival                // one was asked for at Begin, and taken at End

	shapes
)

// Nobody is the Peer or Tag of an event that has none, or takes any.
const Nobody = -1

// An Event is an entry in a rank's timeline. Its times count from the start of the rank's Recorder.
type Event struct {
	Shape      Shape
	Kind       Kind
	Begin, End time.Duration
	Peer       int // a world rank
	Tag, Bytes int64
	// Channel is equal, on all ranks, for the departures and arrivals that pair up in order, and for the parts of one
	// collective call.
	Channel uint64
	// Meets says that no member ends this call before all have begun it.
	Meets  bool
	Detail string
}

// A Report is what a rank has recorded so far.
type Report struct {
	Rank    int
	Machine int           // equal for ranks that share a clock
	Start   time.Duration // by that clock, since 1970
	Elapsed time.Duration
	// Waiting is the part of Elapsed in which at least one goroutine waited.
	Waiting  time.Duration
	Counters []Counter
	Final    bool // the rank has closed the job

	Events     []Event // since the report before
	Unfinished []Event // waits and calls still open, with Elapsed as their end
	Dropped    int64
	FullSince  time.Duration // when the first was dropped
	refused    int64         // dropped by a Collection
}
