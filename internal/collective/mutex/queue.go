package mutex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// This file is the contended path of a mutex. A waiter posts its ticket and then counts a change in the state word.
// Only the rank that the word names reads the tickets, and it passes the mutex on by compare-and-swap, so it never
// acts on tickets that have changed since it read them.

const (
	wordSize      = 8
	ticketCounter = wordSize
	firstTicket   = 2 * wordSize

	// recheck is how often a waiter looks unbidden once some member has gone. A rank that has not heard of that yet
	// may offer the mutex to it, and then no bell rings.
	recheck = 20 * time.Millisecond
)

func (m mutex) apply(a engine.AtomicOp, offset int, operand, compare uint64) (uint64, error) {
	return outcome(m.host.Atomic(a, m.start+offset, operand, compare, 0))
}

func (m mutex) load(offset int) (uint64, error) {
	if pin, ok := m.host.Pin(); ok {
		defer pin.Release()
		return atomic.LoadUint64(layout.At[uint64](m.host.Mapped()[m.start+offset:])), nil
	}
	return m.apply(engine.Add64, offset, 0, 0)
}

// post sets this rank's ticket, adds change to the state, and returns the new state.
func (m mutex) post(ticket, change uint64) (uint64, error) {
	mine := m.start + firstTicket + wordSize*m.set.group.Rank()
	if _, err := outcome(m.host.Atomic(engine.Swap64, mine, ticket, 0, engine.NoReply|engine.More)); err != nil {
		return 0, err
	}
	state, err := m.apply(engine.Add64, 0, change, 0)
	return state + change, err
}

