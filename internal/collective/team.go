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
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// A Team runs a group's collectives.
type Team struct {
	group  *engine.Group
	layout *schedule.Layout
	// spread says that the members are on one machine with a core each, where fewer rounds beat fewer messages.
	spread bool

	private bool   // its user makes one call at a time
	busy    uint32 // a blocking call is under way, and owns the fields below
	jobs    [6]Job // the latest ones, since programs repeat a few
	barrier Job    // planned once, since it has no arguments
	evict   int
	splits  uint64
	parts   [][]byte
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
	barrier := Args{Signature: engine.Signature{Kind: schedule.Barrier}}
	spec, _ := t.check(&barrier) // it has nothing that could be wrong
	t.barrier.prepare(t, spec, &barrier)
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

// A Job is a collective's plan and buffers, with the call that runs it. It may be reused once that has ended, which
// costs no planning if the arguments are alike.
type Job struct {
	engine.Call
	form    form // zero unless the job can be repeated as it stands
	spec    schedule.Spec
	team    *Team
	plan    schedule.Plan
	buffers [schedule.Parts][]byte
}

var errConcurrent = fault.New(fault.ErrInvalid,
	"another goroutine is in a collective on this group; give each goroutine a group of its own")

func (t *Team) acquire() bool { return t.private || atomic.CompareAndSwapUint32(&t.busy, 0, 1) }
func (t *Team) release()      { cpu.Publish32(&t.busy, 0) }

// Run makes one collective and waits for it. A team runs one such at a time.
func (t *Team) Run(ctx context.Context, a *Args) error {
	if !t.acquire() {
		return fmt.Errorf("%v: %w", a.Signature.Kind, errConcurrent)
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
	j := t.repeated(a)
	if j != nil {
		j.buffers[schedule.Src], j.buffers[schedule.Dst] = a.Src, a.Dst
	} else {
		asked := a.form()
		spec, err := t.check(a)
		if err != nil {
			return err
		}
		j = t.jobFor(spec)
		if j.prepare(t, spec, a); a.Signature.Op != engine.UserOp && asked.sharing != overlapping && j.plan.Scratch <= keptScratch {
			j.form = asked
		}
	}
	err := t.group.Run(ctx, &j.Call)
	j.forget()
	return err
}

// A form is all that checking and planning look at, so that a call like an earlier one needs neither.
type form struct {
	signature      engine.Signature
	elem, dst, src int
	sharing        sharing
}

type sharing uint8

const (
	apart sharing = iota + 1
	identical
	overlapping
)

func (a *Args) sharing() sharing {
	switch {
	case !overlap(a.Dst, a.Src):
		return apart
	case &a.Dst[0] == &a.Src[0] && len(a.Dst) == len(a.Src) && a.Signature.Op != 0 &&
		a.Signature.Kind != schedule.ReduceScatter:
		return identical
	}
	return overlapping
}

func (a *Args) form() form { return form{a.Signature, a.Elem, len(a.Dst), len(a.Src), a.sharing()} }

func (t *Team) repeated(a *Args) *Job {
	sharing, s := a.sharing(), &a.Signature
	for i := range t.jobs {
		j := &t.jobs[i]
		if f, was := &j.form, &j.form.signature; was.Kind == s.Kind && f.dst == len(a.Dst) && f.src == len(a.Src) &&
			f.sharing == sharing && f.elem == a.Elem && was.Op == s.Op && was.Element == s.Element && was.Root == s.Root &&
			was.Purpose == s.Purpose && was.Algorithm == s.Algorithm {
			return j
		}
	}
	return nil
}

func (t *Team) jobFor(spec schedule.Spec) *Job {
	for i := range t.jobs {
		if t.jobs[i].spec == spec && t.jobs[i].form == (form{}) {
			return &t.jobs[i]
		}
	}
	t.evict = (t.evict + 1) % len(t.jobs)
	return &t.jobs[t.evict]
}

// Start begins a collective in j, which the caller ends with j.Await, j.Cancel or j.Then. Any number may be open,
// but members must start them in one order. If it fails, nothing was started.
func (t *Team) Start(j *Job, a *Args) error {
	spec, err := t.check(a)
	if err != nil {
		return err
	}
	j.prepare(t, spec, a)
	t.group.Start(&j.Call)
	return nil
}

func (j *Job) prepare(t *Team, spec schedule.Spec, a *Args) {
	if j.form = (form{}); j.spec != spec || j.team != t {
		j.spec, j.team, j.Plan = spec, t, &j.plan
		t.layout.Build(&j.plan, spec)
		if cap(j.buffers[schedule.Scratch]) < j.plan.Scratch {
			j.buffers[schedule.Scratch] = nil
		}
	}
	if j.buffers[schedule.Scratch] == nil && j.plan.Scratch > 0 {
		j.buffers[schedule.Scratch] = kernel.Bytes(make([]uint64, j.plan.Scratch/8+1))
	}
	j.buffers[schedule.Src], j.buffers[schedule.Dst] = a.Src, a.Dst
	if !spec.InPlace && overlap(a.Dst, a.Src) {
		j.buffers[schedule.Src] = clone(a.Src)
	}
	j.Signature, j.Buffers, j.Reduce = a.Signature, j.buffers[:], a.User
}

// keptScratch is the most scratch memory that a team holds on to for each of its latest calls.
const keptScratch = 16 << 20

func (j *Job) forget() {
	j.buffers[schedule.Src], j.buffers[schedule.Dst] = nil, nil
	if j.plan.Scratch > keptScratch {
		j.buffers[schedule.Scratch] = nil
	}
}

func overlap(a, b []byte) bool {
	x, y := layout.Address(a), layout.Address(b)
	return len(a) > 0 && len(b) > 0 && x < y+uint64(len(b)) && y < x+uint64(len(a))
}

func clone(b []byte) []byte {
	c := kernel.Bytes(make([]uint64, len(b)/8+1))[:len(b)]
	copy(c, b)
	return c
}
