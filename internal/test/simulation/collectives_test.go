package simulation

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
)

// A call is a collective on words. Its data depend on all of it, so that data from a different call would be noticed.
type call struct {
	kind        schedule.Kind
	algorithm   schedule.Algorithm
	element     kernel.Type
	op          kernel.Op
	count, root int
}

func (c call) reduces() bool {
	return slices.Contains([]schedule.Kind{schedule.Reduce, schedule.Allreduce, schedule.ReduceScatter, schedule.Scan}, c.kind)
}

func (c call) rooted() bool {
	return slices.Contains([]schedule.Kind{schedule.Broadcast, schedule.Reduce, schedule.Gather, schedule.Scatter}, c.kind)
}

// tidy clears what the call's kind ignores.
func (c call) tidy() call {
	if !c.reduces() {
		c.op = 0
	}
	if !c.rooted() {
		c.root = 0
	}
	if c.kind == schedule.Barrier {
		c.count, c.element = 0, 0
	}
	return c
}

func drawCall(r *rand.Rand, members int) call {
	return call{
		kind: schedule.Barrier + schedule.Kind(r.IntN(int(schedule.Alltoall))), element: kernel.Uint64,
		algorithm: pick(r, schedule.Auto, schedule.Auto, schedule.Direct, schedule.Tree, schedule.Ring),
		op:        pick(r, kernel.Sum, kernel.Sum, engine.UserOp),
		count:     r.IntN(pick(r, 2, 16, 16+8192/members/max(members/16, 1))), root: r.IntN(members),
	}
}

// run makes the call, and reports whether a result is wrong.
func (c call) run(ctx context.Context, team *collective.Team, stage int) (wrong bool, err error) {
	return c.runWith(team, stage, func(args *collective.Args) error { return team.Run(ctx, args) })
}

func (c call) runWith(team *collective.Team, stage int, run func(*collective.Args) error) (wrong bool, err error) {
	me, n := team.Group().Rank(), team.Group().Size()
	salt := uint64(engine.ID(stage).WithRanks([]int{int(c.kind), int(c.element), int(c.op), c.count, c.root}))
	// Word i of a member's source is its weight times a number that i decides, so sums are easy to foretell.
	block := func(to []uint64, weight, number int) []uint64 {
		for i := range c.count {
			to = append(to, uint64(weight)*(salt+uint64(number*c.count+i)))
		}
		return to
	}
	blocks := func(weight, number func(rank int) int) (all []uint64) {
		for rank := range n {
			all = block(all, weight(rank), number(rank))
		}
		return all
	}
	always := func(x int) func(int) int { return func(int) int { return x } }
	own, each, total := func(rank int) int { return rank + 1 }, func(rank int) int { return rank }, n*(n+1)/2
	src, want := block(nil, me+1, 0), []uint64(nil)
	switch c.kind {
	case schedule.Broadcast:
		want = block(nil, c.root+1, 0)
	case schedule.Reduce, schedule.Allreduce:
		want = block(nil, total, 0)
	case schedule.Scan:
		want = block(nil, (me+1)*(me+2)/2, 0)
	case schedule.ReduceScatter:
		src, want = blocks(always(me+1), each), block(nil, total, me)
	case schedule.Gather, schedule.Allgather:
		want = blocks(own, always(0))
	case schedule.Scatter:
		src, want = blocks(always(me+1), each), block(nil, c.root+1, me)
	case schedule.Alltoall:
		src, want = blocks(always(me+1), each), blocks(own, always(me))
	}
	dst := make([]uint64, len(want))
	if c.kind == schedule.Broadcast {
		copy(dst, src)
	}
	err = run(&collective.Args{
		Signature: engine.Signature{Kind: c.kind, Algorithm: c.algorithm, Op: c.op, Element: dtype.Number(c.element), Root: c.root},
		Elem:      8, Dst: kernel.Bytes(dst), Src: kernel.Bytes(src), User: kernel.ReducerFor(kernel.Uint64, kernel.Sum),
	})
	unused := (c.kind == schedule.Reduce || c.kind == schedule.Gather) && me != c.root
	wrong = err == nil && !unused && !slices.Equal(dst, want)
	// Whatever the library read of them from now on would be wrong.
	clear(src)
	clear(dst)
	return wrong, err
}

