package grid

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/yonder-hpc/yonder"
)

// An update packs what each neighbour needs into a parcel, and sends it one message. Over a network that is the parcel.
// In shared memory, two neighbours each hold one buffer, and the message only says where the sender's lies. Each unpacks
// from the buffer that the other has packed, and packs its next parcel into the same, whose lines it then has in its
// cache. Neighbours hear from each other in every update, even with nothing to say.

type halo[T any] struct {
	group      *yonder.Group // of its own, for the messages
	parcels    *yonder.Array[T]
	neighbours []neighbour
	self       neighbour        // for ghosts that wrap around to this rank's own block; its parcel is the first
	requests   []yonder.Request // a receive for each neighbour, and then a send
	updates    int
	started    bool
	broken     error
}

type neighbour struct {
	rank         int
	near         bool
	pack, unpack []move
	out, in      int // the lengths of the parcels
	outAt, inAt  int // in this rank's parcels; or for a near neighbour, inAt is in its own
	said, heard  [1]int
}

// A member whose update fails tells its neighbours, which tell theirs, so that none waits for it. The tag says why.
const (
	tagParcel = iota
	tagCancelled
	tagEnded // plus twice the rank that has ended, plus one if it left
)

var errStopped = failure(yonder.ErrClosed, "an update of the ghosts was cancelled or failed")

// connect is collective.
func (a *Array[T]) connect(ctx context.Context) (err error) {
	g, h := a.group, new(halo[T])
	a.halo = h
	a.planGhosts()
	// Both ends must choose alike, so memory counts as shared only if it is between all neighbours on one machine.
	shared := 1
	for i := range h.neighbours {
		n := &h.neighbours[i]
		if n.near = g.Node(n.rank) == g.Node(g.Rank()); n.near && !a.cells.Direct(n.rank) {
			shared = 0
		}
	}
	if shared, err = yonder.AllreduceOne(ctx, g, shared, yonder.Min); err != nil {
		return err
	}
	length := h.self.out
	for i := range h.neighbours {
		n := &h.neighbours[i]
		n.outAt, n.inAt, n.said[0] = length, length+n.out, length
		if n.near = n.near && shared == 1; n.near {
			length += max(n.out, n.in)
		} else {
			length += n.out + n.in
		}
	}
	if h.parcels, err = yonder.Alloc[T](ctx, g, length); err == nil {
		h.group, err = g.Split(ctx, 0, 0)
	}
	h.requests = make([]yonder.Request, 2*len(h.neighbours))
	return err
}

func (a *Array[T]) planGhosts() {
	h, me, dims := a.halo, a.group.Rank(), len(a.axes)
	strides, byRank := a.mine.strides[:dims], map[int]*neighbour{me: &h.self}
	find := func(rank int) *neighbour {
		if byRank[rank] == nil {
			byRank[rank] = &neighbour{rank: rank}
		}
		return byRank[rank]
	}
	a.boxes(&a.mine, true, func(b *box) {
		n := find(b.user)
		m, cells := newMove(n.out, b.from, b.counts[:dims], strides)
		n.pack, n.out = append(n.pack, m), n.out+cells
	})
	a.boxes(&a.mine, false, func(b *box) {
		n := find(b.owner)
		m, cells := newMove(n.in, b.to, b.counts[:dims], strides)
		n.unpack, n.in = m.appendSlabs(n.unpack), n.in+cells
	})
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		// Ghosts share cache lines and pages with the cells beside them, of which those packed last are still at hand.
		slices.Reverse(byRank[rank].unpack)
		if rank != me {
			h.neighbours = append(h.neighbours, *byRank[rank])
		}
	}
}

// UpdateGhosts fills this rank's ghosts with what their owners' blocks held when those called it. It is collective, but
// waits only for neighbours, and may be called in a loop with nothing between the calls but work on Local. It does not
// allocate. If it fails or is cancelled, so do the neighbours' updates, and all later ones of the array.
func (a *Array[T]) UpdateGhosts(ctx context.Context) error {
	if err := a.StartGhosts(ctx); err != nil {
		return err
	}
	return a.WaitGhosts(ctx)
}

// StartGhosts is the first half of UpdateGhosts, and waits for nobody. Until WaitGhosts, a rank may read its block, and
// write the cells that are no neighbour's ghosts.
func (a *Array[T]) StartGhosts(ctx context.Context) error {
	h := a.halo
	switch {
	case h == nil:
		return a.refusal(ctx, "update ghosts", nil)
	case h.started:
		return invalid("update ghosts: an update has been started and not waited for")
	case h.broken == nil:
		h.stopIf(a.send(ctx))
	}
	h.started = h.broken == nil
	return h.broken
}

// WaitGhosts is the second half of UpdateGhosts.
func (a *Array[T]) WaitGhosts(ctx context.Context) error {
	h := a.halo
	switch {
	case h == nil:
		return a.refusal(ctx, "update ghosts", nil)
	case h.broken != nil:
	case !h.started:
		return invalid("update ghosts: no update has been started")
	default:
		h.stopIf(a.receive(ctx))
	}
	h.started = false
	return h.broken
}

