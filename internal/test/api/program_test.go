package api_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/join"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/yondertest"
)

// A random program is a list of phases, each free of races. Every rank derives all of it from the seed, plays it on
// a plain model of the whole job, and compares its own share with what the library did.

const (
	partLength = 60000 // of each array; long enough for every protocol
	longest    = 50000
)

type program struct {
	ctx    context.Context
	world  *yonder.Group
	me, n  int
	rand   *rand.Rand
	ints   *yonder.Array[int64]
	floats *yonder.Array[float64]
	// The model. Floats hold small integers, so their sums are exact in any order.
	wantInts   [][]int64
	wantFloats [][]float64
}

func TestRandomPrograms(t *testing.T) {
	limitChecks(t, testenv.Scale(8, 40))
	jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
		rapid.Check(t, func(rt *rapid.T) {
			n := rapid.IntRange(1, 6).Draw(rt, "ranks")
			seed := rapid.Uint64().Draw(rt, "seed")
			ring := rapid.SampledFrom([]int{0, 8 << 10, 32 << 10}).Draw(rt, "ring")
			eager := rapid.SampledFrom([]int{0, 1, 100, 20000}).Draw(rt, "eager limit")
			credit := rapid.SampledFrom([]int{0, 4096, 100000}).Draw(rt, "credit")
			noSingleCopy := rapid.Bool().Draw(rt, "no single copy")
			tuning := jobtest.Setting(func(s *join.Settings) {
				s.RingSize, s.EagerLimit, s.Credit, s.NoSingleCopy = ring, eager, credit, noSingleCopy
			})
			yondertest.Run(reporter{t, rt}, n, func(ctx context.Context, world *yonder.Group) error {
				return runProgram(ctx, world, seed)
			}, transport, tuning)
		})
	})
}

// limitChecks lowers the number of cases that rapid tries, unless the command line has set it.
func limitChecks(t *testing.T, n int) {
	t.Helper()
	checks := flag.Lookup("rapid.checks")
	if checks.Value.String() != checks.DefValue {
		return
	}
	t.Cleanup(func() { _ = checks.Value.Set(checks.DefValue) })
	if err := checks.Value.Set(strconv.Itoa(n)); err != nil {
		t.Fatal(err)
	}
}

// reporter sends yondertest's failures to rapid, which prints the draws that replay them.
type reporter struct {
	testing.TB
	rapid *rapid.T
}

func (r reporter) Errorf(format string, args ...any) { r.rapid.Errorf(format, args...) }

func runProgram(ctx context.Context, world *yonder.Group, seed uint64) (err error) {
	p := &program{ctx: ctx, world: world, me: world.Rank(), n: world.Size(), rand: rand.New(rand.NewPCG(seed, 0))}
	if p.ints, err = yonder.Alloc[int64](ctx, world, partLength); err != nil {
		return err
	}
	defer p.ints.Free()
	if p.floats, err = yonder.Alloc[float64](ctx, world, partLength); err != nil {
		return err
	}
	defer p.floats.Free()
	for range p.n {
		p.wantInts = append(p.wantInts, make([]int64, partLength))
		p.wantFloats = append(p.wantFloats, make([]float64, partLength))
	}
	phases := []func() error{p.messages, p.putsAndGets, p.accumulates, p.notified, p.collective, p.collective, p.subgroups}
	for i := range 10 {
		which := p.rand.IntN(len(phases))
		if err := phases[which](); err != nil {
			return fmt.Errorf("phase %d, of kind %d: %w", i, which, err)
		}
	}
	return nil
}

// length favours small numbers, and reaches limit.
func (p *program) length(limit int) int {
	return p.rand.IntN(min(limit, 1<<p.rand.IntN(19)) + 1)
}

func (p *program) values(n int) []int64 {
	v, start := make([]int64, n), p.rand.Int64N(1000)
	for i := range v {
		v[i] = (start + int64(i)*7) % 1009
	}
	return v
}

