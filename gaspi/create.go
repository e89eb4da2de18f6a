package gaspi

import (
	"math"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/memory"
)

// SegmentCreate is collective: each member allocates a segment, of its own size, and registers it with the others. It
// succeeds on all or on none, unless one dies meanwhile.
func (p *Proc) SegmentCreate(id SegmentID, size int, group GroupID, timeout time.Duration) error {
	return p.call("create segment", func(s *session) error {
		return s.counted(CounterSegmentCreate, s.create(group, creation{id: id, size: size}, timeout))
	})
}

// SegmentUse is SegmentCreate over the caller's memory, as SegmentBind.
func (p *Proc) SegmentUse(id SegmentID, memory []byte, group GroupID, timeout time.Duration) error {
	return p.call("use segment", func(s *session) error {
		return s.counted(CounterSegmentUse, s.create(group, creation{id: id, size: len(memory), memory: memory}, timeout))
	})
}

// A creation is a SegmentCreate or SegmentUse under way. Members first share their needs, so that a machine's whole
// request is checked before any takes its part, and then their cards.
type creation struct {
	id     SegmentID
	size   int
	memory []byte

	needs []need
	cards []card // nil until the needs are known
	made  *segment
	err   error // why nothing was made
}

type need struct{ size, available int }

func (s *session) create(id GroupID, wanted creation, timeout time.Duration) error {
	g, err := s.enter(id)
	if err != nil {
		return err
	}
	defer g.leave()
	resumed, err := g.resumes(pending{kind: creating, detail: int(wanted.id)})
	if err != nil {
		return err
	}
	if !resumed {
		if err := s.checkNewSegment(wanted.id, wanted.size); err != nil {
			return err
		}
		g.creation = wanted
	}
	c := &g.creation
	err = s.advance(g, c, &deadline{timeout: timeout})
	if CodeOf(err) == ErrTimeout {
		g.pending = pending{kind: creating, detail: int(c.id)}
		return err
	}
	if err != nil && c.made != nil {
		_ = s.edit(func() error { // it fails only if Term has removed the segment
			if s.lookup(c.id, s.rank) == c.made {
				s.replace(c.id, s.rank, nil)
			}
			return nil
		})
	}
	g.pending, g.creation = pending{}, creation{}
	return err
}

func (s *session) advance(g *group, c *creation, limit *deadline) (err error) {
	if c.needs == nil {
		mine := need{available: math.MaxInt}
		if c.memory == nil && c.size > memory.Unchecked {
			mine = need{c.size, memory.Available()}
		}
		if c.needs, err = startSharing(g, mine); err != nil {
			return err
		}
	}
	if c.cards == nil {
		if err := s.outcome(g.job.Await(s.ctx, limit.left())); err != nil {
			return err
		}
		if c.err = s.checkNeeds(g, c.needs); c.err == nil {
			c.made, c.err = s.makeSegment(c.id, c.size, c.memory)
		}
		var mine card
		if c.made != nil {
			mine = c.made.card
		}
		if c.cards, err = startSharing(g, mine); err != nil {
			return err
		}
	}
	if err := s.outcome(g.job.Await(s.ctx, limit.left())); err != nil {
		return err
	}
	if c.err != nil {
		return c.err
	}
	for i, card := range c.cards {
		if card.Serial == 0 {
			return noMemory("rank %d could not get its segment", g.members[i])
		}
	}
	for i, card := range c.cards {
		if err := s.admit(g.members[i], card); err != nil {
			return err
		}
	}
	return nil
}

// startSharing begins to gather every member's value.
func startSharing[T any](g *group, mine T) ([]T, error) {
	all, src := make([]T, len(g.members)), kernel.Bytes([]T{mine})
	return all, g.team.Start(&g.job, &collective.Args{
		Signature: engine.Signature{Kind: schedule.Allgather, Purpose: engine.ForAlloc, Element: dtype.Number(kernel.Uint8)},
		Elem:      len(src), Dst: kernel.Bytes(all), Src: src,
	})
}

func (s *session) checkNeeds(g *group, needs []need) error {
	sum := need{available: math.MaxInt}
	for i, n := range needs {
		if s.proc.isNeighbour(g.members[i]) {
			sum = need{sum.size + min(n.size, math.MaxInt-sum.size), min(sum.available, n.available)}
		}
	}
	if sum.size > sum.available {
		return noMemory("the members on this machine ask for %s in all, and %s are available",
			memory.Size(sum.size), memory.Size(sum.available))
	}
	return nil
}
