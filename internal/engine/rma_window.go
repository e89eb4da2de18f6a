package engine

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/memory"
)

// A Window is a region on every member of a group, each reachable by all. Package collective makes one.
type Window struct {
	group     *Group
	life      *lifetime
	freeing   *asyncBarrier
	region    *Region
	parts     []Remote
	connected bool // parts may be read under the lock
	freed     bool
	void      bool // some member never got it
	keep      bool
	giveBack  func() // the memory that was kept
}

// NewWindow begins a window. Members call it in one order, before they exchange handles, and free or abandon it if that fails.
func (g *Group) NewWindow() (*Window, error) {
	l := g.lane
	l.lock()
	defer l.unlock()
	if l.closed != nil || g.freed {
		return nil, g.messages.shut()
	}
	if err := g.collectiveObstacle(g.nextCall); err != nil {
		return nil, err
	}
	g.windows++
	w := &Window{group: g, life: l.newLifetime(), freeing: l.newAsyncBarrier(NameID("window").With(uint64(g.id)).With(g.windows), g)}
	w.life.own = true
	w.freeing.window = w
	return w, nil
}

// Allocate makes this rank's part, and prepares to map those of the members on this machine.
func (w *Window) Allocate(ctx context.Context, size int) (Handle, error) {
	l := w.group.lane
	e := l.engine
	r, err := l.allocate(size, w)
	if err != nil {
		return Handle{}, err
	}
	l.lock()
	w.region = r
	l.unlock()
	var near []int
	for _, rank := range w.group.members {
		if rank != e.Rank() && e.Node(rank) == e.Node(e.Rank()) {
			near = append(near, rank)
		}
	}
	e.cfg.Memory.Reach(ctx, near)
	return r.Handle(), nil
}

// Connect completes the window with every member's handle.
func (w *Window) Connect(handles []Handle) {
	g := w.group
	l := g.lane
	w.parts = make([]Remote, len(handles))
	for i, h := range handles {
		r := &w.parts[i]
		*r = l.Refer(g.members[i], h)
		r.life, r.rank = w.life, i
		if i == g.rank {
			r.header, r.mem = w.region.header, w.region.bytes
		} else if h.Place != (memory.Place{}) {
			l.lock()
			r.mapBlock(h.Place)
			l.unlock()
		}
	}
	l.lock()
	w.connected = true
	l.unlock()
}

// Region returns this rank's part.
func (w *Window) Region() *Region { return w.region }

// Parts returns every member's part, by group rank.
func (w *Window) Parts() []Remote { return w.parts }

// Closed reports whether the window has been freed here, or its lane closed.
func (w *Window) Closed() bool { return w.life.closed.Load() }

// Flush waits until this rank's writes have landed at every member.
func (w *Window) Flush(ctx context.Context) error {
	var storage [16]Sized
	flushes := storage[:0]
	for i := range w.parts {
		if r := &w.parts[i]; i == w.group.rank || r.gate.Load() != 0 {
			flushes = append(flushes, Sized{Request: r.Flush()})
		}
	}
	return WaitAll(ctx, flushes)
}

// Abandon is Free for a window whose making failed here, and may have succeeded on other members.
func (w *Window) Abandon() {
	l := w.group.lane
	l.lock()
	if w.freeing.forsaken = w.region == nil && w.group.spoilt(); w.region != nil {
		l.engine.publish(event{kind: eventVoid, rank: l.engine.Rank(), group: w.freeing.id})
	}
	l.unlock()
	w.Free()
}

// KeepAfterClose has this rank's part keep its data once the job has closed, until Free or until the window is unreachable.
func (w *Window) KeepAfterClose() {
	w.group.lane.lock()
	w.keep = true
	w.group.lane.unlock()
}

// lastKept keeps the windows of the last job to close reachable. A program may hold only a slice, which the garbage
// collector does not follow, and most programs join one job.
var lastKept atomic.Pointer[[]*Window]

func (w *Window) holdBack() {
	l := w.group.lane
	source, block := l.engine.cfg.Memory, w.region.block
	w.giveBack = sync.OnceFunc(func() { source.Free(block) })
	runtime.AddCleanup(w, func(giveBack func()) { giveBack() }, w.giveBack)
	l.kept = append(l.kept, w)
}

// Free ends this rank's use of the window, and waits for no peer. Its part is served until every member has freed the
// window, closed or failed.
func (w *Window) Free() {
	l := w.group.lane
	l.lock()
	if w.keep = false; w.giveBack != nil {
		w.giveBack()
	}
	l.unlock()
	w.leave()
}

func (w *Window) leave() {
	l := w.group.lane
	l.endLifetime(w.life)
	l.lock()
	defer l.unlock()
	if w.freed {
		return
	}
	w.freed = true
	if w.region != nil {
		l.releasing++
		w.region.sweepNoteWaits()
		w.freeing.then = func() {
			l.releasing--
			w.region.free()
		}
	}
	// What is still on its way to the other parts must get there before they can be freed.
	unsettled := 1
	settled := func() {
		if unsettled--; unsettled == 0 {
			w.freeing.enter()
		}
	}
	for _, rank := range w.group.members {
		if p := l.peers[rank]; p != nil && !p.cut && (!p.out.Empty() || !p.asked.Empty() || p.written != p.acked) {
			unsettled++
			l.flushThen(p, settled)
		}
	}
	settled()
}

func (l *Lane) freeWindows() {
	l.lock()
	var windows []*Window
	for _, t := range inOrder(l.barriers) {
		if t.window != nil {
			windows = append(windows, t.window)
		}
	}
	l.unlock()
	for _, w := range windows {
		w.leave()
	}
}

// AwaitReleases gives the windows freed on this lane up to timeout to return their memory.
func (l *Lane) AwaitReleases(ctx context.Context, timeout time.Duration) {
	_, _ = l.Watch(ctx, timeout, &until{"the memory of freed arrays", func() bool { return l.releasing == 0 }}, nil)
}
