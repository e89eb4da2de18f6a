package gaspi

import (
	"errors"
	"sync"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// messages knows the passive sends and receives under way, so that their segments can be deleted.
type messages struct {
	// mu is held from finding a segment until its request is listed.
	mu    sync.Mutex
	using map[engine.Request]*segment
}

func (m *messages) forget(r engine.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.using, r)
}

func (m *messages) letGo(seg *segment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for r, used := range m.using {
		if used == seg && !r.Ready() {
			_, _ = r.End()
		}
	}
}

// startMessage starts a send to a rank, or a receive.
func (s *session) startMessage(send bool, id SegmentID, offset, rank, size int) (r engine.Request, err error) {
	m := &s.messages
	m.mu.Lock()
	defer m.mu.Unlock()
	seg, err := s.locate(id, s.rank, offset, size, ErrLocalOffset)
	if err != nil {
		return r, err
	}
	if most := s.config.PassiveTransferSizeMax; size < PassiveTransferSizeMin || size > most {
		return r, ErrTransferSize.errorf("a passive message has %d to %d bytes, not %d", PassiveTransferSizeMin, most, size)
	}
	if err := s.checkRank(rank); err != nil {
		return r, err
	}
	if buffer := seg.bytes[offset : offset+size]; send {
		r = s.passive.StartSend(rank, 0, 0, buffer, engine.Synchronous)
	} else {
		r = s.passive.StartReceive(engine.AnyRank, 0, buffer, 0)
	}
	if m.using == nil {
		m.using = map[engine.Request]*segment{}
	}
	m.using[r] = seg
	return r, nil
}

// PassiveSend (gaspi_passive_send) sends size bytes of this rank's segment, and returns once a PassiveReceive has matched
// them. After ErrTimeout the message stays on offer, and the next send to that rank goes on with it, whatever its arguments.
func (p *Proc) PassiveSend(local SegmentID, offset, rank, size int, timeout time.Duration) error {
	return p.call("passive send", func(s *session) (err error) {
		op := operation{kind: sending, rank: rank}
		r, resumed := s.suspended.take(op)
		if !resumed {
			if r, err = s.startMessage(true, local, offset, rank, size); err != nil {
				return err
			}
		}
		_, err = s.keep(vigil{what: "passive send", request: r}, nil, &deadline{timeout: timeout})
		if errors.Is(err, ErrTimeout) {
			s.suspended.put(op, r)
			return err
		}
		_, err = s.endMessage(r, err)
		return err
	})
}

// endMessage ends a request, whose wait gave waitErr. One that completed meanwhile counts.
func (s *session) endMessage(r engine.Request, waitErr error) (engine.Status, error) {
	st, err := r.End()
	s.messages.forget(r)
	switch {
	case errors.Is(err, fault.ErrTruncated):
		err = ErrTransferSize.wrap(err)
	case err != nil && waitErr != nil:
		err = waitErr
	}
	return st, s.outcome(true, err)
}

// PassiveReceive (gaspi_passive_receive) receives the oldest message from any rank into this rank's segment, and returns the
// sender. A message longer than size is consumed, and gives ErrTransferSize. After ErrTimeout nothing stays posted.
//
// Under Block it reports deaths as NotifyWaitsome does.
func (p *Proc) PassiveReceive(local SegmentID, offset, size int, timeout time.Duration) (rank int, err error) {
	return query(p, "passive receive", func(s *session) (int, error) {
		r, err := s.startMessage(false, local, offset, s.rank, size)
		if err != nil {
			return 0, err
		}
		_, err = s.keep(vigil{what: "passive receive", request: r, mourner: s.mournerFor(timeout)}, nil, &deadline{timeout: timeout})
		st, err := s.endMessage(r, err)
		return st.Rank, err
	})
}

// PassiveQueuePurge (gaspi_passive_queue_purge) withdraws the messages of the sends that timed out, unless they have been
// received.
func (p *Proc) PassiveQueuePurge() error {
	return p.call("purge passive sends", func(s *session) error {
		for _, r := range s.suspended.cancel(func(op operation) bool { return op.kind == sending }) {
			s.messages.forget(r)
		}
		return nil
	})
}
