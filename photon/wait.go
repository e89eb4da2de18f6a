package photon

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/observe"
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
	photon  *Photon
	what    string
	holds   func() bool
	source  int
	kind    Kind
	counted observe.Kind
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

func (c *condition) CountsAs() observe.Kind { return cmp.Or(c.counted, observe.PhotonProbe) }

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

// A remote ID that waits for its get, or for room in its ledger, is sent by a completer. The program may never probe, so
// a timer runs those too while any operation is under way, less often as long as that achieves nothing.
const (
	quickestTending = time.Millisecond
	slowestTending  = 16 * time.Millisecond
)

func (p *Photon) tend() {
	if !p.tending.Load() && !p.tending.Swap(true) {
		p.tendAfter(quickestTending)
	}
}

func (p *Photon) tendAfter(delay time.Duration) {
	time.AfterFunc(delay, func() {
		next := min(2*delay, slowestTending)
		for range maxRunning {
			if !p.lane.Progress() {
				break
			}
			next = quickestTending
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.tending.Store(p.running > 0); p.running > 0 {
			p.tendAfter(next)
		}
	})
}