func (p *player) call(ctx context.Context, team *collective.Team, c call) {
	wrong, err := c.tidy().runWith(team, p.stage, func(args *collective.Args) error {
		if p.random.IntN(4) > 0 {
			return team.Run(ctx, args)
		}
		var job collective.Job
		if err := team.Start(&job, args); err != nil {
			return err
		}
		if ended, err := job.Await(ctx, pick(p.random, 0, p.moment())); ended {
			return err
		}
		if ctx.Done() == nil && p.random.IntN(2) == 0 {
			var done completion
			job.Then(&done)
			return p.complete(&done)
		}
		if ended, err := job.Await(ctx, engine.Forever); ended {
			return err
		}
		return job.Cancel(ctx.Err())
	})
	if p.check(c.kind.String(), err); wrong {
		p.errorf("stage %d: %+v gave wrong data", p.stage, c)
	}
}

// collective sometimes has a few members cancel, or make a different call.
func (p *player) collective(r *rand.Rand) {
	ctx, me, n := context.Background(), p.group.Rank(), p.group.Size()
	c := drawCall(r, n)
	if n > 64 {
		c.algorithm = schedule.Auto
	}
	other := drawCall(r, n)
	first := r.IntN(n)
	odd := n > 1 && (me-first+n)%n < 1+r.IntN(max(min(n-1, 3), 1))
	switch fate := r.IntN(8); {
	case !odd:
	case fate == 0:
		p.epoch.cancelled.Store(true)
		ctx = p.timeout(p.moment())
	case fate == 1:
		usual := c.tidy()
		pick(r, func() { c.kind = other.kind }, func() { c.count = other.count }, func() { c.element = kernel.Int64 },
			func() { c.op = other.op }, func() { c.root = other.root })()
		if c.tidy() != usual {
			p.epoch.mismatch.Store(true)
		}
	}
	p.call(ctx, p.team, c)
}

// iterate makes short calls one after another, which can finish inline.
func (p *player) iterate(r *rand.Rand) {
	for range 1 + r.IntN(max(128/len(p.ranks), 2)) {
		c := drawCall(r, p.group.Size())
		c.algorithm, c.count = schedule.Auto, r.IntN(3)
		if p.random.IntN(2) == 0 {
			p.sleep(p.moment() % p.network.Latency)
		}
		p.call(context.Background(), p.team, c)
	}
}

func (p *player) exchange(r *rand.Rand) {
	me, n := p.group.Rank(), p.group.Size()
	if n > 256 {
		p.collective(r) // A million links would take too long.
		return
	}
	longest := 1 + drawSize(r)/max(n/4, 1)
	part := func(from, to int) []byte {
		return content(int(uint64(engine.ID(from).With(uint64(to)))%uint64(longest)), p.stage, from, to)
	}
	p.check("exchange", p.team.Exchange(context.Background(), dtype.Opaque(1),
		func(to int) []byte { return part(me, to) },
		func(int) []byte { return make([]byte, p.random.IntN(longest)) },
		func(from int, data []byte) {
			if !bytes.Equal(data, part(from, me)) {
				p.errorf("stage %d: the part from rank %d is wrong", p.stage, from)
			}
		}))
}

// split makes one call on a new group, and on a group split from that. Whatever cuts it short, no wait is for ever.
func (p *player) split(r *rand.Rand) { p.splitFrom(p.team, r, 1+r.IntN(2)) }

func (p *player) splitFrom(team *collective.Team, r *rand.Rand, depth int) {
	me, colors, c := team.Group().Rank(), 1+r.IntN(3), drawCall(r, 1)
	g, err := team.Split(context.Background(), me%colors, -me)
	if !p.checkMaking("split", err) {
		return
	}
	defer g.Free()
	team, c.algorithm, c.count = collective.NewTeam(g), schedule.Auto, c.count/g.Size()
	if p.call(context.Background(), team, c); depth > 1 {
		p.splitFrom(team, r, depth-1)
	}
}

// checkMaking is check for a call that may have succeeded elsewhere, where what it made is then interrupted.
func (p *player) checkMaking(what string, err error) bool {
	if err != nil {
		p.epoch.cutShort.Store(true)
	}
	return p.check(what, err)
}
