package tcp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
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

// recorder keeps what is written to a connection.
type recorder struct {
	net.Conn
	said []byte
}

func (r *recorder) Write(b []byte) (int, error) {
	r.said = append(r.said, b...)
	return r.Conn.Write(b)
}

// record makes a true handshake as rank 1, and returns what that side said.
func record(t *testing.T, tr *Transport, lane transport.LaneID) *recorder {
	t.Helper()
	conn := &recorder{Conn: callRank(t, tr)}
	h := handshake{conn: conn, secret: secret}
	must(t, h.challenge(route{1, 0, lane}))
	must(t, h.commit())
	return conn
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

func TestStrangersAreTurnedAway(t *testing.T) {
	said := record(t, startJob(t, 2, Config{})[0], 1).said
	ranks := startJob(t, 2, Config{})
	port := open(t, ranks[0], 1)
	frame := appendPrefix(nil, 0, transport.Header{})
	try := func(message []byte) []byte {
		conn := callRank(t, ranks[0])
		_, _ = conn.Write(append(bytes.Clone(message), frame...)) // The rank may hang up first.
		return lastAnswer(t, conn)
	}
	if answer := try([]byte("GET / HTTP/1.1\r\n\r\n")); len(answer) > 0 {
		t.Errorf("junk drew the answer %q", answer)
	}
	if answer := try(said); len(answer) > replySize {
		t.Errorf("a replay drew the verdict %v", answer[replySize:])
	}
	for i := len(magic); i < helloSize; i++ { // The MAC covers the version, the ranks, the lane and the nonce.
		forged := bytes.Clone(said)
		forged[i] ^= 1
		if answer := try(forged); !bytes.HasPrefix(refusal(denied), answer) {
			t.Errorf("a hello with byte %d changed drew the answer %q", i, answer)
		}
	}
	for _, r := range []route{{0, 0, 1}, {2, 0, 1}, {1, 1, 1}, {-1, 0, 1}} {
		h := handshake{conn: callRank(t, ranks[0]), secret: secret}
		if err := h.challenge(r); !errors.Is(err, denied) {
			t.Errorf("the route %v drew %v", r, err)
		}
	}
	if port.Poll() {
		t.Fatalf("strangers reached the port: %d frames, loss %v", port.frames, port.lost)
	}
	pass(t, open(t, ranks[1], 1), port, 0)
}

func TestCrowdOfStrangers(t *testing.T) {
	hello := record(t, startJob(t, 2, Config{})[0], 1).said[:helloSize]
	for name, message := range map[string][]byte{"silent": nil, "stalling": hello[:20], "replaying": hello} {
		t.Run(name, func(t *testing.T) {
			ranks := startJob(t, 2, Config{Timeout: time.Hour})
			before := descriptors(t)
			const crowd = 3 * gate.Seats
			for range crowd {
				_, err := callRank(t, ranks[0]).Write(message)
				must(t, err)
			}
			pass(t, open(t, ranks[1], 1), open(t, ranks[0], 1), 0)
			if held := descriptors(t) - before - crowd; held > gate.Seats+10 {
				t.Errorf("%d strangers hold %d descriptors", crowd, held)
			}
		})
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
		listen(t, Config{Rank: 1, Size: 3, Loopback: true, Secret: []byte("other")}).own[0]: "another secret",
		listen(t, Config{Rank: 2, Size: 3, Loopback: true}).own[0]:                          "another rank",

		answer([]byte("SSH-2.0-something\r\n")):                    "not a yonder rank",
		answer(binary.LittleEndian.AppendUint32([]byte(magic), 7)): "wire version 7 and this rank speaks version 1",
		answer(refusal(proceed)):                                   "did not prove",
		serve(t, func(conn net.Conn) { _ = conn.Close() }):         "hung up",
	}
	var addresses []netip.AddrPort
	for address := range wrong {
		addresses = append(addresses, address)
	}
	caller := func(addresses ...netip.AddrPort) *tally {
		tr := listen(t, Config{Size: 2, Loopback: true})
		must(t, tr.Start([][]byte{tr.Card(), formatCard(addresses)}))
		return open(t, tr, 1)
	}

	port := caller(addresses...)
	port.Link(1)
	until(t, "the loss is reported", func() bool { return port.lost != nil }, port)
	for address, why := range wrong {
		wantText(t, port.lost, address.String(), why)
	}

	peer := listen(t, Config{Rank: 1, Size: 2, Loopback: true})
	pass(t, caller(append(addresses, answer(nil), peer.own[0])...), open(t, peer, 1), 1)
}

// A caller that stalls in mid-handshake is sent away by the deadline, and simply calls again.
func TestSlowCallerIsNotLost(t *testing.T) {
	for _, stallAt := range []int{0, helloSize} {
		callee := listen(t, Config{Rank: 1, Size: 2, Loopback: true, Timeout: 20 * time.Millisecond})
		calls := make(chan struct{}, 2*hangUps)
		relay := serve(t, func(near net.Conn) {
			far := callRank(t, callee)
			select {
			case calls <- struct{}{}:
				_, _ = io.CopyN(far, near, int64(stallAt))
			default:
				go func() { _, _ = io.Copy(far, near) }()
			}
			go func() {
				_, _ = io.Copy(near, far)
				_ = near.Close()
			}()
		})
		caller := listen(t, Config{Size: 2, Loopback: true})
		must(t, caller.Start([][]byte{caller.Card(), formatCard([]netip.AddrPort{relay})}))
		pass(t, open(t, caller, 1), open(t, callee, 1), 1)
	}
}

func TestBrokenProtocolIsALoss(t *testing.T) {
	frame := appendPrefix(nil, 0, transport.Header{})
	for want, rest := range map[string][]byte{
		"a frame of 1048577 bytes":      appendPrefix(nil, maxPayload+1, transport.Header{}),
		"a frame after its port closed": append(appendPrefix(nil, goodbye, transport.Header{}), frame...),
	} {
		tr := startJob(t, 2, Config{})[0]
		port := open(t, tr, 1)
		_, err := record(t, tr, 1).Write(append(bytes.Clone(frame), rest...))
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
	if !errors.Is(port.lost, syscall.ECONNREFUSED) {
		t.Errorf("the cause is %v", port.lost)
	}
}
