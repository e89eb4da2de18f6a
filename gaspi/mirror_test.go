package gaspi_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/gaspi"
	"github.com/yonder-hpc/yonder/internal/gaspicore/mirror"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
)

type table struct {
	slots [mirror.Queues]mirror.Slots
	shown map[[2]int]mirror.Segment
}

func (t *table) Slots() *[mirror.Queues]mirror.Slots       { return &t.slots }
func (t *table) Show(id uint8, rank int, s mirror.Segment) { t.shown[[2]int{int(id), rank}] = s }
func (t *table) Hide(id uint8, rank int)                   { delete(t.shown, [2]int{int(id), rank}) }

func TestMirrorSharesSegmentsAndSlots(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		m := &table{shown: map[[2]int]mirror.Segment{}}
		r := newRank(ctx, world)
		mirror.Install(r.Proc, m)
		r.start(func(c *gaspi.Config) { c.QueueSizeMax = 3 })
		r.words(4, 1)
		equal(len(m.shown), 2)
		own := m.shown[[2]int{4, r.me}]
		equal(&own.Data.Mapped()[0] == &get(r.Segment(4))[0], true)
		exposed := own.Cells.Expose()
		gate, watchers := exposed.Gate, &exposed.Header.Watchers
		equal([]uint32{gate.Load(), atomic.LoadUint32(watchers)}, []uint32{0, 0})

		slots := &m.slots[0]
		atomic.AddUint32(&slots.Direct, 2)
		must(r.Notify(4, r.me, 1, 1, 0))
		equal(own.Cells.Mapped()[4:8], gaspi.Bytes([]uint32{1}))
		equal(*slots, mirror.Slots{Depth: 3, Posted: 1, Direct: 2})
		fails(r.Notify(4, r.me, 1, 1, 0), gaspi.ErrQueueFull)
		must(r.Wait(0, block))
		equal(*slots, mirror.Slots{Depth: 3})

		must(r.Term(block))
		equal(len(m.shown), 0)
		equal(*slots, mirror.Slots{})
		return nil
	})
}
