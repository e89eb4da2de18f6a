// Package gaspi is GASPI, the interface of GPI-2: one-sided writes and reads between numbered segments, posted to
// queues and followed by notifications, with a timeout on every call that waits.
//
// A Proc joins a yonder.Job. Its methods are GASPI's calls, named without the prefix: gaspi_write_notify is
// WriteNotify. Any number of goroutines may call them at once. Offsets and sizes count bytes.
//
// ErrTimeout is no failure. The same call again goes on with the same operation, and does nothing twice.
package gaspi

import (
	"cmp"
	"context"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/gaspicore/mirror"
	"github.com/yonder-hpc/yonder/internal/join"
	"github.com/yonder-hpc/yonder/internal/join/face"
)

// A Proc is one rank's GASPI. Ranks pair their Procs by the order of their calls to Init.
type Proc struct {
	live      atomic.Pointer[session] // nil outside Init to Term
	config    atomic.Pointer[Config]
	verbosity atomic.Int32

	job      *join.Job
	engine   *engine.Engine
	mirror   mirror.Mirror // nil unless the Proc is the C library's
	output   io.Writer
	printing sync.Mutex

	lifecycle sync.Mutex
	latest    *session // live, or still starting
}

// An Option changes a Proc.
type Option struct{ output io.Writer }

// WithOutput has Printf write to w in place of standard output.
func WithOutput(w io.Writer) Option { return Option{w} }

// New returns a Proc that is ready for ConfigSet and Init.
func New(job *yonder.Job, opts ...Option) *Proc {
	p := &Proc{job: face.Core(job), output: os.Stdout}
	p.engine = p.job.Engine()
	for _, o := range opts {
		p.output = cmp.Or(o.output, p.output)
	}
	config := DefaultConfig()
	p.config.Store(&config)
	p.verbosity.Store(countEvents)
	return p
}

func init() { mirror.Install = func(p any, m mirror.Mirror) { p.(*Proc).mirror = m } }

// A session is all that lasts from one Init to its Term.
type session struct {
	proc       *Proc
	config     Config
	lane       *engine.Lane
	rank, size int
	// ctx ends with the session, and with it every wait.
	ctx    context.Context
	cancel func()

	everyone         *engine.Group
	control, passive *engine.Space
	serving          sync.WaitGroup
	deathsSeen       atomic.Int64 // how many StateVec has shown

	// mu is for changing the tables below, which are read without it. It is taken before a queue's.
	mu       sync.Mutex
	segments [256]atomic.Pointer[holders]
	own      [256]atomic.Pointer[segment] // this rank's again, two loads nearer
	groups   [256]atomic.Pointer[group]
	queues   [QueueMax + 1]queue // the last stands for every id beyond
	serials  uint64

	suspended suspended
	offers    offers
	receiving turns
	lost      error // the first that Term has taken from a queue
	counts    [StatisticCounterMax]atomic.Uint64
}

// Init (gaspi_proc_init) starts GASPI, and waits for the other ranks to do so unless the topology is TopologyNone. It works
// again after Term.
func (p *Proc) Init(timeout time.Duration) error {
	p.lifecycle.Lock()
	defer p.lifecycle.Unlock()
	if p.Initialized() {
		return in("init", ErrInitialized)
	}
	if p.latest == nil {
		s, err := p.newSession()
		if err != nil {
			return in("init", err)
		}
		p.latest = s
	}
	s := p.latest
	var err error
	if s.config.BuildInfrastructure != TopologyNone {
		err = s.commit(s.groups[GroupAll].Load(), timeout)
	}
	switch CodeOf(err) {
	case Success:
		p.live.Store(s)
	case ErrTimeout:
	default:
		p.end()
	}
	return in("init", err)
}

const (
	controlSpace = iota + 1
	passiveSpace
)

func (p *Proc) newSession() (*session, error) {
	world := p.engine.World()
	everyone, err := world.Lane().NewGroup(p.engine.Next(engine.NameID("gaspi")), world.Members())
	if err != nil {
		return nil, err
	}
	s := &session{
		proc: p, config: p.ConfigGet(), lane: world.Lane(), rank: world.Rank(), size: world.Size(),
		everyone: everyone, control: everyone.Space(controlSpace), passive: everyone.Space(passiveSpace), receiving: newTurns(),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.groups[GroupAll].Store(&group{members: world.Members()})
	s.openQueues()
	s.serving.Go(s.serve)
	return s, nil
}

// Term (gaspi_proc_term) waits for the queues, and then frees every segment, group and queue. It reports what Wait would
// have, and has ended the session even then. It is not collective, and leaves the job open. Calls that are still waiting
// get ErrNotInitialized.
func (p *Proc) Term(timeout time.Duration) error {
	p.lifecycle.Lock()
	defer p.lifecycle.Unlock()
	if p.latest == nil {
		return in("term", ErrNotInitialized)
	}
	s, limit := p.latest, deadline{timeout: timeout}
	for i := range s.queues {
		err := s.drain(&s.queues[i], &limit)
		if CodeOf(err) == ErrTimeout {
			return ErrTimeout
		}
		s.lost = cmp.Or(s.lost, err)
	}
	p.end()
	return in("term", s.lost)
}

func (p *Proc) end() {
	s := p.latest
	p.latest = nil
	p.live.Store(nil)
	s.cancel()
	s.serving.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.queues {
		s.closeQueue(&s.queues[i])
	}
	for id := range s.groups {
		s.removeGroup(GroupID(id))
	}
	s.removeSegments()
	s.suspended.forget(nil)
	s.offers.withdraw()
	s.everyone.Free()
}

// Initialized (gaspi_initialized) reports whether Init has succeeded and Term has not.
func (p *Proc) Initialized() bool { return p.live.Load() != nil }

// query runs f on the live session, for the calls that are in no hurry.
func query[T any](p *Proc, operation string, f func(s *session) (T, error)) (result T, err error) {
	if s := p.live.Load(); s != nil {
		result, err = f(s)
		return result, in(operation, err)
	}
	return result, in(operation, ErrNotInitialized)
}

// call is query without a result.
func (p *Proc) call(operation string, f func(s *session) error) error {
	_, err := query(p, operation, func(s *session) (bool, error) { return false, f(s) })
	return err
}

// edit runs f with the tables to itself, unless the session has ended.
func (s *session) edit(f func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return ErrNotInitialized
	}
	return f()
}
