package photon

import (
	"fmt"
	"slices"
	"sync"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// A Comm is a communicator: an ordered set of ranks with its own sequence of collectives.
type Comm struct {
	photon *Photon
	team   *collective.Team
	jobs   sync.Pool // of *collective.Job, which keep their plans

	mu    sync.Mutex // taken before the lane's lock; gives concurrent joins an order
	open  int
	freed bool
}

var errFreed = fault.New(fault.ErrClosed, "the communicator has been freed")

// CollectiveCommCreate (photon_collective_comm_create) makes a communicator of the given ranks of the job; a rank's
// position in the list is its rank there. Only the members call it, all with the same list, and none waits for another.
// Communicators of one list are paired by the order of their creation.
func (p *Photon) CollectiveCommCreate(active []int) (*Comm, error) {
	c, err := p.newComm(p.lane.Engine().Next(p.name.WithRanks(active)), slices.Clone(active))
	if err != nil {
		return nil, fmt.Errorf("create communicator: %w", err)
	}
	return c, nil
}

// CollectiveInitNewComm (photon_collective_init_new_comm) is CollectiveCommCreate and then CollectiveInit. If it fails,
// it has made neither.
func (p *Photon) CollectiveInitNewComm(active []int, coll Coll, local ID, flags Flags) (*Request, *Comm, error) {
	if err := p.checkCollective(coll, local, flags); err != nil {
		return nil, nil, err
	}
	c, err := p.CollectiveCommCreate(active)
	if err != nil {
		return nil, nil, err
	}
	return &Request{comm: c, coll: coll, local: local, flags: flags}, c, nil
}

func (p *Photon) newComm(id engine.ID, members []int) (*Comm, error) {
	g, err := p.lane.NewGroup(id, members)
	if err != nil {
		return nil, err
	}
	c := &Comm{photon: p, team: collective.NewTeam(g)}
	c.jobs.New = func() any { return new(collective.Job) }
	p.mu.Lock()
	if err = p.closed; err == nil {
		p.comms[c] = struct{}{}
	}
	p.mu.Unlock()
	if err != nil {
		g.Free()
		return nil, err
	}
	return c, nil
}

// Rank returns this rank's number in the communicator.
func (c *Comm) Rank() int { return c.team.Group().Rank() }

// Size returns the number of members.
func (c *Comm) Size() int { return c.team.Group().Size() }

// Ranks returns the members' ranks in the job, in the communicator's order.
func (c *Comm) Ranks() []int { return slices.Clone(c.team.Group().Members()) }

// Free releases the communicator at this rank, without waiting. Collectives that have been joined go on to complete.
// The world cannot be freed.
func (c *Comm) Free() error {
	if c == c.photon.world {
		return invalid("free communicator: the world lasts until Finalize")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.freed {
		return fmt.Errorf("free communicator: %w", errFreed)
	}
	c.freed = true
	c.releaseIfDone()
	return nil
}

func (c *Comm) releaseIfDone() {
	if !c.freed || c.open > 0 {
		return
	}
	c.team.Group().Free()
	c.photon.mu.Lock()
	delete(c.photon.comms, c)
	c.photon.mu.Unlock()
}

func (c *Comm) start(args *collective.Args) (*collective.Job, error) {
	job := c.jobs.Get().(*collective.Job)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.freed {
		return nil, fmt.Errorf("%v: %w", args.Signature.Kind, errFreed)
	}
	if err := c.team.Start(job, args); err != nil {
		return nil, err
	}
	c.open++
	return job, nil
}

func (c *Comm) ended() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open--
	c.releaseIfDone()
}
