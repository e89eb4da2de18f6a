package engine

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A Lane is an independent path to the same lane of every rank. What one rank starts towards another on a lane
// takes effect there in order. Unless marked otherwise, its fields and all that hangs from them need its lock.
type Lane struct {
	mu        sync.Mutex
	contended atomic.Int32 // goroutines that want the lock, for which the poller steps aside
	hasNews   atomic.Bool

	engine *Engine
	id     ID
	ports  []transport.Port
	peers  []*peer
	self   loopback
	fates  []fate          // by world rank, as far as this lane has applied the news
	gates  []atomic.Uint32 // by world rank; read without the lock

	activity  uint64 // users' turns at the lock
	unsettled bool   // frames may be waiting that nobody is about to send
	troubled  bool   // some rank or group has ended badly or early, or the lane is observed
	stalled   bool   // a frame was left with its port, to be tried again
	closed    error

	backlogged     []*peer
	runnable       list.List[Call]
	pulls          list.List[Message]
	watches        list.List[op]
	finished       list.List[op]  // for Progress to pass to their completers
	notifiedOffset uint64         // where its put began
	token          *atomic.Uint32 // of the frame being delivered: see Tokens
	notifier       *peer          // the last to send a notification

	spaces  map[uint64]*Space
	retired map[uint64]struct{} // freed spaces, whose late messages are refused
	groups  map[ID]*Group
	regions map[uint64]*Region
	latches map[ID]*latch
	calls   int       // open in any group
	life    *lifetime // of the remotes that map nothing
	lives   map[*lifetime]struct{}

	lastRegionKey uint64
	releasing     int // freed windows whose memory is still served
	newsApplied   int
	losses        losses
	gossip        *gossip // lane 0 only

	waiting
	background
	pools
	observedLane
}

func (e *Engine) newLane(id ID) (*Lane, error) {
	l := &Lane{
		engine:        e,
		id:            id,
		peers:         make([]*peer, e.Size()),
		fates:         make([]fate, e.Size()),
		gates:         make([]atomic.Uint32, e.Size()),
		spaces:        map[uint64]*Space{},
		retired:       map[uint64]struct{}{},
		groups:        map[ID]*Group{},
		regions:       map[uint64]*Region{},
		latches:       map[ID]*latch{},
		lives:         map[*lifetime]struct{}{},
		lastRegionKey: uint64(id.With(uint64(e.Rank()))) >> 1,
	}
	l.pace = newPace(&e.cfg)
	l.kicks = make(chan struct{}, 1)
	l.life = l.newLifetime()
	l.hasNews.Store(true)
	l.inheritObserver()

	e.mu.Lock()
	defer e.mu.Unlock()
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
	l.unsettled = false
	if l.armed && l.owesWork() {
		l.armed = false
		l.kick()
	}
}

func (l *Lane) owesWork() bool {
	return len(l.backlogged) > 0 || !l.pulls.Empty() || !l.self.empty() || l.stalled || !l.runnable.Empty() ||
		slices.ContainsFunc(l.ports, transport.Port.Buffered)
}

// poll does a bounded amount of everything that can be done, and reports whether there was any.
func (l *Lane) poll() bool {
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
	if !l.pulls.Empty() {
		l.pull(l.pulls.Front().Value)
		worked = true
	}
	if l.hasNews.Load() {
		l.applyNews()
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
	l.glance()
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

// A peer is what a lane keeps for one rank that it has dealt with.
type peer struct {
	link  transport.Link
	inlet transport.Inlet
	out   list.List[op] // what the link had no room for, in order
	chunk int
	short int // the longest message that is one frame
	eager int // and that is sent unasked
	batch int // how much is owed when credit is returned
	// credit is what we may still leave unmatched there, and owed what it has earned back, by pool.
	credit, owed [2]int
	lastSpace    *Space
	lastRegion   *Region
	run          *Message // the last message from the peer, if it was announced and is still unmatched
	rank         int
	cut          bool // nothing more is taken from it or sent to it
	buffers      bool // its link may hold frames back
	used         bool // something was sent that Close must see delivered

	lane       *Lane
	payload    int
	lender     transport.Lender
	urgent     list.List[op] // frames that may overtake out
	backlogged bool

	lastID    uint64
	announced map[uint64]*op
	inbound   map[uint64]*Message
	paths     pathCosts

	asked          list.List[op] // requests sent and not yet answered, in order
	written, acked uint64
	rejected       rejection
	forecast       forecast

	carried carried
	rdmaPeer

	framesIn, framesOut uint64 // counted only under the race detector
}

func (l *Lane) peer(rank int) *peer {
	if p := l.peers[rank]; p != nil {
		return p
	}
	return l.meet(rank)
}

func (l *Lane) meet(rank int) *peer {
	cfg := &l.engine.cfg
	p := &peer{lane: l, rank: rank, credit: [2]int{cfg.Credit, cfg.Credit}, owed: [2]int{cfg.reserve(), cfg.reserve()}}
	switch {
	case l.fates[rank]&failed != 0 || l.ports == nil && rank != cfg.Rank:
		p.link, p.cut = nowhere{}, true
	case rank == cfg.Rank:
		p.link = &l.self
	default:
		p.link = l.ports[cfg.Route(rank)].Link(rank)
	}
	limits := p.link.Limits()
	p.payload, p.chunk = limits.Payload, limits.Chunk
	p.batch = cfg.Credit/4 + cfg.reserve()
	p.carried.ticket = uint64(l.id.With(uint64(cfg.Rank)).With(uint64(rank))) >> 2 &^ carriedStoring
	p.inlet, _ = p.link.(transport.Inlet)
	p.lender, _ = p.link.(transport.Lender)
	_, direct := p.link.(transport.Immediate)
	p.buffers = !direct
	network := p.buffers && rank != cfg.Rank
	if network {
		l.pollCost = networkPollCost
	}
	p.eager = cfg.eagerLimit(network && p.mover() == nil)
	p.short = min(p.chunk, p.eager, maxShort)
	l.peers[rank] = p
	return p
}

func (p *peer) send(h transport.Header, payload []byte) bool {
	if cpu.Race {
		p.lane.engine.cfg.Tokens.release(p, h)
	}
	if !p.link.Send(h, payload) {
		return false
	}
	if cpu.Race && h.Meta&transport.Stream == 0 {
		p.framesOut++
	}
	if p.buffers {
		p.lane.unsettled = true
	}
	return true
}

// pools keep what the small-message paths would otherwise allocate.
type pools struct {
	freeOps      []*op
	freeMessages []*Message
	freeWaiters  []*waiter
	buffers      bufferPool
	scratch      []byte // for building one frame's payload
}

// poolLimit bounds each free list, so that a burst does not hold its memory for ever.
const poolLimit = 4096

func take[T any](free *[]*T) *T {
	n := len(*free) - 1
	if n < 0 {
		return nil
	}
	t := (*free)[n]
	*free = (*free)[:n]
	return t
}

func give[T any](free *[]*T, t *T) {
	if len(*free) < poolLimit {
		*free = append(*free, t)
	}
}
