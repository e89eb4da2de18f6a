package simulation

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
	"github.com/yonder-hpc/yonder/internal/test/simnet"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A world drives a job in simulated time. Only one rank runs at a time, and only within the network's Step.
type world struct {
	*job
	net       *simnet.Network
	random    *rand.Rand
	nodes     []int
	heap      memory.Heap
	processes []*process
}

// A process is a rank's coroutines.
type process struct {
	*world
	rank  *rank
	lanes []*lane

	tasks   []*task // the program, and the engine's workers
	current *task

	due         bool // a turn is on the agenda
	frozenUntil time.Duration
}

type task struct {
	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	wait   wait // nil while it runs, and once it has ended
}

func (t *task) ready() bool { return t.wait != nil && t.wait.Over() }

func (p *process) spawn(f func()) {
	t := &task{wait: until(func() bool { return true })}
	t.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
		t.yield = yield
		f()
	})
	p.tasks = append(p.tasks, t)
	p.stir()
}

type lane struct {
	*engine.Lane
	due   time.Duration // of the next turn, or engine.Forever
	alarm time.Duration // the latest that was set
}

func simulate(j *job) *world {
	w := &world{job: j, random: rand.New(rand.NewPCG(j.network.Seed, 1))}
	cfg := j.network
	cfg.Woken, cfg.Medium = func(id int) { w.processes[id].stir() }, w.medium
	w.net, j.driver = simnet.New(cfg), w
	for _, r := range j.ranks {
		w.processes = append(w.processes, &process{world: w, rank: r})
		w.nodes = append(w.nodes, r.id/j.perNode)
	}
	return w
}

func (w *world) medium(a, b int) simnet.Medium {
	if w.nodes[a] == w.nodes[b] {
		return w.near
	}
	return w.far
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
	for _, p := range w.processes {
		p.spawn(func() { p.rank.perform(body) })
	}
	for left := eventsPerRank * len(w.ranks); left > 0 && w.problem == nil && w.net.Step(); left-- {
	}
	waits := map[int][]stuck.Wait{}
	for id, p := range w.processes {
		for _, t := range p.tasks {
			waits[id] = append(waits[id], stuck.Wait{What: fmt.Sprint(t.wait)})
		}
	}
	if w.problem == nil && len(waits) > 0 {
		w.problem = fmt.Errorf("hang at %v:\n%s", w.now(), stuck.Report(waits))
	}
	return w.problem
}

func (w *world) now() time.Duration              { return w.net.Now() }
func (w *world) after(d time.Duration, f func()) { w.net.After(d, f) }
func (w *world) wake(r *rank)                    { w.processes[r.id].stir() }

func (w *world) serve(r *rank, l *engine.Lane) {
	p := w.processes[r.id]
	p.lanes = append(p.lanes, &lane{Lane: l})
}

func (w *world) suspend(r *rank, wait wait) {
	t := w.processes[r.id].current
	t.wait = wait
	t.yield(struct{}{})
}

func (p *process) stir() {
	if !p.due {
		p.due = true
		p.after(max(p.frozenUntil-p.now(), time.Duration(p.random.Int64N(int64(p.network.Latency)))), p.turn)
	}
}

// turn tends a lane only when its background goroutine would have run, so that a lost wake-up is a hang.
func (p *process) turn() {
	now := p.now()
	p.due = false
	if now < p.frozenUntil {
		p.stir()
		return
	}
	for _, l := range p.lanes {
		if l.Kicked() || l.due != engine.Forever && l.due <= now {
			p.tend(l, now)
		}
	}
	for _, t := range p.tasks {
		if t.ready() {
			p.current, t.wait = t, nil
			t.resume()
		}
	}
	p.tasks = slices.DeleteFunc(p.tasks, func(t *task) bool { return t.wait == nil })
	for _, l := range p.lanes {
		if l.Kicked() || l.due == now {
			l.due = now
			p.stir()
		}
	}
	if slices.ContainsFunc(p.tasks, (*task).ready) {
		p.stir()
	}
}

func (p *process) tend(l *lane, now time.Duration) {
	next := l.BackgroundTurn()
	if l.due = next; next == engine.Forever {
		return
	}
	if l.due += now; next > 0 && l.due != l.alarm {
		l.alarm = l.due
		p.after(next, p.stir)
	}
}

func (w *world) join(r *rank) *engine.Engine {
	if r.killed.Load() {
		return nil
	}
	e, err := engine.New(engine.Config{
		Rank: r.id, Nodes: w.nodes, Crowded: w.crowded, EagerLimit: w.eagerLimit, Credit: w.credit,
		Transports: []transport.Transport{w.net.Transport(r.id)}, Route: func(int) int { return 0 },
		Memory:       nodeMemory{&w.heap, w, r.id},
		SharesMemory: func(peer int) bool { return w.medium(r.id, peer) == simnet.SharedMemory }, Envelopes: w.envelopes,
		NoQuorum:  w.noQuorum,
		Clock:     w.now,
		BoardSlot: w.boardSlot(),
		Go:        w.processes[r.id].spawn,
		Suspend: func(s engine.Suspension) {
			if s.Deadline != engine.Forever {
				w.after(s.Deadline-w.now(), w.processes[r.id].stir)
			}
			w.suspend(r, s)
		},
	})
	if err != nil {
		r.errorf("%v", err)
		return nil
	}
	if w.observed {
		e.Observe(100)
	}
	w.serve(r, e.World().Lane())
	return e
}

func (w *world) crash(r *rank) {
	if r.engine != nil {
		r.engine.Abort(errKilled)
	} else if err := w.net.Transport(r.id).Close(); err != nil {
		r.errorf("%v", err)
	}
	w.wake(r)
}

// nodeMemory maps the blocks of the ranks that shared memory reaches.
type nodeMemory struct {
	*memory.Heap
	world *world
	rank  int
}

func (m nodeMemory) Map(peer int, place memory.Place, size int) []byte {
	if m.world.medium(m.rank, peer) != simnet.SharedMemory {
		return nil
	}
	return m.Heap.Map(peer, place, size)
}
