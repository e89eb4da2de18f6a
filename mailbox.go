package yonder

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/am"
)

// A Mailbox carries many small items to many ranks, in batches. T is any type that SendValue takes. Items from one rank to
// one rank through one mailbox are handled in order, once.
//
// A group's mailboxes belong to one goroutine at a time. Handlers run only on it, one at a time, inside Push, [Group.Poll]
// and [Group.Drain], so they need no lock.
//
// From a rank's first Push until Drain, no member may wait for another in any other call, since that one may be waiting for
// it in Push. A collective on the group gets ErrInvalid on a rank that has pushed, and ErrMismatch on the others.
type Mailbox[T any] struct {
	core am.Mailbox[T]
}

// NewMailbox is collective. handle gets the items that come from a rank, some at a time. It may Push to any of the group's
// mailboxes. It must not keep items, but may keep the strings and slices within them.
//
// If a handler returns an error or panics, no more items are handled. Push and Poll on every member return ErrRemote once
// they hear of it, and the members then call Drain, which returns it too and leaves the group's collectives working.
func NewMailbox[T any](ctx context.Context, g *Group, handle func(from int, items []T) error) (*Mailbox[T], error) {
	m := new(Mailbox[T])
	if err := m.core.Open(ctx, g.joined.Active(), handle); err != nil {
		return nil, err
	}
	return m, nil
}

// Push copies an item for a rank, which may be this one. It is sent when its batch is full, or at Poll or Drain.
// Only Drain makes sure that it is handled: without one, Job.Close returns ErrInvalid.
//
// A handler's Push never waits, and buffers what it must. Any other keeps memory bounded, so it may wait for room, handling
// arrivals meanwhile. One that returns the context's error has not taken the item. A death is reported by Drain at the latest.
func (m *Mailbox[T]) Push(ctx context.Context, to int, item T) error {
	return m.core.Push(ctx, to, item)
}

// Free ends this rank's use of the mailbox, after Drain, and never waits. An item that still comes for it fails the next
// Drain. Free on a nil mailbox does nothing.
func (m *Mailbox[T]) Free() {
	if m != nil {
		m.core.Free()
	}
}

// Drain is collective. It returns once every item pushed to the group's mailboxes has been handled, those that handlers
// pushed included, and before any that a rank pushes after its own Drain.
//
// If a handler fails, Drain fails on every member with ErrRemote, that rank and the error's text. After a failed or cancelled
// Drain, unhandled items are dropped and the group's mailboxes return ErrClosed.
func (g *Group) Drain(ctx context.Context) error { return g.joined.Active().Drain(ctx) }

// Poll sends what this rank has pushed so far and handles what has arrived. It never waits for a peer. It lets a rank that
// computes between pushes answer promptly. Within a handler it only sends.
func (g *Group) Poll(ctx context.Context) error { return g.joined.Active().Poll(ctx) }
