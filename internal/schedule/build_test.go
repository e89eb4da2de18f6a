package schedule

import (
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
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
	if c.Kind < Reduce || c.Kind > Scan {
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
var elems = []int{1, 8, 200, 3000, 20 << 10, 1 << 20}

func TestEverySize(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind Kind) {
		random := rand.New(rand.NewPCG(uint64(kind), 0))
		for size := 1; size <= 40; size++ {
			for _, nodes := range [][]int{oneMachine(size), packed(size, 1), packed(size, 5), roundRobin(size, 3)} {
				for _, algorithm := range []Algorithm{Auto, Auto, Auto, Direct, Tree, Ring} {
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
		for size := 1; size <= 19; size++ {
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
