package tcp

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/gate"
	"github.com/yonder-hpc/yonder/internal/transport"
)

func callRank(t *testing.T, tr *Transport) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", tr.own[0].String())
	must(t, err)
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// serve stands in for whatever else might listen at a peer's address. It hangs up when the test ends.
func serve(t *testing.T, handle func(net.Conn)) netip.AddrPort {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	var group sync.WaitGroup
	group.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			group.Go(func() {
				handle(conn)
				<-t.Context().Done()
				_ = conn.Close()
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		group.Wait()
	})
	return listener.Addr().(*net.TCPAddr).AddrPort()
}

// callAs makes a handshake with one rank's key, and names another rank or the same.
func callAs(t *testing.T, caller, callee *Transport, from int) (*call, error) {
	t.Helper()
	c, err := caller.challenge(callRank(t, callee).(*net.TCPConn), callee.identity.Pin)
	must(t, err)
	err = c.commit(from, 1)
	return c, err
}

// lastAnswer reads until the far end hangs up.
func lastAnswer(t *testing.T, conn net.Conn) []byte {
	t.Helper()
	answer, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection was left open")
	}
	return answer
}

// A stranger has read every card, as one who watches a launcher's traffic can.
func TestStrangersAreTurnedAway(t *testing.T) {
	ranks := startJob(t, 3, Config{})
	port, stranger := open(t, ranks[0], 1), listen(t, Config{Rank: 1, Size: 3, Loopback: true})
	conn := callRank(t, ranks[0])
	_, err := conn.Write([]byte("GET / HTTP/1.1\r\n\r\n"))
	must(t, err)
	lastAnswer(t, conn)
	for _, c := range []struct {
		key  *Transport
		from int
	}{{stranger, 1}, {ranks[2], 1}, {ranks[0], 0}, {ranks[1], 3}, {ranks[1], -1}} {
		if _, err := callAs(t, c.key, ranks[0], c.from); !errors.Is(err, denied) {
			t.Errorf("calling as rank %d with another's key drew %v", c.from, err)
		}
	}
	if port.Poll() {
		t.Fatalf("strangers reached the port: %d frames, loss %v", port.frames, port.lost)
	}
	pass(t, open(t, ranks[1], 1), port, 0)
}

func TestCrowdOfStrangers(t *testing.T) {
	ranks := startJob(t, 2, Config{Timeout: time.Hour})
	before := descriptors(t)
	const crowd = 3 * gate.Seats
	for i := range crowd {
		_, err := callRank(t, ranks[0]).Write([]byte{22, 3, 1}[:i%4]) // silent, or stalling within a record
		must(t, err)
	}
	pass(t, open(t, ranks[1], 1), open(t, ranks[0], 1), 0)
	if held := descriptors(t) - before - crowd; held > gate.Seats+10 {
		t.Errorf("%d strangers hold %d descriptors", crowd, held)
	}
}

