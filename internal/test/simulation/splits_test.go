package simulation

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/test/simnet"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// planCut parts some machines from the rest, or two machines, or two ranks; both ways or one; for a while or for good.
func (s *scenario) planCut(r *rand.Rand) func() {
	n, oneWay := len(s.ranks), r.IntN(3) == 0
	a, b, sides := r.IntN(n), r.IntN(n), r.Uint64()
	node := func(rank int) int { return rank / s.perNode }
	from := pick(r,
		func(x, y int) bool { return sides>>(node(x)%64)&1 > sides>>(node(y)%64)&1 },
		func(x, y int) bool { return node(x) <= node(a) && node(y) > node(a) },
		func(x, y int) bool { return node(x) == node(a) && node(y) != node(a) },
		func(x, y int) bool { return node(x) == node(a) && node(y) == node(b) },
		func(x, y int) bool { return x == a && y == b })
	lasts := pick(r, 0, 0, networkTimeout/2, networkTimeout, 2*networkTimeout) * time.Duration(2+r.IntN(3)) / 2
	lasts += time.Duration(r.Int64N(int64(lasts/4) + 1))
	return func() {
		if s.world == nil {
			return
		}
		s.ranks[a].logf("cut, for %v", lasts)
		if heal := s.world.net.Cut(func(x, y int) bool { return from(x, y) || !oneWay && from(y, x) }); lasts > 0 {
			s.after(lasts, heal)
		}
	}
}

// isOut reports whether an error says that this rank is out of the job, and may rightly be.
func (p *player) isOut(err error) bool {
	who, named := errors.AsType[*fault.RankError](err)
	return p.scenario.split && (named && who.WorldRank == p.id || wasExpelled(err))
}

func wasExpelled(err error) bool {
	return errors.Is(err, fault.ErrClosed) && !errors.Is(err, fault.ErrRankFailed) && strings.Contains(err.Error(), "out of the job")
}

func newHosts(seed uint64, hosts, perHost int) *world {
	return simulate(newJob(machine{perNode: perHost, near: simnet.SharedMemory, far: simnet.Medium(seed % 2 * 2), network: simnet.Config{
		Ranks: hosts * perHost, Seed: seed, Limits: transport.Limits{Payload: 4096, Chunk: 4096}, Capacity: 1 << 20,
		Latency: 20 * time.Microsecond, Timeout: networkTimeout,
	}}))
}

// survivors cuts the network under a program that recovers as the manual shows, and returns the ranks that finish it.
func survivors(t *testing.T, w *world, blocks func(fromHost, toHost int) bool) (ranks []int) {
	t.Helper()
	if w.network.Seed == *firstSeed && testing.Verbose() {
		w.log = t.Logf
	}
	w.after(time.Second, func() { w.net.Cut(func(a, b int) bool { return blocks(w.nodes[a], w.nodes[b]) }) })
	if err := w.run(func(r *rank) {
		r.start()
		ctx, g := context.Background(), r.engine.World()
		r.sleep(2 * time.Second)
		for {
			// It takes every pair, and is known to have succeeded everywhere only once Shrink leaves nobody out.
			team := collective.NewTeam(g)
			err := team.Exchange(ctx, dtype.Opaque(1), func(int) []byte { return nil }, func(int) []byte { return nil }, func(int, []byte) {})
			if err == nil && team.Barrier(ctx) == nil {
				ranks = append(ranks, r.id)
				break
			}
			if g, err = g.Shrink(ctx); err != nil {
				if r.logf("%v", err); !errors.Is(err, fault.ErrRankFailed) && !wasExpelled(err) {
					r.errorf("%v", err)
				}
				break
			}
		}
		r.sleep(time.Minute)
		_ = r.engine.Close(ctx) // It fails for those that are out.
	}); err != nil {
		t.Fatalf("seed %d: %v", w.network.Seed, err)
	}
	slices.Sort(ranks)
	return ranks
}

func TestTheLargerSideGoesOn(t *testing.T) {
	for seed := range uint64(testenv.Scale(60, 300)) {
		r := rand.New(rand.NewPCG(seed, 0))
		hosts, perHost := 2+r.IntN(5), 1+r.IntN(3)
		sides, oneWay := 1+r.IntN(1<<hosts-2), r.IntN(2) == 0
		w := newHosts(seed, hosts, perHost)
		w.noQuorum = seed%5 == 0
		var bySide [2][]int
		for rank, host := range w.nodes {
			bySide[sides>>host&1] = append(bySide[sides>>host&1], rank)
		}
		want := bySide[sides&1]
		if other := bySide[1-sides&1]; w.noQuorum {
			want = slices.Sorted(slices.Values(append(want, other...)))
		} else if len(other) > len(want) {
			want = other
		}
		got := survivors(t, w, func(a, b int) bool { return sides>>a&1 > sides>>b&1 || !oneWay && sides>>a&1 < sides>>b&1 })
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d: of the sides %v, %v went on", seed, bySide, got)
		}
	}
}

