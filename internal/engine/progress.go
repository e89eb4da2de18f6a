package engine

// HasWork reports whether Progress has a completer to call. It is for use in Condition.Ready only.
func (l *Lane) HasWork() bool { return !l.finished.Empty() }

// callsPerProgress bounds the work of one Progress.
const callsPerProgress = 32

// Progress polls once and then, outside the lock, calls the completers that are due. It reports whether anything
// happened. Any number of goroutines may call it at once.
func (l *Lane) Progress() (worked bool) {
	l.lock()
	if !l.HasWork() {
		worked = l.glance()
	}
	for range callsPerProgress {
		o := l.finished.Pop()
		if o == nil {
			break
		}
		var st Status
		c := o.completer
		err := l.end(o, &st)
		more := l.HasWork()
		l.unlock()
		if c.Complete(st, err); !more {
			return true
		}
		worked = true
		l.lock()
	}
	l.unlock()
	return worked
}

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