func (m mutex) queue(ctx context.Context) error {
	found, known := m.set.turns.Load(m)
	if !known {
		found, _ = m.set.turns.LoadOrStore(m, make(chan struct{}, 1))
	}
	turn := found.(chan struct{})
	select {
	case turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	leave := func(held bool) {
		if held {
			m.unlockUnseen()
		} else {
			m.withdraw()
		}
		<-turn
	}
	w := &wait{mutex: m}
	for look := m.join; ; look = m.look {
		if err := w.begin(ctx); err != nil {
			<-turn
			return err
		}
		held, err := m.step(ctx, look, leave)
		if held {
			<-turn
			return nil
		}
		if err == nil {
			err = w.sleep(ctx)
		}
		switch {
		case err == nil:
			continue
		case errors.As(err, new(abandonedError)):
		case m.direct():
			leave(false)
		default:
			go leave(false)
		}
		return err
	}
}

func (m mutex) join() (held bool, err error) {
	drawn, err := m.apply(engine.Add64, ticketCounter, 1, 0)
	if err != nil {
		return false, err
	}
	state, err := m.post(drawn+1, layout.MutexChange)
	if err != nil {
		return false, err
	}
	return m.act(state)
}

func (m mutex) look() (held bool, err error) {
	state, err := m.load(0)
	if err != nil {
		return false, err
	}
	return m.act(state)
}

// act does what a waiter can about a state that it has seen.
func (m mutex) act(state uint64) (held bool, err error) {
	for err == nil {
		holder, offered := int(state&layout.MutexHolder)-1, state&layout.MutexOffered != 0
		switch {
		case holder >= m.set.group.Size():
			return false, fault.New(fault.ErrInvalid, "its memory has been overwritten")
		case offered && holder == m.set.group.Rank():
			_, err = m.post(0, ^uint64(layout.MutexOffered-1))
			return err == nil, err
		case holder >= 0 && m.set.group.Ending(holder) == nil:
			return false, nil
		case holder >= 0 && !offered:
			// It may have unlocked between the reading of the state and its end.
			seen := state
			if state, err = m.load(0); err == nil && (state^seen)&(layout.MutexChange-1) == 0 {
				return false, fmt.Errorf("its holder is gone: %w", m.set.group.Ending(holder))
			}
		default:
			state, err = m.arbitrate(state)
		}
	}
	return false, err
}

// arbitrate passes on a mutex that nobody else will, and returns its state afterwards.
func (m mutex) arbitrate(state uint64) (uint64, error) {
	mine := state&^layout.MutexHolder | layout.MutexOffered | m.me()
	found, err := m.apply(engine.CompareSwap64, 0, mine, state)
	if err != nil || found != state {
		return found, err
	}
	if err := m.pass(mine); err != nil {
		return 0, err
	}
	return m.load(0)
}

// withdraw takes this rank out of the queue, and passes on an offer that came meanwhile. It fails only as
// unlockUnseen does.
func (m mutex) withdraw() {
	state, err := m.post(0, layout.MutexChange)
	if err == nil && state&(layout.MutexChange-1) == m.me()|layout.MutexOffered {
		_ = m.pass(state)
	}
}

// pass offers the mutex, whose state names this rank, to the waiter with the oldest ticket, or else frees it.
func (m mutex) pass(state uint64) error {
	tickets := make([]uint64, m.set.group.Size())
	for {
		if err := m.readTickets(tickets); err != nil {
			return err
		}
		first, waiters := -1, 0
		for rank, ticket := range tickets {
			if ticket != 0 && m.set.group.Ending(rank) == nil {
				if waiters++; first < 0 || ticket < tickets[first] {
					first = rank
				}
			}
		}
		var next uint64
		if waiters > 0 {
			next = uint64(first+1) | layout.MutexOffered
		}
		if waiters > 1 {
			next += layout.MutexChange // so that the next holder's plain unlock fails, and it looks too
		}
		found, err := m.apply(engine.CompareSwap64, 0, next, state)
		switch {
		case err != nil:
			return err
		case (found^state)&(layout.MutexChange-1) != 0:
			return fault.New(fault.ErrInvalid, "another goroutine has unlocked it")
		case found != state:
			state = found
			continue
		case waiters > 0:
			// If that rank has died, the other waiters find the offer by themselves.
			_, _ = outcome(m.set.bells.Parts()[first].Atomic(engine.Add64, 0, 1, 0, engine.NoReply))
		}
		return nil
	}
}

// readTickets may see a torn ticket, but only one whose change is yet to be counted. The race detector cannot know that.
func (m mutex) readTickets(tickets []uint64) (err error) {
	if m.host.Mapped() == nil && !cpu.Race {
		return m.host.Get(m.start+firstTicket, kernel.Bytes(tickets), 0).Finish(context.Background())
	}
	for i := 0; i < len(tickets) && err == nil; i++ {
		tickets[i], err = m.load(firstTicket + wordSize*i)
	}
	return err
}

// A wait lasts until this rank's bell rings or another member goes.
type wait struct {
	mutex
	begun, now news
	sampling   bool
}

type news struct {
	rings uint64
	gone  int
}

// begin comes before each look at the state, so that nothing after the look is missed.
func (w *wait) begin(ctx context.Context) error {
	w.sampling = true
	_, err := w.set.group.Lane().Watch(ctx, 0, w, nil)
	if w.set.bells.Closed() {
		return fmt.Errorf("the mutex is %w", fault.ErrClosed)
	}
	w.begun, w.sampling = w.now, false
	return err
}

func (w *wait) sleep(ctx context.Context) error {
	timeout := engine.Forever
	if w.begun.gone > 0 {
		timeout = recheck
	}
	_, err := w.set.group.Lane().Watch(ctx, timeout, w, w.set.bells.Region())
	return cmp.Or(err, ctx.Err())
}

func (w *wait) Ready() bool {
	if w.set.bells.Closed() {
		return true
	}
	w.now = news{atomic.LoadUint64(layout.At[uint64](w.set.bells.Region().Bytes())), w.set.group.Gone()}
	return w.sampling || w.now != w.begun
}

func (w *wait) String() string {
	return fmt.Sprintf("lock mutex %d of rank %d", w.start/layout.MutexSize(w.set.group.Size()), w.set.group.Members()[w.rank])
}
