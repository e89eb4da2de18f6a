// Package list is a doubly linked list whose nodes live inside their values, so that queueing allocates nothing.
package list

// A Node is embedded in a T, which sets Value to itself once.
type Node[T any] struct {
	prev, next *Node[T]
	Value      *T
}

// Next returns the node after n, or nil.
func (n *Node[T]) Next() *Node[T] { return n.next }

// Prev returns the node before n, or nil.
func (n *Node[T]) Prev() *Node[T] { return n.prev }

// A List is empty as its zero value.
type List[T any] struct {
	head, tail *Node[T]
}

// Empty reports whether the list has no node.
func (l *List[T]) Empty() bool { return l.head == nil }

// Front returns the first node, or nil.
func (l *List[T]) Front() *Node[T] { return l.head }

// Back returns the last node, or nil.
func (l *List[T]) Back() *Node[T] { return l.tail }

// Push appends n.
func (l *List[T]) Push(n *Node[T]) {
	if l.tail == nil {
		l.head = n
	} else {
		n.prev, l.tail.next = l.tail, n
	}
	l.tail = n
}

// InsertBefore puts n ahead of at, or last if at is nil.
func (l *List[T]) InsertBefore(n, at *Node[T]) {
	if at == nil {
		l.Push(n)
		return
	}
	n.prev, n.next = at.prev, at
	if at.prev == nil {
		l.head = n
	} else {
		at.prev.next = n
	}
	at.prev = n
}

// Remove unlinks n, which must be in l.
func (l *List[T]) Remove(n *Node[T]) {
	if n.prev == nil {
		l.head = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.tail = n.prev
	} else {
		n.next.prev = n.prev
	}
	n.prev, n.next = nil, nil
}

// Pop removes the first value and returns it, or nil.
func (l *List[T]) Pop() *T {
	if l.head == nil {
		return nil
	}
	return l.Shift()
}

// Shift is Pop for a list that is not empty.
func (l *List[T]) Shift() *T {
	n := l.head
	if l.head = n.next; n.next == nil {
		l.tail = nil
	} else {
		n.next.prev, n.next = nil, nil
	}
	return n.Value
}

// All yields the values in order. The loop may remove the one it was given.
func (l *List[T]) All(yield func(*T) bool) {
	for n := l.head; n != nil; {
		next := n.next
		if !yield(n.Value) {
			return
		}
		n = next
	}
}
