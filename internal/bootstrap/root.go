package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// root is rank 0 of a job without a launcher.
type root struct {
	members map[int]*link // by rank
	size    int
	timeout time.Duration
}

func (p plain) host(ctx context.Context, timeout time.Duration) (exchanger, error) {
	r := &root{members: map[int]*link{}, size: p.size, timeout: timeout}
	if p.size == 1 {
		return r, nil
	}
	d, err := p.openDoor(ctx)
	if err != nil {
		return nil, err
	}
	err = r.admit(ctx, d)
	d.close()
	if err != nil {
		r.tell(pmi.Refusal(welcome, err.Error()))
		return nil, errors.Join(err, r.leave())
	}
	r.tell(pmi.Message{Command: welcome})
	return r, nil
}

// admit waits for every member. It gives up when the first rank does, so that this one too learns who is missing.
func (r *root) admit(ctx context.Context, d *door) error {
	deadline, timeout := time.Now().Add(r.timeout), r.timeout
	for len(r.members) < r.size-1 || len(r.absent()) > 0 {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(time.Until(deadline)):
			return d.explain(pmi.Late(r.absent(), timeout))
		case a := <-d.arrivals:
			l := newLink(a.conn, Hooks{}, nil)
			if err := r.seat(a.hello, l); err != nil {
				_ = errors.Join(l.send(pmi.Refusal(welcome, err.Error())), l.close()) // its loss, if it does not listen
			} else if a.Left < time.Until(deadline) {
				deadline, timeout = time.Now().Add(a.Left), a.Timeout
			}
		}
	}
	return nil
}

// seat gives a member its place, which may be that of an earlier try of the same rank.
func (r *root) seat(h hello, l *link) error {
	rank := int(h.Rank)
	if int(h.Size) != r.size || rank < 1 || rank >= r.size {
		return fmt.Errorf("rank %d has YONDER_SIZE=%d, but rank 0 has %d", rank, h.Size, r.size)
	}
	if earlier := r.members[rank]; earlier != nil {
		select {
		case <-earlier.ended:
			_ = earlier.close() // it is dead
		case <-time.After(100 * time.Millisecond): // its reader may be about to see the end
			return fmt.Errorf("two processes have YONDER_RANK=%d", rank)
		}
	}
	r.members[rank] = l
	return nil
}

func (r *root) absent() (ranks []int) {
	for rank := 1; rank < r.size; rank++ {
		if l := r.members[rank]; l == nil || isClosed(l.ended) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// tell sends a message to all members. One that does not take it is cut off, and missed in the next round.
func (r *root) tell(m pmi.Message) {
	wire := m.Encode()
	var sending sync.WaitGroup
	for _, l := range r.members {
		sending.Go(func() {
			defer time.AfterFunc(r.timeout, func() { _ = l.close() }).Stop()
			_, _ = l.conn.Write(wire)
		})
	}
	sending.Wait()
}

func (r *root) exchange(ctx context.Context, card []byte) ([][]byte, error) {
	cards, err := r.collect(ctx, card)
	if err != nil {
		r.tell(pmi.Refusal(pmi.Gather, err.Error()))
		return nil, err
	}
	payload := pmi.Pack(cards)
	r.tell(pmi.Message{Command: pmi.Gather, Payload: payload})
	return pmi.Unpack(payload) // so that the caller's own card is a copy too
}

func (r *root) collect(ctx context.Context, card []byte) ([][]byte, error) {
	errLate := errors.New("late")
	ctx, cancelTimeout := context.WithTimeoutCause(ctx, r.timeout, errLate)
	defer cancelTimeout()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	cards, errs := make([][]byte, r.size), make([]error, r.size)
	cards[0] = card
	var receiving sync.WaitGroup
	for rank, l := range r.members {
		receiving.Go(func() {
			var request pmi.Message
			if request, errs[rank] = l.await(ctx, pmi.Gather); errs[rank] != nil {
				fail(fmt.Errorf("rank %d has died or left: %w", rank, errs[rank]))
			}
			cards[rank] = request.Payload
		})
	}
	receiving.Wait()

	switch missing, cause := failedRanks(errs), context.Cause(ctx); {
	case missing == nil:
		return cards, nil
	case errors.Is(cause, errLate):
		return nil, pmi.Late(missing, r.timeout)
	default:
		return nil, cause
	}
}

func (r *root) leave() (err error) {
	for _, l := range r.members {
		err = errors.Join(err, l.close())
	}
	return err
}
