package engine

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// callHistory is what a member remembers of a group's calls, to compare with those of the others.
type callHistory struct {
	digest   uint64 // of every call so far
	reported bool   // a call has failed, so the program knows that the members may be out of step
	tallied  bool
	latest   [64]callRecord
	older    map[uint64]callRecord // those still open
}

type callRecord struct {
	label  label
	digest uint32 // of the calls up to this one; never zero
	open   *Call
}

// record numbers a call. open is nil if it has ended already.
func (g *Group) record(lb label, digest uint64, open *Call) {
	r := &g.latest[g.nextCall%uint64(len(g.latest))]
	if r.open != nil {
		if g.older == nil {
			g.older = map[uint64]callRecord{}
		}
		g.older[r.open.number] = *r
	}
	g.digest, r.label, r.digest, r.open = digest, lb, shortDigest(digest), open
	g.nextCall++
}

func (h *callHistory) digestWith(lb label) uint64 {
	return (bits.RotateLeft64((h.digest+lb.word)*0x9e3779b97f4a7c15, 32) + lb.extra) * 0xbf58476d1ce4e5b9
}

func shortDigest(digest uint64) uint32 { return uint32(digest>>32) | 1 }

func (g *Group) closeRecord(number uint64) {
	if g.nextCall-number <= uint64(len(g.latest)) {
		g.latest[number%uint64(len(g.latest))].open = nil
	} else {
		delete(g.older, number)
	}
}

// recordOf is for a call that has begun here. It returns zero if that ended long ago.
func (g *Group) recordOf(number uint64) callRecord {
	if g.nextCall-number <= uint64(len(g.latest)) {
		return g.latest[number%uint64(len(g.latest))]
	}
	return g.older[number]
}

// Members that disagree on a call in which all of them only send, such as a broadcast with two roots, may never hear
// from each other again. So each adds the digests of its groups to a tally, with weights that cancel if all members'
// are equal. The barrier of closing sums the ranks' tallies, at no cost in frames.
type tally uint64

// voidTally absorbs every other. It stands for calls that may rightly differ, since they were interrupted.
const voidTally tally = math.MaxUint64

func (t *tally) add(other tally) {
	if *t == voidTally || other == voidTally {
		*t = voidTally
	} else {
		*t += other
	}
}

// endCalls cancels the open calls of a group that can make no more.
func (g *Group) endCalls(cause error) {
	for c := range g.calls.All {
		c.cancel(cause)
	}
	if g.tallied {
		return
	}
	if g.tallied = true; g.board != nil {
		g.board.release()
	}
	share := tally(g.id.With(g.digest))
	switch {
	case g.reported || g.revoked || len(g.failed) > 0 || !g.calls.Empty():
		share = voidTally
	case g.nextCall == 0:
		return
	case g.rank == 0:
		share *= tally(1 - len(g.members))
	}
	e := g.lane.engine
	e.mu.Lock()
	e.tally.add(share)
	e.mu.Unlock()
}

// heardOfFailure reports whether the barrier of closing may never open.
func (l *Lane) heardOfFailure() bool {
	return slices.ContainsFunc(l.states, func(s rankState) bool { return s&failed != 0 })
}

// unreportedMismatch reads the tally of the whole job.
func (e *Engine) unreportedMismatch() error {
	if t := e.parting; !t.opened || t.tally == 0 || t.tally == voidTally {
		return nil
	}
	for _, g := range inOrder(e.world.lane.groups) {
		if errors.Is(g.broken, fault.ErrMismatch) {
			return fmt.Errorf("close: %w", g.broken)
		}
	}
	return fault.New(fault.ErrMismatch, "close: the members of a group did not make the same collectives: "+
		"look for two roots, or for a call that some left out")
}
