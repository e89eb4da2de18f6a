package tcp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// A rank that has been polling does not watch its sockets, and takes a millisecond or two to notice that its program
// has gone off to compute. Watching them would slow every frame. So a peer that waits in vain sends a datagram to the
// UDP port of the listener's number, which Go's netpoller always watches. It holds the start of the rank's pin, and a
// lane. It only makes that lane poll, so one that is lost, blocked or forged does no harm.
const (
	bellToken = 8
	// ringAfter is how long an answer may take from a rank that is awake, beyond the network's own time and the
	// engine's first spin.
	ringAfter = 20 * time.Microsecond
	// lull is how long a link is not rung after a long frame, which the peer is busy reading, and after a slow answer:
	// a peer that has been rung stays armed, and ringing again would only slow it.
	lull = time.Millisecond
)

// A bell's descriptor is for sending, which must neither wait nor allocate.
type bell struct {
	*net.UDPConn
	fd      int
	address netip.Addr
}

// A ring is room for a port's datagram.
type ring struct {
	datagram [bellToken + 8]byte
	to4      unix.SockaddrInet4
	to6      unix.SockaddrInet6
}

// openBells opens all of them or none.
func (t *Transport) openBells(addresses []netip.AddrPort) {
	for _, address := range addresses {
		conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
		if err != nil {
			t.closeBells()
			t.bells = nil
			return
		}
		b := bell{conn, noSocket, conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr()}
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { b.fd = int(fd) }) // It stays open as long as any port is in use.
		}
		t.bells = append(t.bells, b)
		t.background.Go(func() { t.answerBell(conn) })
	}
}

func (t *Transport) closeBells() {
	for _, bell := range t.bells {
		_ = bell.Close() // Nothing is left to send.
	}
}

func (t *Transport) answerBell(bell *net.UDPConn) {
	datagram := make([]byte, bellToken+8)
	for {
		n, err := bell.Read(datagram)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if n == len(datagram) && bytes.HasPrefix(datagram, t.identity.Pin[:bellToken]) {
			t.mu.Lock()
			if p := t.ports[transport.LaneID(binary.LittleEndian.Uint64(datagram[bellToken:]))]; p != nil && !p.closed {
				if sink, hears := p.sink.(transport.DoorbellSink); hears {
					sink.Rung()
				}
			}
			t.mu.Unlock()
		}
	}
}

// Ring implements transport.Doorbell.
func (l *link) Ring(waited time.Duration) (done bool) {
	p, t := l.port, l.port.t
	if l.state != sending || t.bells == nil {
		return true
	}
	if waited < l.ringAfter {
		return false
	}
	now := p.now()
	early := now < l.lullEnds
	if l.lullEnds = now + lull; early {
		return true
	}
	t.mu.Lock()
	to := t.peers[l.peer]
	t.mu.Unlock()
	if !to.hasBell || len(to.addresses) != 1 {
		return true
	}
	r, far := &p.ring, to.addresses[0]
	binary.LittleEndian.PutUint64(r.datagram[copy(r.datagram[:], to.pin[:bellToken]):], uint64(p.id))
	for _, b := range t.bells {
		switch {
		case !b.address.IsUnspecified() && b.address.Unmap() != to.local:
		case b.address.Is4() && far.Addr().Is4():
			r.to4.Port, r.to4.Addr = int(far.Port()), far.Addr().As4()
			_ = unix.Sendto(b.fd, r.datagram[:], 0, &r.to4)
		default:
			r.to6.Port, r.to6.Addr = int(far.Port()), far.Addr().As16()
			_ = unix.Sendto(b.fd, r.datagram[:], 0, &r.to6)
		}
	}
	return true
}
