package engine

import (
	"cmp"
	"errors"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// This file turns a lost connection into a verdict.
//
// A peer whose process was seen to end has failed. Any other is first suspected, which every rank hears of. If it
// answers, only the way between the two is broken, and one of them must go: both pick the same. If it does not, it is
// expelled. A rank that hears of its own expulsion aborts. Those that share memory with it count it as failed only once
// they have seen that, since nothing else stops its stores.

// answerTime is how long a suspect has to answer. It also exceeds the spread of the network's timeouts, so that both
// sides of a split have noticed it before either goes on.
func (c *Config) answerTime() time.Duration { return max(c.NetworkTimeout/4, time.Second) }

// doubts needs the engine's lock, save for open.
type doubts struct {
	open     atomic.Bool
	suspects map[int]suspicion // of this rank's
	// split says that the network may be split, and nothing has shown this side to be the larger.
	split bool
}

type suspicion struct {
	round uint64
	due   time.Duration
}

// losses are the peers that vanished while this rank was closing. That is most often their orderly exit, of which
// this rank is about to hear, so it waits a moment before telling everyone.
type losses struct {
	peers []loss
	due   time.Duration
}

type loss struct {
	rank  int
	cause error
}

func (e *Engine) sharesMemory(rank int) bool {
	return e.cfg.SharesMemory != nil && e.cfg.SharesMemory(rank)
}

// shortage names what this rank has run out of, if that is the cause of a loss.
func shortage(cause error) string {
	switch errno, _ := errors.AsType[syscall.Errno](cause); errno {
	case syscall.EMFILE, syscall.ENFILE:
		return "file descriptors (raise ulimit -n)"
	case syscall.ENOMEM, syscall.ENOBUFS, syscall.ENOSPC:
		return "memory"
	case syscall.EFBIG:
		return "shared memory (raise ulimit -f)"
	}
	return ""
}

func (l *Lane) lost(rank int, cause error) {
	switch e, what := l.engine, shortage(cause); {
	case what != "":
		// The peer is not to blame. Failing this rank is what lets everyone go on.
		e.abortSoon(fault.New(fault.ErrClosed, "this rank ran out of %s while connecting to rank %d: %v", what, rank, cause))
	case l.closed != nil:
		if len(l.losses.peers) == 0 {
			l.losses.due = e.now() + linger
			l.kick()
		}
		l.losses.peers = append(l.losses.peers, loss{rank, cause})
	default:
		l.judge(rank, cause)
	}
}

func (l *Lane) judge(rank int, cause error) {
	e, p := l.engine, l.peers[rank]
	if e.HasFailed(rank) {
		return
	}
	e.mu.Lock()
	if e.log.causes == nil {
		e.log.causes, e.doubts.suspects = map[int]error{}, map[int]suspicion{}
	}
	e.log.causes[rank] = cause
	// Across a split that has healed, a stranger may be found ended that has voted on the other side first.
	stranger := e.doubts.split && (p == nil || !p.sentEvents)
	e.mu.Unlock()
	switch near := e.sharesMemory(rank); {
	case errors.Is(cause, transport.ErrEnded) && (near || !stranger):
		e.publish(event{kind: eventEnded, rank: rank})
	case near || p != nil && p.cut: // it broke the protocol
		e.publish(event{kind: eventExpelled, rank: rank})
		e.publish(event{kind: eventFailed, rank: rank})
	default:
		e.suspect(rank)
	}
}

func (e *Engine) suspect(rank int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if _, known := e.doubts.suspects[rank]; !known {
		round := e.log.topics[topic{eventAlive, ID(rank)}] + 1
		e.doubts.suspects[rank] = suspicion{round, e.now() + e.cfg.answerTime()}
		e.doubts.open.Store(true)
		e.record(event{kind: eventSuspected, rank: rank, call: round})
		e.world.lane.kick()
	}
}

// machinesLost counts those of this rank's suspects. A rank that is suspected has lost one, though it may not know yet.
func (e *Engine) machinesLost() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	nodes := map[int]bool{}
	for rank := range e.doubts.suspects {
		nodes[e.Node(rank)] = true
	}
	return max(len(nodes), 1)
}

// weigh acts on what an event says of this rank and of its suspects.
func (e *Engine) weigh(n event) {
	me := e.Rank()
	switch {
	case n.kind == eventSuspected && n.rank == me:
		e.publish(event{kind: eventAlive, rank: me, call: n.call, other: e.machinesLost()})
	case n.kind == eventAlive && e.doubts.open.Load():
		e.mu.Lock()
		s, suspected := e.doubts.suspects[n.rank]
		cause := e.log.causes[n.rank]
		e.mu.Unlock()
		if !suspected || n.call < s.round || e.stateOf(n.rank)&(ended|expelled) != 0 || errors.Is(cause, transport.ErrEnded) {
			return
		}
		// The one that has lost more goes, or else the one on the later machine.
		if cmp.Or(e.machinesLost()-n.other, e.Node(me)-e.Node(n.rank), me-n.rank) > 0 {
			e.abortSoon(outError("it lost touch with rank %d, which others can still reach: %v", n.rank, cause))
		} else {
			e.publish(event{kind: eventExpelled, rank: n.rank})
		}
	}
}

// outError is what the calls of a rank that is out of the job return. It is no ErrRankFailed, which programs acknowledge
// and try again.
func outError(format string, args ...any) error {
	return fault.New(fault.ErrClosed, "this rank is out of the job: "+format, args...)
}

// expelSilent ends the suspicions that are due, and returns the time until the next is.
func (l *Lane) expelSilent(now time.Duration) time.Duration {
	e, next := l.engine, Forever
	var silent []int
	e.mu.Lock()
	for rank, s := range inOrder(e.doubts.suspects) {
		if now < s.due {
			next = sooner(next, s.due-now)
		} else {
			silent = append(silent, rank)
		}
	}
	e.mu.Unlock()
	if len(silent) == 0 {
		return next
	}
	// If this process was held up, the answers may be waiting.
	l.drainPorts()
	l.applyEvents()
	for _, rank := range silent {
		if e.doom.Load() == nil {
			e.publish(event{kind: eventExpelled, rank: rank})
		}
		e.mu.Lock()
		delete(e.doubts.suspects, rank)
		e.doubts.open.Store(len(e.doubts.suspects) > 0)
		e.mu.Unlock()
	}
	return 0
}

// eventTimersPending reports whether runEventTimers has something to do in time.
func (l *Lane) eventTimersPending() bool {
	return len(l.losses.peers) > 0 || l.broadcast != nil && (l.broadcast.holding || l.engine.doubts.open.Load())
}

func (l *Lane) runEventTimers(now time.Duration) time.Duration {
	next, g := l.reportLosses(now), l.broadcast
	if g == nil {
		return next
	}
	if l.engine.doubts.open.Load() {
		next = sooner(next, l.expelSilent(now))
	}
	if g.holding {
		if now < g.quietUntil {
			return sooner(next, g.quietUntil-now)
		}
		g.flood()
	}
	return next
}

func (l *Lane) reportLosses(now time.Duration) time.Duration {
	switch {
	case len(l.losses.peers) == 0:
		return Forever
	case now < l.losses.due:
		return l.losses.due - now
	}
	for _, p := range l.losses.peers {
		l.judge(p.rank, p.cause)
	}
	l.losses.peers = nil
	return Forever
}
