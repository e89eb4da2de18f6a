package photon_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/photon"
	"github.com/yonder-hpc/yonder/yondertest"
)

// Every rank draws the same list of steps, which is the model: it says which IDs must come there, each exactly once, and
// what must hold when one does.

const players = 3

func TestRandomPrograms(t *testing.T) {
	jobtest.EachSeed(t, testenv.Scale(2, 12), func(t *testing.T, seed uint64, transport yonder.Option) {
		opts := []yonder.Option{transport}
		if seed%2 == 0 {
			opts = append(opts, scantCredit)
		}
		yondertest.Run(t, 1+int(seed%4), func(ctx context.Context, world *yonder.Group) error {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 3 {
				r := rank{must(photon.Init(world.Job(), photon.Config{MaxIDSize: 16, LedgerEntries: 1 + random.IntN(4)})), ctx, world}
				r.playRound(random)
				r.playRound(random)
				r.persist(r.Finalize)
			}
			return nil
		}, opts...)
	})
}

// persist repeats a call under ever longer time limits, the first of which hardly any call can meet.
func (r rank) persist(call func(ctx context.Context) error) {
	for limit := time.Duration(1+rand.IntN(50)) * time.Microsecond; ; limit *= 2 {
		ctx, cancel := context.WithTimeout(r.ctx, limit)
		err := call(ctx)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			check(err)
			return
		}
	}
}

type event struct {
	id   photon.ID
	kind photon.Kind
}

// A script is one rank's part of a round.
type script struct {
	posts  [players][]func() error
	checks map[event]func()
	comms  []*photon.Comm
}

func (s *script) addTransfer(r rank, random *rand.Rand, i int, name photon.ID, memory []int, buffers []photon.Buffer[int]) {
	from, to, gets := random.IntN(r.Size()), random.IntN(r.Size()), random.IntN(2) == 0
	// Only the remote ID of a put can say that it has landed, and only the local ID of a get.
	flags := photon.Flags(random.IntN(2)) * photon.NoLCE
	want, local := series(1+random.IntN(min(len(memory), 1<<random.IntN(13))), i), make([]int, 0, len(memory))
	move, there, here := photon.PutWithCompletion[int], func() { same(memory[:len(want)], want) }, func() { clear(local) }
	if local = append(local, want...); gets {
		clear(local)
		move, flags = photon.GetWithCompletion[int], 2*flags
		there, here = func() { clear(memory) }, func() { same(local, want) }
	}
	if to == r.Rank() && gets {
		copy(memory, want)
	}
	if to == r.Rank() && flags&photon.NoRCE == 0 {
		s.checks[event{name, photon.ProbeLedger}] = there
	}
	if from == r.Rank() {
		s.posts[i%players] = append(s.posts[i%players], func() error { return move(r.Photon, to, local, buffers[to], name, name, flags) })
		if flags&photon.NoLCE == 0 {
			s.checks[event{name, photon.ProbeEVQ}] = here
		}
	}
}

func (s *script) addCollective(r rank, random *rand.Rand, i int, name photon.ID) {
	members, n := random.Perm(r.Size())[:1+random.IntN(r.Size())], random.IntN(100)
	coll, member := photon.Allreduce+photon.Coll(random.IntN(2)), false
	want, data := make([]int, n), series(n, i+r.Rank())
	for _, m := range members {
		member = member || m == r.Rank()
		for j := range want {
			want[j] += i + m + j
		}
	}
	if !member {
		return
	}
	request, comm, err := r.CollectiveInitNewComm(members, coll, name, 0)
	check(err)
	s.comms, s.checks[event{name, photon.ProbeEVQ}] = append(s.comms, comm), func() { same(data, want) }
	s.posts[i%players] = append(s.posts[i%players], func() error { return photon.CollectiveJoin(r.ctx, request, data, data, 0, photon.Sum) })
}

func (r rank) playRound(random *rand.Rand) {
	const slot = 1 << 12
	steps, s := 1+random.IntN(60), script{checks: map[event]func(){}}
	memory := make([]int, steps*slot)
	buffers := share(r, memory)
	for i := range steps {
		name := id(i)
		if digits := random.IntN(17); digits > 0 {
			name = photon.BytesID(fmt.Appendf(nil, "%0*d", digits, i))
		}
		at := make([]photon.Buffer[int], len(buffers))
		for rank, b := range buffers {
			at[rank] = b.At(i * slot)
		}
		if random.IntN(6) == 0 {
			s.addCollective(r, random, i, name)
		} else {
			s.addTransfer(r, random, i, name, memory[i*slot:][:slot], at)
		}
	}
	r.barrier()

	var mu sync.Mutex
	var running sync.WaitGroup
	expected := len(s.checks)
	for player, posts := range s.posts {
		running.Go(func() {
			for _, post := range posts {
				check(post())
			}
		})
		running.Go(func() {
			for n := player; n < expected; n += players {
				var c photon.Completion
				r.persist(func(ctx context.Context) (err error) {
					c, err = r.WaitCompletion(ctx, photon.AnySource, photon.ProbeAny)
					return err
				})
				mu.Lock()
				holds := s.checks[event{c.ID, c.Kind}]
				delete(s.checks, event{c.ID, c.Kind})
				if mu.Unlock(); holds == nil {
					failf("%+v came twice, or was not to come", c)
				}
				holds()
			}
		})
	}
	running.Wait()
	r.barrier()
	r.findsNothing(photon.AnySource, photon.ProbeAny)
	for _, comm := range s.comms {
		check(comm.Free())
	}
	check(photon.UnregisterBuffer(r.Photon, memory))
}