// relayed makes two ranks, of which the first reaches the second through carry.
func relayed(t *testing.T, cfg Config, carry func(near, far net.Conn)) (caller, callee *tally) {
	cfg.Size, cfg.Loopback = 2, true
	a := listen(t, cfg)
	cfg.Rank = 1
	b := listen(t, cfg)
	relay := serve(t, func(near net.Conn) {
		far := callRank(t, b)
		go func() {
			_, _ = io.Copy(near, far)
			_ = near.Close()
		}()
		go carry(near, far)
	})
	for _, tr := range []*Transport{a, b} {
		must(t, tr.Start([][]byte{a.Card(), formatCard(b.identity.Pin, []netip.AddrPort{relay})}))
	}
	return open(t, a, 1), open(t, b, 1)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

func TestWhatTheWireShows(t *testing.T) {
	marker := bytes.Repeat([]byte("marker"), 100)
	for encrypt, shows := range map[string]bool{"on": false, "auto": true, "off": true} {
		var seen atomic.Bool
		a, b := relayed(t, Config{Encrypt: encrypt}, func(near, far net.Conn) {
			_, _ = io.Copy(writerFunc(func(b []byte) (int, error) {
				seen.Store(seen.Load() || bytes.Contains(b, marker[:6]))
				return far.Write(b)
			}), near)
		})
		a.Link(1).Send(transport.Header{}, marker)
		until(t, "the frame arrives", func() bool { return b.frames == 1 }, a, b)
		if route := b.rank.Route(0); seen.Load() != shows || route.Encrypted == shows || !strings.HasPrefix(route.Interface, "lo") {
			t.Errorf("with %s on loopback, the data shows: %v, and the route is %+v", encrypt, seen.Load(), route)
		}
	}
}

func TestAlteredDataIsNotDelivered(t *testing.T) {
	var alter atomic.Bool
	a, b := relayed(t, Config{Encrypt: "on"}, func(near, far net.Conn) {
		_, _ = io.Copy(writerFunc(func(b []byte) (int, error) {
			if alter.Load() {
				b[len(b)-20] ^= 1
			}
			return far.Write(b)
		}), near)
	})
	pass(t, a, b, 1)
	alter.Store(true)
	a.Link(1).Send(transport.Header{}, make([]byte, 64))
	until(t, "the loss is reported", func() bool { return b.lost != nil }, a, b)
	if b.frames != 1 || !errors.Is(b.lost, errProtocol) || errors.Is(b.lost, transport.ErrEnded) {
		t.Errorf("%d frames arrived, and then: %v", b.frames, b.lost)
	}
}

// Both end the connection, but only one of them loses its vote in a Shrink.
func TestADropIsNotADeath(t *testing.T) {
	for _, encrypt := range []string{"on", "off"} {
		ranks := startJob(t, 3, Config{Encrypt: encrypt})
		a, dropped, bereaved := open(t, ranks[0], 1), open(t, ranks[1], 1), open(t, ranks[2], 1)
		pass(t, a, dropped, 1)
		pass(t, a, bereaved, 2)
		a.Drop(1)
		until(t, "the drop is reported", func() bool { return dropped.lost != nil }, dropped)
		must(t, ranks[0].Close())
		until(t, "the end is reported", func() bool { return bereaved.lost != nil }, bereaved)
		if errors.Is(dropped.lost, transport.ErrEnded) || !errors.Is(bereaved.lost, transport.ErrEnded) {
			t.Errorf("the drop is %q, and the end %q", dropped.lost, bereaved.lost)
		}
	}
}

func descriptors(t *testing.T) int {
	t.Helper()
	list, err := os.ReadDir("/dev/fd")
	must(t, err)
	return len(list)
}

func TestEveryAddressIsTried(t *testing.T) {
	answer := func(message []byte) netip.AddrPort {
		return serve(t, func(conn net.Conn) { _, _ = conn.Write(message) })
	}
	wrong := map[netip.AddrPort]string{
		listen(t, Config{Rank: 1, Size: 3, Loopback: true}).own[0]: "another rank",
		answer([]byte("SSH-2.0-something\r\n")):                    "another service",
		answer([]byte("yonder tcp 7\n")):                           "version 7 of the tcp protocol, and this rank version 2",
		serve(t, func(conn net.Conn) { _ = conn.Close() }):         "hung up",
	}
	var addresses []netip.AddrPort
	for address := range wrong {
		addresses = append(addresses, address)
	}
	peer := listen(t, Config{Rank: 1, Size: 2, Loopback: true})
	caller := func(addresses ...netip.AddrPort) *tally {
		tr := listen(t, Config{Size: 2, Loopback: true})
		must(t, tr.Start([][]byte{tr.Card(), formatCard(peer.identity.Pin, addresses)}))
		return open(t, tr, 1)
	}

	port := caller(addresses...)
	port.Link(1)
	until(t, "the loss is reported", func() bool { return port.lost != nil }, port)
	for address, why := range wrong {
		wantText(t, port.lost, address.String(), why)
	}

	port = caller(append(addresses, answer(nil), peer.own[0])...)
	must(t, peer.Start([][]byte{port.rank.Card(), peer.Card()}))
	pass(t, port, open(t, peer, 1), 1)
}

// A caller that stalls in mid-handshake is sent away by the deadline, and simply calls again.
func TestSlowCallerIsNotLost(t *testing.T) {
	var calls atomic.Int64
	a, b := relayed(t, Config{Timeout: 50 * time.Millisecond}, func(near, far net.Conn) {
		if n := calls.Add(1); n <= 2*hangUps {
			_, _ = io.CopyN(far, near, 70*(n-1))
		} else {
			_, _ = io.Copy(far, near)
		}
	})
	pass(t, a, b, 1)
}

func TestBrokenProtocolIsALoss(t *testing.T) {
	frame := appendPrefix(nil, 0, transport.Header{})
	for want, rest := range map[string][]byte{
		"a frame of 1048577 bytes":      appendPrefix(nil, maxPayload+1, transport.Header{}),
		"a frame after its port closed": append(appendPrefix(nil, goodbye, transport.Header{}), frame...),
	} {
		ranks := startJob(t, 2, Config{})
		port := open(t, ranks[0], 1)
		c, err := callAs(t, ranks[1], ranks[0], 1)
		must(t, err)
		_, err = c.conn.Write(append(bytes.Clone(frame), rest...))
		must(t, err)
		until(t, "the loss is reported", func() bool { return port.lost != nil }, port)
		wantText(t, port.lost, "broke the protocol", want)
		if port.frames != 1 {
			t.Errorf("%d frames came before the loss, want 1", port.frames)
		}
	}
}

func TestUnreachablePeerKeepsItsCause(t *testing.T) {
	ranks := startJob(t, 2, Config{})
	must(t, ranks[1].Close())
	port := open(t, ranks[0], 1)
	port.Link(1)
	until(t, "the loss is reported", func() bool { return port.lost != nil }, port)
	if !errors.Is(port.lost, syscall.ECONNREFUSED) || !errors.Is(port.lost, transport.ErrEnded) {
		t.Errorf("the cause is %v", port.lost)
	}
}
