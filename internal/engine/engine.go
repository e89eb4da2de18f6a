package engine

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// Config is what a rank knows once it has found the others.
type Config struct {
	Rank int
	// Nodes has an entry for every rank, equal for those on one machine.
	Nodes []int
	// Crowded says that some machine has more ranks than cores. It is alike on all ranks.
	Crowded bool
	// Throttled says that a CPU quota gives this rank less than a core.
	Throttled bool
	// Transports and Memory become the engine's to close. Route picks the transport for a peer.
	Transports []transport.Transport
	Route      func(peer int) int
	Memory     memory.Source
	// SharesMemory, if set, says which peers may map this rank's regions. Their transport sees them end.
	SharesMemory func(peer int) bool
	// NetworkTimeout is after how long the transports give up on a peer that is out of reach.
	NetworkTimeout time.Duration
	// NoQuorum lets Shrink go on without a majority.
	NoQuorum bool

	// EagerLimit is the longest message sent before its receive is known to be posted. Credit is how many bytes of
	// unexpected messages this rank may leave with each peer. Zero picks a default.
	EagerLimit, Credit int
	// Envelopes is how many rendezvous that no receive has matched it may leave there. It is alike on all ranks.
	Envelopes int

	// BoardSlot is the size of a slot in the boards of this machine's ranks, and alike on them. It is zero unless they
	// all share memory.
	BoardSlot int

	// Tokens is shared by ranks that are goroutines of one process, and nil otherwise.
	Tokens *Tokens
	// OnFailure, if set, hears of each failed rank before any call can report it. It must not call the engine.
	OnFailure func(rank int)
	// OnRecovery, if set, hears of the failed world ranks that the program goes on without.
	OnRecovery func(ranks []int)
	// Clock, if set, replaces the real one and the background goroutines: a simulation calls Lane.BackgroundTurn instead.
	Clock func() time.Duration
	// Suspend goes with Clock. It stands in for every wait, and returns once that is over.
	Suspend func(Suspension)
	// Go goes with Suspend, and stands in for the go statement that starts a Worker. It is called under a lane's lock.
	Go func(func())
}

// An Engine is one rank of one job.
type Engine struct {
	cfg     Config
	hazards *hazards
	world   *Group // on lane 0, which also carries the events
	// states is what this rank has heard of each rank. Lanes act on it a little later, through the events.
	states []atomic.Uint32
	ended  []atomic.Bool // by rank: it holds no lock any more, though its last frames may be still to deliver

	mu      sync.Mutex // taken after a lane's lock, never before
	lanes   []*Lane
	counts  map[ID]uint64
	log     eventLog
	doubts  doubts
	boards  []hostedBoard
	tally   tally // of the groups that have ended
	closing bool  // no lane may open
	closed  bool  // Close has been called

	parting  *asyncBarrier
	doom     atomic.Pointer[error] // the cause of an Abort that the engine has decided on
	stopOnce sync.Once
	ending   sync.WaitGroup
}

// New starts a rank. Every peer's transports must be listening already.
func New(cfg Config) (*Engine, error) {
	if cfg.Credit == 0 {
		cfg.Credit = min(max(totalCredit/len(cfg.Nodes), minCredit), maxCredit)
	}
	if cfg.Envelopes == 0 {
		cfg.Envelopes = min(max(totalEnvelopes/max(len(cfg.Nodes)-1, 1), minEnvelopes), cfg.Credit/32)
	}
	e := &Engine{
		cfg:     cfg,
		hazards: new(hazards),
		states:  make([]atomic.Uint32, len(cfg.Nodes)),
		ended:   make([]atomic.Bool, len(cfg.Nodes)),
		counts:  map[ID]uint64{},
	}
	l, err := e.newLane(0)
	if err != nil {
		return nil, err
	}
	everyone := make([]int, e.Size())
	for i := range everyone {
		everyone[i] = i
	}
	e.world = l.newGroup(NameID("world"), everyone, cfg.Rank)
	e.parting = l.newAsyncBarrier(NameID("parting"), e.world)
	e.parting.treeOnly = true
	l.broadcast = newBroadcast(l)
	l.start()
	return e, nil
}

// Rank returns this rank's number in the world.
func (e *Engine) Rank() int { return e.cfg.Rank }

// Size returns the number of ranks in the world.
func (e *Engine) Size() int { return len(e.cfg.Nodes) }

// Node is equal for world ranks on one machine.
func (e *Engine) Node(rank int) int { return e.cfg.Nodes[rank] }

// Crowded reports whether some machine has more ranks than cores.
func (e *Engine) Crowded() bool { return e.cfg.Crowded }

// World returns the group of all ranks, on the main lane.
func (e *Engine) World() *Group { return e.world }

// TransportTo names the transport that reaches a world rank.
func (e *Engine) TransportTo(rank int) string {
	if rank == e.Rank() {
		return "self"
	}
	return e.cfg.Transports[e.cfg.Route(rank)].Name()
}

// Next returns an id made from base and the number of earlier calls with that base. Ranks that create things in
// one order thus name them alike without talking.
func (e *Engine) Next(base ID) ID {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.counts[base]++
	return base.With(e.counts[base])
}

// OpenLane makes a lane that talks to the lanes that other ranks open with the same id. It does not wait for them.
func (e *Engine) OpenLane(id ID) (*Lane, error) {
	l, err := e.newLane(id)
	if err != nil {
		return nil, err
	}
	l.start()
	return l, nil
}

// Waits says what this rank's goroutines have been waiting for long enough to sleep.
func (e *Engine) Waits() []stuck.Wait {
	var waits []stuck.Wait
	for _, l := range e.openLanes() {
		waits = l.appendWaits(waits)
	}
	return waits
}

// Calls returns a number that grows whenever a goroutine of this rank takes a lane's lock to do something.
func (e *Engine) Calls() (calls uint64) {
	for _, l := range e.openLanes() {
		l.lockContended()
		calls += l.activity
		l.unlock()
	}
	return calls
}

func (e *Engine) openLanes() []*Lane {
	e.mu.Lock()
	defer e.mu.Unlock()
	return append([]*Lane(nil), e.lanes...)
}

func (e *Engine) now() time.Duration {
	if e.cfg.Clock != nil {
		return e.cfg.Clock()
	}
	return cpu.Now()
}

func closedError(what string) error {
	return fmt.Errorf("the %s is %w", what, fault.ErrClosed)
}

// SharesProcess reports whether the ranks are goroutines of one process.
func (e *Engine) SharesProcess() bool { return e.cfg.Tokens != nil }
