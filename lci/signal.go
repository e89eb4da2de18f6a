package lci

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
)

// signal delivers a completion from the device.
func (d *Device) signal(c Comp, status *Status) {
	switch c.(type) {
	case *CQ, *waiter, *Counter, *Sync, netComp:
		d.offer(c, status)
	default:
		d.call(c, status)
	}
}

func (d *Device) offer(c Comp, status *Status) {
	err := c.Signal(*status)
	if err == nil {
		return
	}
	if !errors.Is(err, ErrFull) {
		_ = d.Release(status) // nobody else can
	} else if first := d.overflow.add(c, status); !first {
		return
	}
	d.inbox.Report(fmt.Errorf("a completion with rank %d and tag %d: %w", status.Rank, status.Tag, err))
}

// A handler that blocks makes progress, and so runs the next one inside itself. Beyond maxNesting they are deferred to
// whichever returns first. Their messages are taken all the same, since the sender may be a handler that waits for that.
const maxNesting = 128

type nesting struct {
	depth    atomic.Int32
	length   atomic.Int32 // of deferred
	mu       sync.Mutex
	deferred []completion
}

type completion struct {
	comp   Comp
	status Status
}

// call is offer for a completion object that runs the user's code.
func (d *Device) call(c Comp, status *Status) {
	n := &d.nesting
	defer d.callDeferred() // even if that code panics
	if n.depth.Add(1) <= maxNesting {
		d.offer(c, status)
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.deferred = append(n.deferred, completion{c, *status})
	n.length.Add(1)
}

// callDeferred leaves a level. Whoever makes room looks afterwards, so nothing that was deferred is left behind.
func (d *Device) callDeferred() {
	n := &d.nesting
	for n.depth.Add(-1) < maxNesting && n.length.Load() > 0 {
		if n.depth.Add(1) <= maxNesting {
			if next, ok := n.pop(); ok {
				d.offer(next.comp, &next.status)
			}
		}
	}
}

func (n *nesting) pop() (next completion, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if ok = len(n.deferred) > 0; ok {
		next, n.deferred[0] = n.deferred[0], completion{}
		n.deferred = n.deferred[1:]
		n.length.Add(-1)
	}
	return next, ok
}

// overflow holds the completions that full objects have refused, each object's in their order.
type overflow struct {
	used    atomic.Bool
	mu      sync.Mutex
	refused map[Comp][]Status
}

func (o *overflow) add(c Comp, status *Status) (first bool) {
	if !reflect.ValueOf(c).Comparable() {
		c = &struct{ Comp }{c}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.refused == nil {
		o.refused = map[Comp][]Status{}
	}
	o.refused[c] = append(o.refused[c], *status)
	return !o.used.Swap(true)
}

func (o *overflow) retry() (worked bool) { return o.used.Load() && o.offer() }

func (o *overflow) offer() (worked bool) {
	o.mu.Lock()
	offered := o.refused
	o.refused = nil
	o.mu.Unlock()
	for c, statuses := range offered {
		for len(statuses) > 0 && !errors.Is(c.Signal(statuses[0]), ErrFull) {
			statuses[0], statuses, worked = Status{}, statuses[1:], true
		}
		if offered[c] = statuses; len(statuses) == 0 {
			delete(offered, c)
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if offered != nil {
		for c, later := range o.refused {
			offered[c] = append(offered[c], later...)
		}
		o.refused = offered
		o.used.Store(len(offered) > 0)
	}
	return worked
}
