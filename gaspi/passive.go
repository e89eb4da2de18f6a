package gaspi

import (
	"bytes"
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// offers keeps the passive sends that timed out. Each has a copy of its message, which tells a repeat from the next
// message in the same place.
type offers struct {
	mu      sync.Mutex
	count   int
	waiting map[offerKey][]offer
}

type offerKey struct {
	local              SegmentID
	offset, rank, size int
}

type offer struct {
	request engine.Request
	message []byte
}

func (o *offers) put(key offerKey, sent offer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.waiting == nil {
		o.waiting = map[offerKey][]offer{}
	}
	o.waiting[key] = append(o.waiting[key], sent)
	o.count++
}

// take returns the send that a call repeats, or else how many others there are. It withdraws those that the call replaces.
func (o *offers) take(key offerKey, message []byte) (sent offer, others int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.waiting[key]) > 0 {
		list := o.waiting[key]
		if o.count--; len(list) == 1 {
			delete(o.waiting, key)
		} else {
			o.waiting[key] = list[1:]
		}
		if bytes.Equal(list[0].message, message) {
			return list[0], o.count
		}
		_, _ = list[0].request.End()
	}
	return offer{}, o.count
}

func (o *offers) withdraw() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, list := range o.waiting {
		for _, sent := range list {
			_, _ = sent.request.End()
		}
	}
	o.waiting, o.count = nil, 0
}

// withMessage checks a passive call, and runs f while the segment cannot be freed.
func (s *session) withMessage(id SegmentID, offset, rank, size int, f func(seg *segment, message []byte) error) error {
	seg, err := s.locate(id, s.rank, offset, size, ErrLocalOffset)
	if err != nil {
		return err
	}
	if most := s.config.PassiveTransferSizeMax; size < PassiveTransferSizeMin || size > most {
		return ErrTransferSize.errorf("a passive message has %d to %d bytes, not %d", PassiveTransferSizeMin, most, size)
	}
	if err := s.checkRank(rank); err != nil {
		return err
	}
	seg.messaging.RLock()
	defer seg.messaging.RUnlock()
	if seg.ctx.Err() != nil {
		return s.outcomeOn(seg, false, nil)
	}
	return f(seg, seg.bytes[offset:offset+size])
}

// PassiveSend (gaspi_passive_send) sends size bytes of this rank's segment, and returns once a PassiveReceive has matched
// them.
//
// After ErrTimeout the message stays on offer, and a send with the same arguments and the same bytes goes on with it. Any
// other is a new message. If that lies in the same place, the old one is withdrawn, unless it has been received. While
// PassiveQueueSizeMax sends await their repeats, a new one with a timeout gets ErrQueueFull.
func (p *Proc) PassiveSend(local SegmentID, offset, rank, size int, timeout time.Duration) error {
	return p.call("passive send", func(s *session) error {
		return s.withMessage(local, offset, rank, size, func(seg *segment, message []byte) error {
			key, limit := offerKey{local, offset, rank, size}, deadline{timeout: timeout}
			sent, others := s.offers.take(key, message)
			if sent.message == nil {
				if timeout != Block {
					if others >= cmp.Or(s.config.PassiveQueueSizeMax, defaultPassiveQueue) {
						return ErrQueueFull
					}
					message = bytes.Clone(message)
				}
				sent = offer{s.passive.StartSend(rank, 0, 0, message, engine.Synchronous), message}
			}
			err := s.outcomeOn(seg, sent.request.Await(seg.ctx, limit.left()), nil)
			if errors.Is(err, ErrTimeout) {
				s.offers.put(key, sent)
				return err
			}
			_, err = s.endMessage(sent.request, err)
			return err
		})
	})
}

// endMessage ends a request, whose wait gave waitErr. One that completed meanwhile counts.
func (s *session) endMessage(r engine.Request, waitErr error) (engine.Status, error) {
	st, err := r.End()
	switch {
	case errors.Is(err, fault.ErrTruncated):
		err = ErrTransferSize.wrap(err)
	case err != nil && waitErr != nil:
		err = waitErr
	}
	return st, s.outcome(true, err)
}

// PassiveReceive (gaspi_passive_receive) receives the oldest message from any rank into this rank's segment, and returns
// the sender. A message longer than size is consumed, and gives ErrTransferSize. After ErrTimeout nothing stays posted.
//
// Under Block it reports deaths as NotifyWaitsome does.
func (p *Proc) PassiveReceive(local SegmentID, offset, size int, timeout time.Duration) (rank int, err error) {
	err = p.call("passive receive", func(s *session) error {
		return s.withMessage(local, offset, s.rank, size, func(seg *segment, buffer []byte) error {
			limit := deadline{timeout: timeout}
			turn, err := s.receiving.take(s, seg, &limit, nil)
			if err != nil {
				return err
			}
			defer func() { <-turn }()
			r := s.passive.StartReceive(engine.AnyRank, 0, buffer, 0)
			_, err = s.keep(vigil{request: r}, seg, &limit)
			st, err := s.endMessage(r, err)
			rank = st.Rank
			return err
		})
	})
	return rank, err
}

// PassiveQueuePurge (gaspi_passive_queue_purge) withdraws the messages of the sends that timed out, unless they have been
// received.
func (p *Proc) PassiveQueuePurge() error {
	return p.call("purge passive sends", func(s *session) error {
		s.offers.withdraw()
		return nil
	})
}
