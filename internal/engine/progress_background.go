package engine

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/transport"
)

const (
	// tick is how often the background goroutine looks in while users' calls are doing the polling. Arming the
	// ports instead would have every arrival wake a thread for nothing.
	tick = time.Millisecond
	// Within a machine little depends on a tick, so a lane that stays busy spaces them out, most of all where every
	// thread that wakes holds up other ranks.
	slowestTick        = 4 * tick
	slowestCrowdedTick = 16 * tick
	// occasional is how many calls between two looks still leave sleepers better served by armed ports.
	occasional = 8
	// insistEvery is how many ticks may pass without the lock, before the timers are seen to regardless.
	insistEvery = 16
	// pollsPerTurn bounds the background goroutine's hold on the lock.
	pollsPerTurn = 64
)

// background is the goroutine that serves a lane while no user's call does.
type background struct {
	kicks   chan struct{}
	serving sync.WaitGroup
	rung    atomic.Bool // a peer waits for an answer, so this rank has stopped polling
	armed   bool        // it sleeps until kicked, and the ports will kick it
	dozing  bool        // and they will not for frames that need no answer
	resting bool        // the poller has given up, so recent activity is no reason to tick
	stopped bool
	period  time.Duration // between ticks; zero while armed
	seen    uint64        // the activity at its last look
}

func (l *Lane) start() {
	if l.engine.cfg.Clock == nil {
		go l.serve()
	}
}

func (l *Lane) kick() {
	select {
	case l.kicks <- struct{}{}:
	default:
	}
}

// Rung implements transport.DoorbellSink.
func (s *sink) Rung() {
	s.rung.Store(true)
	(*Lane)(s).kick()
}

func (l *Lane) serve() {
	defer l.serving.Done()
	timer := time.NewTimer(tick)
	defer timer.Stop()
	next := tick
	for skipped, insist := 0, true; ; {
		if l.mu.TryLock() {
			skipped = 0
		} else if skipped++; insist || skipped == insistEvery {
			skipped = 0
			l.lockContended()
		}
		if skipped == 0 {
			if l.stopped {
				l.mu.Unlock()
				return
			}
			next = l.backgroundTurn()
			insist = l.armed
			l.unsettled = false
			l.mu.Unlock()
		}
		switch next {
		case 0:
			runtime.Gosched()
			continue
		case Forever:
			timer.Stop()
		default:
			timer.Reset(next)
		}
		select {
		case <-l.kicks:
			insist = true
		case <-timer.C:
		}
	}
}

// BackgroundTurn takes one turn of the background goroutine, for an engine that has a Config.Clock. It returns how soon
// the next is due if no port wakes the lane: zero for at once, or Forever.
func (l *Lane) BackgroundTurn() time.Duration {
	if cause := l.engine.doom.Load(); cause != nil {
		l.engine.Abort(*cause)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped {
		return Forever
	}
	l.resting = true
	return l.backgroundTurn()
}

func (l *Lane) backgroundTurn() time.Duration {
	calls, resting := l.activity-l.seen, l.rung.Swap(false) || l.resting
	l.seen, l.resting, l.stalled = l.activity, false, false
	next := l.runTimers()
	if l.polling {
		return l.tickOn()
	}
	polls := 0
	for ; l.poll(); polls++ {
		if polls == pollsPerTurn || l.contended.Load() != 0 {
			l.recruit()
			l.resting = resting && l.roused == 0
			return 0
		}
	}
	if polls > 0 {
		l.recruit()
		next = l.runTimers()
	}
	if !l.standby.Empty() {
		l.handOver()
		return l.tickOn()
	}
	busy := calls > 0 || l.roused > 0
	if !l.sleepers.Empty() || l.selecting > 0 {
		busy = calls > occasional
	}
	if busy && (!resting || polls > 0 && l.roused > 0) || l.stalled {
		return l.tickOn()
	}
	l.armed, l.period = true, 0
	l.dozing = l.sleepers.Empty() && l.selecting == 0 && l.calls == 0
	for _, port := range l.ports {
		if !l.arm(port) {
			l.resting = resting
			return 0
		}
	}
	if !l.armBoards() {
		l.resting = resting
		return 0
	}
	return next
}

// arm spares a rank that computes the wake-up for a message that nothing is waiting for.
func (l *Lane) arm(port transport.Port) bool {
	if d, ok := port.(transport.Dozer); ok && l.dozing {
		return d.Doze()
	}
	return port.Arm()
}

// stopDozing is for whatever comes to depend on the background goroutine for messages.
func (l *Lane) stopDozing() {
	if l.dozing {
		l.dozing = false
		l.kick()
	}
}

// recruit has a sleeper take up polling: where something moved more is likely to, and its core is free anyway.
func (l *Lane) recruit() {
	if first := l.sleepers.Front(); first != nil && l.roused == 0 && cpu.Now() >= l.hoggedUntil {
		first.Value.tired = false
		l.wake(first.Value)
	}
}

func (l *Lane) tickOn() time.Duration {
	l.armed, l.dozing = false, false
	for _, port := range l.ports {
		port.Disarm()
	}
	switch l.period = max(2*l.period, tick); {
	case l.pollCost > 1 || l.stalled:
		l.period = tick
	case l.crowded:
		l.period = min(l.period, slowestCrowdedTick)
	default:
		l.period = min(l.period, slowestTick)
	}
	return l.period
}

// runTimers does what has fallen due, and returns the time until the next thing does.
func (l *Lane) runTimers() time.Duration {
	if l.calls == 0 && !l.eventTimersPending() {
		return Forever
	}
	now := l.engine.now()
	return sooner(l.probeStalled(now), l.runEventTimers(now))
}

func sooner(a, b time.Duration) time.Duration {
	if a == Forever || b != Forever && b < a {
		return b
	}
	return a
}
