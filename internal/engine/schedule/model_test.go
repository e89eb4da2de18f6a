//go:build !race

// These tests run on one goroutine, so the race detector would only make them slow.

package schedule

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
)

// A value is a symbolic element: the combination, in order, of element index of the ranks in [lo, hi).
type value struct {
	lo, hi, index int32
	bracketing    uint32 // a hash
}

func operand(rank, index int) value { return value{int32(rank), int32(rank + 1), int32(index), 1} }

func (v value) written() bool { return v.hi > 0 }

// A cell is an element of memory, with the operations in progress on it.
type cell struct {
	value
	readers int32
	writing bool
}

// A call is a collective as a whole group makes it. Bit r mod 64 of a mask sets that flag at rank r.
type call struct {
	Spec
	nodes         []int
	inPlace, fold uint64
}

func (c call) String() string {
	return fmt.Sprintf("%+v, in place %#x, fold %#x, nodes %v", c.Spec, c.inPlace, c.fold, c.nodes)
}

func (c call) specAt(rank int) Spec {
	s := c.Spec
	s.InPlace = c.inPlace>>(rank%64)&1 != 0 && (s.Kind == Reduce || s.Kind == Allreduce || s.Kind == Scan || s.Kind == Exscan)
	if s.Kind == Allgatherv {
		starts := c.starts()
		s.Starts, s.Count = &starts, starts[len(c.nodes)]
	}
	s.Fold = c.fold>>(rank%64)&1 != 0
	return s
}

// starts cuts an Allgatherv into blocks of up to Count.
func (c call) starts() []int {
	starts := make([]int, len(c.nodes)+1)
	for rank := range c.nodes {
		starts[rank+1] = starts[rank] + (rank*7+c.Root)%(c.Count+1)
	}
	return starts
}

func (c call) plans() []Plan {
	plans := make([]Plan, len(c.nodes))
	for rank := range plans {
		NewLayout(rank, c.nodes).Build(&plans[rank], c.specAt(rank))
	}
	return plans
}

// lengths gives the elements in a rank's buffers.
func (c call) lengths(rank int) (dst, src int) {
	one, all := c.Count, c.Count*len(c.nodes)
	rootOnly := func(n int) int {
		if rank != c.Root {
			return 0
		}
		return n
	}
	switch c.Kind {
	case Broadcast:
		return one, 0
	case Reduce:
		return rootOnly(one), one
	case Allreduce, Scan, Exscan:
		return one, one
	case Allgatherv:
		starts := c.starts()
		return starts[len(c.nodes)], starts[rank+1] - starts[rank]
	case ReduceScatter:
		return one, all
	case Gather:
		return rootOnly(all), one
	case Scatter:
		return one, rootOnly(all)
	case Allgather:
		return all, one
	case Alltoall:
		return all, all
	default:
		return 0, 0
	}
}

// want is element i of a rank's result, but for its bracketing.
func (m *model) want(rank, i int) value {
	c := &m.call
	size := int32(len(c.nodes))
	switch c.Kind {
	case Broadcast:
		return operand(c.Root, i)
	case Reduce, Allreduce:
		return value{hi: size, index: int32(i)}
	case ReduceScatter:
		return value{hi: size, index: int32(rank*c.Count + i)}
	case Scan:
		return value{hi: int32(rank + 1), index: int32(i)}
	case Exscan:
		return value{hi: int32(rank), index: int32(i)}
	case Allgatherv:
		starts := *m.members[rank].spec.Starts
		next, _ := slices.BinarySearch(starts, i+1)
		return operand(next-1, i-starts[next-1])
	case Scatter:
		return operand(c.Root, rank*c.Count+i)
	case Alltoall:
		return operand(i/c.Count, rank*c.Count+i%c.Count)
	default:
		return operand(i/c.Count, i%c.Count)
	}
}

type member struct {
	spec             Spec
	steps            []Step
	buffers          [Parts][]cell
	held             []Step // started since the last Wait
	unfinished       int
	blocked, done    bool
	messages         int
	partsFrom, heard []bool // by rank; heard is who is known to have entered the call
}

type link struct{ from, to int }

// An offer is a started send or receive.
type offer struct {
	Step
	heard []bool
}

// A model runs every member's plan in a random interleaving. No send finishes before its receive has started.
type model struct {
	call
	members         []member
	sends, receives map[link][]offer
	ready           []link // a message to deliver, or a member to advance if from is -1
}

type fault struct{ error }

