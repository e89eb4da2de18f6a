//go:build cgo && linux

package ofi

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/transport"
)

const (
	// window is how many packets may be on their way or undelivered. It bounds what a receiver holds for one peer.
	window = 64
	// maxQueued is how many more may wait at the sender.
	maxQueued = 4
	// Frames that follow each other within burstGap share a packet, which stays open for at most maxHold.
	burstGap = 10 * time.Microsecond
	maxHold  = 100 * time.Microsecond
)

var errCutOff = errors.New("ofi: the peer has cut this rank off")

// A link is a port's conversation with one peer. Packet numbers wrap.
type link struct {
	port *port
	peer int

	token, theirToken uint64
	address           uint64
	greeted           bool // the peer's token and address are known
	discarding        bool // nothing more is sent
	cut               bool // nor delivered
	sending, holding  bool // in the port's list of that name

	queue                   []*buffer // packets yet to be posted, of which the last is open
	sent, arrived, consumed uint16    // ours that were posted, that the peer holds, and that it has delivered
	asked                   uint16    // sent, when a receipt was last asked for
	wantsReceipt            bool
	busy                    bool // the provider refused the last packet
	refused                 bool // a Send failed, and its caller is owed a Wake
	sendRound               uint64
	lastSend, lastPost      time.Duration

	held                      [window]*buffer // by number
	heldOffset                int             // how much of the first has been delivered
	received, delivered, told uint16          // theirs that came with no gap, that the sink took, and that it knows of
	receiptAt                 uint16          // a receipt is due once received has reached this
	receiptDue, owesReceipt   bool
	garbled                   bool

	cause     error // why the peer is lost, until that is reported
	lastWords int   // polls since then

	waited    bool   // something was unconfirmed at the last check,
	checked   uint16 // when arrived had this value
	answers   int    // to probes, since then
	failed    bool   // the provider has given up on a packet
	lastError error

	rdmaLink
}

func (*link) Limits() transport.Limits {
	return transport.Limits{Payload: maxPayload, Chunk: maxPayload}
}

func (l *link) Send(h transport.Header, payload []byte) bool {
	if len(payload) > maxPayload {
		panic("ofi: the payload exceeds the link's limit")
	}
	if len(l.queue) > 0 && !l.fits(payload) {
		if l.transmit(); len(l.queue) >= maxQueued {
			l.refused = true
			return false
		}
	}
	if !l.append(recordFrame, h, payload) {
		return true
	}
	p := l.port
	p.fresh = true
	bursting := l.sendRound == p.round
	if h.Meta&transport.More != 0 || p.delivering || bursting && l.mayWait() {
		l.enlist()
		return true
	}
	l.sendRound = p.round
	if l.transmit(); len(l.queue) > 0 {
		l.enlist()
	}
	if bursting {
		l.lastPost = cpu.Now()
		l.lastSend = l.lastPost
	}
	return true
}

func (l *link) mayWait() bool {
	previous := l.lastSend
	l.lastSend = cpu.Now()
	return l.lastSend-previous < burstGap && l.lastSend-l.lastPost < maxHold
}

func (l *link) fits(payload []byte) bool {
	return len(l.queue[len(l.queue)-1].bytes)+recordSize+len(payload) <= bufferSize
}

// append adds a record to the queue, however long that is, and reports false if it was discarded instead.
func (l *link) append(kind recordKind, h transport.Header, payload []byte) bool {
	if l.discarding {
		return false
	}
	if len(l.queue) == 0 || !l.fits(payload) {
		b := l.newPacket()
		if b == nil {
			return false
		}
		l.queue = append(l.queue, b)
	}
	b := l.queue[len(l.queue)-1]
	b.bytes = appendRecord(b.bytes, kind, h, payload)
	return true
}

func (l *link) newPacket() *buffer {
	b, err := l.port.packets.take()
	if err != nil {
		l.lose(fmt.Errorf("ofi: %w", err))
		return nil
	}
	b.link, b.bytes = l, b.bytes[:headerSize]
	return b
}

func (l *link) enlist() {
	if !l.sending {
		l.sending = true
		l.port.sending = append(l.port.sending, l)
	}
}

func (l *link) mayPost() bool { return len(l.queue) > 0 && l.sent-l.consumed < window }

func (l *link) canTransmit() bool {
	return l.greeted && (l.mayPost() || l.owesReceipt || l.wantsReceipt)
}

