package gaspi

import (
	"time"
	"unsafe"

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

// A creation is a SegmentCreate or SegmentUse under way. After the handshake comes a barrier: a member that mapped a
// segment after its owner had gone on to delete it would bring its pages back, for good.
type creation struct {
	collective.Handshake[card]
	made     *segment
	admitted bool
}

func (s *session) create(group GroupID, id SegmentID, size int, memory []byte, timeout time.Duration) error {
	g, err := s.enter(group, creating)
	if err != nil {
		return err
	}
	t, c, limit := &g.tracks[creating], &g.creation, deadline{timeout: timeout}
	defer t.leave()
	call := pending{segment: id, size: size, memory: unsafe.SliceData(memory)}
	resumed, err := g.resumes(creating, call)
	if err == nil && !resumed {
		err = s.checkNewSegment(id, size)
	}
	switch {
	case err != nil:
		return err
	case resumed:
		err = s.await(t, call, &limit)
	default:
		c.Element, c.Size = dtype.Number(kernel.Uint8), size-len(memory)
		c.Take = func() (_ card, err error) {
			if c.made, err = s.makeSegment(id, size, memory); err != nil {
				return card{}, err
			}
			return c.made.card, nil
		}
	}
	for err == nil && !c.admitted {
		args := barrierArgs()
		if c.Done() {
			c.admitted, err = true, s.admitAll(g, c)
		} else {
			args = c.Next(s.ctx, t.team)
		}
		if err == nil {
			err = t.team.Start(&t.job, args)
		}
		if err == nil {
			err = s.await(t, call, &limit)
		}
	}
	if t.timedOut {
		return err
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

func (s *session) admitAll(g *group, c *creation) error {
	cards, err := c.Result()
	for i := 0; i < len(cards) && err == nil; i++ {
		err = s.admit(g.members[i], cards[i])
	}
	return err
}
