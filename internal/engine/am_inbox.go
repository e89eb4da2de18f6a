package engine

import (
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/base/list"
)

// An Inbox hands a Host all that arrives or completes on a lane of its own, from within Progress and Wait, which
// take the place of Lane.Progress there. Its unexported fields need the lane's lock.
type Inbox struct {
	// Matched messages may wait long for their receives. Active ones wait only for progress, and draw on the other
	// pool of credit, so that a flood of the first kind does not hold them up.
	Matched, Active *Space

	lane            *Lane
	group           *Group
	host            Host
	turn            bool // which space goes first
	events          int  // the events that the host has been told of
	closed          bool // likewise
	errs            []error
	reportsLostPuts atomic.Bool

	ends    [2]*asyncBarrier // on the main lane, and under its lock
	round   int              // of Retire, which alone uses it and the next
	drained bool
	rested  bool // Progress has found nothing to do

	// For Watch.
	stirred     *uint32 // while its alarm is set
	stir        func()
	unwatchable atomic.Bool

	// The sender of the latest active message, and whether it sent the one before.
	from    *peer
	regular bool

	led       bool // a waiter is watching the lane
	followers list.List[InboxWaiter]
	roused    atomic.Int32 // waiters woken and not yet running
}

// A Host is what an Inbox delivers to.
type Host interface {
	// Match runs under the lane's lock, so that messages pair in the order of arrival: it must be quick and may not
	// call the engine. It keeps the message and returns a nil Taker, or names who takes it and into what.
	Match(m *Message) (into []byte, t Taker)
	// Activate takes an active message.
	Activate(a Arrival, short Short)
	// StateChanged says that Inbox.Obstacle may have new answers. What the ranks concerned sent has been delivered.
	StateChanged()
	// Retiring begins a round of Inbox.Retire. From the last on, the host must start nothing.
	Retiring(last bool)
	// Settled reports whether all that the host has started has completed, but for sends that wait to be matched and, unless
	// lately is set, for what it has started since the first round began. It runs as Condition.Ready does.
	Settled(lately bool) bool
}

// A Taker is completed at once if its message is whole and fits. Otherwise it is handed the message to hold.
type Taker interface {
	Completer
	Take(m *Message)
}

// An Arrival is an active message. It is held in Message, unless it came whole and fits in a Short.
type Arrival struct {
	Rank, Size int
	Tag, Value uint64
	Message    *Message
}

// A Short is the payload of a short active message.
type Short [3]uint64

// Discard releases the message, if it is held.
func (a *Arrival) Discard() {
	if a.Message != nil {
		a.Message.Release()
	}
}

// keptErrors bounds the reports that nobody has collected.
const keptErrors = 16

// OpenInbox opens a lane with a group of all ranks on it. No rank may retire the inbox before every rank has opened it.
func (e *Engine) OpenInbox(id ID, host Host) (*Inbox, error) {
	l, err := e.OpenLane(id)
	if err != nil {
		return nil, err
	}
	g, err := l.NewGroup(id, e.world.members)
	if err != nil {
		_ = l.Close()
		return nil, err
	}
	in := &Inbox{lane: l, group: g, host: host, Matched: g.Space(1)}
	l.lock()
	in.Active = l.openSpace(spaceID(id, 2, plain) | 1)
	in.Active.group = g
	g.spaces = append(g.spaces, in.Active)
	l.inbox = in
	l.unlock()

	main := e.world.lane
	main.lock()
	for i := range in.ends {
		in.ends[i] = main.newAsyncBarrier(id.With(uint64(i)), e.world)
		in.ends[i].skipsLeavers = true
	}
	main.unlock()
	return in, nil
}

// Inboxes yields those that are open.
func (e *Engine) Inboxes(yield func(*Inbox) bool) {
	for _, l := range e.openLanes() {
		l.lock()
		in := l.inbox
		if l.unlock(); in != nil && !yield(in) {
			return
		}
	}
}

// Host returns what the inbox delivers to.
func (in *Inbox) Host() Host { return in.host }

// Group returns the inbox's group of all ranks.
func (in *Inbox) Group() *Group { return in.group }