func same[T comparable](what string, got, want []T) error {
	if len(got) != len(want) {
		return fmt.Errorf("%s: got %d elements, want %d", what, len(got), len(want))
	}
	if !slices.Equal(got, want) {
		for i := range got {
			if got[i] != want[i] {
				return fmt.Errorf("%s: element %d of %d is %v, want %v", what, i, len(got), got[i], want[i])
			}
		}
	}
	return nil
}

// messages starts every send, then receives them in another order, which keeps only that within a source and tag.
func (p *program) messages() error {
	type key struct{ from, tag int }
	inbox := map[key][][]int64{}
	var order []key
	var requests []yonder.Request
	for range p.rand.IntN(60) {
		from, to, tag, data := p.rand.IntN(p.n), p.rand.IntN(p.n), p.rand.IntN(4), p.values(p.length(longest))
		for range 1 + p.rand.IntN(3) {
			data = slices.Clone(data)
			if len(data) > 0 {
				data[0]++
			}
			if from == p.me {
				requests = append(requests, yonder.StartSend(p.world, to, tag, data))
			}
			if k := (key{from, tag}); to == p.me {
				inbox[k], order = append(inbox[k], data), append(order, k)
			}
		}
	}
	own := rand.New(rand.NewPCG(p.rand.Uint64(), uint64(p.me)))
	own.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	var gots, wants [][]int64
	for i, k := range order {
		if i > len(order)*2/3 { // the rest by wildcards, after the receives already posted
			got, st, err := yonder.RecvAlloc[int64](p.ctx, p.world, yonder.AnyRank, yonder.AnyTag)
			if k = (key{st.Rank, st.Tag}); err != nil || len(inbox[k]) == 0 || st.Count != len(got) {
				return fmt.Errorf("a wildcard receive gave %+v: %w", st, err)
			}
			gots = append(gots, got)
		} else {
			gots = append(gots, make([]int64, len(inbox[k][0])))
			requests = append(requests, yonder.StartRecv(p.world, k.from, k.tag, gots[i]))
		}
		wants, inbox[k] = append(wants, inbox[k][0]), inbox[k][1:]
	}
	if err := yonder.WaitAll(p.ctx, requests...); err != nil {
		return err
	}
	for i := range gots {
		if err := same("message", gots[i], wants[i]); err != nil {
			return err
		}
	}
	return p.world.Barrier(p.ctx)
}

// shape returns dimensions that stay within room elements on both sides, and the offsets that they visit.
func (p *program) shape(room int) (dims []yonder.Dim, local, remote []int) {
	local, remote = []int{0}, []int{0}
	for range p.rand.IntN(4) {
		d := yonder.Dim{Count: 1 + p.length(40)}
		d.Local, d.Remote = slices.Max(local)+1+p.rand.IntN(2), slices.Max(remote)+1+p.rand.IntN(2)
		if d.Count*max(d.Local, d.Remote) > room {
			break
		}
		for step, n := 1, len(local); step < d.Count; step++ {
			for i := range n {
				local, remote = append(local, local[i]+step*d.Local), append(remote, remote[i]+step*d.Remote)
			}
		}
		dims = append(dims, d)
	}
	return dims, local, remote
}

// putsAndGets gives each rank its own stretch of every part, within which program order must hold without a flush.
func (p *program) putsAndGets() (err error) {
	stretch := partLength / p.n
	for range p.rand.IntN(30) {
		from, to, kind := p.rand.IntN(p.n), p.rand.IntN(p.n), p.rand.IntN(4)
		mine, model := from == p.me, p.wantInts[to][from*stretch:]
		dims, local, remote := p.shape(stretch)
		data := p.values(p.length(stretch))
		span := len(data)
		if kind >= 2 {
			data, span = p.values(slices.Max(local)+1), slices.Max(remote)+1
		}
		at := p.rand.IntN(stretch - span + 1)
		index, got := from*stretch+at, slices.Clone(data)
		switch kind {
		case 0:
			if copy(model[at:], data); mine {
				err = p.ints.Put(p.ctx, to, index, got)
			}
		case 1:
			if copy(data, model[at:]); mine {
				_, err = p.ints.StartGet(to, index, got).Wait(p.ctx)
			}
		case 2:
			for i := range local {
				model[at+remote[i]] = data[local[i]]
			}
			if mine {
				err = p.ints.PutStrided(p.ctx, to, index, got, dims...)
			}
		case 3:
			for i := range local {
				data[local[i]] = model[at+remote[i]]
			}
			if mine {
				err = p.ints.GetStrided(p.ctx, to, index, got, dims...)
			}
		}
		if mine && err == nil {
			err = same(fmt.Sprintf("access of kind %d", kind), got, data)
			clear(got) // the library must be done with it
		}
		if err != nil {
			return err
		}
	}
	return settle(p, p.ints, p.wantInts)
}