func require(ok bool, problem string) {
	if !ok {
		panic(fault{errors.New(problem)})
	}
}

// run checks the plans of a call, and returns each rank's result.
func run(c call, plans []Plan, seed uint64) (results [][]cell, err error) {
	var now link
	defer func() {
		if r := recover(); r != nil {
			f, ok := r.(fault)
			if !ok {
				panic(r)
			}
			err = fmt.Errorf("%w (at rank %d, seed %d) in %v", f.error, now.to, seed, c)
		}
	}()
	m := model{call: c, sends: map[link][]offer{}, receives: map[link][]offer{}}
	for rank, plan := range plans {
		m.members = append(m.members, newMember(c, rank, plan))
		m.ready = append(m.ready, link{-1, rank})
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for len(m.ready) > 0 {
		i, last := random.IntN(len(m.ready)), len(m.ready)-1
		now, m.ready[i] = m.ready[i], m.ready[last]
		m.ready = m.ready[:last]
		if now.from < 0 {
			m.advance(now.to)
		} else {
			m.deliver(now)
		}
	}
	for now.to = range m.members {
		require(m.members[now.to].done, "deadlock, or an unmatched message")
	}
	for now.to = range m.members {
		results = append(results, m.result(now.to))
	}
	return results, nil
}

func newMember(c call, rank int, plan Plan) member {
	m := member{spec: c.specAt(rank), steps: plan.Steps}
	dst, src := c.lengths(rank)
	m.buffers = [Parts][]cell{make([]cell, src), make([]cell, dst), make([]cell, plan.Scratch/c.Elem)}
	if m.spec.InPlace && dst > 0 {
		m.buffers[Dst] = m.buffers[Src]
	}
	input := m.buffers[Src]
	if c.Kind == Broadcast && rank == c.Root {
		input = m.buffers[Dst]
	}
	for i := range input {
		input[i].value = operand(rank, i)
		if c.Kind == Broadcast {
			input[i].readers++ // the root's program may be reading it
		}
	}
	if c.Kind == Barrier {
		m.heard = make([]bool, len(c.nodes))
		m.heard[rank] = true
	}
	if c.Kind >= Gatherv {
		m.partsFrom = make([]bool, len(c.nodes))
	}
	return m
}

func (m *member) cells(s Span) []cell {
	elem := m.spec.Elem
	require(s.Buffer >= 0 && s.Buffer < Parts, "no such buffer")
	require(s.Offset%elem == 0 && s.Length%elem == 0, "splits an element")
	lo, hi := s.Offset/elem, (s.Offset+s.Length)/elem
	require(0 <= lo && lo <= hi && hi <= len(m.buffers[s.Buffer]), "out of bounds")
	return m.buffers[s.Buffer][lo:hi]
}

// uses returns what a step writes and reads. An operand that is Out itself counts as written alone.
func (m *member) uses(s Step) (out []cell, in [2][]cell) {
	switch s.Action {
	case Send:
		return nil, [2][]cell{m.cells(s.Left)}
	case Receive:
	case ReceiveLeft:
		in[0] = m.cells(s.Right)
	case ReceiveRight, Copy:
		in[0] = m.cells(s.Left)
	case Combine:
		in = [2][]cell{m.cells(s.Left), m.cells(s.Right)}
	default:
		return nil, in
	}
	require(s.Out.Buffer != Src, "writes Src")
	out = m.cells(s.Out)
	for i, cells := range in {
		require(cells == nil || len(cells) == len(out), "operands differ in length")
		if len(cells) > 0 && &cells[0] == &out[0] && s.Action != Copy {
			in[i] = nil
		}
	}
	return out, in
}

func (m *member) acquire(s Step) {
	out, in := m.uses(s)
	for _, cells := range in {
		for i := range cells {
			require(!cells[i].writing, "reads a span in use")
			require(cells[i].written(), "reads what was never written")
			cells[i].readers++
		}
	}
	for i := range out {
		require(!out[i].writing && out[i].readers == 0, "writes a span in use")
		out[i].writing = true
	}
}

func (m *member) release(s Step) {
	out, in := m.uses(s)
	for _, cells := range in {
		for i := range cells {
			cells[i].readers--
		}
	}
	for i := range out {
		out[i].writing = false
	}
}

func copyCells(out, from []cell) {
	for i := range out {
		out[i].value = from[i].value
	}
}

func combineCells(out, left, right []cell) {
	for i := range out {
		l, r := left[i].value, right[i].value
		require(l.written() && r.written(), "reads what was never written")
		require(l.hi == r.lo && l.index == r.index, "combines out of order")
		hash := (uint64(l.bracketing)<<32 | uint64(r.bracketing)) * 0x9e3779b97f4a7c15
		out[i].value = value{l.lo, r.hi, l.index, uint32(hash>>32) ^ uint32(hash)}
	}
}

func (m *model) advance(rank int) {
	me := &m.members[rank]
	if len(me.steps) == 0 || me.steps[0].Action == Wait {
		if me.blocked = me.unfinished > 0; me.blocked {
			return
		}
		for _, s := range me.held {
			me.release(s)
		}
		me.held = me.held[:0]
		if me.done = len(me.steps) == 0; me.done {
			return
		}
	}
	s := me.steps[0]
	me.steps = me.steps[1:]
	m.ready = append(m.ready, link{-1, rank})
	me.acquire(s)
	switch s.Action {
	case Wait:
	case Copy:
		copyCells(me.cells(s.Out), me.cells(s.Left))
		me.release(s)
	case Combine:
		combineCells(me.cells(s.Out), me.cells(s.Left), me.cells(s.Right))
		me.release(s)
	default:
		m.start(rank, s)
	}
}

func (m *model) start(rank int, s Step) {
	me := &m.members[rank]
	require(s.Peer >= 0 && s.Peer < len(m.members), "no such peer")
	require(s.Peer != rank || m.Kind >= Gatherv, "talks to itself")
	require(me.spec.Fold || s.Action != ReceiveLeft && s.Action != ReceiveRight, "folds without leave")
	me.held = append(me.held, s)
	require(len(me.held) <= maxPending, "too much pending")
	me.unfinished++
	me.messages++
	l, mine, theirs := link{s.Peer, rank}, m.receives, m.sends
	if sends(s) {
		l, mine, theirs = link{rank, s.Peer}, m.sends, m.receives
	}
	mine[l] = append(mine[l], offer{s, append([]bool(nil), me.heard...)})
	if len(mine[l]) <= len(theirs[l]) {
		m.ready = append(m.ready, l)
	}
}

func sends(s Step) bool { return s.Action == Send || s.Action == SendPart }

func (m *model) deliver(l link) {
	from, to := &m.members[l.from], &m.members[l.to]
	send, receive := m.sends[l][0], m.receives[l][0]
	m.sends[l], m.receives[l] = m.sends[l][1:], m.receives[l][1:]
	require((send.Action == SendPart) == (receive.Action == ReceivePart), "a part meets a span")
	require(send.Left.Length == receive.Out.Length, "lengths differ")
	switch receive.Action {
	case ReceivePart:
		require(send.Left.Buffer == Parts+l.to && receive.Out.Buffer == Parts+len(m.members)+l.from, "wrong part")
		require(!to.partsFrom[l.from], "a part came twice")
		to.partsFrom[l.from] = true
	case ReceiveLeft:
		combineCells(to.cells(receive.Out), from.cells(send.Left), to.cells(receive.Right))
	case ReceiveRight:
		combineCells(to.cells(receive.Out), to.cells(receive.Left), from.cells(send.Left))
	default:
		copyCells(to.cells(receive.Out), from.cells(send.Left))
	}
	for rank, heard := range send.heard {
		to.heard[rank] = to.heard[rank] || heard
	}
	for _, rank := range []int{l.from, l.to} {
		me := &m.members[rank]
		if me.unfinished--; me.unfinished == 0 && me.blocked {
			me.blocked = false
			m.ready = append(m.ready, link{-1, rank})
		}
	}
}

func (m *model) result(rank int) []cell {
	me := &m.members[rank]
	require(me.messages > 0 || len(m.members) == 1, "exchanges no message")
	for _, heard := range me.heard {
		require(heard, "leaves the barrier early")
	}
	for from, came := range me.partsFrom {
		due := m.Kind == Exchange || m.Kind == Gatherv && rank == m.Root || m.Kind == Scatterv && from == m.Root
		require(came == due, "a part never came, or came unasked")
	}
	if m.Kind == Exscan && rank == 0 {
		return nil
	}
	for i, got := range me.buffers[Dst] {
		want := m.want(rank, i)
		want.bracketing = got.bracketing
		require(got.value == want, "wrong result")
		require(m.Kind != Allreduce || got.value == m.members[0].buffers[Dst][i].value, "members' bits differ")
	}
	return me.buffers[Dst]
}
