package simulation

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/test/simnet"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A scenario is a program and its misfortunes. The program is some epochs of some steps, each epoch on the group that
// Shrink made of the last. Stages number the steps, with one more for each Shrink, and for the Close at the end.
type scenario struct {
	*world
	steps    int // in an epoch
	epochs   []*epoch
	sideLane bool
	mishaps  map[int][]func() // by the stage whose first beginning sets them off
	leaves   map[int]int      // world rank to the stage at which it closes
	players  []*player
}

type epoch struct {
	// A hasty epoch ends at a rank's first error. In any other, ranks go on with their steps and nobody revokes until
	// all are through, so that every wait must end by itself and calls between live ranks must succeed.
	hasty                        bool
	revoked, mismatch, cancelled bool // set as soon as a rank does it
	splitRevoked                 bool
	through                      bool  // all ranks are past its steps
	survivors                    []int // as the first rank to return from Shrink saw them
}

// A player is a rank's part in a scenario.
type player struct {
	*rank
	scenario *scenario
	epoch    *epoch
	group    *engine.Group
	team     *collective.Team
	stage    int
	// The rank has done all that is asked of it in the stages before this one.
	faithful         int
	closing, through bool
}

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
		world: newWorld(machine{
			network: simnet.Config{
				Ranks: ranks, Seed: seed, Limits: transport.Limits{Payload: 2 * chunk, Chunk: chunk},
				Capacity: pick(r, 1, 200, 8<<10, 1<<20), Loans: r.IntN(2) == 0,
				Latency: pick[time.Duration](r, 1, 20, 300) * time.Microsecond,
			},
			perNode: pick(r, 1, 2, 3, ranks), crowded: r.IntN(2) == 0, mapped: r.IntN(2) == 0,
			eagerLimit: pick(r, 64, 6000), credit: pick(r, 4096, 16<<10, 1<<20),
		}),
		steps: 1 + r.IntN(6), sideLane: r.IntN(5) == 0, mishaps: map[int][]func(){}, leaves: map[int]int{},
	}
	for range 1 + r.IntN(3) {
		s.epochs = append(s.epochs, &epoch{hasty: r.IntN(2) == 0})
	}
	for _, rank := range s.ranks {
		s.players = append(s.players, &player{rank: rank, scenario: s, faithful: math.MaxInt})
	}
	for range pick(r, 0, 1, 1, 2, 4) {
		s.planMishap(r)
	}
	return s
}

