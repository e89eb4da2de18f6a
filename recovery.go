package yonder

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/join"
)

// Shrink agrees on the ranks that have neither failed nor closed, and returns them as a new group in their old order.
// From then on g.Failed lists the others, alike on every survivor. Every member that goes on must call it. A rank that
// dies meanwhile may still be in the new group, whose calls then say so: shrink that one in turn.
//
// One member's call interrupts every member's pending and later messages, collectives and WaitNotify with ErrRankFailed,
// on g and on the groups split from it, so that all of them get here. Local and one-sided calls between live ranks go on,
// with g's numbering, so checkpoints stay readable.
//
// Where the network has split, only the side with more than half of the members whose processes are not known to have
// ended gets a group. The side with the lowest of them wins a tie. Elsewhere Shrink returns an error that wraps
// ErrRankFailed, and the program should end.
//
// If ctx ends first, g stays interrupted and this rank still counts as a survivor: call Shrink again for the result.
func (g *Group) Shrink(ctx context.Context) (*Group, error) {
	core, err := g.core().Shrink(ctx)
	return g.derive(core), err
}

// WithoutQuorum overrides YONDER_QUORUM, and lets Shrink go on without a majority. Each side of a split network then
// becomes a job of its own, so it is for programs that make sure by other means that only one side acts.
func WithoutQuorum() Option {
	return Option{join.NewOption(func(s *join.Settings) { s.NoQuorum = true })}
}
