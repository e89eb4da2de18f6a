package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// linger is how long a closing rank waits for the others before it tells everyone that it has left. Ranks usually
// close together, and then a few frames each are all it takes.
const linger = 10 * time.Millisecond

// Close delivers what this rank has sent and discards what it has not received. It serves its regions and calls until
// every rank has closed or failed, or ctx ends, and then releases everything.
func (e *Engine) Close(ctx context.Context) error {
	if !e.shut(closedError("job")) {
		return closedError("job")
	}
	err := e.part(ctx)
	return errors.Join(err, e.stop(), e.releaseMemory())
}

// Abort ends this rank as a crash would, but leaves its memory in place. Its calls fail with cause. Close must still
// be called.
func (e *Engine) Abort(cause error) {
	for _, l := range e.openLanes() {
		l.lock()
		_ = l.stop(cause) // A crash reports nothing.
		for rank := range l.gates {
			l.gates[rank].Or(gateFailed) // for C, which knows no lifetime
		}
		l.unlock()
	}
	// Peers that see the transports close count on it that this rank has stopped writing to their memory.
	cpu.AwaitUnpinned()
	e.hazards.await(func(id uint64) bool { return id != 0 })
	e.cfg.Memory.Sever() // for C, which takes no hazard pointer
	_ = e.stop()
}

// abortSoon is Abort for a caller that holds a lane's lock.
func (e *Engine) abortSoon(cause error) {
	switch {
	case !e.doom.CompareAndSwap(nil, &cause):
	case e.cfg.Clock == nil:
		e.ending.Go(func() { e.Abort(cause) })
	default:
		e.world.lane.kick() // for BackgroundTurn
	}
}

func (e *Engine) shut(cause error) (first bool) {
	e.mu.Lock()
	first, e.closing = !e.closed, true
	e.closed = true
	e.mu.Unlock()
	if first {
		for _, l := range e.openLanes() {
			l.lock()
			l.shut(cause)
			l.unlock()
		}
	}
	return first
}

// shut refuses new calls, and ends those that wait for what peers have yet to do.
func (l *Lane) shut(cause error) {
	if l.closed != nil {
		return
	}
	l.closed, l.slowPath = cause, true
	for life := range l.lives {
		life.closed.Store(true)
	}
	for _, g := range inOrder(l.groups) {
		g.endCalls(cause)
	}
	for _, s := range inOrder(l.spaces) {
		if s.server == nil {
			s.free(cause)
		} else {
			s.server.free(cause)
		}
	}
	for _, p := range l.peers {
		if p == nil {
			continue
		}
		for _, m := range inOrder(p.inbound) {
			if m.receive != nil && m.space.server == nil {
				l.abort(m.receive, cause)
			}
		}
	}
	for _, r := range inOrder(l.regions) {
		r.sweepNoteWaits()
	}
	for o := range l.watches.All {
		l.abort(o, cause)
	}
}

func (e *Engine) part(ctx context.Context) error {
	l := e.world.lane
	parted := &until{"close, for the other ranks", func() bool {
		return e.parting.opened || e.world.gone == e.Size()-1 && e.HasLeft(e.Rank()) && l.heardOfFailure()
	}}
	l.lock()
	e.parting.tally.add(e.tally)
	l.unlock()
	wait := func(timeout time.Duration) bool {
		l.lock()
		defer l.unlock()
		e.parting.enter()
		ok, err := l.watch(ctx, timeout, parted, nil)
		return ok || err != nil
	}
	if !wait(linger) {
		for _, lane := range e.openLanes() {
			lane.freeWindows()
			_ = lane.Drain(ctx)
		}
		if ctx.Err() == nil {
			e.publish(event{kind: eventLeft, rank: e.Rank()})
		}
		if !wait(Forever) {
			return fmt.Errorf("close: %w", ctx.Err())
		}
	}
	// Peers that miss the last frames take this rank for dead, which ends their wait as well, only later.
	l.lock()
	defer l.unlock()
	if l.broadcast.holding {
		l.broadcast.flood()
	}
	_, _ = l.watch(ctx, linger, &until{"close", func() bool {
		return !l.hasEvents.Load() && !l.broadcast.holding && len(l.backlogged) == 0 && l.flushPorts()
	}}, nil)
	if cause := e.doom.Load(); cause != nil {
		return fmt.Errorf("close: %w", *cause)
	}
	return e.unreportedMismatch()
}