// transmit posts what the window and the provider allow, and reports whether there was any.
func (l *link) transmit() (moved bool) {
	for l.canTransmit() {
		if l.mayPost() {
			if !l.post(l.queue[0]) {
				break
			}
			l.sent++
			l.queue = l.queue[:copy(l.queue, l.queue[1:])]
			l.madeRoom()
		} else if b := l.newPacket(); b == nil {
			break
		} else if !l.post(b) {
			l.port.packets.give(b)
			break
		}
		moved = true
	}
	return moved
}

func (l *link) post(b *buffer) bool {
	header{l.theirToken, l.sent, l.received, l.delivered, l.wantsReceipt}.put(b.bytes)
	err := l.port.packets.send(b, l.address)
	if l.busy = err != nil; l.busy {
		if !errors.Is(err, errBusy) {
			l.lastError = err
		}
		return false
	}
	l.told, l.owesReceipt, l.wantsReceipt = l.delivered, false, false
	return true
}

func (l *link) madeRoom() {
	if l.refused {
		l.refused = false
		l.port.change()
	}
}

func (l *link) askReceipt() {
	if l.asked != l.sent && l.arrived != l.sent {
		l.asked, l.wantsReceipt = l.sent, true
		l.enlist()
	}
}

func (l *link) oweReceipt() {
	if !l.discarding {
		l.owesReceipt = true
		l.enlist()
	}
}

func (l *link) hear(n note) {
	switch n.kind {
	case noteHello:
		if l.discarding || l.greeted {
			return
		}
		address, err := l.port.packets.resolve(n.name)
		if err != nil {
			l.suspect(err)
			return
		}
		l.greeted, l.address, l.theirToken = true, address, n.token
	case noteClosed:
		l.discard()
	case noteDropped:
		l.lose(errors.Join(errCutOff, descriptorShortage()))
	case noteLost:
		l.lose(n.cause)
	case noteRunning:
		l.answers++
	}
}

// suspect records that a packet was lost, or cannot be sent. That is no verdict: the peer may just have closed its port.
func (l *link) suspect(err error) {
	if l.lastError = err; !l.failed {
		l.failed, l.answers = true, 0
	}
}

// check finds a fabric that has failed while TCP still works. A peer that answers probes and yet confirms nothing is
// out of reach. One that does neither is stopped, and is waited for.
func (l *link) check() {
	waiting := (l.greeted || l.failed) && !l.discarding && (l.arrived != l.sent || l.mayPost())
	stuck := waiting && l.waited && l.arrived == l.checked
	l.waited, l.checked = waiting, l.arrived
	patience := int(l.port.t.cfg.Timeout / checkEvery)
	if l.failed {
		patience = 1
	}
	switch {
	case !stuck:
		l.answers, l.failed = 0, l.failed && (waiting || !l.greeted)
		if waiting {
			l.askReceipt()
		}
	case l.answers > patience: // One answer may be older than the trouble.
		silence := fmt.Errorf("ofi: the peer is running, but %s does not reach it", l.port.t.offer.provider)
		l.lose(errors.Join(silence, l.lastError, descriptorShortage()))
	default:
		l.askReceipt()
		l.port.tell(note{kind: noteProbe, peer: l.peer})
	}
}

// descriptorShortage returns an error if the process has fewer descriptors left than a few connections take. A provider
// that runs out of them does not say so: it only fails to connect.
func descriptorShortage() error {
	for range 8 {
		fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
		if err != nil {
			return err
		}
		defer unix.Close(fd) //nolint:gocritic // They must all be open at once.
	}
	return nil
}

// discard ends sending.
func (l *link) discard() {
	for _, b := range l.queue {
		l.port.packets.give(b)
	}
	l.discarding, l.queue, l.owesReceipt, l.wantsReceipt = true, nil, false, false
	l.madeRoom()
	if l.transfers > 0 {
		l.port.recall()
	}
}

// lose has the peer reported as lost, after what has come from it.
func (l *link) lose(cause error) {
	if l.cause == nil {
		l.cause = cause
		l.discard()
		l.hold()
	}
}

func (l *link) cutOff() {
	p := l.port
	l.cut = true
	if l.discard(); l.knowsRDMA {
		p.recall() // It may be alive, and it has keys.
	}
	for i, b := range l.held {
		if b != nil {
			p.packets.give(b)
			l.held[i] = nil
		}
	}
	if delete(p.byToken, l.token); l.token != 0 {
		p.tell(note{kind: noteDropped, peer: l.peer})
	}
}
