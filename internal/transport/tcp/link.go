package tcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/transport"
)

const (
	// batchSize bounds the frames that wait together for one system call.
	batchSize = 64 << 10
	// A payload above maxBatched is not copied to join a batch, nor one above maxCopied to leave alone.
	maxBatched = 16 << 10
	maxCopied  = 1 << 10
	// A frame that follows another within burstGap is part of a burst, and may be held back for up to maxHold.
	burstGap = 10 * time.Microsecond
	maxHold  = 100 * time.Microsecond
)

type linkState uint8

const (
	connecting linkState = iota // the port has not yet adopted the outcome
	sending
	discarding // the peer is lost or dropped, or its port is closed
)

// A link is a port's connection to one peer. Transport.mu guards all of it until it is settled. From then on it
// belongs to the port's owner, who takes that lock only to change fd and to read silent.
type link struct {
	port *port
	peer int

	stopDialing context.CancelFunc // set once this side calls, or inquires
	settled     bool               // fd or cause is set, and no other connection will be used
	silent      bool               // the far host stopped answering
	cause       error
	wire

	state    linkState // the owner's alone, even before the link is settled
	in       decoder
	doubtful bool // the peer has hung up, and may yet be alive

	out          []byte // accepted bytes, of which the socket has taken out[:taken]
	taken        int
	full         bool // the socket did not take all that it was last offered
	refused      bool // a Send failed, and its caller is owed a Wake
	watchingRoom bool
	unread       bool // listed in port.unread
	holding      bool // listed in port.holding
	written      bool // listed in port.written

	streak, streakArms   uint64        // direct reads that delivered, since port.arms had that value
	readRound, sendRound uint64        // the last of the port's rounds with a read, and with a Send without More
	lastSend, lastWrite  time.Duration // on the port's clock
	ringAfter, lullEnds  time.Duration // for the doorbell
}

// Limits are largest on loopback, where each further system call shows: 1 MiB takes a quarter longer in four pieces.
// A network is slower than its sender, so there the part of a frame that the socket leaves has to be copied and kept.
func (l *link) Limits() transport.Limits {
	if l.port.t.cfg.Loopback {
		return transport.Limits{Payload: maxPayload, Chunk: maxPayload}
	}
	return transport.Limits{Payload: maxPayload / 4, Chunk: maxPayload / 4}
}

func (l *link) Send(h transport.Header, payload []byte) bool {
	if len(payload) > maxPayload {
		panic("tcp: the payload exceeds the link's limit")
	}
	if l.state != sending {
		return l.state == discarding || l.sendEarly(h, payload)
	}
	if l.full && !l.fits(payload) {
		if l.write(nil); l.state == discarding {
			return true
		}
		if l.full {
			l.refused = true
			return false
		}
	}
	if l.fits(payload) && (l.full || len(payload) <= maxBatched && l.mayWait(h)) {
		l.append(h, payload)
		l.hold()
		return true
	}
	if len(payload) <= maxCopied {
		l.append(h, payload)
		l.write(nil)
	} else {
		l.out = appendPrefix(l.out, uint64(len(payload)), h)
		l.write(payload)
	}
	l.lastWrite = l.port.now()
	if l.lastSend = l.lastWrite; len(payload) > maxBatched {
		l.lullEnds = l.lastWrite + lull
	}
	return true
}

func (l *link) fits(payload []byte) bool { return len(l.out)+prefixSize+len(payload) <= batchSize }

func (l *link) append(h transport.Header, payload []byte) {
	l.out = append(appendPrefix(l.out, uint64(len(payload)), h), payload...)
	if pad := padding(len(payload)); pad > 0 {
		l.out = append(l.out, zeros[:pad]...)
	}
}

// mayWait reports whether more frames are likely to follow this one at once.
func (l *link) mayWait(h transport.Header) bool {
	p := l.port
	if h.Meta&transport.More != 0 || p.delivering {
		return true
	}
	if l.sendRound != p.round {
		l.sendRound = p.round
		return false
	}
	now := p.now()
	gap := now - l.lastSend
	l.lastSend = now
	return gap < burstGap && now-l.lastWrite < maxHold
}