// Drain waits until every rank that this lane has sent anything to has taken it in, or has failed. Announced
// messages count once their announcement has arrived.
func (l *Lane) Drain(ctx context.Context) error {
	l.lock()
	defer l.unlock()
	waiting := 0
	for _, p := range l.peers {
		if p != nil && p.used && !p.cut {
			waiting++
			l.flushThen(p, func() { waiting-- })
		}
	}
	ok, err := l.watch(ctx, Forever, &until{"delivery of what was sent", func() bool { return waiting == 0 }}, nil)
	if !ok && err == nil {
		err = ctx.Err()
	}
	return err
}

// flushThen calls then, under the lock, once p has acted on all that was started towards it, or has failed.
func (l *Lane) flushThen(p *peer, then func()) {
	o := l.newRareOp(opFlush)
	o.orphan, o.then, o.header, o.covers = true, then, transport.Header{Meta: wire.Flush}, p.written
	l.enqueue(p, o)
}

// Close ends a lane other than the main one, without waiting: call Drain first, and agree with the peers that they
// are done with it. Its pending operations fail with ErrClosed, and its regions are freed.
func (l *Lane) Close() error {
	e := l.engine
	l.lock()
	err := l.stop(closedError("lane"))
	l.unlock()
	l.serving.Wait()
	// While the lane is still listed, so that Engine.Close does not unmap its memory first.
	l.releaseMemory()
	e.mu.Lock()
	e.lanes = slices.DeleteFunc(e.lanes, func(other *Lane) bool { return other == l })
	e.mu.Unlock()
	return err
}

// stop ends every operation and closes the ports.
func (l *Lane) stop(cause error) error {
	if l.stopped {
		return nil
	}
	// Cut the links first: peers must not hear an orderly goodbye from a rank that is crashing.
	l.stopped = true
	for _, p := range l.peers {
		if p != nil {
			p.cut, p.link = true, nowhere{}
		}
	}
	l.shut(cause)
	for _, s := range inOrder(l.servers) {
		s.end(l.closed)
	}
	for _, p := range l.peers {
		if p != nil {
			l.disconnect(p, func(*op) error { return l.closed })
		}
	}
	for o := range l.watches.All {
		l.abort(o, l.closed)
	}
	l.kick()
	return l.closePorts()
}

func (e *Engine) stop() (err error) {
	e.stopOnce.Do(func() {
		e.mu.Lock()
		e.closing = true
		e.mu.Unlock()
		for _, l := range e.openLanes() {
			l.lock()
			err = errors.Join(err, l.stop(closedError("job")))
			l.unlock()
			l.serving.Wait()
		}
		for _, t := range e.cfg.Transports {
			err = errors.Join(err, t.Close())
		}
	})
	return err
}

func (e *Engine) releaseMemory() error {
	e.ending.Wait()
	for _, l := range e.openLanes() {
		l.releaseMemory()
	}
	kept := e.world.lane.kept
	lastKept.Store(&kept)
	err := e.cfg.Memory.Close()
	for _, b := range e.boards {
		e.cfg.Memory.Free(b.block) // only now, since a guest may be reading it if this rank has failed
	}
	return err
}

func (l *Lane) releaseMemory() {
	l.lock()
	var lives []*lifetime
	for life := range l.lives {
		lives = append(lives, life)
	}
	l.unlock()
	for _, life := range lives {
		l.endLifetime(life)
	}
	l.lock()
	defer l.unlock()
	for _, r := range inOrder(l.regions) {
		r.free()
	}
}

// Depart is Close for a process that is about to end. It leaves the memory mapped, since other threads of a C program
// may touch it to the last.
func (e *Engine) Depart(ctx context.Context) error {
	if !e.shut(closedError("job")) {
		return closedError("job")
	}
	return errors.Join(e.part(ctx), e.stop())
}
