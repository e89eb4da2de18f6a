//go:build !race

package schedule

import (
	"slices"
	"testing"
)

// eachMessage visits the messages of a call, and their lengths.
func eachMessage(c call, visit func(l link, length int)) {
	for rank, plan := range c.plans() {
		for _, s := range plan.Steps {
			if sends(s) {
				visit(link{rank, s.Peer}, s.Left.Length)
			}
		}
	}
}

// floats is a call on float64s, as the engine makes it for a built-in operator.
func floats(kind Kind, length int, nodes []int) call {
	return call{Spec: Spec{Kind: kind, Count: length / 8, Elem: 8}, nodes: nodes, fold: ^uint64(0)}
}

func TestShortCallsKeepToPowersOfTwo(t *testing.T) {
	for _, size := range []int{3, 7, 12, 23, 40, 65, 100, 128, 129} {
		for kind := Barrier; kind <= Exscan; kind++ {
			c := floats(kind, 8, oneMachine(size))
			if size <= starTeam {
				c.nodes = packed(size, 1)
			}
			c.Root = size / 3
			eachMessage(c, func(l link, _ int) {
				if up := (l.to - l.from + size) % size; !isPowerOfTwo(up) && !isPowerOfTwo(size-up) {
					t.Fatalf("rank %d sends to %d in %v", l.from, l.to, c)
				}
			})
		}
	}
}

func TestConnectionsOf128Ranks(t *testing.T) {
	const size, limit = 128, 2*7 + 1
	for _, nodes := range [][]int{
		oneMachine(size), packed(size, 1), packed(size, 2), packed(size, 8), packed(size, 64), roundRobin(size, 4),
	} {
		var connected [size][size]bool
		connect := func(l link, _ int) { connected[l.from][l.to], connected[l.to][l.from] = true, true }
		for rank := range size {
			connect(link{rank, (rank + 1) % size}, 0)
		}
		for _, kind := range []Kind{Barrier, Allgather, Allreduce} {
			eachMessage(floats(kind, 8, nodes), connect)
		}
		for rank, peers := range connected {
			if n := len(slices.DeleteFunc(peers[:], func(on bool) bool { return !on })); n > limit {
				t.Fatalf("rank %d has %d peers, on nodes %v", rank, n, nodes)
			}
		}
	}
}

// crossings gives the bytes that enter and leave each machine, and how many members talk across the network.
func crossings(c call) (in, out map[int]int, talkers int) {
	in, out = map[int]int{}, map[int]int{}
	talks := map[int]bool{}
	eachMessage(c, func(l link, length int) {
		if from, to := c.nodes[l.from], c.nodes[l.to]; from != to {
			out[from] += length
			in[to] += length
			talks[l.from], talks[l.to] = true, true
		}
	})
	return in, out, len(talks)
}

func TestOneMemberSpeaksForAMachine(t *testing.T) {
	const size, machines = 30, 5
	for _, kind := range []Kind{Barrier, Broadcast, Reduce, Allreduce, ReduceScatter, Gather, Scatter, Allgather} {
		for _, nodes := range [][]int{packed(size, size/machines), roundRobin(size, machines)} {
			if nodes[0] != nodes[1] && kind >= Reduce && kind <= ReduceScatter {
				continue // rank order forbids it
			}
			for _, length := range []int{8, 1 << 20} {
				if length > 8 && (kind == Gather || kind == Scatter) {
					continue // blocks go direct
				}
				c := floats(kind, length, nodes)
				c.Root = 14
				if _, _, talkers := crossings(c); talkers != machines {
					t.Errorf("%d members use the network in %v", talkers, c)
				}
			}
		}
	}
}