func (a *Array[T]) send(ctx context.Context) error {
	h, me := a.halo, a.group.Rank()
	parcels := h.parcels.Local()
	if err := h.parcels.Get(ctx, me, 0, nil); err != nil {
		return err // the job is closed, or ctx has ended
	}
	h.updates++
	for i := range h.neighbours {
		if n := &h.neighbours[i]; n.near {
			h.requests[i] = yonder.StartRecv(h.group, n.rank, yonder.AnyTag, n.heard[:])
		} else {
			h.requests[i] = yonder.StartRecv(h.group, n.rank, yonder.AnyTag, parcels[n.inAt:][:n.in])
		}
	}
	for i := range h.neighbours {
		n, sending := &h.neighbours[i], &h.requests[len(h.neighbours)+i]
		holder, at := me, n.outAt
		if n.near && h.updates%2 == 0 {
			holder, at = n.rank, n.inAt
		}
		if err := h.pack(ctx, n, holder, at, a.cells.Local()); err != nil {
			return err
		}
		if n.near {
			*sending = yonder.StartSend(h.group, n.rank, tagParcel, n.said[:])
		} else {
			*sending = yonder.StartSend(h.group, n.rank, tagParcel, parcels[at:][:n.out])
		}
	}
	if len(h.self.pack) == 0 {
		return nil
	}
	return cmp.Or(h.pack(ctx, &h.self, me, 0, a.cells.Local()), h.unpack(ctx, &h.self, me, 0, a.cells.Local()))
}

func (a *Array[T]) receive(ctx context.Context) error {
	h := a.halo
	for i := len(h.neighbours) - 1; i >= 0; i-- {
		n := &h.neighbours[i]
		status, err := h.requests[i].Wait(ctx)
		if h.requests[i] = (yonder.Request{}); err != nil || status.Tag != tagParcel {
			return cmp.Or(err, h.decode(status))
		}
		holder, at := a.group.Rank(), n.inAt
		if n.near && h.updates%2 == 0 {
			at = n.outAt
		} else if n.near {
			holder, at, n.inAt = n.rank, n.heard[0], n.heard[0]
		}
		if err := h.unpack(ctx, n, holder, at, a.cells.Local()); err != nil {
			return err
		}
	}
	defer clear(h.requests)
	return yonder.WaitAll(ctx, h.requests[len(h.neighbours):]...)
}

func (h *halo[T]) pack(ctx context.Context, n *neighbour, holder, at int, cells []T) error {
	for i := range n.pack {
		m := &n.pack[i]
		if err := h.parcels.PutStrided(ctx, holder, at+m.remote, cells[min(m.local, len(cells)):], m.dims...); err != nil {
			return err
		}
	}
	return h.parcels.Flush(ctx, holder)
}

func (h *halo[T]) unpack(ctx context.Context, n *neighbour, holder, at int, cells []T) error {
	for i := range n.unpack {
		m := &n.unpack[i]
		if err := h.parcels.GetStrided(ctx, holder, at+m.remote, cells[min(m.local, len(cells)):], m.dims...); err != nil {
			return err
		}
	}
	return nil
}

func (h *halo[T]) decode(status yonder.Status) error {
	if status.Tag < tagEnded {
		return fmt.Errorf("on rank %d: %w", status.Rank, errStopped)
	}
	rank, how := (status.Tag-tagEnded)/2, []error{yonder.ErrRankFailed, yonder.ErrRankLeft}[(status.Tag-tagEnded)%2]
	return &yonder.RankError{Rank: rank, WorldRank: h.group.WorldRank(rank), Err: how}
}

// stopIf ends the updates for good, if one has failed.
func (h *halo[T]) stopIf(err error) {
	if err == nil {
		return
	}
	h.broken = fmt.Errorf("update ghosts: %w", err)
	tag := tagCancelled
	if who, ok := errors.AsType[*yonder.RankError](err); ok && who.Rank >= 0 {
		if tag = tagEnded + 2*who.Rank; errors.Is(who, yonder.ErrRankLeft) {
			tag++
		}
	}
	h.cancel()
	_ = h.group.Barrier(endedContext()) // marks the group as cancelled, so that yondertest excuses the messages left in it
	for i, n := range h.neighbours {
		h.requests[i] = yonder.StartSend(h.group, n.rank, tag, []byte{})
	}
}

// cancel ends the requests that are open. What became of them no longer matters.
func (h *halo[T]) cancel() {
	_ = yonder.WaitAll(endedContext(), h.requests...)
	clear(h.requests)
}

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func (h *halo[T]) free() {
	if h == nil {
		return
	}
	if h.started {
		h.stopIf(errStopped)
	}
	h.cancel()
	h.broken, h.started = failure(yonder.ErrClosed, "update ghosts: the array is closed"), false
	h.group.Free()
	h.parcels.Free()
}
