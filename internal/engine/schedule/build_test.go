//go:build !race

package schedule

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

func placed(size int, node func(rank int) int) []int {
	nodes := make([]int, size)
	for rank := range nodes {
		nodes[rank] = node(rank)
	}
	return nodes
}

func oneMachine(size int) []int { return make([]int, size) }

func packed(size, each int) []int { return placed(size, func(r int) int { return -r / each }) }

func roundRobin(size, machines int) []int {
	return placed(size, func(r int) int { return r % machines })
}

type failer interface {
	Helper()
	Fatal(args ...any)
	Fatalf(format string, args ...any)
}

func mustRun(t failer, c call, seed uint64) [][]cell {
	t.Helper()
	results, err := run(c, c.plans(), seed)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

// check runs a call, and a reduction again with the opposite flags, which must not change its bracketing.
func check(t failer, c call, seed uint64) {
	t.Helper()
	first := mustRun(t, c, seed)
	if (c.Kind < Reduce || c.Kind > Scan) && c.Kind != Exscan {
		return
	}
	c.inPlace, c.fold = ^c.inPlace, ^c.fold
	if !slices.EqualFunc(first, mustRun(t, c, seed+1), slices.Equal) {
		t.Fatalf("the flags change the bracketing in %v", c)
	}
}

func forEachKind(t *testing.T, test func(t *testing.T, kind Kind)) {
	for kind := Barrier; kind <= Exchange; kind++ {
		t.Run(kind.String(), func(t *testing.T) { test(t, kind) })
	}
}

// Wide elements reach the algorithms for long data with few cells to model.
var elems = []int{1, 8, 200, 3000, 30 << 10, 1 << 20}

func TestEverySize(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind Kind) {
		random := rand.New(rand.NewPCG(uint64(kind), 0))
		for size := 1; size <= testenv.Scale(14, 40); size++ {
			for _, nodes := range [][]int{oneMachine(size), packed(size, 1), packed(size, 5), roundRobin(size, 3)} {
				for _, algorithm := range []Algorithm{Auto, Auto, Direct + Algorithm(random.IntN(3))} {
					s := Spec{Kind: kind, Algorithm: algorithm, Root: random.IntN(size)}
					s.Count, s.Elem = random.IntN(4), elems[random.IntN(len(elems))]
					if kind <= Allreduce || kind == Scan {
						s.Count = random.IntN(3 * size)
					}
					check(t, call{s, nodes, random.Uint64(), random.Uint64()}, random.Uint64())
				}
			}
		}
	})
}

func TestEveryRoot(t *testing.T) {
	for _, kind := range []Kind{Broadcast, Reduce, Gather, Scatter} {
		for size := 1; size <= testenv.Scale(11, 19); size++ {
			for root := range size {
				for _, nodes := range [][]int{oneMachine(size), packed(size, 3), roundRobin(size, 2)} {
					for _, elem := range []int{8, 4 << 10, 1 << 20} {
						check(t, call{Spec: Spec{Kind: kind, Count: 17, Elem: elem, Root: root}, nodes: nodes}, 1)
					}
				}
			}
		}
	}
}

func TestRandomCalls(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind Kind) {
		rapid.Check(t, func(t *rapid.T) {
			var nodes []int
			for _, node := range rapid.SliceOfN(rapid.IntRange(-3, 6), 1, 10).Draw(t, "runs") {
				nodes = append(nodes, slices.Repeat([]int{node}, rapid.IntRange(1, 10).Draw(t, "run"))...)
			}
			s := Spec{
				Kind:      kind,
				Algorithm: Algorithm(rapid.IntRange(0, int(Ring)).Draw(t, "algorithm")),
				Count:     rapid.IntRange(0, 20).Draw(t, "count"),
				Elem:      rapid.SampledFrom(elems).Draw(t, "elem"),
				Root:      rapid.IntRange(0, len(nodes)-1).Draw(t, "root"),
			}
			c := call{s, nodes, rapid.Uint64().Draw(t, "in place"), rapid.Uint64().Draw(t, "fold")}
			check(t, c, rapid.Uint64().Draw(t, "seed"))
		})
	})
}

func TestLargeGroups(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind Kind) {
		sizes := []int{testenv.Scale(250, 1000), testenv.Scale(256, 1024)}
		if kind == ReduceScatter || kind >= Allgather {
			sizes = []int{65, testenv.Scale(64, 128)} // the model's memory grows with the square
		}
		for i, size := range sizes {
			for j, nodes := range [][]int{oneMachine(size), packed(size, 48), roundRobin(size, 7)} {
				s := Spec{Kind: kind, Count: 1, Elem: 8, Root: size * j / 3}
				if (i+j)%2 == 0 {
					s.Count, s.Elem = 3, 40<<10
				}
				mustRun(t, call{s, nodes, 0x5a5a5a5a5a5a5a5a, 0x3333333333333333}, uint64(size))
			}
		}
	})
}

func planOf(rank int, nodes []int, s Spec) Plan {
	var p Plan
	NewLayout(rank, nodes).Build(&p, s)
	return p
}

