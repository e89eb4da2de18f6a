package engine

import "github.com/yonder-hpc/yonder/internal/observe"

// A Space is active if its messages wait for no receive: they are taken in their order of arrival, which for each sender is
// the order sent, and held until they are released or received. An Inbox, a Server and the mailboxes differ only in who
// does the taking.

// Take returns the next message of an active space, or nil. The caller ends its hold with Release or Receive.
func (s *Space) Take() *Message {
	s.lane.lock()
	defer s.lane.unlock()
	return s.take()
}

func (s *Space) take() *Message {
	m := s.nextForHost()
	if m == nil {
		return nil
	}
	m = s.lane.hold(m)
	redeem(m.token)
	m.token = nil
	return m
}

// Pending returns about how many messages Take has, and zero only if it has none. It is for use in Condition.Ready only.
func (s *Space) Pending() int {
	if s.nextForHost() == nil {
		return 0
	}
	return s.unexpected.Len()
}

// CountOwn has the observer count a message to this rank itself, which its sender delivers without the space.
func (s *Space) CountOwn(tag uint64, size int) {
	if ob := s.lane.observer; ob != nil {
		s.lane.lock()
		defer s.lane.unlock()
		for _, kind := range [...]observe.Kind{observe.Send, observe.Receive} {
			ob.message(kind, s, s.lane.engine.Rank(), tag, 0, size, ob.recorder.Now())
		}
	}
}

// Free discards the messages that are in the space or come later. Its sends go on.
func (s *Space) Free() {
	s.lane.lock()
	defer s.lane.unlock()
	s.free(closedError("group"))
}

// Obstacle says why no collective that this member has yet to start can succeed, leaving aside members that have left
// unless leavers is set. It is for use in Condition.Ready only.
func (g *Group) Obstacle(leavers bool) error {
	if g.lane.closed != nil || g.freed {
		return g.messages.shut()
	}
	if err := g.collectiveObstacle(g.nextCall); err != nil || !leavers || g.leaver < 0 {
		return err
	}
	return g.memberError(g.leaver)
}

// Check is Obstacle, with leavers, for any use.
func (g *Group) Check() error {
	g.lane.lock()
	defer g.lane.unlock()
	return g.Obstacle(true)
}

// Break ends the group's collectives, as if this member had started one with that signature and it had failed with cause.
func (g *Group) Break(sig Signature, cause error) {
	g.lane.lock()
	defer g.lane.unlock()
	g.reported = true
	(&Call{group: g, number: g.nextCall, label: sig.label(), err: cause}).abandon()
}