func settle[T comparable](p *program, a *yonder.Array[T], model [][]T) error {
	if err := a.Sync(p.ctx); err != nil {
		return err
	}
	if err := same("own part", a.Local(), model[p.me]); err != nil {
		return err
	}
	return p.world.Barrier(p.ctx)
}

func (p *program) accumulates() error {
	if p.rand.IntN(2) == 0 {
		return accumulateInto(p, p.ints, p.wantInts)
	}
	return accumulateInto(p, p.floats, p.wantFloats)
}

func accumulateInto[T int64 | float64](p *program, a *yonder.Array[T], model [][]T) (err error) {
	for range p.rand.IntN(30) {
		from, to, scale, strided := p.rand.IntN(p.n), p.rand.IntN(p.n), T(p.rand.IntN(3)+1), p.rand.IntN(2) == 0
		dims, local, remote := p.shape(longest)
		n, span := slices.Max(local)+1, slices.Max(remote)+1
		if !strided {
			n = p.length(longest)
			span = n
		}
		data, at := make([]T, n), p.rand.IntN(partLength-span+1)
		for i, v := range p.values(n) {
			if data[i] = T(v); !strided {
				model[to][at+i] += scale * data[i]
			}
		}
		for i := 0; strided && i < len(local); i++ {
			model[to][at+remote[i]] += scale * data[local[i]]
		}
		switch {
		case from != p.me:
		case strided:
			err = yonder.AccumulateStrided(p.ctx, a, to, at, scale, data, dims...)
		default:
			err = yonder.Accumulate(p.ctx, a, to, at, scale, data)
		}
		if err != nil {
			return err
		}
	}
	return settle(p, a, model)
}

// notified sends each rank's part round a ring, in two puts of which only the second notifies.
func (p *program) notified() error {
	shift, id, n := p.rand.IntN(p.n), p.rand.IntN(65536), p.length(partLength)
	cut := p.rand.IntN(n + 1)
	for from := range p.n {
		data, to := p.values(n), (from+shift)%p.n
		if copy(p.wantInts[to], data); from != p.me {
			continue
		}
		if err := p.ints.Put(p.ctx, to, 0, data[:cut]); err != nil {
			return err
		}
		if err := p.ints.PutNotify(p.ctx, to, cut, data[cut:], id); err != nil {
			return err
		}
	}
	if err := p.ints.WaitNotify(p.ctx, id); err != nil {
		return err
	}
	if err := same("notified part", p.ints.Local(), p.wantInts[p.me]); err != nil {
		return err
	}
	return p.world.Barrier(p.ctx)
}

func (p *program) collective() error { return p.collectiveOn(p.world, p.rand.Uint64()) }

func (p *program) subgroups() error {
	colors, keys := make([]int, p.n), make([]int, p.n)
	for rank := range p.n {
		colors[rank], keys[rank] = p.rand.IntN(3)-1, p.rand.IntN(3)
	}
	seed := p.rand.Uint64()
	g, err := p.world.Split(p.ctx, colors[p.me], keys[p.me])
	if err != nil || (g == nil) != (colors[p.me] < 0) {
		return fmt.Errorf("color %d gave group %v: %w", colors[p.me], g, err)
	}
	if g == nil {
		return nil
	}
	defer g.Free()
	var got, want []int
	for key := range 3 {
		for rank := range p.n {
			if colors[rank] == colors[p.me] && keys[rank] == key {
				want = append(want, rank)
			}
		}
	}
	for rank := range g.Size() {
		got = append(got, g.WorldRank(rank))
	}
	if err := same("members", got, want); err != nil {
		return err
	}
	return p.collectiveOn(g, seed)
}

