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

// openBells opens all of them or none.
func (t *Transport) openBells(addresses []netip.AddrPort) {
	for _, address := range addresses {
		bell, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
		if err != nil {
			t.closeBells()
			t.bells = nil
			return
		}
		t.bells = append(t.bells, bell)
		t.background.Go(func() { t.answerBell(bell) })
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
	if l.ringAfter == 0 {
		l.ringAfter = ringAfter + 2*roundTrip(l.fd)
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
	for _, bell := range t.bells {
		if from := bell.LocalAddr().(*net.UDPAddr).AddrPort().Addr(); from.IsUnspecified() || from.Unmap() == to.local {
			sendAtOnce(bell, from.Is4(), to.addresses[0], binary.LittleEndian.AppendUint64(to.pin[:bellToken:bellToken], uint64(p.id)))
		}
	}
	return true
}

// sendAtOnce drops the datagram where package net would wait for room.
func sendAtOnce(bell *net.UDPConn, inet4 bool, to netip.AddrPort, datagram []byte) {
	var address unix.Sockaddr = &unix.SockaddrInet6{Port: int(to.Port()), Addr: to.Addr().As16()}
	if inet4 && to.Addr().Is4() {
		address = &unix.SockaddrInet4{Port: int(to.Port()), Addr: to.Addr().As4()}
	}
	if raw, err := bell.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Sendto(int(fd), datagram, 0, address) })
	}
}
