package simulation

import (
	"bytes"
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// inboxStage comes before the first epoch, since an inbox needs every rank of the world.
const inboxStage = -1

// A host checks what one neighbour sends to its inbox. A message's tag is its number, and its value its size.
type host struct {
	*player
	inbox  *engine.Inbox
	waiter engine.InboxWaiter
	left   int

	kept           []*engine.Message
	taken, pending int // messages that have come, and requests that have yet to complete
}

func (h *host) String() string { return "the inbox" }

func (h *host) verify(st engine.Status) {
	if st.Rank != h.left || !bytes.Equal(st.Data, content(int(st.Value), h.left, int(st.Tag))) {
		h.errorf("message %d from rank %d reached the inbox wrong", st.Tag, st.Rank)
	}
}

func (h *host) Match(m *engine.Message) ([]byte, engine.Taker) {
	if h.taken++; h.random.IntN(3) == 0 {
		h.kept = append(h.kept, m)
		return nil, nil
	}
	h.pending++
	return make([]byte, m.Envelope().Size), h
}

func (h *host) Take(m *engine.Message) { m.Receive(make([]byte, m.Envelope().Size), 0).Then(h) }

func (h *host) Complete(st engine.Status, err error) {
	if h.pending--; h.check("inbox", err) && st.Data != nil {
		h.verify(st)
	}
	h.waiter.Ring()
}

func (h *host) Activate(a engine.Arrival, short engine.Short) {
	switch h.taken++; {
	case a.Message == nil:
		h.verify(engine.Status{Rank: a.Rank, Tag: a.Tag, Value: a.Value, Data: kernel.Bytes(short[:])[:a.Size]})
	case a.Message.Whole():
		h.verify(a.Message.Envelope())
		a.Discard()
	default:
		h.pending++
		h.Take(a.Message)
	}
	h.waiter.Ring()
}

func (h *host) StateChanged() { h.waiter.Ring() }

func (h *host) Retiring(bool) {}

func (h *host) Settled(bool) bool { return h.pending == 0 }

// attend makes deliveries in one of the ways that there are.
func (h *host) attend() {
	var a engine.Arrival
	var short engine.Short
	var caught bool
	switch h.random.IntN(4) {
	case 0:
		_, _ = h.inbox.Progress() // It would report any rank's death, and Obstacle has the one that matters.
	case 1:
		h.inbox.Deliver()
	case 2:
		if a.Value, a.Message, caught = h.inbox.TryWait(engine.Landing{Rank: &a.Rank, Size: &a.Size, Tag: &a.Tag, Short: &short}); caught {
			h.Activate(a, short)
		}
	default:
		// Match cannot ring for a message that it keeps.
		h.waiter.Reset(h.inbox)
		h.waiter.What, h.waiter.Anyone = h, h.random.IntN(2) == 0
		if h.waiter.Wait(h.timeout(100*h.network.Latency+h.now()/4)) != nil {
			h.inbox.Deliver()
			h.sleep(h.network.Latency + h.now()/16)
		}
	}
	for _, m := range h.kept {
		h.pending++
		h.Take(m)
	}
	h.kept = nil
}

// useInbox passes matched and active messages round a ring.
func (p *player) useInbox(r *rand.Rand) {
	left, right := p.neighbours(r)
	h := &host{player: p, left: left}
	in, err := p.engine.OpenInbox(engine.NameID("inbox"), h)
	if !p.check("open an inbox", err) {
		return
	}
	h.inbox = in
	h.waiter.Reset(in)
	p.serve(p.rank, in.Group().Lane())
	p.meet()
	count, short := 1+r.IntN(max(128/len(p.ranks), 2)), r.IntN(2) == 0
	for i := range count {
		size, space := drawSize(r), pick(r, in.Matched, in.Active)
		if short {
			size, space = size%25, in.Active
		}
		if data := content(size, p.id, i); space.TrySend(right, uint64(i), uint64(size), data) != engine.Clear {
			h.pending++
			space.StartSend(right, uint64(i), uint64(size), data, 0).Then(h)
		}
		if short && h.taken < count && p.random.IntN(2) == 0 {
			h.attend()
		}
	}
	for h.pending > 0 || h.taken < count && in.Obstacle(left) == nil {
		h.attend()
	}
	// Timers stand in for the goroutine that Retire wants to make progress meanwhile. They end, so that a hang shows.
	var retired atomic.Bool
	var serve func(pause time.Duration)
	serve = func(pause time.Duration) {
		if !retired.Load() && pause < time.Hour {
			_, _ = in.Progress()
			p.wake(p.rank)
			p.after(pause, func() { serve(pause + pause/8) })
		}
	}
	serve(p.network.Latency)
	p.check("retire", in.Retire(context.Background()))
	retired.Store(true)
	p.check("close the inbox", in.Close())
}
