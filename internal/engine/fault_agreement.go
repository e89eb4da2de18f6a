package engine

import (
	"fmt"
	"slices"

	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// An agreement settles which members of a group are gone, alike on all that learn the outcome, whoever dies meanwhile.
//
// Each member reports to its leader, the lowest member that it believes has neither failed nor left, and again when
// that changes. Once all such members are ready the leader proposes, and once all have accepted it decides. So if
// anyone has decided, every later leader holds that proposal, and makes it again in place of one of its own.
//
// Agreements run on the main lane, in event frame. They are kept for good, since a member that has decided must go on
// telling those that have not.
type agreement struct {
	lane    *Lane
	id      ID
	members []int // world ranks; nil until this rank takes part
	leader  int   // an index in members, or -1

	proposal, pieces []event
	accepted         bool // there is a proposal, which may be empty
	decided          bool
	outvoted         bool // the others decided without this rank

	// As a leader.
	heard   map[int]step // by world rank
	awaited step
	next    int // the members before this one have taken the awaited step, or are gone
}

type step uint64

const (
	stepPiece   step = iota + 1 // events that the next frame has no room for
	stepReady                   // with the members that the sender knows to be gone
	stepPropose                 // with the members to leave out
	stepAccept
	stepDecide
)

// A ballot is a event frame that begins with eventBallot and a step, the agreement's id, and its proposal's hash.
const (
	ballotWords  = 3
	ballotEvents = transport.MinPayload/wire.WordSize - ballotWords
)

func (g *broadcast) agreement(id ID) *agreement {
	a := g.agreements[id]
	if a == nil {
		a = &agreement{lane: g.lane, id: id, leader: -1, heard: map[int]step{}, awaited: stepReady}
		g.agreements[id] = a
	}
	return a
}

// advance does what the latest frame or news has made possible. A closing rank falls silent: it is about to be gone.
func (a *agreement) advance() {
	l := a.lane
	if a.members == nil || l.closed != nil {
		return
	}
	before, me := a.leader, l.engine.Rank()
	for a.leader < 0 || l.states[a.members[a.leader]] != 0 {
		a.leader, a.pieces = a.leader+1, nil
	}
	switch leader := a.members[a.leader]; {
	case leader == me:
		a.lead()
	case a.leader == before:
	case a.decided:
		a.send(leader, stepDecide, nil)
	default:
		a.send(leader, stepReady, a.gone())
	}
}

func (a *agreement) lead() {
	for !a.decided {
		for ; a.next < len(a.members); a.next++ {
			if a.awaits(a.members[a.next]) {
				return
			}
		}
		if a.awaited == stepAccept {
			a.decide()
			return
		}
		if !a.accepted {
			a.proposal, a.accepted = a.gone(), true
		}
		a.awaited, a.next = stepAccept, 0
		a.sendToHeard(stepPropose, a.proposal)
	}
}

func (a *agreement) awaits(rank int) bool {
	return a.heard[rank] < a.awaited && a.lane.states[rank] == 0 && rank != a.lane.engine.Rank()
}

func (a *agreement) decide() {
	a.decided = true
	a.sendToHeard(stepDecide, nil)
	a.heard = nil
}

// gone counts what has been heard but not yet applied, such as what the members have just reported.
func (a *agreement) gone() (notices []event) {
	e := a.lane.engine
	for _, rank := range a.members {
		if e.HasFailed(rank) {
			notices = append(notices, event{kind: eventFailed, rank: rank})
		} else if e.HasLeft(rank) {
			notices = append(notices, event{kind: eventLeft, rank: rank})
		}
	}
	return notices
}

func (a *agreement) hash() ID {
	id := a.id
	for _, n := range a.proposal {
		id = id.With(uint64(n.rank))
	}
	return id
}

func (a *agreement) sendToHeard(s step, notices []event) {
	for rank := range inOrder(a.heard) {
		a.send(rank, s, notices)
	}
}

func (a *agreement) send(rank int, s step, notices []event) {
	for len(notices) > ballotEvents {
		a.send(rank, stepPiece, notices[:ballotEvents])
		notices = notices[ballotEvents:]
	}
	payload := wire.AppendWords(nil, uint64(eventBallot)|uint64(s)<<8, uint64(a.id), uint64(a.hash()))
	for _, n := range notices {
		payload = n.encode(payload)
	}
	a.lane.sendUrgent(a.lane.peer(rank), transport.Header{Meta: wire.Events}, payload...)
}

func (g *broadcast) onBallot(p *peer, payload []byte) {
	l := g.lane
	if len(payload) < ballotWords*wire.WordSize || step(wire.Word(payload, 0)>>8)-stepPiece > stepDecide-stepPiece {
		l.violation(p, "a ballot that cannot be")
		return
	}
	var notices []event
	if l.publishAll(p, payload[ballotWords*wire.WordSize:], &notices) && l.closed == nil {
		g.agreement(ID(wire.Word(payload, 1))).hear(p.rank, step(wire.Word(payload, 0)>>8), ID(wire.Word(payload, 2)), notices)
	}
}

func (a *agreement) hear(from int, s step, hash ID, notices []event) {
	// A former leader's proposal may still be on its way, and must not replace its successor's.
	fromLeader := a.leader >= 0 && a.members[a.leader] == from
	switch {
	case a.decided:
		if s != stepDecide && s != stepPiece && !a.outvoted {
			a.send(from, stepDecide, nil)
		}
	case s == stepDecide:
		if a.accepted && hash == a.hash() {
			a.decide()
		} else {
			a.decided, a.outvoted = true, true
		}
	case s == stepReady || s == stepAccept:
		a.heard[from] = s
		a.advance()
	case fromLeader:
		if a.pieces = append(a.pieces, notices...); s == stepPropose {
			a.proposal, a.pieces, a.accepted = a.pieces, nil, true
			a.send(from, stepAccept, nil)
		}
	}
}

// Ready implements Condition.
func (a *agreement) Ready() bool { return a.decided }

func (a *agreement) String() string {
	if a.members[a.leader] != a.lane.engine.Rank() {
		return fmt.Sprintf("shrink of a group of %d", len(a.members))
	}
	var late []int
	for i, rank := range a.members {
		if a.awaits(rank) {
			late = append(late, i)
		}
	}
	return fmt.Sprintf("shrink of a group of %d, waiting for %s", len(a.members), stuck.Ranks(late))
}

// outcome parts the members into the world ranks of those that stay and the group ranks of the others.
func (a *agreement) outcome() (survivors, others []int) {
	rest := a.proposal
	for i, rank := range a.members {
		if len(rest) > 0 && rest[0].rank == rank {
			rest, others = rest[1:], append(others, i)
		} else {
			survivors = append(survivors, rank)
		}
	}
	return slices.Clip(survivors), others
}
