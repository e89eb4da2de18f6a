// Package match pairs receives with messages, oldest first, at a cost that does not grow with the number waiting.
// A queue is a list, searched from the front. Only when a search would be long are its entries indexed, so the
// common cases, a short queue or a match at the front, never touch a map.
package match

import "github.com/yonder-hpc/yonder/internal/base/list"

// Wildcards, for a receive's key.
const (
	AnySource = -1
	AnyTag    = ^uint64(0)
)

// scanLimit is how many entries may lie outside the index before a search adds them to it.
const scanLimit = 12

// A Key is what a message has, or what a receive asks for.
type Key struct {
	Source int
	Tag    uint64
}

func (k Key) meets(o Key) bool {
	return (k.Source == o.Source || k.Source == AnySource || o.Source == AnySource) &&
		(k.Tag == o.Tag || k.Tag == AnyTag || o.Tag == AnyTag)
}

// A class says which fields of a key are wild.
type class uint8

const (
	wildSource class = 1 << iota
	wildTag
	classes = 4
)

func (k Key) class() (c class) {
	if k.Source == AnySource {
		c |= wildSource
	}
	if k.Tag == AnyTag {
		c |= wildTag
	}
	return c
}

func (k Key) widen(c class) Key {
	if c&wildSource != 0 {
		k.Source = AnySource
	}
	if c&wildTag != 0 {
		k.Tag = AnyTag
	}
	return k
}

// An Entry is embedded in a T, which calls Init once.
type Entry[T any] struct {
	node  list.Node[Entry[T]]
	queue *Queue[T]
	age   uint64
	value *T
	filed bool // in its queue's index, if that has one
	Key   Key
}

// Init ties the entry to the value that holds it.
func (e *Entry[T]) Init(value *T) { e.node.Value, e.value = e, value }

// Queued reports whether the entry is in a queue.
func (e *Entry[T]) Queued() bool { return e.queue != nil }

// Places is how many values one entry can stand for.
const Places = 256

// TakePlace gives e the key of other and, for Restore, one of the places just ahead of it, in ascending order.
func (e *Entry[T]) TakePlace(other *Entry[T], place int) {
	e.Key, e.age = other.Key, other.age-(Places-1)+uint64(place)
}

// A Queue holds either receives or messages. Its zero value is empty.
type Queue[T any] struct {
	entries list.List[Entry[T]]
	length  int
	clock   uint64
	index   *index[T]
	finger  *Entry[T] // where a long queue last changed, and so where Restore starts to look
}

// Len returns the number of entries.
func (q *Queue[T]) Len() int { return q.length }

// HasOlder reports whether any entry is older than e, which has been removed or stamped.
func (q *Queue[T]) HasOlder(e *Entry[T]) bool {
	return q.length > 0 && q.entries.Front().Value.age < e.age
}

// Stamp makes e the youngest without queueing it, so that it can be restored later.
func (q *Queue[T]) Stamp(e *Entry[T]) {
	q.clock += Places
	e.age = q.clock
}

// Push appends e.
func (q *Queue[T]) Push(e *Entry[T]) {
	q.Stamp(e)
	e.queue = q
	q.entries.Push(&e.node)
	q.length++
	if x := q.index; x != nil {
		x.pushed(e)
	}
}

// Restore puts an entry that was removed or stamped back in its old place.
func (q *Queue[T]) Restore(e *Entry[T]) {
	if x := q.index; x != nil {
		x.fileFresh()
	}
	q.entries.InsertBefore(&e.node, q.firstYounger(e))
	e.queue, q.finger = q, e
	q.length++
	if x := q.index; x != nil {
		x.file(e)
	}
}

func (q *Queue[T]) firstYounger(e *Entry[T]) *list.Node[Entry[T]] {
	at := q.entries.Front()
	if at == nil || at.Value.age > e.age {
		return at
	}
	if at = q.entries.Back(); q.finger != nil && q.finger.queue == q && at.Value.age > e.age {
		at = &q.finger.node
	}
	for at.Value.age > e.age {
		at = at.Prev()
	}
	for at != nil && at.Value.age < e.age {
		at = at.Next()
	}
	return at
}

// Remove takes e out.
func (q *Queue[T]) Remove(e *Entry[T]) {
	q.length--
	if q.index != nil {
		if before := e.node.Prev(); before != nil {
			q.finger = before.Value
		}
		if !q.index.removing(e, q.length) {
			q.index = nil
		}
	}
	q.entries.Remove(&e.node)
	e.queue = nil
}

// All yields the values, oldest first. The loop may remove the one it was given.
func (q *Queue[T]) All(yield func(*T) bool) {
	q.entries.All(func(e *Entry[T]) bool { return yield(e.value) })
}

// First returns the oldest value if its key is exactly key and PopFirst may remove it, and otherwise nil. With
// PopFirst, it is FindReceive and Remove for the commonest case, small enough to be inlined.
func (q *Queue[T]) First(key Key) *T {
	if front := q.entries.Front(); front != nil && front.Value.Key == key && q.index == nil {
		return front.Value.value
	}
	return nil
}

// IsFirst reports whether e is the oldest entry, and PopFirst may remove it.
func (q *Queue[T]) IsFirst(e *Entry[T]) bool { return q.entries.Front() == &e.node && q.index == nil }

// PopFirst removes what First returned.
func (q *Queue[T]) PopFirst() {
	q.length--
	q.entries.Shift().queue = nil
}

// FindReceive returns the oldest receive that a message with this key satisfies, or nil.
func (q *Queue[T]) FindReceive(message Key) *T {
	front := q.entries.Front()
	if front == nil {
		return nil
	}
	if front.Value.Key.meets(message) {
		return front.Value.value
	}
	return q.search(message, true)
}

// FindMessage returns the oldest message that satisfies a receive with this key, or nil.
func (q *Queue[T]) FindMessage(receive Key) *T {
	if q.length == 0 {
		return nil
	}
	return q.search(receive, false)
}

func (q *Queue[T]) search(key Key, receives bool) *T {
	from := q.entries.Front()
	if from.Value.Key.meets(key) {
		return from.Value.value
	}
	if q.index != nil || q.length > scanLimit {
		if e := q.indexFor(key, receives).oldest(q, key); e != nil {
			return e.value
		}
		from = q.index.fresh
	}
	for n := from; n != nil; n = n.Next() {
		if n.Value.Key.meets(key) {
			return n.Value.value
		}
	}
	return nil
}
