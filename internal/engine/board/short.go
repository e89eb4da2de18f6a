package board

import (
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// Short reports whether the op is one round whose data fits in the cells.
func (o *Op) Short() bool { return o.short }

// TryShort is Advance for a Short op that has not begun, in a straight line: every instruction between seeing the last
// post of one call and making the first of the next holds up all members. If it reports false, Advance goes on from there.
func (b *Board) TryShort(o *Op, dst, src []byte, spins int) bool {
	round := b.round + 1
	cell := round % layout.BoardCells
	if o.posts {
		if round > b.floor+layout.BoardCells && !b.awaitRoom(round-layout.BoardCells/2, spins) {
			return false
		}
		c := &b.mine.Cells[cell]
		if len(src) > 0 {
			cpu.Copy(c.Data[:], src)
		}
		if sign(c, &o.Sign, round); o.kind == schedule.Allgather {
			cpu.Copy(dst[b.me*o.length:], src)
		} else if at := b.me * o.length; o.kind == schedule.Alltoall {
			cpu.Copy(dst[at:], src[at:at+o.length])
		}
	}
	if b.round = round; !o.reads {
		b.prepareCell()
		cpu.Publish64(&b.mine.Done, round)
		return true
	}
	first, end := 0, len(b.seats)
	if o.kind == schedule.Broadcast {
		first, end = o.root, o.root+1
	}
	for i := first; i < end; i++ {
		if i == b.me {
			continue
		}
		c := &b.seats[i].Cells[cell]
		seen := atomic.LoadUint64(&c.Round)
		if seen != round {
			seen = b.reach(i, &c.Round, round, spins)
		} else if !o.posts {
			cpu.Prefetch(&b.seats[i].Cells[(round+2)%layout.BoardCells].Data[0]) // that member is likely to be further ahead
		}
		if seen != round || !signed(c, &o.Sign) {
			o.phase, o.next = reading, i
			return false
		}
	}
	if o.kind != schedule.Broadcast {
		b.floor = round - 1
	}
	if o.length > 0 {
		b.readCells(o, cell, dst, src)
	}
	cpu.Publish64(&b.mine.Done, round)
	return true
}

func (b *Board) readCells(o *Op, cell uint64, dst, src []byte) {
	n, skip := o.length, 0
	if o.pieces {
		skip = b.me * n
	}
	operand := func(from int) []byte {
		if from == b.me {
			return src[skip : skip+n]
		}
		return b.seats[from].Cells[cell].Data[skip : skip+n]
	}
	switch {
	case o.kind == schedule.Broadcast:
		cpu.Copy(dst, operand(o.root))
	case o.kind == schedule.Allgather, o.kind == schedule.Alltoall:
		for from := range b.seats {
			if from != b.me {
				cpu.Copy(dst[from*n:], operand(from))
			}
		}
	case len(b.seats) == 2:
		o.Reduce(dst, operand(0), operand(1))
	default:
		b.combine(o, dst, operand(b.me), 0, len(b.seats), 0)
	}
}
