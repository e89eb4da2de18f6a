package simulation

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/am"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/test/simnet"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A scenario is a program and its misfortunes. The program is some epochs of some steps, each epoch on the group that
// Shrink made of the last. Stages number the steps, with one more for each Shrink, and for the Close at the end.
type scenario struct {
	*job
	world           *world // nil on a real transport
	steps           int    // in an epoch
	epochs          []*epoch
	split           bool // its network is cut
	calm            bool // it has no mishaps
	sideLane, inbox bool
	irregular       bool                  // most of its steps are
	mail            sync.Map              // by mailRound, the items not yet handled
	mu              sync.Mutex            // for what one rank reads of another's, which it may do at any time on a real transport
	mishaps         map[int][]func(*rank) // by the stage whose first beginning sets them off
	meetings        int                   // at which all ranks have been
	leaves          map[int]int           // world rank to the stage at which it closes
	players         []*player
}

type epoch struct {
	// A hasty epoch ends at a rank's first error. In any other, ranks go on with their steps and nobody revokes until
	// all are through, so that every wait must end by itself and calls between live ranks must succeed.
	hasty                        bool
	revoked, mismatch, cancelled atomic.Bool // set as soon as a rank does it
	cutShort                     atomic.Bool // a Split or an Alloc has failed, or may yet
	survivors                    []int       // as the first rank to return from Shrink saw them
}

// A player is a rank's part in a scenario.
type player struct {
	*rank
	scenario *scenario
	epoch    *epoch
	group    *engine.Group
	team     *collective.Team
	active   *am.Group
	stage    int
	// The rank has done all that is asked of it in the stages before this one.
	faithful         int
	closing, waiting bool
	freedThrough     atomic.Int64 // the stage after the last whose region it has freed
}

const networkTimeout = 2 * time.Second

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// newScenario picks the number of ranks unless that is given.
func newScenario(seed uint64, ranks int) *scenario {
	r := rand.New(rand.NewPCG(seed, 2))
	switch size := 2 + r.IntN(pick(r, 3, 7, 7, 15, 32)); {
	case ranks > 0:
	case seed%1000 == 0:
		ranks = 1024
	case seed%100 == 0:
		ranks = 64 + r.IntN(193)
	default:
		ranks = size
	}
	chunk := pick(r, 1, 2) * transport.MinPayload
	s := &scenario{
		job: newJob(machine{
			network: simnet.Config{
				Ranks: ranks, Seed: seed, Limits: transport.Limits{Payload: 2 * chunk, Chunk: chunk},
				Capacity: pick(r, 1, 200, 8<<10, 1<<20),
				Latency:  pick[time.Duration](r, 1, 20, 300) * time.Microsecond, Timeout: networkTimeout,
			},
			perNode: pick(r, 1, 2, 3, ranks), crowded: r.IntN(2) == 0, observed: r.IntN(6) == 0,
			near: pick(r, simnet.Socket, simnet.SharedMemory, simnet.SharedMemory), far: pick(r, simnet.Socket, simnet.Fabric),
			eagerLimit: pick(r, 64, 6000), credit: pick(r, 4096, 16<<10, 1<<20), envelopes: pick(r, 0, 0, 1, 8),
		}),
		steps: 1 + r.IntN(6), sideLane: r.IntN(5) == 0, inbox: r.IntN(5) == 0,
		mishaps: map[int][]func(*rank){}, leaves: map[int]int{},
	}
	for range 1 + r.IntN(3) {
		s.epochs = append(s.epochs, &epoch{hasty: r.IntN(2) == 0})
	}
	for _, rank := range s.ranks {
		s.players = append(s.players, &player{rank: rank, scenario: s, faithful: math.MaxInt})
	}
	mishaps := pick(r, 0, 1, 1, 2, 4)
	s.calm = mishaps == 0
	for range mishaps {
		s.planMishap(r)
	}
	return s
}

func (s *scenario) planMishap(r *rand.Rand) {
	stage, victim := r.IntN(len(s.epochs)*(s.steps+1)), s.ranks[r.IntN(len(s.ranks))]
	if s.inbox && r.IntN(2) == 0 {
		stage = inboxStage
	}
	soon := func(f func()) {
		s.mishaps[stage] = append(s.mishaps[stage], func(first *rank) { s.after(first.moment(), f) })
	}
	switch r.IntN(11) {
	case 8, 9, 10:
		s.split = true
		soon(s.planCut(r))
	case 0, 1:
		s.leaves[victim.id] = max(stage, 0)
	case 2:
		pause := pick[time.Duration](r, 15, 150, 400) * time.Millisecond
		soon(func() {
			if s.world != nil {
				s.world.processes[victim.id].frozenUntil = s.now() + pause
			}
		})
	case 3: // a stretch of neighbours, as when a machine goes down
		for _, rank := range s.ranks[victim.id:min(victim.id+2+r.IntN(8), len(s.ranks))] {
			soon(rank.kill)
		}
	case 4, 5: // the leaders of a Shrink, one after another
		stage += s.steps - stage%(s.steps+1)
		for range 1 + r.IntN(3) {
			soon(func() {
				if i := slices.IndexFunc(s.players, func(p *player) bool { return !p.gone() }); i >= 0 {
					s.players[i].kill()
				}
			})
		}
	default:
		soon(victim.kill)
	}
}

