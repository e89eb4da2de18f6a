package photon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/join/face"
)

// Config holds a rank's limits. A zero field, or -1, picks the default.
type Config struct {
	// MaxIDSize (max_cid_size) is the most bytes in an ID that this rank posts: 8 by default, and at most 4096.
	MaxIDSize int
	// LedgerEntries (ledger_entries) is how many remote IDs for one rank may be on their way while that rank has no room for them,
	// 64 by default. Further ones stay at this rank until there is room.
	LedgerEntries int
}

const (
	defaultIDSize        = 8
	largestIDSize        = 4096
	defaultLedgerEntries = 64
)

func (c Config) withDefaults() (Config, error) {
	switch {
	case c.MaxIDSize < -1 || c.MaxIDSize > largestIDSize:
		return c, invalid("init: MaxIDSize is %d, and must be from 1 to %d", c.MaxIDSize, largestIDSize)
	case c.LedgerEntries < -1:
		return c, invalid("init: LedgerEntries is %d, and must be positive", c.LedgerEntries)
	}
	c.MaxIDSize = cmp.Or(max(c.MaxIDSize, 0), defaultIDSize)
	c.LedgerEntries = cmp.Or(max(c.LedgerEntries, 0), defaultLedgerEntries)
	return c, nil
}

// A Photon is one rank's use of the interface, with its own buffers, communicators and completions.
type Photon struct {
	config     Config
	name       engine.ID
	lane       *engine.Lane
	world      *Comm
	ids        *engine.Space
	ledgers    []ledger // by rank
	sources    []source // by rank
	buffers    registry
	spare      sync.Pool // of *operation
	spareWaits sync.Pool // of *condition
	watchers   atomic.Int32
	receiving  atomic.Int32 // sources whose receive the engine has, which keeps the Photon from being collected
	tending    atomic.Bool

	finalizing sync.Mutex // for these three
	finalized  bool
	lostPut    error
	parting    *Request // the last barrier, once it has begun

	// The engine takes mu, to evaluate conditions, while it holds its own lock. So nobody calls it while holding mu.
	mu        sync.Mutex
	closed    error // why nothing more can be posted or probed
	comms     map[*Comm]struct{}
	running   int                  // operations that have not completed
	completed list.List[operation] // and those whose local ID awaits a probe
	unprobed  int                  // how many of those
	arrived   list.List[source]    // ranks whose next remote ID is here
	failed    []*source            // deaths not yet acknowledged
}

var errFinalized = fault.New(fault.ErrClosed, "photon has been finalized")

func invalid(format string, args ...any) error { return fault.New(fault.ErrInvalid, format, args...) }

// Init (photon_init) starts Photon on a job. Every rank calls it, and none waits for another. A job may have several,
// which ranks pair by the order of their calls.
func Init(job *yonder.Job, config Config) (*Photon, error) {
	if job == nil {
		return nil, invalid("init: the job is nil")
	}
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	e := face.Core(job).Engine()
	p := &Photon{
		config:  config,
		name:    e.Next(engine.NameID("photon")),
		lane:    e.World().Lane(),
		ledgers: make([]ledger, e.Size()),
		sources: make([]source, e.Size()),
		buffers: registry{byExtent: map[extent]*registration{}, byCell: map[cell][]extent{}},
		comms:   map[*Comm]struct{}{},
	}
	p.spare.New = func() any { return &operation{photon: p} }
	p.spareWaits.New = func() any { return &condition{photon: p} }
	if p.world, err = p.newComm(p.name, e.World().Members()); err != nil {
		return nil, fmt.Errorf("init: %w", err)
	}
	p.ids = p.world.team.Group().Space(0)
	p.ids.CountAs(countID)
	for rank := range p.sources {
		s := &p.sources[rank]
		s.photon, s.rank, s.node.Value = p, rank, s
		p.receiving.Add(1)
		s.receive()
	}
	return p, nil
}

// Rank returns this rank's number in the job.
func (p *Photon) Rank() int { return p.world.Rank() }

// Size returns the number of ranks in the job.
func (p *Photon) Size() int { return p.world.Size() }

// World (PHOTON_COMM_WORLD) returns the communicator of all ranks.
func (p *Photon) World() *Comm { return p.world }

// Initialized (photon_initialized) reports whether Finalize has yet to be called. It is false for a nil Photon.
func (p *Photon) Initialized() bool {
	if p == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.closed == nil
}

// Finalize (photon_finalize) waits for this rank's operations and then for every other rank's Finalize, serving its
// buffers meanwhile. It discards the IDs that were not probed, and reports a put of this rank's that found its buffer
// unregistered. If ctx ends first, it is the only call left to make, and goes on from there. Whatever else it returns, the
// buffers are then unregistered and the communicators freed. The job stays open.
func (p *Photon) Finalize(ctx context.Context) error {
	if !p.finalizing.TryLock() {
		return fmt.Errorf("finalize: %w", errFinalized)
	}
	defer p.finalizing.Unlock()
	if p.finalized {
		return fmt.Errorf("finalize: %w", errFinalized)
	}
	p.shut()
	err := p.part(ctx)
	if err != nil && errors.Is(err, ctx.Err()) {
		return fmt.Errorf("finalize: %w", err)
	}
	p.finalized, err = true, cmp.Or(p.lostPut, err)
	p.buffers.close()
	p.mu.Lock()
	comms := p.comms
	p.comms = nil
	p.mu.Unlock()
	for c := range comms {
		c.team.Group().Free()
	}
	for p.lane.Progress() && p.receiving.Load() > 0 {
	}
	if err != nil {
		return fmt.Errorf("finalize: %w", err)
	}
	return nil
}

func (p *Photon) part(ctx context.Context) error {
	if p.parting == nil {
		if err := p.await(ctx, &condition{photon: p, what: "photon's operations, to finalize", holds: func() bool { return p.running == 0 }}); err != nil {
			return err
		}
		for rank := range p.ledgers {
			if written := &p.ledgers[rank].written; written.Load() {
				err := p.lane.Flush(rank).Finish(ctx)
				if err != nil && errors.Is(err, ctx.Err()) {
					return err
				}
				p.lostPut = cmp.Or(p.lostPut, err)
				written.Store(false)
			}
		}
		// Even after an error, since the barrier is what tells the others not to wait for this rank.
		job, err := p.world.start(&collective.Args{Signature: engine.Signature{Kind: schedule.Barrier}})
		if err != nil {
			return err
		}
		p.parting = &Request{comm: p.world, coll: Barrier, job: job}
		job.Then((*joined)(p.parting))
	}
	if err := p.await(ctx, p.parting.end()); err != nil {
		return err
	}
	return p.parting.err
}

// shut refuses new calls and starts to discard IDs, so that other ranks' operations can complete.
func (p *Photon) shut() {
	p.mu.Lock()
	p.closed = errFinalized
	p.completed, p.unprobed = list.List[operation]{}, 0
	var held []*source
	for s := p.arrived.Pop(); s != nil; s = p.arrived.Pop() {
		s.full = false
		held = append(held, s)
	}
	p.mu.Unlock()
	for _, s := range held {
		s.receive()
	}
	p.wake()
}
