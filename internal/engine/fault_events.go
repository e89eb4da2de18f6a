package engine

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// faultLane is a lane's state for failures and endings.
type faultLane struct {
	states        []rankState // by world rank, as far as this lane has applied the events
	eventsApplied int
	barriers      map[ID]*asyncBarrier
	losses        losses
	broadcast     *broadcast // lane 0 only
}

// A rankState is how a rank has ended. One that has left still serves its regions, and can go on to fail.
type rankState uint8

const (
	failed rankState = 1 << iota
	left
)

type eventKind uint8

const (
	eventFailed eventKind = iota + 1
	eventLeft
	eventRevoked
	// The rest break a group's collectives, from one call on.
	eventMismatch
	eventDeserted // other left without taking part
	eventCancelled

	eventBallot // not news, but the start of a frame of an agreement
)

// An event is something that every rank must hear of. Ranks in it are world ranks.
type event struct {
	kind        eventKind
	before      rankState // what was known of rank until now; not sent
	rank, other int
	group       ID
	call        uint64
	labels      [2]label
}

// eventLog is every event that this rank has heard, each once, in the order heard. It only grows.
type eventLog struct {
	events  []event
	revoked map[ID]bool
	broken  map[ID]uint64 // the earliest call
	causes  map[int]error // why a rank counts as failed, where this one saw it happen
}

// publish adds an event to the log, unless it says nothing new. Each lane acts on it at its next poll.
func (e *Engine) publish(n event) {
	if n.kind <= eventLeft && rankState(e.states[n.rank].Load())&n.kind.state() != 0 {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	log := &e.log
	if log.revoked == nil {
		log.revoked, log.broken = map[ID]bool{}, map[ID]uint64{}
	}
	switch n.kind {
	case eventFailed, eventLeft:
		if n.kind == eventFailed && e.cfg.OnFailure != nil && !e.HasFailed(n.rank) {
			e.cfg.OnFailure(n.rank)
		}
		if n.before = rankState(e.states[n.rank].Or(uint32(n.kind.state()))); n.before&n.kind.state() != 0 {
			return
		}
	case eventRevoked:
		if log.revoked[n.group] {
			return
		}
		log.revoked[n.group] = true
	default:
		if call, known := log.broken[n.group]; known && call <= n.call {
			return
		}
		log.broken[n.group] = n.call
	}
	log.events = append(log.events, n)
	for _, l := range e.lanes {
		l.hasEvents.Store(true)
		l.kick()
	}
}

func (k eventKind) state() rankState {
	if k == eventFailed {
		return failed
	}
	return left
}

func (e *Engine) eventsSince(n int) []event {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.log.events[n:]
}

// HasFailed reports whether this rank has heard that a world rank failed.
func (e *Engine) HasFailed(rank int) bool { return rankState(e.states[rank].Load())&failed != 0 }

// HasLeft reports whether this rank has heard that a world rank closed.
func (e *Engine) HasLeft(rank int) bool { return rankState(e.states[rank].Load())&left != 0 }

// losses are the peers that vanished while this rank was closing. That is most often their orderly exit, of which
// this rank is about to hear, so it waits a moment before telling everyone.
type losses struct {
	ranks []int
	due   time.Duration
}

func (l *Lane) lost(rank int, cause error) {
	e := l.engine
	switch {
	case errors.Is(cause, syscall.EMFILE) || errors.Is(cause, syscall.ENFILE):
		// The peer is not to blame. Failing this rank is what lets everyone go on.
		e.abortSoon(fault.New(fault.ErrClosed,
			"this rank ran out of file descriptors while connecting to rank %d (raise ulimit -n): %v", rank, cause))
	case l.closed != nil:
		if len(l.losses.ranks) == 0 {
			l.losses.due = e.now() + linger
			l.kick()
		}
		l.losses.ranks = append(l.losses.ranks, rank)
	default:
		e.mu.Lock()
		if e.log.causes == nil {
			e.log.causes = map[int]error{}
		}
		if !e.HasFailed(rank) {
			e.log.causes[rank] = cause
		}
		e.mu.Unlock()
		e.publish(event{kind: eventFailed, rank: rank})
	}
}

// eventTimersPending reports whether runEventTimers has something to do in time.
func (l *Lane) eventTimersPending() bool {
	return len(l.losses.ranks) > 0 || l.broadcast != nil && l.broadcast.holding
}

func (l *Lane) runEventTimers(now time.Duration) time.Duration {
	next := l.reportLosses(now)
	if g := l.broadcast; g != nil && g.holding {
		if now < g.quietUntil {
			return sooner(next, g.quietUntil-now)
		}
		g.flood()
	}
	return next
}

func (l *Lane) reportLosses(now time.Duration) time.Duration {
	switch {
	case len(l.losses.ranks) == 0:
		return Forever
	case now < l.losses.due:
		return l.losses.due - now
	}
	for _, rank := range l.losses.ranks {
		l.engine.publish(event{kind: eventFailed, rank: rank})
	}
	l.losses.ranks = nil
	return Forever
}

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
