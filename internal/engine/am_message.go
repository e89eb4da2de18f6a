package engine

// Envelope describes a message that a host holds. Data is all of it, or nil if Whole is false.
func (m *Message) Envelope() Status {
	st := Status{Rank: m.space.group.RankOf(m.from.rank), Size: m.size, Tag: m.entry.Key.Tag, Value: m.label.word}
	if m.buffered {
		st.Data = m.into
	}
	return st
}

// Whole reports whether the message's data is here. If not, its sender waits for Receive.
func (m *Message) Whole() bool { return m.buffered }

// Release ends a host's hold on the message and its data. One that was not whole is refused.
func (m *Message) Release() {
	l := m.space.lane
	l.lock()
	l.discard(m)
	l.unlock()
}

// Receive ends a host's hold on the message by receiving it, as Space.StartReceive would.
func (m *Message) Receive(into []byte, mode Mode) Request {
	l := m.space.lane
	l.lock()
	defer l.unlock()
	return m.receiveHeld(into, mode)
}

func (m *Message) receiveHeld(into []byte, mode Mode) Request {
	l := m.space.lane
	o := m.space.newReceive(m.from.rank, m.entry.Key.Tag, into)
	o.mode = mode | held
	r := o.request()
	if l.observer != nil && m.state == pendingCTS {
		l.observer.posted(o)
	}
	if m.state == whole || m.state == pendingCTS && (l.closed == nil || m.space.policy == served && !l.stopped) {
		l.accept(o, m)
	} else {
		l.fail(o, m.space.vanished(m.from.rank))
		l.discard(m)
	}
	return r
}

// hold takes a message out of its space, for someone who will Release or Receive it.
func (l *Lane) hold(m *Message) *Message {
	m = l.claim(m)
	m.held = true
	if m.state != pendingCTS && l.observer != nil {
		l.observer.taken(m)
	}
	return m
}

// nextForHost returns the oldest message that is not in the middle of arriving.
func (s *Space) nextForHost() *Message {
	if s.unexpected.Len() == 0 {
		return nil
	}
	for m := range s.unexpected.All {
		if m.state != filling {
			return m
		}
	}
	return nil
}
