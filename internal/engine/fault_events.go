package engine

import (
	"fmt"
	"slices"
	"sort"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// faultLane is a lane's state for failures and endings.
type faultLane struct {
	states        []rankState // by world rank: failed and left, as far as this lane has applied the events
	eventsApplied int
	eventsFetched int // likewise, but under the engine's lock
	barriers      map[ID]*asyncBarrier
	losses        losses
	broadcast     *broadcast // lane 0 only
}

// A rankState is how a rank has ended. One that has left still serves its regions, and can go on to fail.
type rankState uint8

const (
	ended    rankState = 1 << iota // its process was seen to end
	expelled                       // it is out of the job, though it may live
	failed                         // one of those, and it can no longer touch this rank's memory
	left
)

type eventKind uint8

const (
	// The first four add a rankState.
	eventEnded eventKind = iota + 1
	eventExpelled
	eventFailed // each rank concludes this for itself, so it is never sent
	eventLeft

	eventSuspected // somebody has lost its connection to rank; call is the round
	eventAlive     // rank's answer; other is how many machines it has lost itself

	// The rest are about a group, and rank is their origin.
	eventRevoked
	eventVoid // the group or window was not made on every member
	// These break its collectives, from one call on.
	eventMismatch
	eventDeserted // other left without taking part
	eventCancelled

	eventBallot // no event, but the start of a frame of an agreement
)

func (k eventKind) state() rankState { return 1 << (k - eventEnded) }

// An event is something that every rank must hear of. Ranks in it are world ranks.
type event struct {
	kind        eventKind
	before      rankState // whether rank had failed or left until now; not sent
	number      uint32    // among its origin's events about groups
	serial      int       // among those that this rank has heard; not sent
	rank, other int
	group       ID
	call        uint64
	labels      [2]label
}

// A topic is what events with the same meaning share.
type topic struct {
	kind eventKind
	id   ID
}

// topic also returns how much the event says of it. It is news only if it says more than those before.
func (n *event) topic() (topic, uint64) {
	switch n.kind {
	case eventSuspected, eventAlive:
		return topic{n.kind, ID(n.rank)}, n.call
	case eventRevoked, eventVoid:
		return topic{n.kind, n.group}, 1
	}
	return topic{eventMismatch, n.group}, ^n.call
}

// keptEvents is how many events about groups the log keeps at least, for groups that this rank has yet to make and for
// neighbours that it has yet to adopt.
const keptEvents = 256

// eventLog is the events that this rank has heard, each once, in the order heard. It needs the engine's lock.
type eventLog struct {
	events      []event // never changed in place, since lanes read them without the lock
	heard       int
	aboutGroups int
	topics      map[topic]uint64
	// numbers is the latest by origin. Events travel in order, so an echo of one that is forgotten is not news again.
	numbers map[int]uint32
	pins    []int         // serials from which all is kept, for groups that are being made
	causes  map[int]error // why a rank counts as failed, where this one saw it happen
}

// publish adds an event to the log, unless it says nothing new. Each lane acts on it at its next poll.
func (e *Engine) publish(n event) {
	if n.kind <= eventLeft && e.stateOf(n.rank)&n.kind.state() != 0 {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.record(n)
	if n.kind == eventEnded || n.kind == eventExpelled && !e.sharesMemory(n.rank) {
		e.record(event{kind: eventFailed, rank: n.rank})
	}
}

// record needs the engine's lock.
func (e *Engine) record(n event) {
	log := &e.log
	if n.kind <= eventLeft {
		before := e.stateOf(n.rank)
		if before&n.kind.state() != 0 {
			return
		}
		if n.kind == eventFailed && e.cfg.OnFailure != nil {
			e.cfg.OnFailure(n.rank)
		}
		n.before = before & (failed | left)
		e.states[n.rank].Or(uint32(n.kind.state()))
	} else if !log.admit(&n) {
		return
	}
	if n.kind == eventSuspected {
		e.doubts.split = true
	}
	n.serial = log.heard
	log.events, log.heard = append(log.events, n), log.heard+1
	for _, l := range e.lanes {
		l.hasEvents.Store(true)
		l.kick()
	}
}

func (log *eventLog) admit(n *event) bool {
	if log.topics == nil {
		log.topics, log.numbers = map[topic]uint64{}, map[int]uint32{}
	}
	if n.kind >= eventRevoked {
		if latest := log.numbers[n.rank]; n.number == 0 { // this rank's own
			n.number = max(latest+1, 1)
		} else if int32(n.number-latest) <= 0 {
			return false
		}
		log.numbers[n.rank] = n.number
	}
	topic, extent := n.topic()
	if extent <= log.topics[topic] {
		return false
	}
	if log.topics[topic] = extent; n.kind >= eventRevoked {
		log.aboutGroups++
	}
	return true
}

func (log *eventLog) index(serial int) int {
	return sort.Search(len(log.events), func(i int) bool { return log.events[i].serial >= serial })
}

// trimEvents forgets the oldest events about groups. Every neighbour has been told what the main lane has applied.
func (e *Engine) trimEvents() {
	e.mu.Lock()
	defer e.mu.Unlock()
	log := &e.log
	if log.aboutGroups < 2*keptEvents {
		return
	}
	needed := log.heard
	for _, serial := range log.pins {
		needed = min(needed, serial)
	}
	for _, l := range e.lanes {
		needed = min(needed, l.eventsFetched)
	}
	if log.index(needed) < keptEvents {
		return
	}
	log.events = slices.DeleteFunc(slices.Clone(log.events), func(n event) bool {
		if n.kind < eventRevoked || n.serial >= needed || log.aboutGroups <= keptEvents {
			return false
		}
		topic, _ := n.topic()
		delete(log.topics, topic)
		log.aboutGroups--
		return true
	})
}

// pinEvents keeps all that is heard from now on, until unpin is called.
func (e *Engine) pinEvents() (unpin func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	log, serial := &e.log, e.log.heard
	log.pins = append(log.pins, serial)
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		i := slices.Index(log.pins, serial)
		log.pins = slices.Delete(log.pins, i, i+1)
	}
}

func (e *Engine) eventsSince(serial int) []event {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.log.events[e.log.index(serial):]
}

// appliedSince is eventsSince as far as the lane has applied them.
func (l *Lane) appliedSince(serial int) []event {
	e := l.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.log.events[e.log.index(serial):e.log.index(l.eventsApplied)]
}

// fetchEvents returns those that the lane has yet to apply.
func (l *Lane) fetchEvents() []event {
	e := l.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	l.hasEvents.Store(false)
	l.eventsFetched = e.log.heard
	return e.log.events[e.log.index(l.eventsApplied):]
}

func (e *Engine) hasHeard(t topic) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.log.topics[t] != 0
}

func (e *Engine) stateOf(rank int) rankState { return rankState(e.states[rank].Load()) }

// HasFailed reports whether this rank has heard that a world rank failed.
func (e *Engine) HasFailed(rank int) bool { return e.stateOf(rank)&failed != 0 }

// HasLeft reports whether this rank has heard that a world rank closed.
func (e *Engine) HasLeft(rank int) bool { return e.stateOf(rank)&left != 0 }

// rankError is for a rank that this lane knows to have ended. rank is its number for the caller.
func (l *Lane) rankError(rank, worldRank int) error {
	if l.states[worldRank]&failed == 0 {
		return &fault.RankError{Rank: rank, WorldRank: worldRank, Err: fault.ErrRankLeft}
	}
	err := &fault.RankError{Rank: rank, WorldRank: worldRank, Err: fault.ErrRankFailed}
	e := l.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if cause := e.log.causes[worldRank]; cause != nil {
		return fmt.Errorf("%w (%s)", err, cause.Error())
	}
	return err
}
