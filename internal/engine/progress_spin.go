package engine

import (
	"context"
	"runtime"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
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

	// patience is how long the poller goes on after the last sign of life before it sleeps. On a shared core it also
	// yields crowdedYields times, since others' turns can fill that time.
	patience      = time.Millisecond
	crowdedYields = 32
	// goYieldEvery spaces the calls to runtime.Gosched, each of which may wake another thread. On a shared core that
	// thread takes its turn from other ranks.
	goYieldEvery, crowdedGoYieldEvery = 64, 512
	// hogMemory is how long a lane remembers that it shares its core with a computation.
	hogMemory = 50 * time.Millisecond
)

// pace is how the poller divides its time between spinning, yielding and sleeping.
type pace struct {
	crowded, inProcess bool
	spin               int
	pollCost           int // of one poll, in polls of shared memory
	waits, yields      uint
	misses             int
	longYields         int // in a row
	hoggedUntil        time.Duration
}

func newPace(cfg *Config) pace {
	p := pace{inProcess: cfg.Tokens != nil, spin: fullSpin, pollCost: 1}
	if p.crowded = cfg.Crowded || p.inProcess; p.crowded {
		p.spin = 0
	}
	return p
}

// pollFor polls until o completes or the limit is reached, or else until nothing has happened for so long that it is
// time to sleep, which it reports. It also returns if a Server relieves it.
func (l *Lane) pollFor(ctx context.Context, o *op, limit *timeLimit) (tired bool) {
	l.polling, o.waiter = true, &l.poller
	if l.crowded {
		l.spinIfItPays(o)
	} else {
		l.spinFor(o, l.spin)
	}
	if o.phase != done {
		tired = l.yieldFor(ctx, o, limit)
	}
	l.polling, l.relieved, o.waiter = false, false, nil
	if tired {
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
	lively, idleYields, worked := now, 0, false
	for !l.relieved && !limit.over(ctx, now) {
		l.yield(!worked)
		if worked = l.spinFor(o, l.spin); o.phase == done {
			break
		}
		before := now
		if now = cpu.Now(); worked {
			lively, idleYields = now, 0
		} else {
			idleYields++
		}
		if l.crowded {
			if now-lively > patience && idleYields > crowdedYields {
				return true
			}
		} else if l.noteTurn(before, now); now-lively > patience || now < l.hoggedUntil {
			return true
		}
	}
	return false
}

// noteTurn looks for turns that cost a whole time slice. If they keep coming the core is shared with a computation,
// and sleeping is better: a thread that wakes goes ahead of it, and one that yields goes behind.
func (p *pace) noteTurn(start, end time.Duration) {
	if end-start <= patience || p.pollCost == 1 {
		p.longYields = 0
	} else if p.longYields++; p.longYields > 2 {
		p.hoggedUntil = end + hogMemory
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