func TestTwoHostsThatLoseEachOtherCostOne(t *testing.T) {
	for seed := range uint64(testenv.Scale(60, 300)) {
		r := rand.New(rand.NewPCG(seed, 0))
		hosts, oneWay := 3+r.IntN(4), r.IntN(2) == 0
		pair, w := r.Perm(hosts)[:2], newHosts(seed, hosts, 1+r.IntN(4))
		got := survivors(t, w, func(a, b int) bool { return a == pair[0] && b == pair[1] || !oneWay && a == pair[1] && b == pair[0] })
		lost := map[int]bool{}
		for rank, host := range w.nodes {
			if !slices.Contains(got, rank) {
				lost[host] = true
			}
		}
		if len(lost) != 1 || !lost[pair[0]] && !lost[pair[1]] {
			t.Fatalf("seed %d: hosts %v lost each other, and %v of %d ranks went on", seed, pair, got, len(w.nodes))
		}
	}
}

// Rank 1 is stopped and loses its connection to rank 2. Once it runs again, it writes to rank 0 before it looks around.
func TestARankThatIsLeftOutChangesNoMemory(t *testing.T) {
	for seed := range uint64(20) {
		w := newHosts(seed, 2, 2)
		if err := w.run(func(r *rank) {
			r.start()
			ctx, g := context.Background(), r.engine.World()
			window, err := collective.NewTeam(g).Alloc(ctx, dtype.Opaque(1), 1)
			if err != nil {
				r.errorf("%v", err)
				return
			}
			if r.sleep(time.Second); r.id == 1 {
				w.net.Cut(func(a, b int) bool { return a == 1 && b >= 2 })
				w.processes[1].frozenUntil = 10 * time.Second
				w.after(10*time.Second-1, func() { window.Parts()[0].Put(0, []byte{1}, 0) })
				r.sleep(20 * time.Second)
				if err := window.Parts()[0].Put(0, []byte{1}, 0).Err(); !wasExpelled(err) {
					r.errorf("it has not learnt that it is out: %v", err)
				}
				return
			}
			if _, err := g.Shrink(ctx); err != nil || !slices.Equal(g.Failed(), []int{1}) {
				r.errorf("Shrink left out %v: %v", g.Failed(), err)
			}
			window.Region().Bytes()[0] = 0
			if r.sleep(20 * time.Second); window.Region().Bytes()[0] != 0 {
				r.errorf("its memory changed after Shrink")
			}
		}); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestShrinkInterruptsTheGroupsSplitFromIt(t *testing.T) {
	underManyTimings(t, 4, func(r *rank, world *engine.Group) {
		ctx, g := context.Background(), world
		for depth := 0; depth < 2 && r.id > 0 || depth == 0; depth++ {
			var err error
			if g, err = collective.NewTeam(g).Split(ctx, min(r.id, 1), 0); err != nil {
				g = world
				break
			}
		}
		if r.id > 0 {
			if err := g.Messages().Receive(ctx, engine.AnyRank, 0, nil, 0, new(engine.Status)); !errors.Is(err, fault.ErrRankFailed) {
				r.errorf("%v", err)
			}
		}
		r.sleep(r.moment())
		if shrunk, err := world.Shrink(ctx); err != nil || collective.NewTeam(shrunk).Barrier(ctx) != nil {
			r.errorf("%v", err)
		}
	})
}

// Members that got a group or a window wait in it for those that did not, which do nothing about that.
func TestAMakingCutShortLeavesNobodyWaiting(t *testing.T) {
	made := map[*job]int{}
	for _, alloc := range []bool{false, true} {
		underManyTimings(t, 6, func(r *rank, world *engine.Group) {
			ctx, team := context.Background(), collective.NewTeam(world)
			if r.id == 5 {
				r.after(time.Duration(r.random.IntN(40))*time.Microsecond, r.kill)
			}
			var wait func() error
			if !alloc {
				if g, err := team.Split(ctx, r.id/5, 0); err == nil {
					wait = func() error { return collective.NewTeam(g).Barrier(ctx) }
				}
			} else if w, err := team.Alloc(ctx, dtype.Opaque(1), 1); err == nil {
				w.Parts()[(r.id+1)%5].Notify(0, 0).Forget()
				wait = func() error { return w.Region().WaitNotify(ctx, 0) }
			}
			if r.sleep(time.Second); wait != nil && r.id < 5 {
				made[r.job]++
				world.AckFailed()
				_ = wait() // It need only end.
			}
		})
	}
	for _, members := range made {
		if members < 5 {
			return
		}
	}
	t.Error("no death fell between two members' results")
}
