package engine

import (
	"fmt"
	"slices"

	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// An agreement settles which members of a group are gone, alike on all that learn the outcome, whoever dies meanwhile
// and however the network splits. It is Paxos, with the leader's place in the group for a ballot number.
//
// Each member reports to its leader, the lowest member that it believes has neither failed nor left, and again when
// that changes. Once all such members are ready, the leader proposes the latest proposal that any has accepted, or else
// its own, and once all have accepted it decides. It does neither without a quorum.
//
// Agreements run on the main lane. A member that has decided goes on telling the others until all have.
type agreement struct {
	lane      *Lane
	id, group ID
	members   []int // world ranks; nil until this rank takes part
	leader    int   // an index in members, or -1

	accepted proposal
	pieces   map[int][]event // by sender
	decided  bool
	outvoted bool // the others decided without this rank
	void     bool // some member never got the group

	counted int // the events that votes reflects, plus one
	votes   votes

	// As a leader.
	inherited proposal
	heard     map[int]step // by world rank
	awaited   step
	next      int // the members before this one have taken the awaited step, or are gone
}

// A proposal is the members to leave out, as the events that say why.
type proposal struct {
	ballot int // its leader's index plus one, or zero for no proposal
	gone   []event
}

// votes counts the members that are not known to have ended.
type votes struct {
	with, without int  // in touch with this one, and not
	first         bool // the lowest of them is in touch
}

type step uint8

const (
	stepNews    step = iota + 1 // the members that the sender knows to be gone
	stepPiece                   // of a proposal that the next frame has no room for
	stepReady                   // with the proposal that the sender has accepted
	stepPropose                 // with the proposal
	stepAccept
	stepDecide
	stepDone
	stepForget
)

// A ballot's frame begins with eventBallot, a step and a ballot number; the agreement's id; and its proposal's hash.
const (
	ballotWords  = 3
	ballotEvents = transport.MinPayload/wire.WordSize - ballotWords
)

func (g *broadcast) agreement(id ID) *agreement {
	a := g.agreements[id]
	if a == nil {
		a = &agreement{lane: g.lane, id: id, leader: -1, pieces: map[int][]event{}, heard: map[int]step{}, awaited: stepReady}
		g.agreements[id] = a
	}
	return a
}

// advance does what the latest frame or event has made possible. A closing rank falls silent: it is about to be gone.
func (a *agreement) advance() {
	l := a.lane
	if a.members == nil || l.closed != nil || a.outvoted {
		return
	}
	before := a.leader
	for a.leader < 0 || l.states[a.members[a.leader]] != 0 {
		a.leader++
	}
	if a.counted != l.eventsApplied+1 && !a.decided {
		a.counted = l.eventsApplied + 1
		a.review()
	}
	switch leader := a.members[a.leader]; {
	case leader == l.engine.Rank():
		a.lead()
	case a.leader == before:
	case a.decided:
		a.send(leader, stepDecide, nil)
	default:
		for news := range slices.Chunk(a.gone(), ballotEvents) {
			a.send(leader, stepNews, news)
		}
		a.send(leader, stepReady, a.accepted.gone)
	}
}

func (a *agreement) review() {
	l, e := a.lane, a.lane.engine
	a.void = a.void || e.hasHeard(topic{eventVoid, a.group})
	a.votes = votes{}
	for _, rank := range a.members {
		switch state := e.stateOf(rank); {
		case state&(ended|left) != 0:
		case state != 0:
			a.votes.without++
		default:
			a.votes.first = a.votes.first || a.votes.with+a.votes.without == 0
			a.votes.with++
		}
	}
	if a.votes.without == 0 {
		return
	}
	// More may be out of reach. Finding that out takes a timeout, so the leader tries all at once, and the others twice
	// as many leaders each time.
	probed := a.members
	if a.members[a.leader] != e.Rank() {
		probed = a.members[a.leader:min(2*a.leader+1, len(a.members))]
	}
	for _, rank := range probed {
		l.peer(rank)
	}
}

func (a *agreement) quorate() bool {
	v := a.votes
	return v.with > v.without || v.with == v.without && v.first || a.lane.engine.cfg.NoQuorum
}

func (a *agreement) lead() {
	for a.awaited != stepForget && (a.decided || a.quorate()) {
		for ; a.next < len(a.members); a.next++ {
			if a.awaits(a.members[a.next]) {
				return
			}
		}
		switch a.awaited {
		case stepReady:
			if a.inherited.ballot > a.accepted.ballot {
				a.accepted = a.inherited
			} else if a.accepted.ballot == 0 {
				a.accepted.gone = a.gone()
			}
			a.accepted.ballot, a.awaited, a.next = a.leader+1, stepAccept, 0
			a.sendToHeard(stepPropose, a.accepted.gone)
		case stepAccept:
			a.decide()
		default:
			a.awaited = stepForget
			a.sendToHeard(stepForget, nil)
			delete(a.lane.broadcast.agreements, a.id)
		}
	}
}

func (a *agreement) awaits(rank int) bool {
	return a.heard[rank] < a.awaited && a.lane.states[rank] == 0 && rank != a.lane.engine.Rank()
}

func (a *agreement) decide() {
	a.decided, a.awaited, a.next = true, stepDone, 0
	a.sendToHeard(stepDecide, nil)
}

// gone counts what has been heard but not yet applied, such as what the members have just reported.
func (a *agreement) gone() (events []event) {
	for _, rank := range a.members {
		for _, kind := range [...]eventKind{eventEnded, eventLeft, eventExpelled} {
			if a.lane.engine.stateOf(rank)&kind.state() != 0 {
				events = append(events, event{kind: kind, rank: rank})
				break
			}
		}
	}
	return events
}

func (a *agreement) hash() ID {
	id := a.id
	for _, n := range a.accepted.gone {
		id = id.With(uint64(n.rank))
	}
	return id
}

func (a *agreement) sendToHeard(s step, events []event) {
	for rank := range inOrder(a.heard) {
		a.send(rank, s, events)
	}
}

func (a *agreement) send(rank int, s step, events []event) {
	for len(events) > ballotEvents {
		a.send(rank, stepPiece, events[:ballotEvents])
		events = events[ballotEvents:]
	}
	payload := wire.AppendWords(nil, uint64(eventBallot)|uint64(s)<<8|uint64(a.accepted.ballot)<<16, uint64(a.id), uint64(a.hash()))
	for _, n := range events {
		payload = n.encode(payload)
	}
	a.lane.sendUrgent(a.lane.peer(rank), transport.Header{Meta: wire.Events}, payload...)
}

func (g *broadcast) onBallot(p *peer, payload []byte) {
	l := g.lane
	if len(payload) < ballotWords*wire.WordSize || step(payload[1])-stepNews > stepForget-stepNews {
		l.violation(p, "a ballot that cannot be")
		return
	}
	s, id, offered := step(payload[1]), ID(wire.Word(payload, 1)), proposal{ballot: int(wire.Word(payload, 0) >> 16)}
	switch {
	case !l.publishAll(p, payload[ballotWords*wire.WordSize:], &offered.gone), l.closed != nil, s == stepNews:
	case s == stepForget:
		delete(g.agreements, id)
	case s <= stepReady || g.agreements[id] != nil:
		g.agreement(id).hear(p.rank, s, ID(wire.Word(payload, 2)), offered)
	case s == stepDecide: // It has missed the word that all have decided.
		(&agreement{lane: l, id: id}).send(p.rank, stepForget, nil)
	}
}

func (a *agreement) hear(from int, s step, hash ID, offered proposal) {
	if offered.gone = append(a.pieces[from], offered.gone...); s == stepPiece {
		a.pieces[from] = offered.gone
		return
	}
	delete(a.pieces, from)
	switch {
	case a.outvoted:
	case s == stepDone:
		a.heard[from] = stepDone
	case s == stepDecide:
		if !a.decided && (a.accepted.ballot == 0 || hash != a.hash()) {
			a.decided, a.outvoted = true, true
			return
		}
		if !a.decided {
			a.decide()
		}
		a.heard[from] = stepDone
		a.send(from, stepDone, nil)
	case a.decided:
		a.send(from, stepDecide, nil)
	case s != stepPropose:
		if a.heard[from] = s; s == stepReady && offered.ballot > a.inherited.ballot {
			a.inherited = offered
		}
	case a.leader >= 0 && a.members[a.leader] == from: // A former leader's proposal must not replace its successor's.
		a.accepted = offered
		a.send(from, stepAccept, nil)
	}
	a.advance()
}

// Ready implements Condition. A decision counts once none that it leaves out can touch this rank's memory.
func (a *agreement) Ready() bool {
	if !a.decided {
		return a.void || !a.quorate()
	}
	return a.outvoted || !slices.ContainsFunc(a.accepted.gone, func(n event) bool { return a.lane.states[n.rank] == 0 })
}

func (a *agreement) String() string {
	leading := !a.decided && a.members[a.leader] == a.lane.engine.Rank()
	var late []int
	for _, rank := range a.members {
		if leading && a.awaits(rank) || a.lane.engine.stateOf(rank) == expelled {
			late = append(late, rank)
		}
	}
	if len(late) == 0 {
		return fmt.Sprintf("shrink of a group of %d", len(a.members))
	}
	return fmt.Sprintf("shrink of a group of %d, waiting for %s", len(a.members), stuck.Ranks(slices.Sorted(slices.Values(late))))
}

// outcome parts the members into the world ranks of those that stay and the group ranks of the others.
func (a *agreement) outcome() (survivors, others []int) {
	rest := a.accepted.gone
	for i, rank := range a.members {
		if len(rest) > 0 && rest[0].rank == rank {
			rest, others = rest[1:], append(others, i)
		} else {
			survivors = append(survivors, rank)
		}
	}
	return slices.Clip(survivors), others
}
