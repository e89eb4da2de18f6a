package armcicore

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
)

const (
	// holdTime is the longest that a transfer is held, since its rank may be waiting outside ARMCI for its effect.
	holdTime = 5 * time.Millisecond
	maxHeld  = 4096
)

// heldTransfers are those of all aggregate handles. They leave together, whichever of them somebody waits for.
type heldTransfers struct {
	any      atomic.Bool
	mu       sync.Mutex
	list     []heldTransfer
	timer    *time.Timer
	patience time.Duration
}

type heldTransfer struct {
	handle *Handle
	part   *Part
	action Action
	offset int
	local  []byte
	block  int
	dims   []kernel.Dim // stays with the slot, for reuse
	buffer *kernel.Scalar
}

// SetHoldTime replaces holdTime, for tests of what is held.
func (rt *Runtime) SetHoldTime(d time.Duration) { rt.held.patience = d }

func (rt *Runtime) hold(t heldTransfer, dims []kernel.Dim) {
	q := &rt.held
	q.mu.Lock()
	n := len(q.list)
	if n < cap(q.list) {
		t.dims = q.list[:n+1][n].dims
	}
	t.dims = append(t.dims[:0], dims...)
	q.list = append(q.list, t)
	q.any.Store(true)
	if q.timer == nil {
		q.timer = time.AfterFunc(q.patience, rt.sendHeld)
	} else if n == 0 {
		q.timer.Reset(q.patience)
	}
	if q.mu.Unlock(); n+1 >= maxHeld {
		rt.startHeld()
	}
}

// sendHeld starts the held transfers.
func (rt *Runtime) sendHeld() {
	if rt.held.any.Load() {
		rt.startHeld()
	}
}

func (rt *Runtime) startHeld() {
	q := &rt.held
	q.mu.Lock()
	defer q.mu.Unlock()
	q.timer.Stop()
	cork := rt.lane.Cork()
	for i := range q.list {
		t := &q.list[i]
		r := t.part.Start(&t.action, t.offset, t.local, kernel.Shape{Block: t.block, Dims: t.dims}, engine.More)
		if rt.recycle(t.buffer, r); !r.Finished() {
			rt.backlog.Add(1)
			rt.requests.Add(t.part.Rank, r, &t.handle.bundle)
		}
		*t = heldTransfer{dims: t.dims}
	}
	cork.Uncork()
	q.list = q.list[:0]
	q.any.Store(false)
}
