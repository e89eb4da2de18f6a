package simulation

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/test/simnet"
)

// A machine is everything about a job but its program.
type machine struct {
	network                       simnet.Config
	perNode                       int
	near, far                     simnet.Medium // within a node, and between nodes
	crowded, observed, noQuorum   bool
	eagerLimit, credit, envelopes int
}

// A driver runs a job's ranks, in simulated time or in real time.
type driver interface {
	run(body func(*rank)) error
	now() time.Duration
	after(d time.Duration, f func())
	// join returns the rank's engine, or nil if it was killed first.
	join(r *rank) *engine.Engine
	// serve stands in for the background goroutine of a further lane.
	serve(r *rank, l *engine.Lane)
	// suspend returns once the wait is over. Whoever brings that about calls wake.
	suspend(r *rank, w wait)
	wake(r *rank)
	crash(r *rank)
}

// A job is some ranks, and what has gone wrong among them.
type job struct {
	machine
	driver
	ranks []*rank

	logging sync.Mutex
	problem error
	trace   uint64 // a hash of what was logged, and when
	log     func(format string, args ...any)
}

type rank struct {
	*job
	id           int
	random       *rand.Rand
	engine       *engine.Engine
	killed, done atomic.Bool
}

type wait interface {
	Over() bool
	fmt.Stringer
}

// until is a wait outside the library, or a condition for Lane.Watch.
type until func() bool

func (u until) Over() bool   { return u() }
func (u until) Ready() bool  { return u() }
func (until) String() string { return "a condition of the test's" }

var errKilled = fmt.Errorf("the rank was killed, and its job is %w", fault.ErrClosed)

func newJob(m machine) *job {
	j := &job{machine: m}
	for id := range m.network.Ranks {
		j.ranks = append(j.ranks, &rank{job: j, id: id, random: rand.New(rand.NewPCG(m.network.Seed, 1<<32+uint64(id)))})
	}
	return j
}

func (r *rank) perform(body func(*rank)) {
	defer func() {
		if cause := recover(); cause != nil {
			r.errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	body(r)
	r.done.Store(true)
}

func (r *rank) errorf(format string, args ...any) {
	r.logging.Lock()
	defer r.logging.Unlock()
	if r.problem == nil {
		r.problem = fmt.Errorf("at %v, rank %d: %s", r.now(), r.id, fmt.Sprintf(format, args...))
	}
}

func (r *rank) logf(format string, args ...any) {
	r.logging.Lock()
	defer r.logging.Unlock()
	h := fnv.New64a()
	fmt.Fprint(h, r.trace, int64(r.now()), r.id)
	r.trace = h.Sum64()
	if r.log != nil {
		r.log("%12v rank %d: %s", r.now(), r.id, fmt.Sprintf(format, args...))
	}
}

// moment draws a time between a nanosecond and some hundreds of latencies, each order of magnitude alike.
func (r *rank) moment() time.Duration {
	return time.Duration(r.random.Int64N(int64(r.network.Latency)<<r.random.IntN(12)/4 + 1))
}

func (r *rank) sleep(d time.Duration) {
	end := r.now() + d
	r.after(d, func() { r.wake(r) })
	r.suspend(r, until(func() bool { return r.now() >= end }))
}

// timeout returns a context that ends after d.
func (r *rank) timeout(d time.Duration) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	r.after(d, func() {
		cancel()
		r.wake(r)
	})
	return ctx
}

// start reports false if the rank has been killed already.
func (r *rank) start() bool {
	r.engine = r.join(r)
	return r.engine != nil
}

func (r *rank) kill() {
	if !r.done.Load() && !r.killed.Swap(true) {
		r.logf("killed")
		r.crash(r)
	}
}
