package engine

import (
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A Backpressure is what keeps a message from leaving at once, in one frame.
type Backpressure uint8

// The kinds of backpressure.
const (
	Clear    Backpressure = iota
	NoRoom                // passes by itself
	NoCredit              // passes once the receiver takes messages
	Unsuited              // StartSend can do it, or say why not
)

// TrySend sends a message to a valid rank if there is no backpressure.
func (s *Space) TrySend(to int, tag, value uint64, data []byte) (h Backpressure) {
	l := s.lane
	l.lock()
	// This is sendInline less a call, which shows in the latency of an answer.
	p := l.peers[s.group.members[to]]
	if p == nil || !s.group.healthy() || s.freed || p.backlogs != nil ||
		!p.sendEager(transport.Header{Meta: wire.Eager, A: s.id, B: tag, C: value}, data) {
		if h = s.backpressure(to, len(data)); h == Clear && !s.startSend(to, tag, value, data, NoQueue).Finished() {
			h = NoRoom
		}
	}
	l.unlock()
	return h
}

// Backpressure says what is known to hold up a message of that size to a valid rank.
func (s *Space) Backpressure(to, size int) Backpressure {
	s.lane.lock()
	defer s.lane.unlock()
	return s.backpressure(to, size)
}

func (s *Space) backpressure(to, size int) Backpressure {
	l, rank := s.lane, s.group.members[to]
	if (l.slowPath || s.freed) && s.obstacle(rank) != nil {
		return Unsuited
	}
	switch p := l.peer(rank); {
	case size > p.short:
		return Unsuited
	case !p.out.Empty():
		return NoRoom
	case !s.affords(p, size):
		return NoCredit
	}
	return Clear
}
