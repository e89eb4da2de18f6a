package schedule

import "strconv"

var kindNames = [...]string{
	Barrier: "barrier", Broadcast: "broadcast", Reduce: "reduce", Allreduce: "allreduce",
	ReduceScatter: "reduce-scatter", Scan: "scan", Gather: "gather", Scatter: "scatter", Allgather: "allgather",
	Alltoall: "alltoall", Exscan: "exscan", Allgatherv: "allgatherv", Gatherv: "gatherv", Scatterv: "scatterv",
	Exchange: "exchange",
}

func (k Kind) String() string {
	if k == 0 || int(k) >= len(kindNames) {
		return "collective " + strconv.Itoa(int(k))
	}
	return kindNames[k]
}

// empty is the span of a message that is only a signal.
var empty = Span{Buffer: Scratch}

// Build overwrites p with this member's part in a call, reusing p.Steps. The caller has checked s: a kind that does
// not exist is a bug, and panics.
func (l *Layout) Build(p *Plan, s Spec) {
	b := builder{steps: p.Steps[:0], algorithm: s.Algorithm, fold: s.Fold, elem: s.Elem}
	// A user's operator runs only when its user waits, and the calls behind it could not have the board meanwhile.
	b.shareable, b.board = s.Algorithm == Auto && (s.Fold || s.Kind < Reduce || s.Kind > ReduceScatter), s.Board
	p.Starts = nil
	world, machines, runs := &l.world, l.machines, l.runs
	if s.Algorithm == Direct {
		machines, runs = nil, nil
	}
	length := s.Count * s.Elem
	if b.shares(world) && world.size == 2 && (s.Kind == Barrier || s.Kind == Allreduce) && length <= pairLength {
		b.shareable, b.algorithm = false, Tree
	}
	dst, src := Span{Dst, 0, length}, Span{Src, 0, length}
	if s.Kind == Reduce && world.me != s.Root {
		dst.Buffer = nowhere
	} else if s.InPlace && (s.Kind == Reduce || s.Kind == Allreduce || s.Kind == Scan || s.Kind == Exscan) {
		src = dst // one name for the memory, so that equal spans show where it is shared
	}

	switch s.Kind {
	case Barrier:
		b.groupBarrier(world, machines)
	case Broadcast:
		b.groupBroadcast(world, machines, s.Root, dst)
	case Reduce:
		b.groupReduce(world, runs, s.Root, dst, src)
	case Allreduce:
		b.groupAllreduce(world, runs, dst, src)
	case ReduceScatter:
		b.groupReduceScatter(world, runs, dst)
	case Scan:
		b.scan(world, dst, src)
	case Gather:
		b.groupGather(world, machines, s.Root, src)
	case Scatter:
		b.groupScatter(world, machines, s.Root, dst)
	case Allgather:
		b.groupAllgather(world, machines, src)
	case Alltoall:
		b.alltoall(world, length)
	case Exscan:
		b.exscan(world, dst, src)
	case Allgatherv:
		p.Starts = *s.Starts
		all := blocks{whole: dst, unit: s.Elem, starts: p.Starts}
		b.allgather(world, all, Span{Src, 0, all.at(world.me).Length})
	case Gatherv:
		b.gatherParts(world, s.Root)
	case Scatterv:
		b.scatterParts(world, s.Root)
	case Exchange:
		b.exchange(world)
	default:
		panic("schedule: no plan for " + s.Kind.String())
	}

	if n := len(b.steps); n > 0 && b.steps[n-1].Action == Wait {
		b.steps = b.steps[:n-1]
	}
	p.Steps, p.Scratch, p.Board, p.Length = b.steps, b.scratch, b.use, length
}
