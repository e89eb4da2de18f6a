package tcp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"

	"github.com/yonder-hpc/yonder/internal/base/secure"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// Every connection begins with TLS, even one that goes on in clear:
//
//	callee:  its banner
//	both:    the TLS handshake, after which the caller checks the callee's key against its card
//	caller:  a route, within TLS, by which the callee checks the caller's key
//	callee:  a verdict, which says whether this connection is the one that the pair uses
//
// The verdict is a byte outside TLS, so that TLS has read nothing ahead when the port takes the socket. Forging it
// does no more than forging a reset.
var protocol = secure.Protocol{Name: "tcp", Version: 2}

// A verdict is the callee's answer. All but proceed are errors.
type verdict byte

const (
	proceed   verdict = iota + 1
	again             // the callee is crowded, or its own call takes precedence
	denied            // the caller's key is not that of the rank that it names
	cutOff            // the callee has dropped or lost the caller
	exhausted         // the callee has no descriptor left
)

func (v verdict) Error() string {
	switch v {
	case again:
		return "it is busy"
	case denied:
		return "it does not know this rank's key"
	case cutOff:
		return "it has cut this rank off"
	case exhausted:
		return "it has run out of descriptors"
	default:
		return fmt.Sprintf("it gave the unknown answer %d", byte(v))
	}
}

var errOtherKey = errors.New("it is another rank, or of another job")

// A route is what a connection is for.
type route struct {
	From      uint32
	Lane      transport.LaneID
	Encrypted bool
}

// A call is a connection whose far end has proved to be the peer.
type call struct {
	conn      *net.TCPConn
	tls       *secure.Conn
	encrypted bool
}

func endOf(address net.Addr) netip.AddrPort {
	a := address.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
}

// encrypts reports whether a connection is to stay in TLS. One to an address of this host never leaves it.
func (t *Transport) encrypts(conn *net.TCPConn) bool {
	far := endOf(conn.RemoteAddr()).Addr()
	return t.cfg.Encrypt == "on" || t.cfg.Encrypt != "off" && !far.IsLoopback() && far != endOf(conn.LocalAddr()).Addr()
}

// challenge is the caller's first half. It succeeds if the callee holds the pinned key.
func (t *Transport) challenge(conn *net.TCPConn, pin secure.Pin) (c *call, err error) {
	if err := protocol.Expect(conn); err != nil {
		return nil, err
	}
	c = &call{conn: conn, encrypted: t.encrypts(conn)}
	switch c.tls, err = t.identity.Call(conn, !c.encrypted); {
	case hungUp(err):
		return nil, again // It sends slow callers away when it is crowded.
	case err != nil:
		return nil, err
	case c.tls.Peer() != pin:
		return nil, errOtherKey
	}
	return c, nil
}

// commit is the caller's second half. It succeeds if the callee has taken the connection into use.
func (c *call) commit(from int, lane transport.LaneID) error {
	if err := binary.Write(c.tls, binary.LittleEndian, route{uint32(from), lane, c.encrypted}); err != nil {
		return err
	}
	var answer [1]byte
	if _, err := io.ReadFull(c.conn, answer[:]); err != nil {
		return err
	}
	if v := verdict(answer[0]); v != proceed {
		return v
	}
	return nil
}

// say cannot block: it is one byte into an empty buffer. If the caller has gone, reading will show it.
func (c *call) say(v verdict) { _, _ = c.conn.Write([]byte{byte(v)}) }

// wire pairs a call's TLS with its detached socket.
func (c *call) wire(fd int) wire {
	if !c.encrypted {
		return wire{fd: fd}
	}
	c.tls.Detach()
	return wire{fd, &cipher{tls: c.tls}}
}
