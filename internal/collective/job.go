package collective

import (
	"slices"
	"sync"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// A Job is a collective's plan and buffers, with the call that runs it. It may be reused once that has ended, which
// costs no checking or planning if the arguments are alike.
type Job struct {
	engine.Call
	form            form // zero unless the job can be repeated as it stands
	spec            schedule.Spec
	team            *Team
	plan            schedule.Plan
	buffers         [schedule.Parts][]byte
	copies          bool // the source, which overlaps the destination
	scratch, copied room
	pool            *jobPool // that it goes back to
}

// A form is all that checking and planning look at.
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
	case &a.Dst[0] == &a.Src[0] && len(a.Dst) == len(a.Src):
		return identical
	}
	return overlapping
}

func (j *Job) suits(a *Args, sharing sharing) bool {
	f, was, s := &j.form, &j.form.signature, &a.Signature
	return was.Kind == s.Kind && f.dst == len(a.Dst) && f.src == len(a.Src) && f.sharing == sharing && f.elem == a.Elem &&
		was.Op == s.Op && was.Element == s.Element && was.Root == s.Root && was.Purpose == s.Purpose &&
		was.Algorithm == s.Algorithm
}

// load checks a call, plans it and binds its buffers.
func (j *Job) load(t *Team, a *Args) error {
	asked := form{a.Signature, a.Elem, len(a.Dst), len(a.Src), a.sharing()}
	spec, err := t.check(a)
	if err != nil {
		return err
	}
	if j.prepare(t, spec, a); a.Signature.Op != engine.UserOp {
		j.form = asked
	}
	return nil
}

func (j *Job) prepare(t *Team, spec schedule.Spec, a *Args) {
	spec.Board = j.spec.Board // as likely as not
	if j.form = (form{}); j.spec != spec || j.team != t || spec.Starts != nil {
		j.spec, j.team, j.Plan, j.Owner = spec, t, &j.plan, j
		t.layout.Build(&j.plan, spec)
	}
	j.Replanned()
	j.Signature, j.Buffers, j.Reduce = a.Signature, j.buffers[:], a.User
	j.copies = !spec.InPlace && overlap(a.Dst, a.Src)
	j.bind(a)
}

// Replan implements engine.Owner.
func (j *Job) Replan(board bool) {
	j.spec.Board = board
	j.team.layout.Build(&j.plan, j.spec)
	j.Replanned()
	j.buffers[schedule.Scratch] = j.scratch.take(j.plan.Scratch)
}

func (j *Job) bind(a *Args) {
	j.buffers[schedule.Src], j.buffers[schedule.Dst] = a.Src, a.Dst
	if j.plan.Scratch > len(j.buffers[schedule.Scratch]) {
		j.buffers[schedule.Scratch] = j.scratch.take(j.plan.Scratch)
	}
	if j.copies {
		j.buffers[schedule.Src] = j.copied.take(len(a.Src))
		copy(j.buffers[schedule.Src], a.Src)
	}
}

func (j *Job) unbind() {
	j.buffers[schedule.Src], j.buffers[schedule.Dst] = nil, nil
	if j.scratch.borrowed != nil || j.copied.borrowed != nil {
		j.buffers[schedule.Scratch] = nil
		j.scratch.giveBack()
		j.copied.giveBack()
	}
}

// A room is working memory. A job keeps its own if that is short. Longer buffers are shared by all jobs, and left to
// the collector once nobody has used them for a while.
type room struct {
	kept     []byte
	borrowed *[]byte
}

const keptRoom = 64 << 10

var longRooms = sync.Pool{New: func() any { return new([]byte) }}

func (r *room) take(size int) []byte {
	buffer := &r.kept
	if size > keptRoom {
		if r.borrowed == nil {
			r.borrowed = longRooms.Get().(*[]byte)
		}
		buffer = r.borrowed
	}
	if len(*buffer) < size {
		*buffer = kernel.Uncleared(size)
	}
	return (*buffer)[:size]
}

func (r *room) giveBack() {
	if r.borrowed != nil {
		longRooms.Put(r.borrowed)
		r.borrowed = nil
	}
}

// Ended implements engine.Owner.
func (j *Job) Ended() {
	if j.unbind(); j.pool != nil {
		j.pool.give(j)
	}
}

// A jobPool keeps the jobs of started calls that have ended, the latest last.
type jobPool struct {
	lock cpu.Lock // taken after a lane's
	jobs []*Job
}

const (
	pooledJobs = 64
	// A call that is like none of the last few jobs gets a new one, until there are that many.
	searchedJobs = 6
)

func (p *jobPool) take(a *Args) (j *Job, suits bool) {
	sharing := a.sharing()
	if !p.lock.TryLock() {
		p.lock.Lock()
	}
	defer p.lock.Unlock()
	for i := len(p.jobs) - 1; i >= 0; i-- {
		j = p.jobs[i]
		if suits = j.suits(a, sharing); suits || i == len(p.jobs)-searchedJobs {
			p.jobs = slices.Delete(p.jobs, i, i+1)
			return j, suits
		}
	}
	return &Job{pool: p}, false
}

func (p *jobPool) give(j *Job) {
	if !p.lock.TryLock() {
		p.lock.Lock()
	}
	if len(p.jobs) < pooledJobs {
		p.jobs = append(p.jobs, j)
	}
	p.lock.Unlock()
}

func overlap(a, b []byte) bool {
	x, y := layout.Address(a), layout.Address(b)
	return len(a) > 0 && len(b) > 0 && x < y+uint64(len(b)) && y < x+uint64(len(a))
}
