package gaspi

import (
	"time"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
)

// SegmentCreate (gaspi_segment_create) is collective: each member allocates a segment, of its own size, and registers it
// with the others. It succeeds on all or on none, unless one dies meanwhile.
func (p *Proc) SegmentCreate(id SegmentID, size int, group GroupID, timeout time.Duration) error {
	return p.call("create segment", func(s *session) error {
		return s.counted(CounterSegmentCreate, s.create(group, id, size, nil, timeout))
	})
}

// SegmentUse (gaspi_segment_use) is SegmentCreate over the caller's memory, as SegmentBind.
func (p *Proc) SegmentUse(id SegmentID, memory []byte, group GroupID, timeout time.Duration) error {
	return p.call("use segment", func(s *session) error {
		return s.counted(CounterSegmentUse, s.create(group, id, len(memory), memory, timeout))
	})
}

// A creation is a SegmentCreate or SegmentUse under way.
type creation struct {
	collective.Handshake[card]
	made *segment
}

func (s *session) create(group GroupID, id SegmentID, size int, memory []byte, timeout time.Duration) error {
	g, err := s.enter(group)
	if err != nil {
		return err
	}
	defer g.leave()
	call, c, limit := pending{kind: creating, detail: int(id)}, &g.creation, deadline{timeout: timeout}
	resumed, err := g.resumes(call)
	if err == nil && !resumed {
		err = s.checkNewSegment(id, size)
	}
	switch {
	case err != nil:
		return err
	case resumed:
		err = s.await(g, call, &limit)
	default:
		c.Element, c.Size = dtype.Number(kernel.Uint8), size-len(memory)
		c.Take = func() (_ card, err error) {
			if c.made, err = s.makeSegment(id, size, memory); err != nil {
				return card{}, err
			}
			return c.made.card, nil
		}
	}
	for err == nil && !c.Done() {
		if err = g.team.Start(&g.job, c.Next(s.ctx, g.team)); err == nil {
			err = s.await(g, call, &limit)
		}
	}
	if g.pending.kind != 0 {
		return err
	}
	var cards []card
	if err == nil {
		cards, err = c.Result()
	}
	for i := 0; i < len(cards) && err == nil; i++ {
		err = s.admit(g.members[i], cards[i])
	}
	if err != nil && c.made != nil {
		_ = s.edit(func() error { // it fails only if Term has removed the segment
			if s.lookup(id, s.rank) == c.made {
				s.replace(id, s.rank, nil)
			}
			return nil
		})
	}
	*c = creation{}
	return err
}