// play is in simulated time, unless the job has a driver.
func (s *scenario) play() error {
	if s.driver == nil {
		s.world = simulate(s.job)
	}
	return s.run(func(r *rank) { s.players[r.id].play() })
}

// A standing is how far a player is.
type standing struct {
	stage, faithful int
	closing         bool
}

func (p *player) standing() standing {
	p.scenario.mu.Lock()
	defer p.scenario.mu.Unlock()
	return standing{p.stage, p.faithful, p.closing}
}

// record makes a change to a player's standing.
func (p *player) record(change func()) {
	p.scenario.mu.Lock()
	defer p.scenario.mu.Unlock()
	change()
}

func (p *player) gone() bool { return p.killed.Load() || p.standing().closing }

func (p *player) play() {
	s := p.scenario
	if p.sleep(p.moment()); p.start() {
		p.playEpochs()
	}
	p.logf("close")
	p.record(func() {
		p.closing, p.faithful = true, min(p.faithful, p.stage)
		s.openMeeting()
	})
	if p.engine != nil {
		if err := p.engine.Close(context.Background()); err != nil && !p.isOut(err) && (!errors.Is(err, fault.ErrMismatch) || !s.outOfStep()) {
			p.errorf("%v", err)
		}
	}
	p.logf("closed")
}

// outOfStep reports whether members may have made different collectives.
func (s *scenario) outOfStep() bool {
	return len(s.leaves) > 0 || slices.ContainsFunc(s.epochs, func(e *epoch) bool { return e.mismatch.Load() })
}

func (p *player) playEpochs() {
	s := p.scenario
	p.epoch = s.epochs[0]
	p.enter(p.engine.World())
	if s.inbox && p.begin(inboxStage) {
		p.useInbox(rand.New(rand.NewPCG(s.network.Seed, 1)))
		p.record(func() { p.faithful = math.MaxInt })
	}
	if s.sideLane {
		l, err := p.engine.OpenLane(engine.NameID("side"))
		if !p.check("open a lane", err) {
			return
		}
		p.serve(p.rank, l)
		g, err := l.NewGroup(engine.NameID("side"), p.group.Members())
		if !p.check("make a group", err) {
			return
		}
		p.enter(g)
	}
	for i, e := range s.epochs {
		if p.epoch = e; !p.playEpoch(i*(s.steps+1), i == len(s.epochs)-1) {
			return
		}
	}
}

func (p *player) enter(g *engine.Group) {
	p.group, p.team = g, collective.NewTeam(g)
	p.active = am.NewGroup(p.team)
}

// begin reports whether the rank is there to play the stage.
func (p *player) begin(stage int) bool {
	s := p.scenario
	p.record(func() {
		for _, mishap := range s.mishaps[stage] {
			mishap(p.rank)
		}
		delete(s.mishaps, stage)
		p.stage = stage
	})
	if p.random.IntN(4) == 0 {
		p.sleep(p.moment())
	}
	leave, leaves := s.leaves[p.id]
	return !p.killed.Load() && (!leaves || stage < leave)
}

func (p *player) playEpoch(first int, last bool) (more bool) {
	s, e := p.scenario, p.epoch
	steps := []func(*rand.Rand){
		p.passMessages, p.passMessages, p.collectAnyRank, p.collective, p.collective, p.collective, p.exchange, p.useWindow, p.split,
		p.converse, p.burst, p.withdraw, p.misuse, p.iterate, p.accessWindow, p.accessWindow, p.accessRegion, p.notify, p.notify, p.signalLate,
		p.reorder, p.reorder, p.bulk, p.vouch, p.shift,
		p.useMailboxes, p.useService,
	}
	if s.irregular {
		steps = []func(*rand.Rand){p.useMailboxes, p.useMailboxes, p.useService, p.useService, p.collective}
	}
	sound := true
	for stage := first; stage < first+s.steps && (sound || !e.hasty); stage++ {
		if !p.begin(stage) {
			return false
		}
		// Every member draws the same step.
		r := rand.New(rand.NewPCG(s.network.Seed, uint64(3+stage)))
		pick(r, steps...)(r)
		sound = p.faithful > stage
	}
	if !p.begin(first + s.steps) {
		return false
	}
	switch {
	case last && sound:
		return false
	case last && e.hasty:
		e.revoked.Store(true)
		p.group.Revoke()
		return false
	case last:
		return false
	case !e.hasty:
		p.awaitTheOthers()
	case sound:
		p.check("barrier", p.team.Barrier(context.Background()))
	}
	return p.shrink()
}

