package board

import (
	"math/bits"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// A Sign is equal on all members that make the same call, after the same calls.
type Sign struct{ Call, Word, Extra uint64 }

// An Op is one member's part in a collective. After Board.Plan it can be run any number of times, with any buffers of
// the lengths planned. Dst is Src or apart from it.
type Op struct {
	Sign     Sign
	Dst, Src []byte // a broadcast uses Dst alone
	Reduce   kernel.Reducer

	kind   schedule.Kind
	root   int
	length int   // of the data, or of its longest block
	starts []int // of uneven blocks
	chunk  int   // how much of that a round moves

	posts, reads bool
	// pieces says that a member posts a piece for each other one, and not the same for all. If sliced, those are slices
	// of a chunk: each member reduces one, and a second round hands on the results.
	pieces, sliced bool
	short          bool

	phase  phase
	offset int    // of the chunk
	n      int    // its length
	piece  int    // the length of what one member takes from another, at most
	at     int    // where the round's data lies in each area, or inCell
	need   uint64 // the round that all must be done with before this member posts
	next   int    // the first member whose post is yet to be seen
}

const inCell = -1

type phase uint8

const (
	opening phase = iota
	posting
	reading
	collecting
)

// A Status is where Advance has left an op.
type Status uint8

// The statuses. A Paused op has had its share of time, and can go on at once.
const (
	Done Status = iota
	Blocked
	Paused
	Mismatch
)

const (
	// slicedFrom is how much a member would have to read for a reduction before it pays to take two rounds, in slots.
	slicedFrom, crowdedSlicedFrom = 1, 8
	// burst is how much of a block an op moves before it pauses.
	burst = 512 << 10
)

// Plan readies o for a collective of a kind that schedule.Share may name. starts is nil unless the blocks of an
// allgather are uneven, and then gives the byte at which each begins and the last ends.
func (b *Board) Plan(o *Op, kind schedule.Kind, root, length int, starts []int) {
	members, isRoot := len(b.seats), b.me == root
	*o = Op{kind: kind, root: root, length: length, starts: starts, posts: true, reads: true}
	for i := 1; i < len(starts); i++ {
		o.length = max(o.length, starts[i]-starts[i-1])
	}
	// A round takes half an area at most, so that a member can post the next before the others have read this one.
	most, sliceAbove := layout.BoardSlots/2*b.slot, crowdedSlicedFrom*b.slot
	piece := most / (members - 1) &^ (cpu.LineSize - 1)
	if o.chunk = most; !b.crowded {
		o.chunk, piece, sliceAbove = most/2, min(piece, most/2), slicedFrom*b.slot
	}
	o.sliced = length > sliceAbove/members && (kind == schedule.Allreduce || kind == schedule.Reduce && members > 2)
	switch {
	case o.sliced:
		o.pieces, o.chunk = true, members*piece
	case kind == schedule.Alltoall, kind == schedule.ReduceScatter:
		o.pieces, o.chunk = true, piece
	case kind == schedule.Broadcast, kind == schedule.Reduce:
		o.posts = isRoot == (kind == schedule.Broadcast)
		if o.reads = !o.posts; !b.crowded {
			o.chunk = min(o.chunk, max(length/b.slot/2, 1)*b.slot) // a pipeline, whose reader is idle for the first chunk
		}
	}
	// Such an op's one round is always laid out the same.
	o.n, o.piece, o.at = length, length, inCell
	o.short = starts == nil && length <= o.chunk && b.fitsCell(o)
}

// Advance takes o as far as it goes without waiting for more than some spins at a time.
func (b *Board) Advance(o *Op, spins int) Status {
	for stop := o.offset + burst; ; {
		if o.phase == opening {
			b.open(o)
		}
		if o.phase == posting {
			if o.posts && !b.post(o, spins) {
				return Blocked
			}
			o.phase, o.next = reading, 0
		}
		if o.phase == reading && o.reads {
			if s := b.awaitPosts(o, spins); s != Done {
				return s
			}
			if o.n > 0 {
				b.read(o)
			}
		}
		if o.phase == collecting && (o.kind == schedule.Allreduce || b.me == o.root) {
			if s := b.awaitPosts(o, spins); s != Done {
				return s
			}
			b.collect(o)
		}
		cpu.Publish64(&b.mine.Done, b.round)
		if o.phase, o.offset = opening, o.offset+o.n; o.offset >= o.length {
			o.offset = 0
			return Done
		}
		if o.offset >= stop {
			return Paused
		}
	}
}

// fitsCell reports whether a round's data does. A cell has a place for every piece, the poster's own included.
func (b *Board) fitsCell(o *Op) bool {
	if o.pieces {
		return !o.sliced && o.n*len(b.seats) <= len(layout.Cell{}.Data)
	}
	return o.n <= len(layout.Cell{}.Data)
}

// open begins a round, and finds its data a place. Every member does so alike, whether it posts or not.
func (b *Board) open(o *Op) {
	b.round++
	o.phase, o.at, o.need, o.n = posting, inCell, 0, min(o.length-o.offset, o.chunk)
	if b.round > b.floor+layout.BoardCells {
		o.need = b.round - layout.BoardCells/2 // more than it takes, so that the next rounds need not look
	}
	if o.piece = o.n; b.fitsCell(o) {
		return
	}
	size := o.n
	if o.pieces {
		if o.sliced {
			o.piece = ((o.n+len(b.seats)-1)/len(b.seats) + cpu.LineSize - 1) &^ (cpu.LineSize - 1)
		}
		size = o.piece * (len(b.seats) - 1)
	}
	slots := (size + b.slot - 1) / b.slot
	if b.nextSlot+slots > layout.BoardSlots {
		// A line is cheapest to write for whoever read it last. Only a pair may swap: among more, a member that has
		// made a different call could write over what two that agree pass each other.
		if b.nextSlot = 0; len(b.seats) == 2 && o.posts && o.reads && !o.sliced {
			b.swapped ^= 1
		}
	}
	last := b.round
	if o.sliced {
		last++
	}
	o.at = b.nextSlot * b.slot
	for range slots {
		o.need = max(o.need, b.usedBy[b.nextSlot])
		b.usedBy[b.nextSlot] = last
		b.nextSlot++
	}
}

// posted returns the n bytes that one member has for another in this round.
func (b *Board) posted(o *Op, from, to, n int) []byte {
	skip := 0
	if o.pieces {
		if skip = to; to > from && o.at != inCell {
			skip--
		}
		skip *= o.piece
	}
	if o.at == inCell {
		return b.seats[from].Cells[b.round%layout.BoardCells].Data[skip : skip+n]
	}
	return b.areas[(from^b.swapped)*layout.BoardSlots*b.slot+o.at+skip:][:n]
}

// portion returns the part of a buffer that is a member's in this round: of its block, or its slice of the chunk.
func (o *Op) portion(buffer []byte, member int) []byte {
	switch {
	case o.sliced:
		return buffer[o.offset:][min(member*o.piece, o.n):min((member+1)*o.piece, o.n)]
	case o.starts != nil:
		return o.clip(buffer[o.starts[member]:o.starts[member+1]])
	}
	return buffer[member*o.length+o.offset:][:o.n]
}

// clip returns what this round moves of one block.
func (o *Op) clip(block []byte) []byte {
	return block[min(o.offset, len(block)):min(o.offset+o.n, len(block))]
}

// post reports false if there is no room yet. Afterwards it copies this member's own block, while the others read.
func (b *Board) post(o *Op, spins int) bool {
	if o.need > b.floor && !b.awaitRoom(o.need, spins) {
		return false
	}
	var own []byte
	switch {
	case o.n == 0:
	case o.pieces:
		for to := range b.seats {
			if piece := o.portion(o.Src, to); to == b.me {
				own = piece
			} else {
				cpu.Copy(b.posted(o, b.me, to, len(piece)), piece)
			}
		}
	default:
		if own = o.Src; o.kind == schedule.Broadcast {
			own = o.Dst
		}
		own = o.clip(own)
		cpu.Copy(b.posted(o, b.me, b.me, len(own)), own)
	}
	sign(&b.mine.Cells[b.round%layout.BoardCells], &o.Sign, b.round)
	if o.kind == schedule.Allgather || o.kind == schedule.Alltoall {
		cpu.Copy(o.portion(o.Dst, b.me), own)
	} else if !o.reads {
		b.prepareCell()
	}
	return true
}

// prepareCell fetches a cell ahead of a member that only posts, which has nothing else to wait for.
func (b *Board) prepareCell() {
	if next := b.round + 2; next <= b.floor+layout.BoardCells {
		cpu.PrefetchForWrite(&b.mine.Cells[next%layout.BoardCells].Data[0])
	}
}

func sign(c *layout.Cell, s *Sign, round uint64) {
	cpu.Publish64(&c.Sign[0], s.Call)
	cpu.Publish64(&c.Sign[1], s.Word)
	cpu.Publish64(&c.Sign[2], s.Extra)
	cpu.Publish64(&c.Round, round)
}

func signed(c *layout.Cell, s *Sign) bool {
	return atomic.LoadUint64(&c.Sign[0]) == s.Call && atomic.LoadUint64(&c.Sign[1]) == s.Word && atomic.LoadUint64(&c.Sign[2]) == s.Extra
}

func (b *Board) awaitRoom(need uint64, spins int) bool {
	floor := atomic.LoadUint64(&b.mine.Done)
	for i := range b.seats {
		if i == b.me {
			continue
		}
		if floor = min(floor, b.reach(i, &b.seats[i].Done, need, spins)); floor < need {
			return false
		}
	}
	b.floor = floor
	return true
}

func (b *Board) awaitPosts(o *Op, spins int) Status {
	cell, end := b.round%layout.BoardCells, len(b.seats)
	if o.kind == schedule.Broadcast {
		o.next, end = o.root, o.root+1
	}
	for i := o.next + 2; i < end; i++ {
		cpu.Prefetch(&b.seats[i].Cells[cell].Data[0])
	}
	for i := o.next; i < end; i++ {
		if i == b.me {
			continue
		}
		c := &b.seats[i].Cells[cell]
		round := atomic.LoadUint64(&c.Round)
		if round < b.round {
			if round = b.reach(i, &c.Round, b.round, spins); round < b.round {
				o.next = i
				return Blocked
			}
		}
		if round != b.round || !signed(c, &o.Sign) {
			b.awaited = i
			return Mismatch
		}
	}
	if o.kind != schedule.Broadcast {
		b.floor = b.round - 1 // nobody posts before it is done with the round before
	}
	return Done
}

func (b *Board) read(o *Op) {
	switch {
	case o.kind == schedule.Broadcast:
		cpu.Copy(o.clip(o.Dst), b.posted(o, o.root, b.me, o.n))
	case o.kind == schedule.Allgather, o.kind == schedule.Alltoall:
		for from := range b.seats {
			if from != b.me {
				into := o.portion(o.Dst, from)
				cpu.Copy(into, b.posted(o, from, b.me, len(into)))
			}
		}
	case o.sliced:
		b.reduceSlice(o)
	case o.pieces:
		b.combine(o, o.clip(o.Dst), o.portion(o.Src, b.me), 0, len(b.seats), 0)
	default:
		b.combine(o, o.clip(o.Dst), o.clip(o.Src), 0, len(b.seats), 0)
	}
}

// result is where a member leaves its reduced slice: over one of the operands, whose lines it holds by then.
func (b *Board) result(o *Op, member, n int) []byte {
	return b.posted(o, (member+1)%len(b.seats), member, n)
}

func (b *Board) reduceSlice(o *Op) {
	own := o.portion(o.Src, b.me)
	result := b.combine(o, b.result(o, b.me, len(own)), own, 0, len(b.seats), 0)
	cpu.Publish64(&b.mine.Done, b.round)
	b.round++
	sign(&b.mine.Cells[b.round%layout.BoardCells], &o.Sign, b.round)
	if o.phase, o.next = collecting, 0; o.kind == schedule.Allreduce || b.me == o.root {
		copy(o.portion(o.Dst, b.me), result)
	}
}

func (b *Board) collect(o *Op) {
	for from := range b.seats {
		if from != b.me {
			into := o.portion(o.Dst, from)
			copy(into, b.result(o, from, len(into)))
		}
	}
}

// combine reduces the operands of members lo to hi-1 as a binomial tree would, and so gives the bits that a plan without
// a board does. It writes out last, and returns it.
func (b *Board) combine(o *Op, out, own []byte, lo, hi, depth int) []byte {
	mid := lo + 1<<(bits.Len(uint(hi-lo-1))-1)
	left, right := own, own
	if mid-lo > 1 {
		left = b.combine(o, b.partial(depth, len(own)), own, lo, mid, depth)
	} else if lo != b.me {
		left = b.posted(o, lo, b.me, len(own))
	}
	if hi-mid > 1 {
		right = b.combine(o, b.partial(depth+1, len(own)), own, mid, hi, depth+1)
	} else if mid != b.me {
		right = b.posted(o, mid, b.me, len(own))
	}
	o.Reduce(out, left, right)
	return out
}

func (b *Board) partial(depth, n int) []byte {
	for len(b.partials) <= depth {
		b.partials = append(b.partials, nil)
	}
	if len(b.partials[depth]) < n {
		b.partials[depth] = kernel.Uncleared(1 << bits.Len(uint(n-1)))
	}
	return b.partials[depth][:n]
}

// Posts returns how many bytes o puts on the board for others.
func (b *Board) Posts(o *Op) int {
	switch {
	case !o.posts:
		return 0
	case o.pieces && !o.sliced:
		return o.length * (len(b.seats) - 1)
	case o.starts != nil:
		return len(o.Src)
	}
	return o.length
}
