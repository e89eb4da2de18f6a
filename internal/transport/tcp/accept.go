package tcp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/gate"
)

// startLag is how long a caller is kept while this rank waits for the cards. After that it calls again.
const startLag = 100 * time.Millisecond

// greet takes a caller through the handshake. Whatever goes wrong before its proof concerns no port.
func (t *Transport) greet(conn *net.TCPConn) (admit func()) {
	var r route
	tls, err := t.identity.Answer(conn, protocol)
	if err != nil || binary.Read(tls, binary.LittleEndian, &r) != nil {
		return nil
	}
	select {
	case <-t.started:
	case <-time.After(startLag):
		return nil
	}
	c := &call{conn, tls, r.Encrypted}
	if from := int(r.From); from >= t.cfg.Size || from == t.cfg.Rank || tls.Peer() != t.peers[from].pin {
		c.say(denied)
		return nil
	}
	return func() { t.admit(c, r) }
}

// admit gives a proved caller its verdict. When both ranks call at once, the lower rank's call is used. Neither
// has sent a frame by then, so there is nothing to lose or reorder.
func (t *Transport) admit(c *call, r route) {
	defer c.conn.Close()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	l := t.port(r.Lane).link(int(r.From))
	switch {
	case l.settled && l.fd == noSocket:
		c.say(cutOff)
		return
	case l.settled, l.stopDialing != nil && t.cfg.Rank < l.peer:
		c.say(again)
		return
	}
	fd, err := t.takeSocket(c.conn)
	switch {
	case err == nil:
		c.say(proceed)
		t.peers[l.peer].reached(c)
		l.settle(c.wire(fd), nil)
		return
	case gate.OutOfDescriptors(err):
		c.say(exhausted)
	default:
		c.say(cutOff)
	}
	l.settle(noWire, fmt.Errorf("tcp: accepting rank %d: %w", l.peer, err))
}

func (t *Transport) takeSocket(conn *net.TCPConn) (int, error) {
	if err := t.gate.KeepSpare(); gate.OutOfDescriptors(err) {
		return noSocket, errors.Unwrap(err)
	}
	fd, err := detach(conn)
	if err != nil {
		return noSocket, err
	}
	if err := t.tune(fd); err != nil {
		closeSocket(fd)
		return noSocket, err
	}
	return fd, nil
}