func (p *program) collectiveOn(g *yonder.Group, seed uint64) (err error) {
	q := &program{rand: rand.New(rand.NewPCG(seed, 1))}
	ctx, me, n := p.ctx, g.Rank(), g.Size()
	kind, root, count, inPlace := q.rand.IntN(11), q.rand.IntN(n), q.length(longest/2), q.rand.IntN(2) == 0
	inputs := make([][]int64, n)
	for rank := range inputs {
		inputs[rank] = q.values(count * n)
	}
	block := func(rank, i int) []int64 { return inputs[rank][i*count : (i+1)*count] }
	fold := func(ranks, i int, op func(a, b int64) int64) []int64 {
		out := slices.Clone(block(0, i))
		for rank := 1; rank < ranks; rank++ {
			for j, v := range block(rank, i) {
				out[j] = op(out[j], v)
			}
		}
		return out
	}
	column := func(i int) (out []int64) {
		for rank := range n {
			out = append(out, block(rank, i)...)
		}
		return out
	}
	sum := func(a, b int64) int64 { return a + b }
	src, dst, all := slices.Clone(block(me, 0)), make([]int64, count), make([]int64, count*n)
	if inPlace {
		dst = src
	}
	var want []int64
	switch kind {
	case 0:
		dst, want, err = src, block(root, 0), yonder.Broadcast(ctx, g, root, src)
	case 1:
		if want, err = fold(n, 0, sum), yonder.Reduce(ctx, g, root, dst, src, yonder.Sum); me != root {
			dst, want = src, block(me, 0)
		}
	case 2:
		want, err = fold(n, 0, func(a, b int64) int64 { return max(a, b) }), yonder.Allreduce(ctx, g, dst, src, yonder.Max)
	case 3:
		want, err = fold(n, me, sum), yonder.ReduceScatter(ctx, g, dst, inputs[me], yonder.Sum)
	case 4:
		want, err = fold(me+1, 0, sum), yonder.Scan(ctx, g, dst, src, yonder.Sum)
	case 5:
		if dst, want, err = all, column(0), yonder.Gather(ctx, g, root, all, src); me != root {
			want = make([]int64, count*n)
		}
	case 6:
		want, err = block(root, me), yonder.Scatter(ctx, g, root, dst, inputs[me])
	case 7:
		dst, want, err = all, column(0), yonder.Allgather(ctx, g, all, src)
	case 8:
		want, dst = column(me), inputs[me]
		if !inPlace {
			dst = all
		}
		err = yonder.Alltoall(ctx, g, dst, inputs[me])
	case 9:
		want, err = fold(n, 0, compose), yonder.AllreduceFunc(ctx, g, dst, src, func(left, right []int64) {
			for i := range left {
				left[i] = compose(left[i], right[i])
			}
		})
	case 10:
		sent, received := make([][]int64, n), make([][]int64, n)
		for rank := range n {
			sent[rank], received[rank] = inputs[me][:count*(me+rank)%(count+1)], make([]int64, 0, count/2)
			want = append(want, inputs[rank][:count*(me+rank)%(count+1)]...)
		}
		err = yonder.Exchange(ctx, g, received, sent)
		dst = slices.Concat(received...)
	}
	if err != nil {
		return err
	}
	return same(fmt.Sprintf("collective of kind %d on %d elements", kind, count), dst, want)
}

// compose keeps the left operand unless that is a multiple of three. It is associative and not commutative.
func compose(left, right int64) int64 {
	if left%3 == 0 {
		return right
	}
	return left
}
