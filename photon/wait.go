package photon

import (
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/engine"
)

// wake follows every change that a condition may be waiting for. A watcher counts itself in before it looks, under
// mu, so either it sees the change or this sees it.
func (p *Photon) wake() {
	if p.watchers.Load() > 0 {
		p.lane.Recheck()
	}
}

// A condition is what a goroutine waits for: holds, which runs under Photon.mu, or else the answer to a probe.
type condition struct {
	photon *Photon
	what   string
	holds  func() bool
	source int
	kind   Kind
}

// Ready also holds when there are completers to run, since only Lane.Progress does that.
func (c *condition) Ready() bool { return c.photon.lane.HasWork() || c.met() }

func (c *condition) met() bool {
	c.photon.mu.Lock()
	defer c.photon.mu.Unlock()
	if c.holds != nil {
		return c.holds()
	}
	o, s, err := c.photon.find(c.source, c.kind)
	return o != nil || s != nil || err != nil
}

func (c *condition) String() string {
	from := "any rank"
	if c.source != AnySource {
		from = fmt.Sprintf("rank %d", c.source)
	}
	switch c.kind {
	case 0:
		return c.what
	case ProbeEVQ:
		return "a local photon ID"
	case ProbeLedger:
		return "a remote photon ID from " + from
	}
	return "a local photon ID, or a remote one from " + from
}

// await runs completers, and so sends the ledgers' backlogs, until c is met.
func (p *Photon) await(ctx context.Context, c *condition) error {
	for !c.met() {
		if err := ctx.Err(); err != nil {
			return err
		}
		p.watchers.Add(1)
		_, err := p.lane.Watch(ctx, engine.Forever, c, nil)
		p.watchers.Add(-1)
		if p.lane.Progress(); err != nil {
			return err
		}
	}
	return nil
}
