// Package collective checks a collective's arguments, plans it and hands it to the engine, once for every face.
package collective

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
)

// A Team runs a group's collectives.
type Team struct {
	group  *engine.Group
	layout *schedule.Layout
	// spread says that the members are on one machine with a core each, where fewer rounds beat fewer messages.
	spread bool

	private       bool   // its user makes one call at a time
	busy          uint32 // a blocking call is under way, and owns the fields below
	jobs          [6]Job // the latest ones, since programs repeat a few
	barrier       Job    // planned once, since it has no arguments
	latest, evict int
	parts         parts
	one           [2]kernel.Scalar
	spare         jobPool // for started calls, which any goroutine may make
}

// Args describes one collective.
type Args struct {
	// Signature's Count is worked out from the buffers.
	Signature engine.Signature
	// Elem is the size of an element.
	Elem int
	// Broadcast uses Dst alone. Dst may be Src itself in a reduction; any other overlap costs a copy.
	Dst, Src []byte
	// User is the operator if Signature.Op is engine.UserOp.
	User kernel.Reducer
}

// NewTeam returns the team of a group. A group should have one.
func NewTeam(g *engine.Group) *Team {
	e := g.Lane().Engine()
	nodes := make([]int, g.Size())
	spread := !e.Crowded()
	for i, rank := range g.Members() {
		nodes[i] = e.Node(rank)
		spread = spread && nodes[i] == nodes[0]
	}
	t := &Team{group: g, layout: schedule.NewLayout(g.Rank(), nodes), spread: spread}
	if e.HasBoards() && t.layout.ShareMemory() {
		t.spread = false // a board takes one round
	}
	_ = t.barrier.load(t, &Args{Signature: engine.Signature{Kind: schedule.Barrier}}) // it has nothing that could be wrong
	return t
}

// NewPrivateTeam is NewTeam for a user that itself keeps its blocking calls apart.
func NewPrivateTeam(g *engine.Group) *Team {
	t := NewTeam(g)
	t.private = true
	return t
}

// Group returns the team's group.
func (t *Team) Group() *engine.Group { return t.group }

var errConcurrent = fault.New(fault.ErrInvalid,
	"another goroutine is in a collective on this group; give each goroutine a group of its own")

func (t *Team) acquire() bool { return t.private || atomic.CompareAndSwapUint32(&t.busy, 0, 1) }
func (t *Team) release()      { cpu.Publish32(&t.busy, 0) }

// Run makes one collective and waits for it. A team runs one such at a time.
func (t *Team) Run(ctx context.Context, a *Args) error {
	if !t.acquire() {
		return fmt.Errorf("%v: %w", a.Signature.Kind, t.refusal())
	}
	if a.User != nil {
		defer t.release() // it may panic
		return t.run(ctx, a)
	}
	err := t.run(ctx, a)
	t.release()
	return err
}

func (t *Team) run(ctx context.Context, a *Args) error {
	sharing := a.sharing()
	j := &t.jobs[t.latest]
	if j.suits(a, sharing) {
		j.bind(a)
	} else if err := t.findJob(a, sharing); err != nil {
		return err
	}
	return t.runJob(ctx, &t.jobs[t.latest])
}

// findJob makes the latest job one that is ready for a call.
func (t *Team) findJob(a *Args, sharing sharing) error {
	for t.latest = range t.jobs {
		if j := &t.jobs[t.latest]; j.suits(a, sharing) {
			j.bind(a)
			return nil
		}
	}
	t.evict = (t.evict + 1) % len(t.jobs)
	t.latest = t.evict
	return t.jobs[t.latest].load(t, a)
}

func (t *Team) runJob(ctx context.Context, j *Job) error {
	err := t.group.Run(ctx, &j.Call)
	j.unbind()
	return err
}

// Start begins a collective in j, which the caller ends with j.Await, j.Cancel or j.Then. Any number may be open,
// but members must start them in one order. If it fails, nothing was started.
func (t *Team) Start(j *Job, a *Args) error {
	if j.team == t && j.suits(a, a.sharing()) {
		j.bind(a)
	} else if err := j.load(t, a); err != nil {
		return err
	}
	t.group.Start(&j.Call)
	return nil
}

// Begin is Start in a job of the team's own, with a request for it. The operator must not be a user's.
func (t *Team) Begin(a *Args) engine.Request {
	if atomic.LoadUint32(&t.busy) == reserved {
		return engine.Failed(fmt.Errorf("%v: %w", a.Signature.Kind, errPushed))
	}
	j, suits := t.spare.take(a)
	if suits {
		j.bind(a)
	} else if err := j.load(t, a); err != nil {
		t.spare.give(j)
		return engine.Failed(err)
	}
	if a.Signature.Kind == schedule.Barrier {
		j.After = t.group.FlushWrites()
	}
	r := t.group.Begin(&j.Call)
	if r.Finished() {
		j.Ended()
	}
	return r
}
