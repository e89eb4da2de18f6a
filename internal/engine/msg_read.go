package engine

import (
	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// cmaPiece is how much is read from a sender's memory before other goroutines get a turn at the lock.
const cmaPiece = 4 << 20

// fetch gets the data of a rendezvous that a receive has matched.
func (l *Lane) fetch(m *Message) {
	p := m.from
	if p.cma != nil && m.expected >= minTimed {
		if l.choosePath(m); m.path == directRead {
			m.state, m.got = readingCMA, 0
			l.cmaReads.Push(&m.node)
			l.unsettled = true
			return
		}
	}
	if !l.startRDMARead(m) {
		l.sendCTS(m)
	}
}

// A source is where a message lies in a window, so that a receiver which has mapped that can copy it from there.
type source struct {
	window ID // zero if it lies in none
	offset uint64
}

func (l *Lane) sourceOf(data []byte) source {
	// The race detector would report a read that the sender's cancelling has made void.
	if cpu.Race || len(l.regions) > len(data)/1024 {
		return source{}
	}
	for _, r := range l.regions {
		if offset := layout.Address(data) - layout.Address(r.bytes); r.window != nil && within(r.bytes, offset, len(data)) != nil {
			return source{r.window.freeing.id, offset}
		}
	}
	return source{}
}

// mapped returns the message's data in its sender's part of a window, or nil. It is valid while the lock is held.
func (m *Message) mapped() []byte {
	t := m.space.lane.barriers[m.source.window]
	if t == nil || t.window == nil || !t.window.connected {
		return nil
	}
	rank := t.group.RankOf(m.from.rank)
	if rank < 0 || t.window.parts[rank].header == nil || !t.window.parts[rank].live() {
		return nil
	}
	return within(t.window.parts[rank].mem, m.source.offset, m.size)
}

// stopFetching leaves the receive's buffer alone from now on.
func (l *Lane) stopFetching(m *Message) {
	if m.state == readingRDMA {
		m.stopReading()
	} else {
		l.cmaReads.Remove(&m.node)
	}
}

// readCMA reads the next piece of a message from its sender's memory.
func (l *Lane) readCMA(m *Message) {
	p := m.from
	n, began := min(m.expected-m.got, cmaPiece), m.beginCopy()
	if data := m.mapped(); data != nil {
		kernel.Copy(m.into[m.got:m.got+n], data[m.got:])
	} else if !p.cma.Read(m.loan, m.got, m.into[m.got:m.got+n]) {
		l.cmaReads.Remove(&m.node)
		p.paths.denied, m.path, m.timed = true, streamed, nil
		l.sendCTS(m)
		return
	}
	m.endCopy(began)
	if m.got += n; m.got < m.expected {
		return
	}
	l.cmaReads.Remove(&m.node)
	if !p.cma.Take(m.loan) {
		// Why the sender took it back decides what the receive may match next, so wait to be told.
		m.state, m.got, m.timed = filling, 0, nil
		return
	}
	l.sendUrgent(p, transport.Header{Meta: wire.FIN, A: m.id})
	l.arrived(m)
}
