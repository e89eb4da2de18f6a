package match

import "github.com/yonder-hpc/yonder/internal/base/list"

// An index finds the older entries of a queue by key. A receive is filed under its own key, and a message under
// each class of key that receives have asked for. Removal leaves a stale reference, which look-ups skip.
type index[T any] struct {
	chains   map[Key]chain[T]
	receives bool
	used     [classes]bool
	refs     int

	fresh      *list.Node[Entry[T]] // the first entry not yet filed
	freshCount int
}

type ref[T any] struct {
	entry *Entry[T]
	age   uint64
}

// A chain holds one key's entries: the oldest, and a heap of the rest. Most keys have one, which then needs no slice.
type chain[T any] struct {
	first ref[T]
	rest  []ref[T]
}

func (c *chain[T]) push(r ref[T]) {
	if r.age < c.first.age {
		r, c.first = c.first, r
	}
	c.rest = append(c.rest, r)
	h := c.rest
	for i := len(h) - 1; i > 0 && h[i].age < h[(i-1)/2].age; i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
}

func (c *chain[T]) pop() {
	h, last := c.rest, len(c.rest)-1
	c.first, h[0], c.rest = h[0], h[last], h[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && h[child+1].age < h[child].age {
			child++
		}
		if h[i].age <= h[child].age {
			break
		}
		h[i], h[child] = h[child], h[i]
	}
}

// indexFor returns an index that can answer for key, with few entries outside it.
func (q *Queue[T]) indexFor(key Key, receives bool) *index[T] {
	x := q.index
	if x == nil || !receives && !x.used[key.class()] {
		x = &index[T]{chains: make(map[Key]chain[T], q.length), receives: receives}
		if q.index != nil {
			x.used = q.index.used
		}
		x.used[key.class()] = !receives
		x.fresh, x.freshCount = q.entries.Front(), max(q.length, scanLimit+1)
		q.index = x
	}
	if x.freshCount > scanLimit {
		x.fileFresh()
	}
	return x
}

func (x *index[T]) fileFresh() {
	for ; x.fresh != nil; x.fresh = x.fresh.Next() {
		x.file(x.fresh.Value)
	}
	x.freshCount = 0
}

func (x *index[T]) file(e *Entry[T]) {
	e.filed = true
	if x.receives {
		x.used[e.Key.class()] = true
		x.add(e.Key, e)
		return
	}
	for c, used := range x.used {
		if used {
			x.add(e.Key.widen(class(c)), e)
		}
	}
}

func (x *index[T]) add(key Key, e *Entry[T]) {
	c, ok := x.chains[key]
	switch {
	case !ok:
		c.first = ref[T]{e, e.age}
	case len(c.rest) == 0 && (c.first.entry.queue != e.queue || c.first.entry.age != c.first.age):
		// A key that is used over and over takes the place of its stale reference, and so allocates nothing.
		c.first = ref[T]{e, e.age}
		x.refs--
	default:
		c.push(ref[T]{e, e.age})
	}
	x.chains[key] = c
	x.refs++
}

func (x *index[T]) pushed(e *Entry[T]) {
	if x.fresh == nil {
		x.fresh = &e.node
	}
	e.filed = false
	x.freshCount++
}

// removing reports whether the index is still worth its memory with left entries in the queue.
func (x *index[T]) removing(e *Entry[T], left int) bool {
	if !e.filed {
		x.freshCount--
		if x.fresh == &e.node {
			x.fresh = x.fresh.Next()
		}
	}
	return left > 0 && x.refs <= 2*classes*left+1024
}

func (x *index[T]) oldest(q *Queue[T], key Key) (best *Entry[T]) {
	if !x.receives {
		return x.head(q, key)
	}
	for c, used := range x.used {
		if !used {
			continue
		}
		if e := x.head(q, key.widen(class(c))); e != nil && (best == nil || e.age < best.age) {
			best = e
		}
	}
	return best
}

func (x *index[T]) head(q *Queue[T], key Key) *Entry[T] {
	c, ok := x.chains[key]
	if !ok {
		return nil
	}
	skipped := false
	for c.first.entry.queue != q || c.first.entry.age != c.first.age {
		x.refs--
		if len(c.rest) == 0 {
			delete(x.chains, key)
			return nil
		}
		c.pop()
		skipped = true
	}
	if skipped {
		x.chains[key] = c
	}
	return c.first.entry
}
