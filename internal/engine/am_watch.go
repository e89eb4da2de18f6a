package engine

import (
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// Code outside Go makes progress in a loop, and entering Go costs more than a poll. These calls spare it most entries.

// Linger waits a moment for something to deliver, and delivers it if it is an active message.
func (in *Inbox) Linger() {
	var a Arrival
	var short Short
	var caught bool
	if a.Value, a.Message, caught = in.TryWait(Landing{&a.Rank, &a.Size, &a.Tag, &short}); caught {
		in.host.Activate(a, short)
	}
}

// Watchable reports whether Watch can ever succeed, which it cannot once a network is in use.
func (in *Inbox) Watchable() bool { return !in.unwatchable.Load() }

// Watch reports whether Progress has nothing to do. If so, that holds until a sign changes, stirred is set, or something
// is started on the lane. The signs stay readable until Unwatch, even if the lane closes, and stirred must be valid until
// it does.
func (in *Inbox) Watch(signs []transport.Sign, stirred *uint32) (_ []transport.Sign, idle bool) {
	l := in.lane
	l.lock()
	defer l.unlock()
	if l.closed != nil || (*alarm)(in).Ready() || l.owesWork() || l.hasEvents.Load() {
		return signs, false
	}
	for _, port := range l.ports {
		w, ok := port.(transport.Watchable)
		if !ok {
			in.unwatchable.Store(true)
			return signs, false
		}
		if signs, idle = w.Watch(signs); !idle {
			return signs, false
		}
	}
	// The background goroutine may take in what the signs do not show, and this goes off then.
	if in.stirred == nil {
		if in.stir == nil {
			in.stir = func() {
				atomic.StoreUint32(in.stirred, 1)
				in.stirred = nil
			}
		}
		o := l.newRareOp(opWatch)
		o.orphan, o.phase, o.condition, o.then, in.stirred = true, watching, (*alarm)(in), in.stir, stirred
		l.watches.Push(&o.node)
	}
	return signs, true
}

// Unwatch says that the signs will not be read again.
func (in *Inbox) Unwatch() {
	in.lane.lock()
	defer in.lane.unlock()
	for _, port := range in.lane.ports {
		if w, ok := port.(transport.Watchable); ok {
			w.Unwatch()
		}
	}
}

type alarm Inbox

func (a *alarm) Ready() bool  { return (*Inbox)(a).hasWork() || len(a.errs) > 0 }
func (*alarm) String() string { return "anything to deliver" }
