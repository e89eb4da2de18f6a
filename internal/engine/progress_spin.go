package engine

import (
	"context"
	"runtime"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/transport"
)

const (
	// fullSpin is the polls between two yields of a core that the rank has to itself. crowdedSpin is the most on
	// a shared one, where it takes about as long as a yield.
	fullSpin    = 512
	crowdedSpin = 48
	// trialEvery is how often a rank that has given up spinning tries it again.
	trialEvery = 32
	// networkPollCost is how many polls of shared memory take as long as one that asks the kernel.
	networkPollCost = 8

	// The poller's patience is how long it goes on after the last sign of life before it sleeps. With a core to itself
	// it learns how late its peers come, up to mostPatience. On a shared core it also yields crowdedYields times, since
	// others' turns can fill that time. Where spinning takes time from a computation it has leastPatience.
	leastPatience = 50 * time.Microsecond
	usualPatience = time.Millisecond
	mostPatience  = 16 * time.Millisecond
	crowdedYields = 32
	// goYieldEvery spaces the calls to runtime.Gosched, each of which may wake another thread. On a shared core that
	// thread takes its turn from other ranks.
	goYieldEvery, crowdedGoYieldEvery = 64, 512
	// hogMemory is how long a lane remembers that it shares its core with a computation.
	hogMemory = 200 * time.Millisecond
	// longYield is longer than anything but a time slice.
	longYield = 700 * time.Microsecond
)

// pace is how the poller divides its time between spinning, yielding and sleeping.
type pace struct {
	crowded, inProcess bool
	throttled          bool
	patience           time.Duration
	spin               int
	pollCost           int // of one poll, in polls of shared memory
	waits, yields      uint
	misses             int
	lastLongYield      time.Duration
	hoggedUntil        time.Duration
}

func newPace(cfg *Config) pace {
	p := pace{inProcess: cfg.Tokens != nil, throttled: cfg.Throttled, patience: usualPatience, spin: fullSpin, pollCost: 1}
	if p.crowded = cfg.Crowded || p.inProcess; p.crowded {
		p.spin = 0
	}
	return p
}

// pollFor polls until o completes or the limit is reached, or else until nothing has happened for so long that it is
// time to sleep, which it reports. It also returns if a Server relieves it.
func (l *Lane) pollFor(ctx context.Context, o *op, limit *timeLimit) (tired bool) {
	l.polling, o.waiter = true, &l.poller
	switch {
	case Ended(ctx):
		l.poll()
	case l.crowded:
		l.spinIfItPays(o)
	default:
		l.spinFor(o, l.spin)
	}
	if o.phase != done {
		tired = l.yieldFor(ctx, o, limit)
	}
	l.polling, l.relieved, o.waiter = false, false, nil
	if tired {
		o.ring(mostPatience)
		l.rest()
	}
	return tired
}

// spinIfItPays spins for as long as that has lately been enough: ranks may outnumber cores while few are awake.
func (l *Lane) spinIfItPays(o *op) {
	if l.poll(); o.phase == done {
		return
	}
	polls := l.spin
	if l.waits++; l.waits%trialEvery == 0 {
		polls = crowdedSpin
	}
	if polls == 0 {
		return
	}
	if l.spinFor(o, polls); o.phase == done {
		l.spin = min(l.spin+crowdedSpin/2, crowdedSpin)
	} else {
		l.spin /= 4
	}
}

// spinFor polls, and stops early for o or for another goroutine that has something to do.
func (l *Lane) spinFor(o *op, polls int) (worked bool) {
	for ; o.phase != done; polls -= l.pollCost {
		if l.poll() {
			worked = true
			polls -= fullSpin / 64
		} else if l.roused > 0 {
			break
		} else {
			cpu.Pause()
		}
		if polls <= 0 || l.contended.Load() != 0 {
			break
		}
	}
	return worked
}

func (l *Lane) yieldFor(ctx context.Context, o *op, limit *timeLimit) (tired bool) {
	now := cpu.Now()
	lively, idleYields, worked, rung := now, 0, false, false
	other := idler{idleOf(ctx), now}
	for !l.relieved && !limit.over(ctx, now) {
		other.turn(l, now)
		// Beside a computation, sleeping is better: a thread that wakes goes ahead of it, and one that yields goes behind.
		hogged, before := now < l.hoggedUntil, now
		l.yield(!worked && !hogged)
		if now = cpu.Now(); !worked && !l.crowded && now-before > longYield {
			l.noteLongYield(now)
		}
		if worked = l.spinFor(o, l.spin); o.phase == done {
			break
		}
		if now = cpu.Now(); worked {
			lively, idleYields = now, 0
		} else {
			idleYields++
		}
		rung = rung || o.ring(now-lively)
		switch idle := now - lively; {
		case hogged || l.throttled:
			if idle > leastPatience {
				return true
			}
		case idle > l.patience && (!l.crowded || idleYields > crowdedYields):
			return true
		}
	}
	return false
}

// noteLongYield takes two in a short time to mean that the core is shared with a computation.
func (p *pace) noteLongYield(now time.Duration) {
	if p.lastLongYield != 0 && now-p.lastLongYield < mostPatience {
		p.hoggedUntil = now + hogMemory
	}
	p.lastLongYield = now
}

// learn is told how long a wait went on after the poller had lost patience. Waking costs the peer and this rank some
// tens of microseconds, which counts in a step of milliseconds and not in a longer one.
func (p *pace) learn(slept time.Duration) {
	if waited := p.patience + slept; waited < mostPatience && !p.crowded {
		p.patience = min(2*waited, mostPatience)
	} else {
		p.patience = max(p.patience/2, usualPatience)
	}
}

// yield lets others have the lock, the P if any goroutine may want it, and if idle the core.
func (l *Lane) yield(idle bool) {
	l.yields++
	toGoroutines := l.roused > 0 || l.inProcess || l.yields%goYieldEvery == 0 && (!l.crowded || l.yields%crowdedGoYieldEvery == 0)
	idle = idle && l.roused == 0
	l.unlock()
	if l.contended.Load() != 0 {
		toGoroutines, idle = !l.lockTaken(), false
	}
	if toGoroutines {
		runtime.Gosched()
	}
	if idle {
		cpu.Yield()
	}
	l.lock()
}

// lockTaken waits a moment for a goroutine that is spinning on the lock to get it.
func (l *Lane) lockTaken() bool {
	for range 512 {
		if l.contended.Load() == 0 {
			return true
		}
	}
	return false
}

// pollOnce polls once for a caller that may be looping, and now and then lets others run if nothing happens.
func (l *Lane) pollOnce() bool {
	if l.poll() {
		l.misses = 0
		return true
	}
	if l.misses += l.pollCost; (l.misses > l.spin/4 || l.roused > 0) && l.engine.cfg.Clock == nil {
		l.misses = 0
		// Among ranks that are goroutines, the one that is awaited is more likely to want the P than the core.
		l.yield(!l.inProcess || l.yields%16 == 0)
	}
	return false
}

// ring wakes a target that may have begun to compute, and reports whether there is no need to call again.
func (o *op) ring(waited time.Duration) (done bool) {
	if o.phase != asked {
		return false
	}
	bell, has := o.peer.link.(transport.Doorbell)
	return !has || bell.Ring(waited)
}