// Progress polls once and makes a bounded number of deliveries. If there was nothing to do, it returns what keeps
// a wait for any rank from ending well, if anything does.
func (in *Inbox) Progress() (worked bool, err error) {
	l := in.lane
	l.lock()
	if !in.hasWork() {
		worked = l.pollOnce()
	}
	for range callsPerProgress {
		if len(in.errs) > 0 || !in.hasWork() {
			break
		}
		if worked = true; !in.deliverAndUnlock() {
			return true, nil
		}
		l.lock()
	}
	if in.rested = !worked; len(in.errs) > 0 || !worked && l.slowPath {
		err = in.nextError()
	}
	l.unlock()
	return worked, err
}

// Deliver makes one delivery, if one is due. It neither polls nor takes an error that was reported.
func (in *Inbox) Deliver() (worked bool) {
	in.lane.lock()
	if !in.hasWork() {
		return in.unlock()
	}
	in.deliverAndUnlock()
	return true
}

// Report keeps an error that belongs to no operation for the next Progress, or Wait for anyone.
func (in *Inbox) Report(err error) {
	l := in.lane
	l.lock()
	defer l.unlock()
	in.report(err)
	l.checkWatches()
}

func (in *Inbox) report(err error) {
	if len(in.errs) < keptErrors {
		in.errs = append(in.errs, err)
	}
	in.rouseAll()
}

func (in *Inbox) nextError() error {
	if len(in.errs) == 0 {
		return in.obstacle(AnyRank)
	}
	err := in.errs[0]
	in.errs = in.errs[1:]
	return err
}

// Obstacle says why no more messages will come from a rank, or why a wait for AnyRank should end.
func (in *Inbox) Obstacle(rank int) error {
	in.lane.lock()
	defer in.lane.unlock()
	return in.obstacle(rank)
}

func (in *Inbox) obstacle(rank int) error {
	switch l := in.lane; {
	case l.closed != nil:
		return l.closed
	case in.events != l.eventsApplied:
		return nil // last words may be waiting, and Host.StateChanged follows them
	case rank != AnyRank:
		return in.Matched.unreachable(rank)
	case in.group.acked < len(in.group.failed):
		return in.group.anyRankError()
	}
	return nil // even if all the others have left, this rank may send to itself
}

func (in *Inbox) hasWork() bool {
	l := in.lane
	return in.Active.nextForHost() != nil || in.Matched.nextForHost() != nil || !l.finished.Empty() || in.stateChanged()
}

func (in *Inbox) stateChanged() bool {
	l := in.lane
	return l.slowPath && (in.events != l.eventsApplied || in.closed != (l.closed != nil))
}

// deliverAndUnlock does one piece of the work that there is. It reports whether more was left.
func (in *Inbox) deliverAndUnlock() (more bool) {
	l := in.lane
	in.rested = false
	if o := l.finished.Pop(); o != nil {
		var st Status
		c := o.completer
		err := l.end(o, &st)
		more = in.unlock()
		c.Complete(st, err)
		return more
	}
	active, matched := in.Active.nextForHost(), in.Matched.nextForHost()
	switch in.turn = !in.turn; {
	case active != nil && (matched == nil || in.turn):
		var a Arrival
		var short Short
		in.unwrap(in.Active.take(), &a, &short)
		more = in.unlock()
		in.host.Activate(a, short)
		return more
	case matched != nil:
		return in.matchAndUnlock(in.Matched.take())
	}
	in.events, in.closed = l.eventsApplied, l.closed != nil
	in.rouseAll()
	more = in.unlock()
	in.host.StateChanged()
	return more
}

// unlock reports whether work is left.
func (in *Inbox) unlock() (more bool) {
	more = in.hasWork()
	in.lane.unlock()
	return more
}

func (in *Inbox) unwrap(m *Message, a *Arrival, short *Short) {
	in.regular, in.from = m.from == in.from, m.from
	*a = Arrival{Rank: m.from.rank, Size: m.size, Tag: m.entry.Key.Tag, Value: m.label.word, Message: m}
	if into := kernel.Bytes(short[:]); m.buffered && m.size <= len(into) {
		copy(into, m.into)
		in.lane.release(m)
		a.Message = nil
	}
}

func (in *Inbox) matchAndUnlock(m *Message) (more bool) {
	into, t := in.host.Match(m)
	switch {
	case t == nil:
		return in.unlock()
	case !m.buffered || m.size > len(into):
		more = in.unlock()
		t.Take(m)
		return more
	}
	st := m.Envelope()
	st.Data = into[:copy(into, m.into)]
	in.lane.release(m)
	more = in.unlock()
	t.Complete(st, nil)
	return more
}
