package am

import (
	"cmp"
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/observe"
)

// A drainer finds the end of an epoch by Mattern's four counters. Each wave is an allreduce of the messages that members
// have sent and handled. Nothing is left once a wave finds no more sent than the one before found handled, so an epoch
// without items takes one wave.
//
// A rank's first Push begins the first wave, which then cannot be the last. A member that makes another collective in place
// of Drain is thus told of a mismatch, as is the rank that may be waiting for it in Push.
type drainer struct {
	epoch         uint64
	sent, handled uint64 // in this epoch
	reserved      bool   // the team is, from the first Push or Drain on
	draining      bool

	waving, waveOver bool
	wave             engine.Request
	waves            *collective.Wave
	counts, sums     [3]uint64
}

// What a wave counts.
const (
	sentCount = iota
	handledCount
	informedCount // members that know of a handler's failure
)

func (o *office) beginEpoch() error {
	if err := o.team.Reserve(); err != nil {
		return err
	}
	o.reserved = true
	o.markPushed(true)
	o.beginWave(o.sent + 1)
	return nil
}

func (o *office) beginWave(sent uint64) {
	if o.counts = [...]uint64{sentCount: sent, handledCount: o.handled, informedCount: 0}; o.failure != nil {
		o.counts[informedCount] = 1
	}
	o.waving, o.waveOver, o.wave = true, false, o.waves.Begin(o.draining)
}

func (o *office) markPushed(pushed bool) {
	switch {
	case o.undrained == nil || pushed == o.pushed:
	case pushed:
		o.undrained.Add(1)
	default:
		o.undrained.Add(-1)
	}
	o.pushed = pushed
}

func (o *office) endEpoch() {
	o.markPushed(false)
	if o.reserved {
		o.team.Unreserve()
	}
	o.epoch, o.sent, o.handled = o.epoch+1, 0, 0
	o.reserved, o.draining, o.waving, o.congested = false, false, false, false
	o.due, o.early = o.early, nil
}

// Drain is collective, and returns once every item of the epoch has been handled.
func (g *Group) Drain(ctx context.Context) error {
	if g.office == nil {
		g.openOffice()
	}
	if err := g.office.drain(ctx); err != nil {
		return fmt.Errorf("drain: %w", err)
	}
	return nil
}

func (o *office) drain(ctx context.Context) error {
	switch {
	case o.closed != nil:
		return o.closed
	case o.handling:
		return fault.New(fault.ErrInvalid, "a handler cannot drain")
	case !o.reserved:
		if err := o.team.Reserve(); err != nil {
			return err
		}
		o.reserved = true
	}
	o.draining = true
	for first, before := true, uint64(0); ; first, before = false, o.sums[handledCount] {
		if err := o.finishWave(ctx, first); err != nil {
			o.abandon(err)
			return o.cause
		}
		switch informed := o.sums[informedCount]; {
		case informed == uint64(len(o.peers)) && o.failure != nil:
			o.close(o.failure)
			return o.cause
		case informed == 0 && o.sums[sentCount] == before:
			o.endEpoch()
			return nil
		}
		o.group.Lane().Poll() // since the next wave may not have to wait
	}
}

// finishWave handles arrivals until a wave is over. If none is open it begins one: any but the first only once this
// rank has no transfer under way, since it would be in vain, and get in their way.
func (o *office) finishWave(ctx context.Context, first bool) error {
	for !engine.Ended(ctx) {
		if o.flush(); !o.waving && (first || o.backlog == 0 && len(o.sending) == 0 && !o.fetching) {
			if o.beginWave(o.sent); o.wave.Finished() && o.sums[sentCount] == 0 {
				o.waving = false
				return nil
			}
		}
		o.watch(ctx, observe.Drain, engine.Forever)
		switch o.handleArrivals(); {
		case o.closed != nil || o.obstacle != nil:
			return cmp.Or(o.cause, o.obstacle)
		case o.waving && o.waveOver:
			o.waving = false
			return o.wave.Finish(ctx)
		}
	}
	return ctx.Err()
}
