package simulation

import (
	"context"
	"fmt"
	"hash/fnv"
	"iter"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
	"github.com/yonder-hpc/yonder/internal/test/simnet"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A machine is everything about a job but its program.
type machine struct {
	network            simnet.Config
	perNode            int
	crowded, mapped    bool
	eagerLimit, credit int
}

// A world runs one job. Only one rank runs at a time, and only within the network's Step.
type world struct {
	machine
	net    *simnet.Network
	random *rand.Rand
	nodes  []int
	heap   memory.Heap
	ranks  []*rank

	problem error
	trace   uint64 // a hash of what was logged, and when
	log     func(format string, args ...any)
}

type rank struct {
	*world
	id     int
	engine *engine.Engine
	lanes  []*lane

	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	wait   wait // nil while it runs, and once it has ended

	due          bool // a turn is on the agenda
	frozenUntil  time.Duration
	killed, done bool
}

type lane struct {
	*engine.Lane
	due   time.Duration // of the next Tend, or engine.Forever
	alarm time.Duration // the latest that was set
}

type wait interface {
	Over() bool
	fmt.Stringer
}

// until is a wait outside the library.
type until func() bool

func (u until) Over() bool   { return u() }
func (until) String() string { return "outside the library" }

var errKilled = fmt.Errorf("the rank was killed, and its job is %w", fault.ErrClosed)

func newWorld(m machine) *world {
	w := &world{machine: m, random: rand.New(rand.NewPCG(m.network.Seed, 1))}
	m.network.Woken = func(id int) { w.ranks[id].wake() }
	w.net = simnet.New(m.network)
	for id := range m.network.Ranks {
		w.ranks = append(w.ranks, &rank{world: w, id: id})
		w.nodes = append(w.nodes, id/m.perNode)
	}
	return w
}

// eventsPerRank is far more than any job needs, so that one which never settles counts as a hang.
const eventsPerRank = 1 << 20

// run returns the first thing that went wrong, in which case the ranks stay suspended for good.
func (w *world) run(body func(*rank)) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	for _, r := range w.ranks {
		r.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
			defer func() {
				if cause := recover(); cause != nil {
					r.errorf("panic: %v\n%s", cause, debug.Stack())
				}
			}()
			r.yield = yield
			body(r)
			r.done = true
		})
		r.wait = until(func() bool { return true })
		r.wake()
	}
	for left := eventsPerRank * len(w.ranks); left > 0 && w.problem == nil && w.net.Step(); left-- {
	}
	waits := map[int][]stuck.Wait{}
	for _, r := range w.ranks {
		if r.wait != nil {
			waits[r.id] = []stuck.Wait{{What: r.wait.String()}}
		}
	}
	if w.problem == nil && len(waits) > 0 {
		w.problem = fmt.Errorf("hang at %v:\n%s", w.net.Now(), stuck.Report(waits))
	}
	return w.problem
}

func (r *rank) errorf(format string, args ...any) {
	if r.problem == nil {
		r.problem = fmt.Errorf("at %v, rank %d: %s", r.net.Now(), r.id, fmt.Sprintf(format, args...))
	}
}

func (r *rank) logf(format string, args ...any) {
	h := fnv.New64a()
	fmt.Fprint(h, r.trace, int64(r.net.Now()), r.id)
	r.trace = h.Sum64()
	if r.log != nil {
		r.log("%12v rank %d: %s", r.net.Now(), r.id, fmt.Sprintf(format, args...))
	}
}

// moment draws a time between a nanosecond and some hundreds of latencies, each order of magnitude alike.
func (w *world) moment() time.Duration {
	return time.Duration(w.random.Int64N(int64(w.network.Latency)<<w.random.IntN(12)/4 + 1))
}

func (r *rank) wake() {
	if !r.due {
		r.due = true
		r.net.After(max(r.frozenUntil-r.net.Now(), time.Duration(r.random.Int64N(int64(r.network.Latency)))), r.turn)
	}
}

// turn tends a lane only when its background goroutine would have run, so that a lost wake-up is a hang.
func (r *rank) turn() {
	now := r.net.Now()
	r.due = false
	if now < r.frozenUntil {
		r.wake()
		return
	}
	for _, l := range r.lanes {
		if l.Kicked() || l.due != engine.Forever && l.due <= now {
			r.tend(l, now)
		}
	}
	if r.wait != nil && r.wait.Over() {
		r.wait = nil
		r.resume()
	}
	for _, l := range r.lanes {
		if l.Kicked() || l.due == now {
			l.due = now
			r.wake()
		}
	}
	if r.wait != nil && r.wait.Over() {
		r.wake()
	}
}

func (r *rank) tend(l *lane, now time.Duration) {
	next := l.BackgroundTurn()
	if l.due = next; next == engine.Forever {
		return
	}
	if l.due += now; next > 0 && l.due != l.alarm {
		l.alarm = l.due
		r.net.After(next, r.wake)
	}
}

func (r *rank) suspend(w wait) {
	r.wait = w
	r.yield(struct{}{})
}

func (r *rank) sleep(d time.Duration) {
	end := r.net.Now() + d
	r.net.After(d, r.wake)
	r.suspend(until(func() bool { return r.net.Now() >= end }))
}

// timeout returns a context that ends after d.
func (r *rank) timeout(d time.Duration) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	r.net.After(d, func() {
		cancel()
		r.wake()
	})
	return ctx
}

// start makes the rank's engine, and reports false if it has been killed already.
func (r *rank) start() bool {
	if r.killed {
		return false
	}
	e, err := engine.New(engine.Config{
		Rank: r.id, Nodes: r.nodes, Crowded: r.crowded, EagerLimit: r.eagerLimit, Credit: r.credit,
		Transports: []transport.Transport{r.net.Transport(r.id)}, Route: func(int) int { return 0 },
		Memory: nodeMemory{&r.heap, r},
		Clock:  r.net.Now,
		Suspend: func(s engine.Suspension) {
			if s.Deadline != engine.Forever {
				r.net.After(s.Deadline-r.net.Now(), r.wake)
			}
			r.suspend(s)
		},
	})
	if err != nil {
		r.errorf("%v", err)
		return false
	}
	r.engine, r.lanes = e, []*lane{{Lane: e.World().Lane()}}
	return true
}

func (r *rank) kill() {
	if r.killed || r.done {
		return
	}
	r.logf("killed")
	r.killed = true
	if r.engine != nil {
		r.engine.Abort(errKilled)
	} else if err := r.net.Transport(r.id).Close(); err != nil {
		r.errorf("%v", err)
	}
	r.wake()
}

// nodeMemory maps the blocks of a rank's own node, if any.
type nodeMemory struct {
	*memory.Heap
	rank *rank
}

func (m nodeMemory) Map(peer int, place memory.Place, size int) []byte {
	if r := m.rank; !r.mapped || r.nodes[peer] != r.nodes[r.id] {
		return nil
	}
	return m.Heap.Map(peer, place, size)
}
