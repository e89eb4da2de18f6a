package armcicore

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

const counterSize = 8

// notifications are counted for each pair of ranks.
type notifications struct {
	received *engine.Window // a counter for each sender
	sent     []atomic.Int64
	awaited  []int64 // under the lane's lock
}

// Notify raises this rank's counter at another, after this goroutine's earlier writes to it have taken effect. It returns
// how often it has done so.
func (rt *Runtime) Notify(ctx context.Context, rank int) (int, error) {
	if err := rt.check("notify", rank); err != nil {
		return 0, err
	}
	if err := ctx.Err(); err != nil {
		return 0, fmt.Errorf("notify rank %d: %w", rank, err)
	}
	rt.sendHeld()
	_, r := rt.notes.received.Parts()[rank].Atomic(engine.Add64, counterSize*rt.world.rank, 1, 0, engine.NoReply)
	if _, err := Settle(ctx, r); err != nil {
		return 0, err
	}
	return int(rt.notes.sent[rank].Add(1)), nil
}

// NotifyWait takes a rank's next notification. It returns how many it has taken from there, and how many have arrived.
func (rt *Runtime) NotifyWait(ctx context.Context, rank int) (awaited, received int, err error) {
	if err := rt.check("wait for a notification from", rank); err != nil {
		return 0, 0, err
	}
	rt.sendHeld()
	w := &notifyWait{rt: rt, rank: rank}
	_, err = rt.lane.Watch(ctx, engine.Forever, w, rt.notes.received.Region())
	switch {
	case w.awaited > 0:
		return int(w.awaited), int(w.received), nil
	case w.err != nil:
		err = w.err
	case err == nil:
		err = ctx.Err()
	}
	return 0, 0, fmt.Errorf("%v: %w", w, err)
}

type notifyWait struct {
	rt                *Runtime
	rank              int
	awaited, received int64
	err               error
}

func (w *notifyWait) Ready() bool {
	notes := &w.rt.notes
	if w.awaited > 0 {
		return true
	}
	if notes.received.Closed() {
		w.err = ErrFinalized
		return true
	}
	// This comes first, since a rank may notify and then end.
	w.err = w.rt.world.core.Ending(w.rank)
	w.received = atomic.LoadInt64(layout.At[int64](notes.received.Region().Bytes()[counterSize*w.rank:]))
	if w.received > notes.awaited[w.rank] {
		notes.awaited[w.rank]++
		w.awaited = notes.awaited[w.rank]
	}
	return w.awaited > 0 || w.err != nil
}

func (w *notifyWait) String() string {
	return fmt.Sprintf("wait for a notification from rank %d", w.rank)
}
