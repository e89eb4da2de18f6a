package photon

import (
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/engine"
)

// watch waits until c holds. Completers run only in Lane.Progress, so c must also hold when that has work.
func (p *Photon) watch(ctx context.Context, c engine.Condition) error {
	if err := ctx.Err(); err != nil {
		return err // or other goroutines' steady work would hide it
	}
	p.watchers.Add(1)
	held, err := p.lane.Watch(ctx, engine.Forever, c, nil)
	p.watchers.Add(-1)
	if !held && err == nil {
		return ctx.Err()
	}
	return err
}

// wake follows every change that a condition may be waiting for. A watcher counts itself in before it looks, under
// mu, so either it sees the change or this sees it.
func (p *Photon) wake() {
	if p.watchers.Load() > 0 {
		p.lane.Recheck()
	}
}

type completionWait struct {
	photon *Photon
	source int
	kind   Kind
}

func (w *completionWait) Ready() bool {
	p := w.photon
	if p.lane.HasWork() {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	o, s, err := p.find(w.source, w.kind)
	return o != nil || s != nil || err != nil
}

func (w *completionWait) String() string {
	from := "any rank"
	if w.source != AnySource {
		from = fmt.Sprintf("rank %d", w.source)
	}
	switch w.kind {
	case ProbeEVQ:
		return "a local photon ID"
	case ProbeLedger:
		return "a remote photon ID from " + from
	}
	return "a local photon ID, or a remote one from " + from
}

// A condition is any other wait. holds runs under Photon.mu.
type condition struct {
	photon *Photon
	what   string
	holds  func() bool
}

func (c *condition) Ready() bool    { return c.photon.lane.HasWork() || c.met() }
func (c *condition) String() string { return c.what }

func (c *condition) met() bool {
	c.photon.mu.Lock()
	defer c.photon.mu.Unlock()
	return c.holds()
}

// await runs completers, and so sends the ledgers' backlogs, until c is met.
func (p *Photon) await(ctx context.Context, c *condition) error {
	for !c.met() {
		if err := p.watch(ctx, c); err != nil {
			return err
		}
		p.lane.Progress()
	}
	return nil
}
