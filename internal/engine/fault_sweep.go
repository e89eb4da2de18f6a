package engine

import (
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// drainPolls bounds the search for what a rank sent just before it died.
const drainPolls = 4096

// applyEvents ends whatever the latest events have made hopeless.
func (l *Lane) applyEvents() {
	fresh := l.fetchEvents()
	if l.broadcast != nil && l.broadcast.out {
		l.drainPorts() // for a cause of its own, such as a lack of memory
		l.engine.abortSoon(outError("others lost touch with it, and take it for failed"))
	}
	if len(fresh) == 0 || l.stopped {
		return
	}
	for _, n := range fresh {
		if n.kind == eventFailed {
			l.drainPorts()
			break
		}
	}
	if l.engine.doom.Load() != nil {
		return // Peers are hanging up on this rank, and its calls must not blame them.
	}
	l.slowPath = true
	l.eventsApplied = fresh[len(fresh)-1].serial + 1
	for _, n := range fresh {
		if (n.kind == eventFailed || n.kind == eventLeft) && n.rank != l.engine.Rank() {
			l.states[n.rank] |= n.kind.state()
		} else if t := l.barriers[n.group]; n.kind == eventVoid && t != nil && t.window != nil {
			t.window.void = true
		}
		for _, g := range l.groups {
			g.apply(n)
		}
	}
	for _, n := range fresh {
		if n.kind == eventFailed {
			l.failPeer(n.rank)
		}
	}
	l.sweep()
	if l.broadcast != nil {
		l.broadcast.relay(fresh)
	}
}

// drainPorts polls the ports dry, since news of a death can overtake the dead rank's own frames.
func (l *Lane) drainPorts() {
	for _, port := range l.ports {
		for i := 0; i < drainPolls && port.Poll(); i++ {
		}
	}
}

// failPeer cuts a failed rank off, and ends all that was under way with it.
func (l *Lane) failPeer(rank int) {
	l.gates[rank].Or(gateFailed)
	port, p := l.ports[l.engine.cfg.Route(rank)], l.peers[rank]
	if p != nil && l.broadcast != nil && l.engine.stateOf(rank)&ended == 0 {
		// If this does not get through, it finds that it has no quorum.
		p.send(transport.Header{Meta: wire.Events}, event{kind: eventExpelled, rank: rank}.encode(nil))
		port.Flush()
	}
	if port.Drop(rank); p != nil {
		l.disconnect(p, func(o *op) error {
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

func (l *Lane) disconnect(p *peer, cause func(*op) error) {
	p.cut, p.link = true, nowhere{}
	l.disconnectRDMA(p)
	for o := range p.withheld {
		l.abort(o, cause(o))
	}
	p.backlogs = nil
	for _, o := range inOrder(p.rendezvous) {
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
	p.cma = nil
}

// dropIncomplete discards the unexpected messages of which p will never send the rest. Those that came after a lost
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
		for m := range s.unexpected.All {
			if in := (sequence{s, m.entry.Key.Tag}); m.from == p && (m.state != whole || broken[in]) {
				broken[in] = true
				s.unexpected.Remove(&m.entry)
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
	for _, s := range inOrder(l.servers) {
		s.sweep()
	}
	for _, t := range inOrder(l.barriers) {
		t.check()
	}
}

// sweepTransfers ends the messages to and from p that the events have made hopeless. A send outlives its group and this
// rank's closing, since it can still be received.
func (l *Lane) sweepTransfers(p *peer) {
	for _, o := range inOrder(p.rendezvous) {
		switch err := o.space.unreachable(p.rank); {
		case o.space.revoked():
			// A withdrawal could get there before the events, and let the next message take this one's place.
			if p.endRendezvous(o); p.reclaim(o) {
				l.fail(o, o.space.group.interruption())
			} else {
				l.complete(o)
			}
		case err != nil:
			l.abort(o, err)
		}
	}
	sweepSend := func(o *op) bool {
		if o.kind != opSend || o.orphan {
			return true
		}
		if o.space.revoked() {
			l.abort(o, o.space.group.interruption())
		} else if err := o.space.unreachable(p.rank); err != nil {
			l.abort(o, err)
		}
		return true
	}
	p.withheld(sweepSend)
	p.out.All(sweepSend)
	for _, m := range inOrder(p.inbound) {
		if m.receive != nil && m.space.revoked() {
			l.abandon(m)
		}
	}
}

func (s *Space) revoked() bool { return s.group.revoked && s.policy != plain }
