package engine

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// A fate is how a rank has ended. One that has left still serves its regions, and can go on to fail.
type fate uint8

const (
	failed fate = 1 << iota
	left
)

type noticeKind uint8

const (
	noticeFailed noticeKind = iota + 1
	noticeLeft
	noticeRevoked
	// The rest break a group's collectives, from one call on.
	noticeMismatch
	noticeDeserted // other left without taking part
	noticeCancelled

	noticeBallot // not news, but the start of a frame of an agreement
)

// A notice is something that every rank must hear of. Ranks in it are world ranks.
type notice struct {
	kind        noticeKind
	before      fate // what was known of rank until now; not sent
	rank, other int
	group       ID
	call        uint64
	labels      [2]label
}

// newsLog is every notice that this rank has heard, each once, in the order heard. It only grows.
type newsLog struct {
	notices []notice
	revoked map[ID]bool
	broken  map[ID]uint64 // the earliest call
	causes  map[int]error // why a rank counts as failed, where this one saw it happen
}

// publish adds a notice to the log, unless it says nothing new. Each lane acts on it at its next poll.
func (e *Engine) publish(n notice) {
	if n.kind <= noticeLeft && fate(e.fates[n.rank].Load())&n.kind.fate() != 0 {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	log := &e.news
	if log.revoked == nil {
		log.revoked, log.broken = map[ID]bool{}, map[ID]uint64{}
	}
	switch n.kind {
	case noticeFailed, noticeLeft:
		if n.kind == noticeFailed && e.cfg.OnFailure != nil && !e.HasFailed(n.rank) {
			e.cfg.OnFailure(n.rank)
		}
		if n.before = fate(e.fates[n.rank].Or(uint32(n.kind.fate()))); n.before&n.kind.fate() != 0 {
			return
		}
	case noticeRevoked:
		if log.revoked[n.group] {
			return
		}
		log.revoked[n.group] = true
	default:
		if call, known := log.broken[n.group]; known && call <= n.call {
			return
		}
		log.broken[n.group] = n.call
	}
	log.notices = append(log.notices, n)
	for _, l := range e.lanes {
		l.hasNews.Store(true)
		l.kick()
	}
}

func (k noticeKind) fate() fate {
	if k == noticeFailed {
		return failed
	}
	return left
}

func (e *Engine) newsSince(n int) []notice {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.news.notices[n:]
}

// HasFailed reports whether this rank has heard that a world rank failed.
func (e *Engine) HasFailed(rank int) bool { return fate(e.fates[rank].Load())&failed != 0 }

// HasLeft reports whether this rank has heard that a world rank closed.
func (e *Engine) HasLeft(rank int) bool { return fate(e.fates[rank].Load())&left != 0 }

// losses are the peers that vanished while this rank was closing. That is most often their orderly exit, of which
// this rank is about to hear, so it waits a moment before telling everyone.
type losses struct {
	ranks []int
	due   time.Duration
}

func (l *Lane) lost(rank int, cause error) {
	e := l.engine
	switch {
	case errors.Is(cause, syscall.EMFILE) || errors.Is(cause, syscall.ENFILE):
		// The peer is not to blame. Failing this rank is what lets everyone go on.
		e.abortSoon(fault.New(fault.ErrClosed,
			"this rank ran out of file descriptors while connecting to rank %d (raise ulimit -n): %v", rank, cause))
	case l.closed != nil:
		if len(l.losses.ranks) == 0 {
			l.losses.due = e.now() + linger
			l.kick()
		}
		l.losses.ranks = append(l.losses.ranks, rank)
	default:
		e.mu.Lock()
		if e.news.causes == nil {
			e.news.causes = map[int]error{}
		}
		if !e.HasFailed(rank) {
			e.news.causes[rank] = cause
		}
		e.mu.Unlock()
		e.publish(notice{kind: noticeFailed, rank: rank})
	}
}

// newsPending reports whether keepNewsTime has something to do in time.
func (l *Lane) newsPending() bool {
	return len(l.losses.ranks) > 0 || l.gossip != nil && l.gossip.holding
}

func (l *Lane) keepNewsTime(now time.Duration) time.Duration {
	next := l.reportLosses(now)
	if g := l.gossip; g != nil && g.holding {
		if now < g.quietUntil {
			return sooner(next, g.quietUntil-now)
		}
		g.spread()
	}
	return next
}

func (l *Lane) reportLosses(now time.Duration) time.Duration {
	switch {
	case len(l.losses.ranks) == 0:
		return Forever
	case now < l.losses.due:
		return l.losses.due - now
	}
	for _, rank := range l.losses.ranks {
		l.engine.publish(notice{kind: noticeFailed, rank: rank})
	}
	l.losses.ranks = nil
	return Forever
}

// rankError is for a rank that this lane knows to have ended. rank is its number for the caller.
func (l *Lane) rankError(rank, worldRank int) error {
	if l.fates[worldRank]&failed == 0 {
		return &fault.RankError{Rank: rank, WorldRank: worldRank, Err: fault.ErrRankLeft}
	}
	err := &fault.RankError{Rank: rank, WorldRank: worldRank, Err: fault.ErrRankFailed}
	e := l.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if cause := e.news.causes[worldRank]; cause != nil {
		return fmt.Errorf("%w (%s)", err, cause.Error())
	}
	return err
}

// lastWordPolls bounds the search for what a rank sent just before it died.
const lastWordPolls = 4096

// applyNews ends whatever the latest notices have made hopeless.
func (l *Lane) applyNews() {
	l.hasNews.Store(false)
	fresh := l.engine.newsSince(l.newsApplied)
	if len(fresh) == 0 || l.stopped {
		return
	}
	for _, n := range fresh {
		if n.kind == noticeFailed {
			l.hearLastWords()
			break
		}
	}
	if l.engine.doomed.Load() {
		return // Peers are hanging up on this rank, and its calls must not blame them.
	}
	l.troubled = true
	l.newsApplied += len(fresh)
	for _, n := range fresh {
		if n.kind <= noticeLeft && n.rank != l.engine.Rank() {
			l.fates[n.rank] |= n.kind.fate()
		}
		for _, g := range l.groups {
			g.hear(n)
		}
	}
	for _, n := range fresh {
		if n.kind == noticeFailed {
			l.bury(n.rank)
		}
	}
	l.sweep()
	if l.gossip != nil {
		l.gossip.relay(fresh)
	}
}

// hearLastWords polls the ports dry, since news of a death can overtake the dead rank's own frames.
func (l *Lane) hearLastWords() {
	for _, port := range l.ports {
		for i := 0; i < lastWordPolls && port.Poll(); i++ {
		}
	}
}

// bury cuts a failed rank off, and ends all that was under way with it.
func (l *Lane) bury(rank int) {
	l.gates[rank].Or(gateFailed)
	l.ports[l.engine.cfg.Route(rank)].Drop(rank)
	if p := l.peers[rank]; p != nil {
		l.sever(p, func(o *op) error {
			if l.closed != nil {
				return l.closed // the rank may only have finished closing first
			}
			if o.kind == opSend {
				return l.rankError(o.space.group.RankOf(rank), rank)
			}
			return l.rankError(o.rank, rank)
		})
	}
}

func (l *Lane) sever(p *peer, cause func(*op) error) {
	p.cut, p.link = true, nowhere{}
	l.severRDMA(p, cause)
	for _, o := range inOrder(p.announced) {
		l.abort(o, cause(o))
	}
	for _, queue := range [...]*opList{&p.urgent, &p.out, &p.asked} {
		for o := queue.Pop(); o != nil; o = queue.Pop() {
			l.fail(o, cause(o))
		}
	}
	l.dropIncomplete(p)
	for _, m := range inOrder(p.inbound) {
		l.abandon(m)
	}
	p.lender = nil
}

// dropIncomplete discards the unmatched messages of which p will never send the rest. Those that came after a lost
// one with its tag go too, or a receive would take them in its place.
func (l *Lane) dropIncomplete(p *peer) {
	type sequence struct {
		space *Space
		tag   uint64
	}
	broken := map[sequence]bool{}
	for _, m := range p.inbound {
		if m.receive != nil {
			broken[sequence{m.space, m.entry.Key.Tag}] = true
		}
	}
	for _, s := range l.spaces {
		for m := range s.unmatched.All {
			if in := (sequence{s, m.entry.Key.Tag}); m.from == p && (m.state != whole || broken[in]) {
				broken[in] = true
				s.unmatched.Remove(&m.entry)
				l.discard(m)
			}
		}
	}
}

func (l *Lane) sweep() {
	for _, g := range inOrder(l.groups) {
		for c := range g.calls.All {
			if err := c.obstacle(); err != nil {
				c.cancel(err)
			}
		}
	}
	for _, p := range l.peers {
		if p != nil {
			l.sweepTransfers(p)
		}
	}
	for _, s := range inOrder(l.spaces) {
		for o := range s.posted.All {
			if err := s.obstacle(o.entry.Key.Source); err != nil {
				l.abort(o, err)
			}
		}
	}
	for _, r := range inOrder(l.regions) {
		r.sweepNoteWaits()
	}
	for _, t := range inOrder(l.latches) {
		t.check()
	}
}

// sweepTransfers ends the messages to and from p that the news has made hopeless. A send outlives its group and this
// rank's closing, since it can still be received.
func (l *Lane) sweepTransfers(p *peer) {
	for _, o := range inOrder(p.announced) {
		switch err := o.space.hopeless(p.rank); {
		case o.space.revoked():
			// A withdrawal could get there before the news, and let the next message take this one's place.
			if delete(p.announced, o.id); p.reclaim(o) {
				l.fail(o, o.space.group.interruption())
			} else {
				l.complete(o)
			}
		case err != nil:
			l.abort(o, err)
		}
	}
	for o := range p.out.All {
		if o.kind != opSend || o.orphan {
			continue
		}
		if o.space.revoked() {
			l.abort(o, o.space.group.interruption())
		} else if err := o.space.hopeless(p.rank); err != nil {
			l.abort(o, err)
		}
	}
	for _, m := range inOrder(p.inbound) {
		if m.receive != nil && m.space.revoked() {
			l.abandon(m)
		}
	}
}

func (s *Space) revoked() bool { return s.group.revoked && s.policy != plain }