func (s *scenario) planMishap(r *rand.Rand) {
	stage, victim := r.IntN(len(s.epochs)*(s.steps+1)), s.ranks[r.IntN(len(s.ranks))]
	soon := func(f func()) { s.mishaps[stage] = append(s.mishaps[stage], func() { s.net.After(s.moment(), f) }) }
	switch r.IntN(8) {
	case 0, 1:
		s.leaves[victim.id] = stage
	case 2:
		soon(func() {
			victim.frozenUntil = s.net.Now() + pick[time.Duration](s.random, 15, 150, 400)*time.Millisecond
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

func (s *scenario) play() error { return s.run(func(r *rank) { s.players[r.id].play() }) }

func (p *player) gone() bool { return p.killed || p.closing }

func (p *player) play() {
	s := p.scenario
	if p.sleep(p.moment()); !p.start() {
		p.arrive()
		return
	}
	p.enter(p.engine.World())
	if s.sideLane {
		l, err := p.engine.OpenLane(engine.NameID("side"))
		p.must(err)
		p.lanes = append(p.lanes, &lane{Lane: l})
		g, err := l.NewGroup(engine.NameID("side"), p.group.Members())
		p.must(err)
		p.enter(g)
	}
	for i, e := range s.epochs {
		p.epoch, p.through = e, false
		if !p.playEpoch(i*(s.steps+1), i == len(s.epochs)-1) {
			break
		}
	}
	p.logf("close")
	p.closing, p.faithful = true, min(p.faithful, p.stage)
	p.arrive()
	if err := p.engine.Close(context.Background()); err != nil && !(errors.Is(err, fault.ErrMismatch) && s.outOfStep()) {
		p.errorf("%v", err)
	}
	p.logf("closed")
}

// outOfStep reports whether members may have made different collectives.
func (s *scenario) outOfStep() bool {
	return len(s.leaves) > 0 || slices.ContainsFunc(s.epochs, func(e *epoch) bool { return e.mismatch })
}

func (p *player) must(err error) {
	if err != nil {
		panic(err)
	}
}

func (p *player) enter(g *engine.Group) { p.group, p.team = g, collective.NewTeam(g) }

// begin reports whether the rank is there to play the stage.
func (p *player) begin(stage int) bool {
	s := p.scenario
	for _, mishap := range s.mishaps[stage] {
		mishap()
	}
	delete(s.mishaps, stage)
	if p.stage = stage; p.random.IntN(4) == 0 {
		p.sleep(p.moment())
	}
	leave, leaves := s.leaves[p.id]
	return !p.killed && (!leaves || stage < leave)
}

func (p *player) playEpoch(first int, last bool) (more bool) {
	s, e := p.scenario, p.epoch
	steps := []func(*rand.Rand){
		p.passMessages, p.passMessages, p.collectAnyRank, p.collective, p.collective, p.collective, p.exchange, p.useWindow, p.split,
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
		e.revoked = true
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

// arrive wakes the ranks in awaitTheOthers once nobody is left to wait for.
func (p *player) arrive() {
	p.through = true
	players := p.scenario.players
	if !slices.ContainsFunc(players, func(q *player) bool { return !q.through }) {
		for _, q := range players {
			if q.epoch != nil {
				q.epoch.through = true
				q.wake()
			}
		}
	}
}

func (p *player) awaitTheOthers() {
	e := p.epoch
	p.arrive()
	p.suspend(until(func() bool { return e.through || p.killed }))
	p.through = false
	if e.mismatch {
		p.sleep(10 * time.Second)
		if p.team.Barrier(context.Background()) == nil {
			p.errorf("the group's collectives still work after a mismatch")
		}
	}
}

func (p *player) shrink() (survived bool) {
	e, old := p.epoch, p.group
	known := old.Failed()
	e.revoked = true
	p.logf("shrink")
	g, err := old.Shrink(p.patience())
	if errors.Is(err, context.Canceled) {
		g, err = old.Shrink(context.Background())
	}
	if err != nil {
		if !p.killed {
			p.errorf("%v", err)
		}
		return false
	}
	p.logf("shrunk to %v", g.Members())
	if e.survivors == nil {
		e.survivors = g.Members()
	}
	if !slices.Equal(g.Members(), e.survivors) {
		p.errorf("Shrink gave %v here, and %v elsewhere", g.Members(), e.survivors)
	}
	var others []int
	for i, id := range old.Members() {
		if g.RankOf(id) < 0 {
			others = append(others, i)
		}
		q := p.scenario.players[id]
		if out := g.RankOf(id) < 0; out && !q.gone() || !out && (slices.Contains(known, i) || q.stage < p.stage) {
			p.errorf("Shrink gave %v, which is wrong about rank %d", g.Members(), id)
		}
	}
	if !slices.Equal(old.Failed(), others) {
		p.errorf("Failed gives %v after Shrink left out %v", old.Failed(), others)
	}
	old.Free()
	p.enter(g)
	p.faithful = math.MaxInt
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
	p.faithful = min(p.faithful, p.stage)
	if !p.explains(err) {
		p.errorf("stage %d: %s: %v", p.stage, what, err)
	}
	return false
}

// checkPair is check for a call that involves one other member only.
func (p *player) checkPair(what string, other int, err error) bool {
	var who *fault.RankError
	if err != nil && !p.killed && !p.epoch.revoked && (!errors.As(err, &who) || who.Rank != other) {
		p.errorf("stage %d: %s, which needs only rank %d: %v", p.stage, what, other, err)
	}
	return p.check(fmt.Sprintf("%s rank %d", what, other), err)
}

func (p *player) explains(err error) bool {
	var who *fault.RankError
	switch {
	case p.killed:
		return true
	case errors.Is(err, fault.ErrMismatch):
		return p.epoch.mismatch
	case !errors.As(err, &who):
		return p.epoch.cancelled && (errors.Is(err, fault.ErrClosed) || errors.Is(err, context.Canceled))
	case who.WorldRank < 0:
		return p.epoch.revoked || p.epoch.splitRevoked
	}
	q := p.scenario.players[who.WorldRank]
	if errors.Is(err, fault.ErrRankLeft) {
		// One that made a different call has left without making this one.
		return q.closing && (q.faithful <= p.stage || p.epoch.mismatch)
	}
	return q.killed
}
