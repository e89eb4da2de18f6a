package engine

import (
	"slices"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// Over reports whether the operation has completed or been ended. It is for use in Condition.Ready only, where it lets
// any number of goroutines wait for one request while another may end it. Whoever does so early calls Lane.Recheck.
func (r Request) Over() bool { return r.settled() || r.op.gen != r.gen || r.op.phase == done }

func (r Request) succeeded() bool {
	return r.op == nil || r.op.gen == r.gen && r.op.phase == done && r.op.err == nil
}

// Deaths returns the members known to have failed, in the order heard. It is for use in Condition.Ready only.
func (g *Group) Deaths() []int { return g.failed }

// Deserted returns an error if every other member has gone, and one of them by closing. It is for use in
// Condition.Ready only.
func (g *Group) Deserted() error {
	if g.leaver >= 0 && g.gone == len(g.members)-1 {
		return &fault.RankError{Rank: g.leaver, WorldRank: g.members[g.leaver], Err: fault.ErrRankLeft}
	}
	return nil
}

// SharesProcess reports whether the ranks are goroutines of one process.
func (e *Engine) SharesProcess() bool { return e.cfg.Tokens != nil }

// SignalAfter stores value in the aligned word at offset once all the requests have succeeded, whoever is polling then,
// and never if one does not. They must be of the region's lane, and not be ended before the request returned.
func (r *Region) SignalAfter(requests []Request, offset int, value uint32) Request {
	l := r.lane
	l.lock()
	defer l.unlock()
	if l.closed != nil || r.freed {
		return Failed(closedError("region"))
	}
	o := l.newRareOp(opWatch)
	o.phase, o.region = watching, r
	o.condition = &lateSignal{slices.Clone(requests), layout.At[uint32](r.bytes[offset:]), value}
	// It goes first, so that the same pass finds the watchers that it satisfies.
	if first := l.watches.Front(); first != nil {
		l.watches.InsertBefore(&o.node, first)
	} else {
		l.watches.Push(&o.node)
	}
	l.checkWatches()
	return o.request()
}

type lateSignal struct {
	after []Request
	word  *uint32
	value uint32
}

func (s *lateSignal) Ready() bool {
	for ; len(s.after) > 0; s.after = s.after[1:] {
		if r := s.after[0]; !r.succeeded() {
			return r.Over()
		}
	}
	atomic.StoreUint32(s.word, s.value)
	return true
}

func (*lateSignal) String() string { return "the data that a notification follows" }

// Forget lets a send go on with nobody to end it or to hear how it went. Its data must never change.
func (r Request) Forget() {
	if r.settled() {
		return
	}
	o, l := r.op, r.op.lane
	l.lock()
	defer l.unlock()
	switch {
	case o.gen != r.gen:
	case o.phase == done:
		l.recycle(o)
	default:
		o.rare, o.orphan = true, true
	}
}
