package launch

import (
	"fmt"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// agentVersion changes with any type in this file, all of which cross ssh as gobs.
const agentVersion = "2"

// A plan is one machine's share of the job.
type plan struct {
	Host     string
	Size     int
	Dir      string
	Bind     Binding
	Env      []string
	Programs []program
	Ranks    []rankPlan
	Signals  inheritance
	Screens  screens
	Logger   string
	Silence  time.Duration // after which launcher and agent give each other up
}

// screens say which of the launcher's streams are terminals.
type screens struct {
	Sizes  [2]screenSize // by stream
	Shared bool          // both are one terminal
}

type screenSize struct {
	Terminal      bool
	Rows, Columns uint16
}

type rankPlan struct {
	Rank    int
	Program int
	Env     []string
}

// A channel is one socket to a rank: the inherited one, or the one that it passed for its Job-th job.
type channel struct{ Rank, Job int }

const inheritedJob = 0

type orderKind int

const (
	orderSend      orderKind = iota // write Data to each of To
	orderSignal                     // send Signal to every rank
	orderEnd                        // the same, for a signal that asks them to end
	orderInterrupt                  // send SIGINT to rank 0
	orderSuspend                    // stop the ranks, and expect no pulse
	orderResume                     // undo that
	orderInput                      // write Data to rank 0, then report eventInputTaken
	orderEndInput                   // close rank 0's input
	orderLog                        // give Data to gaspi_logger
	orderPulse                      // the launcher lives
)

// An order goes from the coordinator to a supervisor.
type order struct {
	Kind   orderKind
	To     []channel
	Data   []byte
	Signal syscall.Signal
}

type eventKind int

const (
	eventStarted    eventKind = iota // all of Host's ranks run
	eventOpened                      // Channel
	eventMessage                     // Channel, Message
	eventClosed                      // Channel
	eventOutput                      // Channel.Rank, Stream, Data
	eventInputTaken                  // rank 0 has read Count bytes of orderInput; if not all, it will read no more
	eventExited                      // Channel.Rank, Ending
	eventNote                        // Data is for the user
	eventFailed                      // Failure ends the job
	eventDone                        // Host's last event; with a Failure if it was lost
	eventPulse                       // the agent lives
)

// An event goes from a supervisor to the coordinator.
type event struct {
	Kind    eventKind
	Host    string
	Channel channel
	Message pmi.Message
	Stream  stream
	Data    []byte
	Count   int
	Ending  ending
	Failure *Failure
}

func note(format string, args ...any) event {
	return event{Kind: eventNote, Data: fmt.Appendf(nil, format, args...)}
}

// An ending is how a rank's process ended.
type ending struct {
	Code   int
	Signal syscall.Signal
	Lost   bool // with its host
}

func (e ending) failed() bool { return e != ending{} }

// killed tells a death from a rank's own verdict. A shell in between reports a signal as a status.
func (e ending) killed() bool {
	const lastSignal = 64
	return e.Lost || e.Signal != 0 || e.Code > statusSignalBase && e.Code <= statusSignalBase+lastSignal
}

func (e ending) status() int {
	switch {
	case e.Lost:
		return statusFailed
	case e.Signal != 0:
		return statusSignalBase + int(e.Signal)
	}
	return e.Code
}

func (e ending) String() string {
	switch {
	case e.Lost:
		return "was lost with its host"
	case e.Signal != 0:
		return "was killed by " + signalName(e.Signal)
	}
	return fmt.Sprintf("exited with status %d", e.Code)
}

func signalName(s syscall.Signal) string {
	if name := unix.SignalName(s); name != "" {
		return fmt.Sprintf("signal %d (%s)", int(s), name)
	}
	return fmt.Sprintf("signal %d", int(s))
}

// A queue hands items to a consumer that may block, for a producer that must not.
type queue[T any] struct {
	mu      sync.Mutex
	changed sync.Cond
	items   []T
	closed  bool
	drained chan struct{} // closed once the queue is, and all its items are consumed
}

func newQueue[T any](consume func(T)) *queue[T] {
	q := &queue[T]{drained: make(chan struct{})}
	q.changed.L = &q.mu
	go func() {
		defer close(q.drained)
		for items := q.take(); len(items) > 0; items = q.take() {
			for _, item := range items {
				consume(item)
			}
		}
	}()
	return q
}

func (q *queue[T]) take() (items []T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.items) == 0 && !q.closed {
		q.changed.Wait()
	}
	items, q.items = q.items, nil
	return items
}

func (q *queue[T]) push(item T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.closed {
		q.items = append(q.items, item)
		q.changed.Signal()
	}
}

func (q *queue[T]) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.changed.Signal()
}
