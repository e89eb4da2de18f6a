package engine

import (
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/engine/match"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// msgLane is a lane's state for messages.
type msgLane struct {
	cmaReads  list.List[Message]
	spaces    map[uint64]*Space
	freeLines []*line
	retired   retired
	// How many rendezvous this lane has begun as the sender, and how many of those are over or streaming.
	sentRTS, answeredRTS uint64
}

// msgPeer is a peer's. What a short message touches comes first.
type msgPeer struct {
	short int // the longest message that is one frame
	eager int // and that is sent unasked
	batch int // how much is owed when credit is returned
	// credit is what we may still leave unexpected there, and owed what it has earned back, by pool.
	credit, owed [2]int
	lastSpace    *Space
	backlogs     map[uint64]*backlog // by space; nil if there is none
	run          *Message            // the last message from the peer, if it is a rendezvous that no receive has matched

	envelopes, owedEnvelopes int // as credit and owed, for rendezvous that no receive has matched

	lastID     uint64
	rendezvous map[uint64]*op // sends that wait for a CTS
	inbound    map[uint64]*Message
	cma        transport.CMA
	paths      paths
}

// Wildcards for a receive.
const (
	AnyRank = match.AnySource
	AnyTag  = match.AnyTag
)

// A policy says what, besides the end of the rank that it names, ends a space's operation early.
type policy uint8

const (
	plain       policy = iota // nothing
	messages                  // revocation; and for AnyRank an unacknowledged death, or everyone's departure
	collectives               // whatever ends the call that it belongs to
	served                    // revocation. Neither end is stopped by closing.
)

// A Space is a set of messages that match only each other. It may get messages before this rank has made its group.
// The low bit of its id picks the pool of credit, so that collectives go on under a flood of messages.
type Space struct {
	lane        *Lane
	id          uint64
	group       *Group
	policy      policy
	freed       bool
	lineCount   int // len(lines), for the inline paths
	posted      match.Queue[op]
	unexpected  match.Queue[Message]
	withholders []*peer // that have a backlog for this space
	lines       map[match.Key]*line
	server      *Server // if the policy is served
	boardNews   boardNews
	probes      map[uint64][]probe // by number, for collectives not yet begun here
}

// A label travels beside a message: a word that the receiver sees, or a collective's signature. A message with
// anything in extra is not fetched before its receive is posted.
type label struct {
	word, extra uint64
}

func (s *Space) pool() uint64 { return s.id & 1 }

// space finds or makes the space that a peer's frame names. It returns nil for one that takes no more messages.
func (l *Lane) space(p *peer, id uint64) *Space {
	if s := p.lastSpace; s != nil && s.id == id && !s.freed {
		return s
	}
	if l.retired.has(id) || l.closed != nil && l.spaces[id] == nil {
		return nil
	}
	p.lastSpace = l.openSpace(id)
	return p.lastSpace
}

func (l *Lane) openSpace(id uint64) *Space {
	s := l.spaces[id]
	if s == nil {
		s = &Space{lane: l, id: id}
		l.spaces[id] = s
	}
	return s
}

func (s *Space) free(cause error) {
	if s.freed {
		return
	}
	l := s.lane
	s.freed = true
	for o := range s.posted.All {
		l.abort(o, cause)
	}
	for m := range s.unexpected.All {
		s.unexpected.Remove(&m.entry)
		if m.state != pendingCTS {
			l.noteUnreceived(s.id, m.from.rank, m.entry.Key.Tag)
		}
		l.discard(m)
	}
	for _, p := range s.withholders {
		l.wantAll(p, s.id)
	}
	delete(l.spaces, s.id)
	l.retired.add(s.id)
}

// shut says why the space takes no operation at all.
func (s *Space) shut() error {
	switch {
	case s.lane.closed != nil && (s.policy != served || s.freed):
		return s.lane.closed
	case s.freed && s.policy == served:
		return closedError("service")
	case s.freed:
		return closedError("group")
	case s.group.revoked && s.policy != plain:
		return s.group.interruption()
	}
	return nil
}

// unreachable says why a wait for the given world rank, or for any, cannot end well.
func (s *Space) unreachable(rank int) error {
	switch {
	case rank != AnyRank:
		if state := s.lane.states[rank]; state != 0 && (s.policy != served || state != left) {
			return s.lane.rankError(s.group.RankOf(rank), rank)
		}
	case s.policy == messages:
		return s.group.anyRankError()
	}
	return nil
}

func (s *Space) badRank(verb string, rank int) error {
	return fault.New(fault.ErrInvalid, "%s rank %d: the group has ranks 0 to %d", verb, rank, s.group.Size()-1)
}

func (s *Space) describe(verb string, worldRank int, tag uint64) string {
	if s.policy == served {
		return fmt.Sprintf("call to rank %d", s.group.RankOf(worldRank))
	}
	if worldRank == AnyRank {
		return describeMessage(verb, AnyRank, tag)
	}
	return describeMessage(verb, s.group.RankOf(worldRank), tag)
}

func describeMessage(verb string, rank int, tag uint64) string {
	who, which := "any rank", "any tag"
	if rank != AnyRank {
		who = fmt.Sprintf("rank %d", rank)
	}
	if tag != AnyTag {
		which = fmt.Sprintf("tag %d", tag)
	}
	return fmt.Sprintf("%s %s, %s", verb, who, which)
}
