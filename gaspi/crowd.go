package gaspi

import (
	"slices"
	"sync"
)

// fewWaiters is how many goroutines watch a segment's notifications each for itself.
const fewWaiters = 8

// A crowd is the others that wait for a few cells. Writers do not say which cell they have set, and a look at each
// waiter's after every one would take the square of their number. So one watches for all, and skips clear cells in bulk.
type crowd struct {
	turns turns

	mu        sync.Mutex      // is taken under the lane's lock
	bells     map[int][]*bell // by their first cell divided by fewCells
	low, high int             // bound their cells
}

// A bell is shared by those who wait for the same cells.
type bell struct {
	cells   cellRange
	rung    chan struct{}
	waiters int
}

func (c *crowd) join(cells cellRange) *bell {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.bells) == 0 {
		c.bells, c.low, c.high = map[int][]*bell{}, cells.begin, cells.end
	}
	c.low, c.high = min(c.low, cells.begin), max(c.high, cells.end)
	row := cells.begin / fewCells
	i := slices.IndexFunc(c.bells[row], func(b *bell) bool { return b.cells.begin == cells.begin && b.cells.end == cells.end })
	if i < 0 {
		i, c.bells[row] = len(c.bells[row]), append(c.bells[row], &bell{cells: cells, rung: make(chan struct{})})
	}
	c.bells[row][i].waiters++
	return c.bells[row][i]
}

func (c *crowd) leave(b *bell) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.waiters--; b.waiters == 0 {
		c.remove(b.cells.begin/fewCells, func(other *bell) bool { return other == b })
	}
}

func (c *crowd) remove(row int, chosen func(*bell) bool) {
	if left := slices.DeleteFunc(c.bells[row], chosen); len(left) > 0 {
		c.bells[row] = left
	} else {
		delete(c.bells, row)
	}
}

// ring wakes those who wait for a cell that is set.
func (c *crowd) ring(words []uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := func(b *bell) bool {
		set := b.cells.first() >= 0
		if set {
			close(b.rung)
		}
		return set
	}
	for from := c.low; from < c.high; {
		set := cellRange{words, from, c.high}.first()
		if set < 0 {
			return
		}
		row := set / fewCells
		c.remove(row-1, due)
		c.remove(row, due)
		from = (row + 1) * fewCells
	}
}

func (s *session) waitInCrowd(seg *segment, cells cellRange, limit *deadline) (id int, err error) {
	c := &seg.crowd
	for id = -1; id < 0 && err == nil; {
		b := c.join(cells)
		// A cell that was set before the join may wake nobody.
		if id, err = seg.firstOf(cells); id < 0 && err == nil {
			var turn chan struct{}
			if turn, err = c.turns.take(s, seg, limit, b.rung); turn != nil {
				id, err = s.keep(vigil{cells: cells, crowd: c}, seg, limit)
				<-turn
			} else if err == nil {
				id, err = seg.firstOf(cells)
			}
		}
		c.leave(b)
	}
	return id, err
}

func (seg *segment) firstOf(cells cellRange) (int, error) {
	pin, ok := seg.cells.Pin()
	if !ok {
		return -1, errSegmentGone
	}
	defer pin.Release()
	return cells.first(), nil
}
