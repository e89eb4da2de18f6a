package simnet

import "time"

type eventKind uint8

const (
	landing  eventKind = iota // of the pipe's oldest frame in flight
	room                      // for a sender that was refused
	breaking                  // the receiver learns that the connection is over
)

type event struct {
	at    time.Duration
	order uint64
	pipe  *pipe
	kind  eventKind
	act   func() *port // the network's own, under its lock; it returns the port that now has work
	call  func()
}

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.order < other.order
}

// An agenda is a binary heap of events. Unlike container/heap, it allocates nothing for each.
type agenda struct {
	now    time.Duration
	added  uint64
	events []event
}

func (a *agenda) add(e event) {
	a.added++
	e.order = a.added
	a.events = append(a.events, e)
	i := len(a.events) - 1
	for ; i > 0 && e.before(&a.events[(i-1)/2]); i = (i - 1) / 2 {
		a.events[i] = a.events[(i-1)/2]
	}
	a.events[i] = e
}

func (a *agenda) next() (first event, ok bool) {
	n := len(a.events) - 1
	if n < 0 {
		return first, false
	}
	first, last := a.events[0], a.events[n]
	i := 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && a.events[child+1].before(&a.events[child]) {
			child++
		}
		if last.before(&a.events[child]) {
			break
		}
		a.events[i] = a.events[child]
	}
	a.events[i], a.events[n] = last, event{}
	a.events, a.now = a.events[:n], first.at
	return first, true
}
