package lci_test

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
	"github.com/yonder-hpc/yonder/lci"
	"github.com/yonder-hpc/yonder/yondertest"
)

// Every rank draws the same list of steps, which is the model: each step's data follows from its number, and it must
// arrive whole and exactly once. Step i belongs to goroutine i%players of both its ranks, so blocking cannot deadlock.

const players = 3

type action int

const (
	sending action = iota
	messaging
	requesting // an active message that its handler sends back, blocking
	putting
	getting
	actions
)

type step struct {
	action
	from, to, size int
	offset         int     // in the target's memory
	blocks         [2]bool // at either end
	options        lci.Options
}

type round struct {
	*rig
	steps         []step
	device        *lci.Device
	engine        *lci.MatchingEngine
	memory        []byte
	rmrs          []lci.RMR
	final, echoes lci.Rcomp

	mu      sync.Mutex
	seen    map[uint64]bool
	arrived *lci.Counter
}

func TestRandomPrograms(t *testing.T) {
	jobtest.EachSeed(t, testenv.Scale(2, 12), func(t *testing.T, seed uint64, transport yonder.Option) {
		opts, attr := []yonder.Option{transport}, &lci.RuntimeAttr{}
		if seed%2 == 0 {
			opts = append(opts, scarce)
			attr.PacketPool.NPackets, attr.Device.NetMaxSends = 4, 2
		}
		yondertest.Run(t, 1+int(seed%4), func(ctx context.Context, world *yonder.Group) error {
			r, random := newRig(ctx, world, attr), rand.New(rand.NewPCG(seed, 0))
			for range 3 {
				(&round{rig: r, seen: map[uint64]bool{}}).play(random, &attr.Device)
			}
			return r.Free(ctx)
		}, opts...)
	})
}

// persist repeats a call under ever longer time limits, the first of which hardly any call can meet.
func (r *rig) persist(call func(ctx context.Context) error) {
	for limit := time.Duration(1+rand.IntN(50)) * time.Microsecond; ; limit *= 2 {
		ctx, cancel := context.WithTimeout(r.ctx, limit)
		err := call(ctx)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			ok(err)
			return
		}
	}
}

func (r *round) draw(random *rand.Rand) (expected int) {
	coin := func() bool { return random.IntN(2) == 0 }
	used := make([]int, r.RankN())
	for range 1 + random.IntN(80) {
		s := step{
			action: action(random.IntN(int(actions))), from: random.IntN(r.RankN()), to: random.IntN(r.RankN()),
			size: random.IntN(1 << random.IntN(18)), blocks: [2]bool{coin(), coin()},
			options: lci.Options{NoRetry: coin(), ForceZcopy: random.IntN(4) == 0, CompSemantic: lci.CompSemantic(random.IntN(3) / 2)},
		}
		s.blocks[0] = s.blocks[0] && (s.action != sending || s.from != s.to)
		s.options.NoDone = coin() && !s.blocks[0]
		if s.action >= putting {
			s.offset, used[s.to] = used[s.to], used[s.to]+s.size
		}
		if s.action == requesting && s.from == r.me || s.action != requesting && s.action != sending && s.to == r.me {
			expected++
		}
		r.steps = append(r.steps, s)
	}
	r.memory = make([]byte, used[r.me])
	for i, s := range r.steps {
		if s.action == getting && s.to == r.me {
			copy(r.memory[s.offset:], payload(s.size, i))
		}
	}
	return expected
}

func (r *round) play(random *rand.Rand, attr *lci.DeviceAttr) {
	expected, leaveToFree := r.draw(random), random.IntN(2) == 0
	r.persist(func(ctx context.Context) (err error) {
		r.device, err = r.AllocDevice(ctx, attr)
		return err
	})
	r.engine, r.arrived = must(r.AllocMatchingEngine(nil)), must(r.AllocCounter(nil))
	r.final = must(r.RegisterRcomp(must(r.AllocHandler(r.check, &lci.CompAttr{ZeroCopyAM: random.IntN(2) == 0}))))
	r.echoes = must(r.RegisterRcomp(must(r.AllocHandler(func(status lci.Status) {
		must(r.PostAM(r.ctx, status.Rank, status.Data(), nil, r.final, &lci.Options{Device: r.device, Tag: status.Tag}))
	}, nil))))
	_, r.rmrs = r.expose(r.device, r.memory)

	together(players, r.player)
	if !leaveToFree {
		r.persist(func(ctx context.Context) error {
			return r.arrived.Wait(ctx, int64(expected), &lci.WaitOptions{Device: r.device})
		})
	}
	r.persist(r.device.Free)
	equal(len(r.seen), expected)
	ok(errors.Join(r.DeregisterRcomp(r.final), r.DeregisterRcomp(r.echoes), r.engine.Free()))
	equal(r.DefaultPacketPool().Available(), r.DefaultPacketPool().Attr().NPackets)
}

// check takes an active message or a signal.
func (r *round) check(status lci.Status) {
	ok(status.Err)
	switch s := r.steps[status.Tag]; s.action {
	case getting:
		clear(r.memory[s.offset:][:s.size]) // which the signal allows
	case putting:
		same(r.memory[s.offset:][:s.size], payload(s.size, int(status.Tag)))
	default:
		same(status.Data(), payload(s.size, int(status.Tag)))
	}
	ok(r.device.Release(&status))
	r.mu.Lock()
	if r.seen[status.Tag] {
		panic(fmt.Sprintf("step %d came twice: %+v", status.Tag, r.steps[status.Tag]))
	}
	r.seen[status.Tag] = true
	r.mu.Unlock()
	ok(r.arrived.Signal(lci.Status{}))
}

func (r *round) player(number int) {
	q, posted, incoming := r.queue(), 0, map[int][]byte{}
	post := func(blocks bool, dir lci.Direction, rank int, buffer []byte, opt lci.Options) {
		var comp lci.Comp
		if !blocks {
			comp = q
		}
		r.persist(func(ctx context.Context) error {
			for {
				switch status, err := r.PostComm(ctx, dir, rank, buffer, comp, &opt); {
				case status.IsPosted() && !blocks:
					posted++
					return err
				case status.IsPosted() && errors.Is(err, context.DeadlineExceeded):
					return nil // it has left
				case err != nil || status.IsDone():
					return err
				}
				must(r.device.Progress())
			}
		})
	}
	for i := number; i < len(r.steps); i += players {
		s := r.steps[i]
		opt, dir, buffer := s.options, lci.Out, payload(s.size, i)
		opt.Device, opt.MatchingEngine, opt.Tag = r.device, r.engine, uint64(i)
		switch s.action {
		case messaging:
			opt.RemoteComp = r.final
		case requesting:
			opt.RemoteComp = r.echoes
		case putting, getting:
			opt.RemoteComp, opt.RMR, opt.RemoteDisp = r.final, r.rmrs[s.to], s.offset
		}
		if s.from == r.me {
			if s.action == getting {
				dir, buffer = lci.In, make([]byte, s.size)
				incoming[i] = buffer
			}
			post(s.blocks[0], dir, s.to, buffer, opt)
		}
		if s.action == sending && s.to == r.me {
			incoming[i] = make([]byte, s.size)
			post(s.blocks[1], lci.In, s.from, incoming[i], lci.Options{Device: r.device, MatchingEngine: r.engine, Tag: uint64(i)})
		}
	}
	for range posted {
		r.persist(func(ctx context.Context) error { return errOf(q.Wait(ctx, &lci.WaitOptions{Device: r.device})) })
	}
	for i, buffer := range incoming {
		same(buffer, payload(len(buffer), i))
	}
	empty(q)
}
