package engine

import (
	"runtime"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/memory"
)

// A lifetime is the time for which some memory may be touched without the lane's lock.
type lifetime struct {
	closed atomic.Bool
	id     uint64
	// Under the lane's lock: what is undone when it ends, and whether a Remote has this rank's own memory.
	mapped []mapping
	own    bool
}

type mapping struct {
	rank  int
	place memory.Place
}

const hazardBits = 6

// hazards are hazard pointers, which keep memory mapped under direct operations. Each names its lifetime in a slot, then looks whether that has
// closed; whoever closes one then looks at the slots. A shared count would take two locked instructions, not one, and
// pass its line among the cores.
type hazards struct {
	slots [1 << hazardBits]hazard
	ids   atomic.Uint64
}

type hazard struct {
	lifetime uint64
	_        [cpu.LineSize - 8]byte
}

// pinned stands for the hazard pointer of a goroutine that is pinned, for an operation on at most maxPinned bytes.
var pinned hazard

const maxPinned = 16 << 10

// first is the slot to try first. It and try are apart from enter so that they are inlined.
func (g *hazards) first() *hazard { return &g.slots[cpu.Stripe(hazardBits)] }

func (g *hazard) try(id uint64) bool { return atomic.CompareAndSwapUint64(&g.lifetime, 0, id) }

func (g *hazard) leave() {
	if g == &pinned {
		cpu.Unpin()
	} else {
		cpu.Publish64(&g.lifetime, 0)
	}
}

func (g *hazards) enter(id uint64) *hazard {
	for {
		first := cpu.Stripe(hazardBits)
		for i := range uint(len(g.slots)) {
			if slot := &g.slots[(first+i)%uint(len(g.slots))]; slot.try(id) {
				return slot
			}
		}
		runtime.Gosched()
	}
}

func (c *inlinePut) needs(life *lifetime) bool {
	return c.word != nil && (c.remote.life == life || c.cells != nil && c.cells.life == life)
}

// await returns once each slot has been seen without a lifetime that has closed.
func (g *hazards) await(closed func(id uint64) bool) {
	for i := range g.slots {
		for closed(atomic.LoadUint64(&g.slots[i].lifetime)) {
			runtime.Gosched()
		}
	}
}

func (l *Lane) newLifetime() *lifetime {
	life := &lifetime{id: l.engine.hazards.ids.Add(1)}
	life.closed.Store(l.closed != nil)
	l.lives[life] = struct{}{}
	return life
}

// endLifetime waits for the direct operations under way, none of which waits for a peer, and unmaps. The caller does
// not hold the lock.
func (l *Lane) endLifetime(life *lifetime) {
	l.lock()
	// An inline put cannot be recalled afterwards, and later operations would then wait for its target.
	for rank := 0; rank < len(l.peers) && l.unflushed.Load() > 0; rank++ {
		if p := l.peers[rank]; p != nil && p.inlinePut.needs(life) {
			p.recallInline()
		}
	}
	life.closed.Store(true)
	direct := life.own || len(life.mapped) > 0
	if l.unlock(); direct {
		cpu.AwaitUnpinned()
	}
	l.engine.hazards.await(func(id uint64) bool { return id == life.id })
	l.lock()
	defer l.unlock()
	for _, m := range life.mapped {
		l.engine.cfg.Memory.Unmap(m.rank, m.place)
	}
	life.mapped = nil
	delete(l.lives, life)
}
