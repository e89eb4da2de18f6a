//go:build cgo && linux

package ofi

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// An epoch is the life of one RDMA endpoint, and of every key and transfer that involves it. Peers hear of its start
// and of its end in order with the frames.

// staleChecks is how many checks a transfer may sit through without progress. Frames then take over, and find out why.
const staleChecks = 5

// Ending an epoch and starting the next take tens of milliseconds, so a program that keeps cancelling is better served
// by frames. Each end costs the port recallPrice without RDMA, of which it may owe recallCredit before it has to pay.
var recallPrice = 2 * time.Second // Tests make it free.

const recallCredit = 3 * time.Second

type rdmaPort struct {
	rdma    *endpoint // nil between epochs
	epoch   uint64
	noRDMA  bool          // the endpoint failed to open, and is not tried again until the next check
	paidUp  time.Duration // when, on cpu.Now's clock, the recalls so far are paid for
	waiting []*transfer   // whose next piece the provider has yet to take
	spare   []*transfer
}

type rdmaLink struct {
	knowsRDMA    bool   // the peer was told of this epoch
	theirEpoch   uint64 // zero if none is known
	theirName    []byte
	theirAddress uint64
	resolved     bool
	transfers    int // in flight
}

// mover is a link that offers RDMA.
type mover struct{ *link }

func (p *port) openRDMA() bool {
	if p.rdma == nil && !p.noRDMA && p.packets != nil && p.paidUp-cpu.Now() <= recallCredit {
		p.rdma, _ = openEndpoint(p.t.offer, p.t.cfg.Size) // Frames can do all that it would.
		p.noRDMA = p.rdma == nil
		p.epoch++
		p.wake() // An earlier Arm does not watch it.
	}
	return p.rdma != nil
}

// recall ends the epoch. A peer that we had transfers with must end its own, before it acts on any later frame: what
// has left this machine could otherwise land after what follows it.
func (p *port) recall() {
	if p.rdma == nil {
		return
	}
	p.paidUp = max(p.paidUp, cpu.Now()) + recallPrice
	epoch := p.epoch
	var told []*link
	var records []transport.Header
	for _, l := range p.links {
		if h := (transport.Header{A: epoch}); l.knowsRDMA || l.transfers > 0 {
			if l.transfers > 0 {
				h.B, l.theirEpoch = l.theirEpoch, 0
			}
			told, records = append(told, l), append(records, h)
		}
		l.knowsRDMA, l.resolved, l.transfers = false, false, 0
	}
	_ = p.closeRDMA()
	for i, l := range told {
		if l.append(recordRecall, records[i], nil) {
			l.enlist()
		}
	}
	p.change()
}

func (p *port) closeRDMA() error {
	e := p.rdma
	if e == nil {
		return nil
	}
	reads := 0
	for _, b := range e.buffers {
		if t := b.transfer; t != nil {
			if t.outcome = transport.Failed; t.posted && !t.write {
				reads++
			}
		}
	}
	e.hangUp(reads)
	p.rdma, p.waiting = nil, nil
	return e.close()
}

func (l *link) hearRDMA(kind recordKind, h transport.Header, payload []byte) {
	if kind == recordRDMA {
		l.theirEpoch, l.theirName, l.resolved = h.A, bytes.Clone(payload), false
		return
	}
	ended := h.A == l.theirEpoch
	if ended {
		l.theirEpoch = 0
	}
	if ended && l.transfers > 0 || h.B == l.port.epoch {
		l.port.recall()
	}
}

type exposure struct {
	port         *port
	key          transport.Key
	registration *registration
}

func (m mover) Expose(memory []byte, writable bool) transport.Exposure {
	p := m.port
	if len(memory) == 0 || m.discarding || !p.openRDMA() {
		return nil
	}
	access := uint64(readAccess)
	if writable {
		access |= writeAccess
	}
	r, err := p.rdma.register(memory, access)
	if err != nil {
		return nil
	}
	x := &exposure{p, transport.Key{Epoch: p.epoch, Secret: r.key()}, r}
	if p.rdma.virtualAddresses {
		x.key.Address = uint64(addressOf(memory))
	}
	return x
}

func (x *exposure) Lapsed() bool { return x.port.rdma == nil || x.key.Epoch != x.port.epoch }

func (x *exposure) Withdraw(unused bool) {
	switch {
	case x.Lapsed():
	case unused:
		x.port.rdma.deregister(x.registration)
	default: // Providers that copy in software finish what they have begun, whatever becomes of the key.
		x.port.recall()
	}
}

