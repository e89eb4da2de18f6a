package engine

// A Listener takes every message of a space, in place of receives. It owns each until Message.Release or
// Message.Receive, and the sender's credit stays spent that long.
type Listener interface {
	Arrived(m *Message)
}

// Listen passes the space's messages to listener, from within Lane.Progress.
func (s *Space) Listen(listener Listener) {
	l := s.lane
	l.lock()
	defer l.unlock()
	if s.listener == nil {
		l.listening = append(l.listening, s)
	}
	s.listener = l.observeListener(listener)
}

// HasWork reports whether Progress has a completer or a listener to call. It is for use in Condition.Ready only.
func (l *Lane) HasWork() bool {
	if !l.finished.Empty() {
		return true
	}
	for _, s := range l.listening {
		if s.nextForListener() != nil {
			return true
		}
	}
	return false
}

// callsPerProgress bounds the work of one Progress.
const callsPerProgress = 32

// Progress polls once and then, outside the lock, calls the completers and listeners that are due. It reports whether
// anything happened. Any number of goroutines may call it at once.
func (l *Lane) Progress() (worked bool) {
	l.lock()
	if !l.HasWork() {
		worked = l.glance()
	}
	for range callsPerProgress {
		if o := l.finished.Pop(); o != nil {
			var st Status
			c := o.completer
			err := l.end(o, &st)
			more := l.HasWork()
			l.unlock()
			if c.Complete(st, err); !more {
				return true
			}
		} else if m := l.takeForListener(); m != nil {
			listener, more := m.space.listener, l.HasWork()
			l.unlock()
			if listener.Arrived(m); !more {
				return true
			}
		} else {
			break
		}
		worked = true
		l.lock()
	}
	l.unlock()
	return worked
}

func (l *Lane) takeForListener() *Message {
	for _, s := range l.listening {
		if m := s.nextForListener(); m != nil {
			m = l.claim(m)
			m.held = true
			if m.state == offered {
				m.from.expect(m)
			}
			return m
		}
	}
	return nil
}

// Envelope describes a message that a listener holds. Data is all of it, or nil if Whole is false.
func (m *Message) Envelope() Status {
	st := Status{Rank: m.space.group.RankOf(m.from.rank), Size: m.size, Tag: m.entry.Key.Tag, Value: m.label.word}
	if m.buffered {
		st.Data = m.into
	}
	return st
}

// Whole reports whether the message's data is here. If not, its sender waits for Receive.
func (m *Message) Whole() bool { return m.buffered }

// Release ends a listener's hold on the message and its data. One that was not whole is refused.
func (m *Message) Release() {
	l := m.space.lane
	l.lock()
	l.discard(m)
	l.unlock()
}

// Receive ends a listener's hold on the message by receiving it, as Space.StartReceive would.
func (m *Message) Receive(into []byte, mode Mode) Request {
	l := m.space.lane
	l.lock()
	defer l.unlock()
	o := m.space.newReceive(m.from.rank, m.entry.Key.Tag, into)
	o.mode = mode | held
	r := o.request()
	if l.observer != nil && m.state == offered {
		l.observer.posted(o)
	}
	if m.state == whole || m.state == offered && l.closed == nil {
		l.accept(o, m)
	} else {
		l.fail(o, m.space.vanished(m.from.rank))
		l.discard(m)
	}
	return r
}
