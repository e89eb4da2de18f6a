package engine

import (
	"fmt"

	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A write gets no answer unless the target rejects it, and then the next flush to that rank reports it, whoever makes
// that. But a write may name a RequestSet as its owner, in its mode and so in its frames. The rejection then goes to that
// set. The target also refuses the owner's signals from then on, since they would vouch for data that is not there, until
// the set has reported the error and says so. The gate stays shut meanwhile, so that no signal goes round it.

const (
	ownerShift = 12 // in a Mode, above the flags
	owners     = 1 << (32 - ownerShift)
)

type refusalLane struct {
	owners    map[uint64]*RequestSet
	lastOwner uint64
}

type refusalPeer struct {
	barred     map[uint64]bool // the peer's owners whose signals this rank refuses
	barredSets int             // this rank's whose signals the peer refuses
}

// owner returns the part of a frame's Meta that names the owner.
func (m Mode) owner() uint64 { return uint64(m>>ownerShift) << wire.OwnerShift }

// Own returns the mode that makes the set the owner of a put or an atomic, until Cancel.
func (d *RequestSet) Own() Mode {
	l := d.lane
	l.lock()
	defer l.unlock()
	if l.owners == nil {
		l.owners = map[uint64]*RequestSet{}
	}
	for d.owner == 0 || l.owners[d.owner] != d {
		if l.lastOwner = (l.lastOwner + 1) % owners; l.lastOwner != 0 && l.owners[l.lastOwner] == nil {
			d.owner, l.owners[l.lastOwner] = l.lastOwner, d
		}
	}
	return Mode(d.owner << ownerShift)
}

// disown has the set hear nothing more of the writes that it has owned.
func (d *RequestSet) disown() {
	for _, a := range d.active {
		d.resume(a)
	}
	delete(d.lane.owners, d.owner)
	d.owner = 0
}

// rejectOwned is reject for the frame of a put or an atomic.
func (l *Lane) rejectOwned(p *peer, h transport.Header, why rejection) {
	if why == 0 {
		return
	}
	owner := h.Meta >> wire.OwnerShift
	if owner != 0 {
		if p.barred == nil {
			p.barred = map[uint64]bool{}
		}
		p.barred[owner] = true
	}
	l.sendOrdered(p, transport.Header{Meta: wire.Reject, A: owner, B: uint64(why), C: h.A})
}

func (l *Lane) onReject(p *peer, h transport.Header) {
	switch d, why := l.owners[h.A], rejection(h.B); {
	case l.inbox != nil:
		l.inbox.onRefusedPut(p, h.C)
	case h.A == 0:
		p.rejected = why
	case d == nil:
		l.sendOrdered(p, transport.Header{Meta: wire.Resume, A: h.A})
	default:
		a := d.activate(p.rank)
		if d.note(a, 0, nil, fmt.Errorf("put to rank %d: %w", p.rank, why.err())); !a.barred {
			a.barred, p.barredSets = true, p.barredSets+1
			l.gates[p.rank].Or(gateBarred)
		}
	}
}

// resume lets the set's signals through to an account's rank again.
func (d *RequestSet) resume(a *account) {
	if l := d.lane; a.barred && l.closed == nil {
		p := l.peers[a.rank]
		l.sendOrdered(p, transport.Header{Meta: wire.Resume, A: d.owner})
		if a.barred, p.barredSets = false, p.barredSets-1; p.barredSets == 0 {
			l.gates[p.rank].And(^uint32(gateBarred))
		}
	}
}