func TestDataEntersAMachineOnce(t *testing.T) {
	const size, machines, each, root = 42, 7, 6, 20
	for _, nodes := range [][]int{packed(size, each), roundRobin(size, machines)} {
		// Each case has the blocks that must enter the root's machine, and every other one.
		for _, test := range []struct {
			kind                      Kind
			length, atRoot, elsewhere int
		}{
			{Broadcast, 8, 0, 1},
			{Broadcast, 1 << 20, 0, 1},
			{Allgather, 8, size - each, size - each},
			{Allgather, 1 << 20, size - each, size - each},
			{Gather, 1 << 20, size - each, 0},
			{Scatter, 1 << 20, 0, each},
		} {
			c := floats(test.kind, test.length, nodes)
			c.Root = root
			in, _, _ := crossings(c)
			for _, node := range nodes {
				want := test.elsewhere
				if node == nodes[root] {
					want = test.atRoot
				}
				if in[node] != want*test.length {
					t.Fatalf("%d bytes enter machine %d, want %d, in %v", in[node], node, want*test.length, c)
				}
			}
		}
	}
}

func TestReductionsCrossAsIfMachinesWereMembers(t *testing.T) {
	const machines, each = 6, 4
	for _, kind := range []Kind{Reduce, Allreduce} {
		for _, length := range []int{8, 100 << 10, 4 << 20} {
			_, got, _ := crossings(floats(kind, length, packed(machines*each, each)))
			_, want, _ := crossings(floats(kind, length, packed(machines, 1)))
			for node := range got {
				if got[node] != want[node] {
					t.Errorf("%v of %d bytes: %d leave machine %d, want %d", kind, length, got[node], node, want[node])
				}
			}
		}
	}
}

// modelTime is the nanoseconds a call takes if every member has a core, a message takes latency to arrive, and
// a member moves or combines 10 bytes a nanosecond.
func modelTime(c call, latency float64) float64 {
	type progress struct {
		steps   []Step
		awaited []Step
		now     float64
	}
	var members []progress
	for _, plan := range c.plans() {
		members = append(members, progress{steps: append(plan.Steps, Step{Action: Wait})})
	}
	arrivals := map[link][]float64{}
	step := func(rank int, m *progress) bool {
		switch s := m.steps[0]; {
		case s.Action == Wait && len(m.awaited) > 0:
			l := link{m.awaited[0].Peer, rank}
			if len(arrivals[l]) == 0 {
				return false
			}
			m.now = max(m.now, arrivals[l][0]) + latency/4 + float64(m.awaited[0].Out.Length)/10
			arrivals[l], m.awaited = arrivals[l][1:], m.awaited[1:]
			return true
		case sends(s):
			m.now += latency / 4
			arrivals[link{rank, s.Peer}] = append(arrivals[link{rank, s.Peer}], m.now+latency/2)
			m.now += float64(s.Left.Length) / 10
		case s.Action < Wait:
			m.awaited = append(m.awaited, s)
		default:
			m.now += float64(s.Out.Length) / 10
		}
		m.steps = m.steps[1:]
		return true
	}
	latest := 0.0
	for moved := true; moved; {
		moved = false
		for rank := range members {
			m := &members[rank]
			for len(m.steps) > 0 && step(rank, m) {
				moved, latest = true, max(latest, m.now)
			}
		}
	}
	return latest
}

// The stars are left out: they give up some of this model's time to suit members that share cores.
func TestNoThresholdIsACliff(t *testing.T) {
	for kind := Broadcast; kind <= Exscan; kind++ {
		for _, size := range []int{2, 3, 6, 8, 12} {
			for latency, nodes := range map[float64][]int{100: oneMachine(size), 6000: packed(size, 1)} {
				for length := 2 * starLength; length <= 1<<20; length *= 2 {
					c := floats(kind, length, nodes)
					chosen := modelTime(c, latency)
					for c.Algorithm = Direct; c.Algorithm <= Ring; c.Algorithm++ {
						if other := modelTime(c, latency); chosen > 1.8*other {
							t.Errorf("the choice takes %.0f ns, against %.0f for %v", chosen, other, c)
						}
					}
				}
			}
		}
	}
}