func (l *link) hold() {
	if !l.holding {
		l.holding = true
		l.port.holding = append(l.port.holding, l)
	}
}

// sendEarly keeps a frame for the goroutine that settles the link, unless that has just happened.
func (l *link) sendEarly(h transport.Header, payload []byte) bool {
	t := l.port.t
	t.mu.Lock()
	if l.settled {
		t.mu.Unlock()
		l.port.adopt()
		return l.Send(h, payload)
	}
	defer t.mu.Unlock()
	if len(l.out) > 0 && !l.fits(payload) {
		l.refused = true
		return false
	}
	l.append(h, payload)
	l.hold()
	return true
}

// write offers the socket what is buffered and then a payload whose prefix is the last thing buffered. It buffers
// what is not taken, and reports whether anything changed.
func (l *link) write(payload []byte) bool {
	pad := zeros[:padding(len(payload))]
	n, err := l.offer(l.out[l.taken:], payload, pad)
	if err != nil {
		l.writeFailed(err)
		return true
	}
	l.noteWritten()
	beyond := l.taken + n - len(l.out)
	if beyond < 0 {
		l.taken += n
		beyond = 0
	} else {
		l.out, l.taken = l.out[:0], 0
	}
	if beyond < len(payload)+len(pad) {
		l.out = append(l.out, payload[min(beyond, len(payload)):]...)
		l.out = append(l.out, pad[max(0, beyond-len(payload)):]...)
	}
	if len(l.out) > 0 {
		l.full = true
		l.hold()
	} else {
		l.emptied()
	}
	return n > 0
}

func (l *link) noteWritten() {
	if !l.written {
		l.written = true
		l.port.written = append(l.port.written, l)
	}
}

// writeFailed leaves the loss to be found by reading, since frames may have come before it.
func (l *link) writeFailed(err error) {
	if !hungUp(err) {
		l.cause = err
		_ = unix.Shutdown(l.fd, unix.SHUT_RDWR)
	}
	l.discard()
}

func (l *link) discard() {
	l.state, l.out, l.taken = discarding, nil, 0
	l.emptied()
}

// emptied tells whoever waits for room that there is some.
func (l *link) emptied() {
	p := l.port
	if l.full || l.refused {
		p.roomMade = p.roomMade || l.refused
		l.full, l.refused = false, false
		p.wake()
	}
	if l.watchingRoom {
		l.watchingRoom = false
		_ = p.poller.watchRoom(l.fd, false) // At worst the port wakes for nothing.
	}
}

// settle records how connecting ended, and sends the early frames so that they need no further Poll.
// The caller holds Transport.mu.
func (l *link) settle(w wire, cause error) {
	p := l.port
	if l.settled || p.t.closed {
		if w.fd != noSocket {
			closeSocket(w.fd)
		}
		return
	}
	l.settled, l.wire, l.cause = true, w, cause
	if l.stopDialing != nil {
		l.stopDialing()
	}
	if w.fd != noSocket && len(l.out) > 0 {
		l.taken, _ = l.offer(l.out, nil, nil) // The next write meets the same error.
	}
	if p.closed {
		l.linger()
		return
	}
	p.announce(l)
}

// announce leaves a link for the port's owner to adopt. The caller holds Transport.mu.
func (p *port) announce(l *link) {
	p.news = append(p.news, l)
	p.hasNews.Store(true)
	p.wake()
}

// explain says why reading ended. The caller holds Transport.mu.
func (l *link) explain(err error) error {
	if l.cause != nil {
		err = l.cause
	}
	switch {
	case l.silent:
		return fmt.Errorf("tcp: the peer's host has not answered for %v: %w", l.port.t.cfg.Timeout, unix.ETIMEDOUT)
	case errors.Is(err, unix.ETIMEDOUT):
		return fmt.Errorf("tcp: the peer's host has not answered: %w", err)
	case errors.Is(err, io.EOF):
		return errors.New("tcp: the peer closed the connection")
	}
	return fmt.Errorf("tcp: %w", err)
}

// hasUnread reports whether the link may have frames that have left its socket, of which the poller says nothing.
func (l *link) hasUnread() bool { return l.in.declined || l.cipher != nil && l.cipher.pending() }