func (m mover) Share(e transport.Exposure) transport.Key {
	x := e.(*exposure)
	if !m.knowsRDMA && m.append(recordRDMA, transport.Header{A: x.key.Epoch}, m.port.rdma.name()) {
		m.knowsRDMA = true
		m.enlist()
	}
	return x.key
}

func (m mover) Honours(key transport.Key) bool {
	return key.Epoch != 0 && key.Epoch == m.theirEpoch && !m.discarding
}

type transfer struct {
	link          *link
	buffer        *buffer
	registration  *registration // nil if the data passes through the buffer
	write, posted bool
	local         []byte // what is left
	remote, key   uint64
	idleChecks    int
	outcome       transport.Outcome
}

func (m mover) Start(write bool, local []byte, key transport.Key, offset uint64) transport.Transfer {
	l, p := m.link, m.port
	if !m.Honours(key) || !p.openRDMA() {
		return nil
	}
	e := p.rdma
	var err error
	if !l.resolved {
		if l.theirAddress, err = e.resolve(l.theirName); err != nil {
			return nil
		}
		l.resolved = true
	}
	t := p.newTransfer()
	*t = transfer{link: l, write: write, local: local, remote: key.Address + offset, key: key.Secret}
	if t.buffer, err = e.take(); err != nil {
		return nil
	}
	switch { // Copying a short read costs far less than registering its destination.
	case write:
		t.registration, err = e.register(local, sourceAccess)
	case len(local) > bufferSize:
		t.registration, err = e.register(local, localAccess)
	}
	if err != nil {
		e.give(t.buffer)
		return nil
	}
	t.buffer.transfer = t
	l.transfers++
	p.waiting = append(p.waiting, t)
	p.postTransfers()
	return t
}

func (p *port) newTransfer() *transfer {
	n := len(p.spare) - 1
	if n < 0 {
		return new(transfer)
	}
	t := p.spare[n]
	p.spare = p.spare[:n]
	return t
}

func (t *transfer) Recycle() {
	p := t.link.port
	*t = transfer{}
	p.spare = append(p.spare, t)
}

func (t *transfer) piece() []byte {
	if t.registration == nil {
		return t.buffer.bytes[:len(t.local)]
	}
	return t.local[:min(len(t.local), t.link.port.rdma.maxTransfer)]
}

func (p *port) postTransfers() {
	failed := false
	p.waiting = slices.DeleteFunc(p.waiting, func(t *transfer) bool {
		err := p.rdma.move(t.buffer, t.write, t.piece(), t.registration, t.link.theirAddress, t.remote, t.key)
		failed = failed || err != nil && err != errBusy //nolint:errorlint // It is never wrapped.
		t.posted = err == nil
		return t.posted
	})
	if failed {
		p.recall()
	}
}

func (p *port) pollTransfers() bool {
	n, err := p.rdma.poll()
	for i := range n {
		b, failure := p.rdma.event(i)
		if err = cmp.Or(err, failure); b != nil && b.transfer != nil {
			if b.transfer.posted = false; failure == nil {
				b.transfer.advance()
			}
		}
	}
	if err != nil {
		p.recall()
		return true
	}
	if len(p.waiting) > 0 {
		p.postTransfers()
	}
	if n > 0 {
		p.wake()
	}
	return n > 0
}

func (t *transfer) advance() {
	p, piece := t.link.port, t.piece()
	if t.registration == nil {
		copy(t.local, piece)
	}
	t.local, t.remote, t.idleChecks = t.local[len(piece):], t.remote+uint64(len(piece)), 0
	if len(t.local) > 0 {
		p.waiting = append(p.waiting, t)
		return
	}
	if t.registration != nil {
		p.rdma.deregister(t.registration)
	}
	p.rdma.give(t.buffer)
	t.link.transfers--
	t.outcome = transport.Delivered
}

func (p *port) checkTransfers() {
	if p.noRDMA = false; p.rdma == nil {
		return
	}
	for _, b := range p.rdma.buffers {
		if t := b.transfer; t != nil {
			if t.idleChecks++; t.idleChecks > staleChecks {
				p.recall()
				return
			}
		}
	}
}

func (t *transfer) Outcome() transport.Outcome { return t.outcome }

func (t *transfer) Recall() {
	if t.outcome == transport.Pending {
		t.link.port.recall()
	}
}