// meet waits, outside the library, for every rank that is not closing.
func (p *player) meet() {
	s, before := p.scenario, 0
	p.record(func() {
		before, p.waiting = s.meetings, true
		s.openMeeting()
	})
	p.suspend(p.rank, until(func() (over bool) {
		p.record(func() { over = s.meetings > before })
		return over || p.killed.Load()
	}))
}

func (s *scenario) openMeeting() {
	if slices.ContainsFunc(s.players, func(p *player) bool { return !p.waiting && !p.closing }) {
		return
	}
	s.meetings++
	for _, p := range s.players {
		if p.waiting {
			p.waiting = false
			s.wake(p.rank)
		}
	}
}

func (p *player) awaitTheOthers() {
	if p.meet(); p.epoch.mismatch.Load() && p.scenario.world != nil {
		p.sleep(10 * time.Second)
		if p.team.Barrier(context.Background()) == nil {
			p.errorf("the group's collectives still work after a mismatch")
		}
	}
}

func (p *player) shrink() (survived bool) {
	e, old := p.epoch, p.group
	known := old.Failed()
	e.revoked.Store(true)
	p.logf("shrink")
	g, err := old.Shrink(p.patience())
	if errors.Is(err, context.Canceled) {
		g, err = old.Shrink(context.Background())
	}
	if err != nil {
		if p.logf("%v", err); !p.killed.Load() && !p.isOut(err) {
			p.errorf("%v", err)
		}
		return false
	}
	p.logf("shrunk to %v", g.Members())
	p.record(func() {
		if e.survivors == nil {
			e.survivors = g.Members()
		}
	})
	if !slices.Equal(g.Members(), e.survivors) {
		p.errorf("Shrink gave %v here, and %v elsewhere", g.Members(), e.survivors)
	}
	var others []int
	for i, id := range old.Members() {
		if g.RankOf(id) < 0 {
			others = append(others, i)
		}
		q := p.scenario.players[id]
		if out := g.RankOf(id) < 0; out && !q.gone() && !p.scenario.split || !out && (slices.Contains(known, i) || q.standing().stage < p.stage) {
			p.errorf("Shrink gave %v, which is wrong about rank %d", g.Members(), id)
		}
	}
	if !slices.Equal(old.Failed(), others) {
		p.errorf("Failed gives %v after Shrink left out %v", old.Failed(), others)
	}
	old.Free()
	p.enter(g)
	p.record(func() { p.faithful = math.MaxInt })
	return true
}

// patience returns a context that sometimes ends soon.
func (p *player) patience() context.Context {
	if p.random.IntN(3) == 0 {
		return p.timeout(p.moment())
	}
	return context.Background()
}

// check reports whether a call succeeded, and objects to an error that nothing in the scenario accounts for.
func (p *player) check(what string, err error) bool {
	p.logf("stage %d: %s: %v", p.stage, what, err)
	if err == nil {
		return true
	}
	p.record(func() { p.faithful = min(p.faithful, p.stage) })
	if !p.explains(err) {
		p.errorf("stage %d: %s: %v", p.stage, what, err)
	}
	return false
}

// checkPair is check for a call that involves one other member only.
func (p *player) checkPair(what string, other int, err error) bool {
	var who *fault.RankError
	if err != nil && !p.killed.Load() && !p.isOut(err) && !p.epoch.revoked.Load() && (!errors.As(err, &who) || who.WorldRank != p.group.Members()[other]) {
		p.errorf("stage %d: %s, which needs only rank %d: %v", p.stage, what, other, err)
	}
	return p.check(fmt.Sprintf("%s rank %d", what, other), err)
}

func (p *player) explains(err error) bool {
	var who *fault.RankError
	switch {
	case p.killed.Load() || p.isOut(err):
		return true
	case errors.Is(err, fault.ErrMismatch):
		return p.epoch.mismatch.Load()
	case !errors.As(err, &who):
		return p.epoch.cancelled.Load() && (errors.Is(err, fault.ErrClosed) || errors.Is(err, context.Canceled))
	case who.WorldRank < 0:
		return p.epoch.revoked.Load() || p.epoch.cutShort.Load() || !p.scenario.calm
	}
	q := p.scenario.players[who.WorldRank]
	if errors.Is(err, fault.ErrRankLeft) {
		// One that made a different call has left without making this one.
		return q.standing().closing && (q.standing().faithful <= p.stage || p.stage == inboxStage && p.scenario.split || p.epoch.mismatch.Load())
	}
	return q.killed.Load() || p.scenario.split
}
