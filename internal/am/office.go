package am

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/observe"
)

// An office moves the batches of a group's mailboxes, on the one goroutine that they belong to. It lasts until a Drain fails.
//
// An epoch is the time from one Drain to the next. Ranks are never more than one apart.
type office struct {
	team  *collective.Team
	group *engine.Group
	space *engine.Space
	boxes map[uint64]*box
	made  uint64

	outbox
	drainer

	// A message that was announced is fetched before any later one is taken, which keeps each sender's order.
	fetching bool
	fetch    engine.Request
	// early has the next epoch's messages, and due those that were so in the last.
	early, due []*engine.Message

	pushed    bool // in this epoch
	undrained *atomic.Int32

	handling bool
	failure  error // of a handler, here or elsewhere
	// Once the office has closed, the call that saw it happen returns cause, and later ones closed.
	cause, closed error

	// What Ready looks for, and what it found.
	waitingIn observe.Kind
	obstacle  error
	arrivals  int
}

// A tag is a mailbox's id, above a kind of message, above the parity of the epoch.
const (
	batchKind   = iota << 1
	receiptKind // the word is the cost of the batches handled
	failureKind // the data is the error's text

	kindMask = 3 << 1
	boxShift = 3
)

func (g *Group) openOffice() {
	group := g.team.Group()
	g.offices++
	g.office = &office{
		team: g.team, group: group, space: group.Space(uint64(engine.NameID("mailboxes").With(g.offices))),
		boxes: map[uint64]*box{}, outbox: newOutbox(group), undrained: g.Undrained,
	}
	g.office.waves = g.team.NewWave(g.office.sums[:], g.office.counts[:])
	g.office.space.CountAs(countMail)
}

// countMail goes by the word beside a message, which only a batch has none of.
func countMail(word uint64, size int, arrival bool) (observe.Kind, int) {
	switch {
	case word != 0:
		return observe.Other, 0
	case arrival:
		return observe.Handle, size
	}
	return observe.Push, size
}

func (o *office) add(b *box) {
	o.made++
	b.office, b.id, b.batches = o, o.made, make([][]byte, o.group.Size())
	o.boxes[b.id] = b
	o.sizeBatches(len(o.boxes))
}

// Poll sends what has been pushed, and handles what has arrived.
func (g *Group) Poll(ctx context.Context) (err error) {
	switch o := g.office; {
	case engine.Ended(ctx):
		err = ctx.Err()
	case o == nil:
	case o.closed != nil:
		err = o.closed
	case o.handling:
		o.flush()
	default:
		o.flush()
		o.group.Lane().Poll()
		err = o.step(ctx, observe.Handle, 0)
		o.flush()
	}
	if err != nil {
		return fmt.Errorf("poll: %w", err)
	}
	return nil
}

// makeRoom handles what has arrived, and goes on until little is waiting to be sent.
func (o *office) makeRoom(ctx context.Context) error {
	o.group.Lane().Poll()
	err := o.step(ctx, observe.Push, 0)
	for err == nil && o.backlog > maxBacklog {
		if err = ctx.Err(); err == nil {
			err = o.step(ctx, observe.Push, engine.Forever)
		}
	}
	o.congested = o.congested && err != nil
	return err
}

// step waits for something to happen, outside a Drain, and acts on it.
func (o *office) step(ctx context.Context, call observe.Kind, timeout time.Duration) error {
	o.watch(ctx, call, timeout)
	if o.handleArrivals(); o.obstacle != nil {
		o.abandon(o.obstacle)
	}
	return cmp.Or(o.cause, o.failure)
}

func (o *office) watch(ctx context.Context, call observe.Kind, timeout time.Duration) {
	if o.waitingIn = call; len(o.own) > 0 && timeout != 0 {
		o.group.Lane().Poll() // since Watch will not have to
	}
	if _, err := o.group.Lane().Watch(ctx, timeout, o, nil); err != nil {
		o.obstacle = err
	}
}

// Ready implements engine.Condition. While Drain waits for a wave, only that can tell whether trouble matters.
func (o *office) Ready() bool {
	switch {
	case !o.fetching:
		o.arrivals = len(o.due) + o.space.Pending()
	case o.fetch.Over():
		o.arrivals = 1 + len(o.due) + o.space.Pending()
	}
	if o.draining && o.waving {
		o.waveOver = o.wave.Over()
		return o.arrivals+len(o.own) > 0 || o.waveOver
	}
	o.obstacle = o.group.Obstacle(o.reserved)
	return o.arrivals+len(o.own) > 0 || o.obstacle != nil || o.draining && o.allSent() && !o.fetching
}

