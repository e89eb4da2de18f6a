package engine

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A Lane is an independent path to the same lane of every rank. What one rank starts towards another on a lane
// takes effect there in order. Unless marked otherwise, its fields and all that hangs from them need its lock.
type Lane struct {
	mu        cpu.Lock
	contended atomic.Int32 // goroutines that want the lock, for which the poller steps aside
	hasEvents atomic.Bool

	engine *Engine
	id     ID
	ports  []transport.Port
	peers  []*peer // by world rank; nil until first dealt with
	self   loopback
	groups map[ID]*Group

	activity  uint64 // users' turns at the lock
	unsettled bool   // frames may be waiting that nobody is about to send
	slowPath  bool   // some rank or group has ended badly or early, or the lane is observed
	stalled   bool   // a frame was left with its port, to be tried again
	closed    error

	backlogged []*peer
	watches    list.List[op]
	finished   list.List[op] // for Progress to pass to their completers

	msgLane
	rmaLane
	collLane
	amLane
	faultLane
	waiting
	background
	pools
	observedLane
}

func (e *Engine) newLane(id ID) (*Lane, error) {
	l := &Lane{
		engine: e, id: id, peers: make([]*peer, e.Size()), groups: map[ID]*Group{},
		msgLane: msgLane{spaces: map[uint64]*Space{}},
		rmaLane: rmaLane{
			gates: make([]atomic.Uint32, e.Size()), regions: map[uint64]*Region{}, lives: map[*lifetime]struct{}{},
			lastRegionKey: uint64(id.With(uint64(e.Rank()))) >> 1,
		},
		faultLane: faultLane{states: make([]rankState, e.Size()), barriers: map[ID]*asyncBarrier{}},
	}
	l.pace = newPace(&e.cfg)
	l.kicks = make(chan struct{}, 1)
	l.life = l.newLifetime()
	l.hasEvents.Store(true)
	l.inheritObserver()

	e.mu.Lock()
	defer e.mu.Unlock()
	if cause := e.doom.Load(); cause != nil {
		return nil, *cause
	}
	if e.closing {
		return nil, closedError("job")
	}
	for _, t := range e.cfg.Transports {
		port, err := t.Open(transport.LaneID(id), (*sink)(l))
		if err != nil {
			return nil, errors.Join(err, l.closePorts())
		}
		l.ports = append(l.ports, port)
	}
	if e.cfg.Clock == nil {
		l.serving.Add(1)
	}
	e.lanes = append(e.lanes, l)
	return l, nil
}

// Engine returns the rank that the lane belongs to.
func (l *Lane) Engine() *Engine { return l.engine }

func (l *Lane) lock() {
	if !l.mu.TryLock() {
		l.lockContended()
	}
	l.activity++
}

func (l *Lane) lockContended() {
	l.contended.Add(1)
	l.mu.Lock()
	l.contended.Add(-1)
}

func (l *Lane) unlock() {
	if l.unsettled {
		l.settle()
	}
	l.checkInvariants()
	l.mu.Unlock()
}

// settle makes sure that what was just started goes on if the caller never comes back.
func (l *Lane) settle() {
	if !l.self.empty() {
		l.self.poll(l)
	}
	if !l.finished.Empty() {
		l.checkWatches()
	}
	// A poller does the work itself, and settles again as it leaves.
	l.unsettled = l.armed && l.polling
	if l.armed && !l.polling && l.owesWork() {
		l.armed = false
		l.kick()
	}
}

func (l *Lane) owesWork() bool {
	return len(l.backlogged) > 0 || !l.cmaReads.Empty() || !l.self.empty() || l.stalled || !l.runnable.Empty() ||
		!l.blockedBoards.Empty() || slices.ContainsFunc(l.ports, transport.Port.Buffered)
}

// poll does a bounded amount of everything that can be done, and reports whether there was any.
func (l *Lane) poll() bool {
	l.checkInvariants()
	worked := false
	for _, port := range l.ports {
		if port.Poll() {
			worked = true
		}
	}
	if len(l.backlogged) > 0 && l.pump() {
		worked = true
	}
	if !l.self.empty() && l.self.poll(l) {
		worked = true
	}
	if !l.cmaReads.Empty() {
		l.readCMA(l.cmaReads.Front().Value)
		worked = true
	}
	if l.hasEvents.Load() {
		l.applyEvents()
		worked = true
	}
	if !l.blockedBoards.Empty() && l.pollBoards() {
		worked = true
	}
	if !l.runnable.Empty() {
		l.runCalls()
		worked = true
	}
	if !l.watches.Empty() && l.checkWatches() {
		worked = true
	}
	return worked
}

// Poll acts on what has arrived, for a caller that may be looping.
func (l *Lane) Poll() {
	l.lock()
	l.pollOnce()
	l.unlock()
}

// Push sends what was held back by the More mode.
func (l *Lane) Push() {
	l.lock()
	l.flushPorts()
	l.unlock()
}

func (l *Lane) flushPorts() (empty bool) {
	empty = true
	for _, port := range l.ports {
		empty = port.Flush() && empty
	}
	return empty
}

func (l *Lane) closePorts() (err error) {
	for _, port := range l.ports {
		err = errors.Join(err, port.Close())
	}
	l.ports = nil
	return err
}