func TestTwoMembersTakeTheFewestSteps(t *testing.T) {
	short := Spec{Kind: Allreduce, Fold: true, Count: 1, Elem: 8}
	long, inPlace := short, short
	long.Count, inPlace.InPlace = 1<<17, true
	for _, test := range []struct {
		spec Spec
		want []Action
	}{
		{Spec{Kind: Barrier}, []Action{Send, Receive}},
		{short, []Action{Send, ReceiveRight}},
		{inPlace, []Action{Send, Receive, Wait, Combine}},
		{long, []Action{Send, ReceiveRight, Wait, Send, Receive}},
	} {
		var got []Action
		for _, s := range planOf(0, oneMachine(2), test.spec).Steps {
			got = append(got, s.Action)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%+v takes steps %v, want %v", test.spec, got, test.want)
		}
	}
}

func TestLongAllreduceSparesMemory(t *testing.T) {
	for size := 2; size <= 40; size++ {
		for rank := range size {
			for _, inPlace := range []bool{false, true} {
				s := Spec{Kind: Allreduce, Fold: true, InPlace: inPlace, Count: 1 << 17, Elem: 8}
				p, limit := planOf(rank, oneMachine(size), s), ceilDiv(s.Count, size)*s.Elem
				if isPowerOfTwo(size) {
					limit = 0
				}
				if p.Scratch > limit || slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Action == Copy }) {
					t.Fatalf("rank %d of %d copies, or has over %d bytes of scratch: %+v", rank, size, limit, p)
				}
			}
		}
	}
}

func TestBuildReusesThePlan(t *testing.T) {
	var p Plan
	for _, nodes := range [][]int{oneMachine(5), oneMachine(24), packed(24, 5), roundRobin(24, 5)} {
		l := NewLayout(0, nodes)
		for kind := Barrier; kind <= Exchange; kind++ {
			for _, count := range []int{1 << 17, 100, 1} {
				s := call{Spec: Spec{Kind: kind, Count: count, Elem: 8}, nodes: nodes}.specAt(0)
				if n := testing.AllocsPerRun(3, func() { l.Build(&p, s) }); n > 0 {
					t.Errorf("%+v allocates %v times", s, n)
				}
				if fresh := planOf(0, nodes, s); !slices.Equal(p.Steps, fresh.Steps) || p.Scratch != fresh.Scratch {
					t.Errorf("%+v depends on the plan before it", s)
				}
			}
		}
	}
}

func TestElementsOfNoLengthAreAnEmptyCall(t *testing.T) {
	for kind := Barrier; kind <= Exscan; kind++ {
		for algorithm := Auto; algorithm <= Ring; algorithm++ {
			got := planOf(0, packed(13, 4), Spec{Kind: kind, Algorithm: algorithm, Count: 5})
			want := planOf(0, packed(13, 4), Spec{Kind: kind, Algorithm: algorithm, Elem: 8})
			if !slices.Equal(got.Steps, want.Steps) {
				t.Errorf("%v: got %+v, want %+v", kind, got, want)
			}
		}
	}
}

func TestKindNames(t *testing.T) {
	for kind, want := range map[Kind]string{
		Allreduce: "allreduce", ReduceScatter: "reduce-scatter", 0: "collective 0", 200: "collective 200",
	} {
		if got := kind.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestModelFindsFaults(t *testing.T) {
	src, dst, scratch := Span{Src, 0, 8}, Span{Dst, 0, 8}, Span{Scratch, 0, 8}
	send, wait := Step{Action: Send, Peer: 1, Left: src}, Step{Action: Wait}
	fold := Step{Action: ReceiveRight, Peer: 1, Out: dst, Left: src}
	c := floats(Allreduce, 8, oneMachine(2))
	for problem, steps := range map[string][]Step{
		"combines out of order": {send, {Action: ReceiveLeft, Peer: 1, Out: dst, Right: src}},
		"wrong result":          {send, {Action: Receive, Peer: 1, Out: dst}},
		"never written":         {{Action: Send, Peer: 1, Left: scratch}, fold},
		"writes a span in use":  {send, fold, {Action: Copy, Out: dst, Left: src}},
		"reads a span in use":   {send, fold, {Action: Copy, Out: scratch, Left: dst}},
		"writes Src":            {send, {Action: Receive, Peer: 1, Out: src}},
		"lengths differ":        {{Action: Send, Peer: 1}, fold},
		"unmatched":             {send, send, fold},
		"deadlock":              {send, wait, fold},
	} {
		plans := c.plans()
		plans[0] = Plan{Steps: steps, Scratch: 8}
		plans[1].Steps = slices.Insert(plans[1].Steps, 1, wait) // it sends before it receives
		if _, err := run(c, plans, 1); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("got %v, want %q", err, problem)
		}
	}
}

func BenchmarkBuild(b *testing.B) {
	for _, size := range []int{2, 8, 64} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			l := NewLayout(0, oneMachine(size))
			var p Plan
			for b.Loop() {
				l.Build(&p, Spec{Kind: Allreduce, Fold: true, Count: 1, Elem: 8})
			}
		})
	}
}
