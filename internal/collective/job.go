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
	form    form // zero unless the job can be repeated as it stands
	spec    schedule.Spec
	team    *Team
	plan    schedule.Plan
	buffers [schedule.Parts][]byte
	// The scratch buffer has room bytes: the plan's, and then a copy of the source if that overlaps the destination.
	room     int
	copies   bool
	borrowed *[]byte
	pool     *jobPool // that it goes back to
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
	if j.form = (form{}); j.spec != spec || j.team != t || spec.Starts != nil {
		j.spec, j.team, j.Plan, j.Owner = spec, t, &j.plan, j
		t.layout.Build(&j.plan, spec)
	}
	j.Signature, j.Buffers, j.Reduce = a.Signature, j.buffers[:], a.User
	if j.room, j.copies = j.plan.Scratch, !spec.InPlace && overlap(a.Dst, a.Src); j.copies {
		j.room = (j.room+cpu.LineSize-1)&^(cpu.LineSize-1) + len(a.Src)
	}
	j.bind(a)
}

// keptScratch is the most scratch memory that a job holds on to. Longer buffers are shared by all jobs, and left to
// the collector once nobody has used them for a while.
const keptScratch = 64 << 10

var longScratch = sync.Pool{New: func() any { return new([]byte) }}

func (j *Job) bind(a *Args) {
	j.buffers[schedule.Src], j.buffers[schedule.Dst] = a.Src, a.Dst
	if j.room > len(j.buffers[schedule.Scratch]) {
		j.findScratch()
	}
	if j.copies {
		j.buffers[schedule.Src] = j.buffers[schedule.Scratch][j.room-len(a.Src) : j.room]
		copy(j.buffers[schedule.Src], a.Src)
	}
}

func (j *Job) findScratch() {
	if j.room <= keptScratch {
		j.buffers[schedule.Scratch] = aligned(j.room)
		return
	}
	if j.borrowed = longScratch.Get().(*[]byte); len(*j.borrowed) < j.room {
		*j.borrowed = aligned(j.room)
	}
	j.buffers[schedule.Scratch] = *j.borrowed
}

func (j *Job) unbind() {
	j.buffers[schedule.Src], j.buffers[schedule.Dst] = nil, nil
	if j.borrowed != nil {
		j.returnScratch()
	}
}

func (j *Job) returnScratch() {
	longScratch.Put(j.borrowed)
	j.borrowed, j.buffers[schedule.Scratch] = nil, nil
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

// aligned makes a buffer that can be viewed as elements of any type without pointers.
func aligned(size int) []byte { return kernel.Bytes(make([]uint64, (size+7)/8))[:size:size] }
