package yonder

import "context"

// Shrink agrees on the ranks that have neither failed nor closed, and returns them as a new group in their old order.
// From then on g.Failed lists the others, alike on every survivor. Every member that goes on must call it. A rank that
// dies meanwhile may still be in the new group, whose calls then say so: shrink that one in turn.
//
// One member's call interrupts every member's pending and later messages, collectives and WaitNotify on g with
// ErrRankFailed, so that all of them get here. Local and one-sided calls between live ranks go on, with g's numbering,
// so checkpoints stay readable.
//
// If ctx ends first, g stays interrupted and this rank still counts as a survivor: call Shrink again for the result.
func (g *Group) Shrink(ctx context.Context) (*Group, error) {
	core, err := g.core().Shrink(ctx)
	return g.derive(core), err
}