// CountsAs names the wait in statistics.
func (o *office) CountsAs() observe.Kind { return o.waitingIn }

func (o *office) String() string {
	for rank, p := range o.peers {
		if p != nil && o.backlog > 0 && p.sent-p.receipted >= o.window {
			return fmt.Sprintf("%v, for rank %d to take its items in Push, Poll or Drain", o.waitingIn, o.group.Members()[rank])
		}
	}
	return fmt.Sprintf("%v, for the other members of a group of %d", o.waitingIn, len(o.peers))
}

// handleArrivals takes only what Ready saw, so that it ends whatever the handlers and the peers do.
func (o *office) handleArrivals() {
	left := o.arrivals
	if o.arrivals = 0; left > 0 && o.fetching {
		o.fetching = false
		if st, err := o.fetch.End(); err != nil {
			o.abandon(err)
		} else {
			o.act(&st)
		}
		left--
	}
	for left > 0 && o.closed == nil && o.takeMessage() {
		left--
	}
	o.handleOwn()
}

// takeMessage reports whether there may be another.
func (o *office) takeMessage() bool {
	var m *engine.Message
	if len(o.due) > 0 {
		m, o.due = o.due[0], o.due[1:]
	} else if m = o.space.Take(); m == nil {
		return false
	}
	switch st := m.Envelope(); {
	case st.Tag&1 != o.epoch&1:
		o.early = append(o.early, m)
	case m.Whole():
		defer m.Release()
		o.act(&st)
	default:
		o.fetching, o.fetch = true, m.Receive(nil, engine.Grow)
	}
	return !o.fetching
}

func (o *office) act(st *engine.Status) {
	switch kind := st.Tag & kindMask; {
	case o.failure != nil:
	case kind == batchKind:
		if o.handle(st.Rank, o.boxes[st.Tag>>boxShift], st.Data); o.failure == nil && o.closed == nil {
			o.acknowledge(st.Rank, st.Size)
		}
	case kind == receiptKind:
		o.onReceipt(st.Rank, int(st.Value))
	default:
		o.fail(fault.New(fault.ErrRemote, "a handler failed on rank %d: %s", st.Rank, st.Data))
	}
	o.handled++
}

func (o *office) handle(from int, b *box, batch []byte) {
	var err error
	returned := false
	defer func() {
		if o.handling = false; !returned {
			err = aborted(recover())
		}
		if err != nil && o.failure == nil && o.closed == nil {
			o.announce(err)
		}
	}()
	if o.handling = true; b == nil {
		err = fmt.Errorf("items came from rank %d for a mailbox that is %w", from, fault.ErrClosed)
	} else {
		err = b.deliver(from, batch)
	}
	returned = true
}

// announce tells every member at once, since any may be waiting for what the handler would have done.
func (o *office) announce(err error) {
	text, me := errorText(err), o.group.Rank()
	for rank := range o.peers {
		if rank != me {
			o.space.StartSend(rank, failureKind|o.epoch&1, 1, text, 0).Forget()
		}
	}
	o.fail(&handlerError{me, err})
}

// A handlerError is ErrRemote, as on the other members, and also what the handler returned.
type handlerError struct {
	rank  int
	cause error
}

func (e *handlerError) Error() string {
	return fmt.Sprintf("a handler failed on rank %d: %v", e.rank, e.cause)
}
func (e *handlerError) Unwrap() []error { return []error{fault.ErrRemote, e.cause} }

// fail drops every item from now on, but leaves the group's collectives whole for Drain to end in step.
func (o *office) fail(err error) {
	o.failure = err
	o.dropUnsent()
}

// abandon closes the office out of step with the other members, none of which may then wait for this one.
func (o *office) abandon(cause error) {
	if o.closed != nil {
		return
	}
	if o.waving {
		o.wave.Interrupt(cause)
		_, _ = o.wave.End()
	}
	if o.reserved {
		o.waves.Break(cause)
	}
	if o.failure != nil {
		cause = fmt.Errorf("%w; then %w", o.failure, cause)
	}
	o.close(cause)
}

func (o *office) close(cause error) {
	o.markPushed(false)
	o.cause, o.closed = cause, fmt.Errorf("the group's mailboxes are %w: %w", fault.ErrClosed, cause)
	o.dropUnsent()
	if o.fetching {
		_, _ = o.fetch.End()
	}
	for _, m := range append(o.due, o.early...) {
		m.Release()
	}
	o.fetching, o.due, o.early = false, nil, nil
	o.space.Free()
	o.endEpoch()
}
