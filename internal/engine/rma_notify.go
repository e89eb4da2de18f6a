package engine

import (
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/engine/match"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// NotificationIDs is how many counters a region has.
const NotificationIDs = 1 << 16

// Notify adds one to a counter of the region, after this rank's earlier writes to it. If one of those began at offset,
// the target starts to fetch it while it wakes the waiter.
func (r *Remote) Notify(id uint16, offset int) Request {
	l := r.lane
	l.lock()
	req := r.notify(id, offset)
	l.unlock()
	return req
}

func (l *Lane) onNotify(p *peer, h transport.Header, payload []byte) {
	r := l.region(p, h.A)
	if r == nil || !r.takeNotification(p, h.C, payload) {
		return
	}
	l.notifier = p
	id := h.B % NotificationIDs
	if o := r.noteWaits.FindReceive(match.Key{Tag: id}); o != nil {
		r.noteWaits.Remove(&o.entry)
		redeem(l.token)
		l.complete(o)
		return
	}
	if missing := int(id) + 1 - len(r.notes); missing > 0 {
		r.notes = append(r.notes, make([]uint64, missing)...)
	}
	r.notes[id]++
	r.noteTokens.push(id, l.token)
}

// WaitNotify takes one from a counter of the region, waiting for it if need be.
func (r *Region) WaitNotify(ctx context.Context, id uint16) (err error) {
	l := r.lane
	l.lock()
	counted := int(id) < len(r.notes) && r.notes[id] > 0
	if l.slowPath || r.life.closed.Load() {
		err = r.noteObstacle(counted)
		if l.observer != nil && counted && err == nil {
			l.observer.notified(r, uint64(id))
		}
	}
	switch {
	case err != nil:
		err = fmt.Errorf("wait for notification %d: %w", id, err)
	case counted:
		r.notes[id]--
		r.noteTokens.redeem(uint64(id))
	case r.peekNotification(id):
	default:
		o := l.newOp(opWaitNotify)
		o.phase, o.notified, o.entry.Key = posted, r, match.Key{Tag: uint64(id)}
		r.noteWaits.Push(&o.entry)
		err = l.wait(ctx, o.request(), nil)
	}
	l.unlock()
	return err
}

// takeNotification does the put that a notification carries, or starts to fetch the one that it follows. It reports false if the
// frame has been recalled.
func (r *Region) takeNotification(p *peer, offset uint64, payload []byte) bool {
	if len(payload) > 0 {
		r.lane.notifiedOffset = ^uint64(0)
		return r.storeInline(p, offset, payload, nil, 0)
	}
	if r.lane.notifiedOffset = offset; offset < uint64(len(r.bytes)) {
		cpu.Prefetch(&r.bytes[offset])
	}
	return true
}

func (r *Region) noteObstacle(counted bool) error {
	switch {
	case r.lane.closed != nil:
		return r.lane.closed
	case r.life.closed.Load():
		return closedError("array")
	case r.window == nil:
		return nil
	case r.window.group.revoked || r.window.void:
		return r.window.group.interruption()
	case counted:
		return nil
	}
	return r.window.group.anyRankError()
}

func (r *Region) sweepNoteWaits() {
	if r.noteWaits.Len() == 0 {
		return
	}
	if err := r.noteObstacle(false); err != nil {
		for o := range r.noteWaits.All {
			r.lane.abort(o, err)
		}
	}
}

// peekNotification waits on the link of the peer that notified last. It keeps fetching the place that was written then, so
// that if it is written again its line comes together with the notification, and not after it.
func (r *Region) peekNotification(id uint16) bool {
	l := r.lane
	if r.noteWaits.Len() > 0 || !l.canPeek() || r.window == nil || !r.window.group.healthy() || !l.notifier.hasPeeker() {
		return false
	}
	offset, payload, ok := l.notifier.peeker.Expect(wire.Notify, r.key, uint64(id), l.peekSpins(), l.notifiedAt(r))
	return ok && r.takeNotification(l.notifier, offset, payload)
}

func (l *Lane) notifiedAt(r *Region) *byte {
	if l.notifiedOffset < uint64(len(r.bytes)) {
		return &r.bytes[l.notifiedOffset]
	}
	return nil
}
