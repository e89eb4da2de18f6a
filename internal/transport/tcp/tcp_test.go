package tcp

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/gate"
	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/transporttest"
)

func listen(t testing.TB, cfg Config) *Transport {
	t.Helper()
	tr, err := Listen(cfg)
	must(t, err)
	t.Cleanup(func() { must(t, tr.Close()) })
	return tr
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startJob makes n ranks on loopback.
func startJob(t testing.TB, n int, cfg Config) []*Transport {
	t.Helper()
	ranks, cards := make([]*Transport, n), make([][]byte, n)
	for rank := range ranks {
		cfg.Rank, cfg.Size, cfg.Loopback = rank, n, cfg.Interface == ""
		ranks[rank] = listen(t, cfg)
		cards[rank] = ranks[rank].Card()
	}
	for _, tr := range ranks {
		must(t, tr.Start(cards))
	}
	return ranks
}

func TestConformance(t *testing.T) {
	for name, cfg := range map[string]Config{"one machine": {}, "as between machines": {Interface: "127.0.0.0/8", Encrypt: "on"}} {
		t.Run(name, func(t *testing.T) {
			transporttest.Run(t, func(t *testing.T, n int) (ranks []transport.Transport) {
				if cfg.Encrypt == "on" && strings.HasSuffix(t.Name(), "NoAllocation") {
					t.Skip("crypto/tls allocates a few bytes for each record that it reads")
				}
				for _, tr := range startJob(t, n, cfg) {
					ranks = append(ranks, tr)
				}
				return ranks
			})
		})
	}
}

// patience is how long something that must happen may take before a test calls it a hang.
const patience = 30 * time.Second

// A tally is a port that counts what arrives.
type tally struct {
	transport.Port
	rank   *Transport
	wakes  atomic.Int64
	frames int
	lost   error
	memory []byte // where Stream frames go, if set
}

func (s *tally) Deliver(_ int, h transport.Header, payload []byte) bool {
	if h.Meta&transport.Stream == 0 || h.C+uint64(len(payload)) == h.B {
		s.frames++
	}
	if h.Meta&transport.Stream != 0 && len(payload) > 0 && &payload[0] != &s.memory[h.C] {
		copy(s.memory[h.C:], payload)
	}
	return true
}

func (s *tally) Place(_ int, h transport.Header, n int) []byte { return s.memory[h.C:][:n] }
func (s *tally) Lost(_ int, cause error)                       { s.lost = cause }
func (*tally) Wake()                                           {}
func (s *tally) Rung()                                         { s.wakes.Add(1) }

func open(t testing.TB, tr *Transport, lane transport.LaneID) *tally {
	t.Helper()
	s := &tally{rank: tr}
	var err error
	s.Port, err = tr.Open(lane, s)
	must(t, err)
	return s
}

func until(t testing.TB, what string, done func() bool, ports ...*tally) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(50 * time.Microsecond) {
		for _, p := range ports {
			p.Poll()
		}
		if time.Since(start) > patience {
			t.Fatalf("hang: waited %v until %s", patience, what)
		}
	}
}

// pass sends a frame from one port to that of the given rank. It waits for the frame, which may have left in the
// background, and for both ports to adopt the connection.
func pass(t testing.TB, from, to *tally, rank int) {
	t.Helper()
	before := to.frames
	from.Link(rank).Send(transport.Header{}, nil)
	until(t, "the frame arrives", func() bool { return to.frames > before && !from.Buffered() || from.lost != nil }, from, to)
	must(t, from.lost)
}

func wantText(t testing.TB, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("got %q, want it to mention %q", fmt.Sprint(got), part)
		}
	}
}

func TestBadUse(t *testing.T) {
	for want, cfg := range map[string]Config{
		"no rank 2":    {Rank: 2, Size: 2},
		"is negative":  {Size: 2, Timeout: -1},
		"matches none": {Size: 2, Interface: "nowhere0"},
	} {
		_, err := Listen(cfg)
		wantText(t, err, want)
	}
	tr := listen(t, Config{Size: 2, Loopback: true})
	wantText(t, tr.Start([][]byte{tr.Card()}), "1 cards for 2 ranks")
	for card, want := range map[string]string{
		"":                                 "not a TCP card",
		"tcp/2":                            "cut short",
		"tcp/2 key 127.0.0.1:1":            "bad key",
		string(tr.Card()) + " localhost:1": "bad address",
		"tcp/1 127.0.0.1:1":                "version 1 of the tcp protocol",
	} {
		wantText(t, tr.Start([][]byte{tr.Card(), []byte(card)}), "rank 1", want)
	}
	must(t, tr.Start([][]byte{tr.Card(), tr.Card()}))
	wantText(t, tr.Start([][]byte{tr.Card(), tr.Card()}), "started already")

	port := open(t, tr, 1)
	for range 2 {
		_, err := tr.Open(1, port)
		wantText(t, err, "lane 1 was opened before")
		must(t, port.Close())
	}
	must(t, tr.Close())
	_, err := tr.Open(2, port)
	wantText(t, err, "closed")
}

func TestChoose(t *testing.T) {
	var all []gate.Address
	for _, a := range [][2]string{{"lo", "127.0.0.1"}, {"lo", "::1"}, {"eth0", "192.0.2.7"}, {"eth0", "2001:db8::7"}, {"ib0", "10.1.0.7"}} {
		all = append(all, gate.Address{Device: a[0], IP: netip.MustParseAddr(a[1])})
	}
	for _, c := range []struct {
		have []gate.Address
		cfg  Config
		want string
	}{
		{all, Config{}, "[10.1.0.7 192.0.2.7 2001:db8::7] <nil>"},
		{all, Config{Loopback: true}, "[127.0.0.1] <nil>"},
		{all, Config{Loopback: true, Interface: "eth0"}, "[127.0.0.1] <nil>"},
		{all, Config{Loopback: true, Interface: "::1/128"}, "[::1] <nil>"},
		{all, Config{Interface: "eth0"}, "[192.0.2.7 2001:db8::7] <nil>"},
		{all, Config{Interface: "10.1.2.3/16"}, "[10.1.0.7] <nil>"},
		{all, Config{Interface: "0.0.0.0/0"}, "[10.1.0.7 192.0.2.7] <nil>"},
		{all, Config{Interface: "lo"}, "[127.0.0.1] <nil>"},
		{all, Config{Interface: "eth1"}, "matches none of this host's addresses [lo 127.0.0.1"},
		{all, Config{Interface: "192.0.2.7"}, "[192.0.2.7] <nil>"},
		{all[:2], Config{}, "no address that another could reach"},
		{all[2:], Config{Loopback: true}, "loopback interface is down"},
	} {
		wantText(t, fmt.Sprintln(choose(c.have, c.cfg, func(device string) int { return map[string]int{"eth0": 1000, "ib0": 100_000}[device] })), c.want)
	}
}

// A rank can be called before it has the cards, and the first frames need no Poll from their sender.
func TestConnectsInTheBackground(t *testing.T) {
	early, late := listen(t, Config{Size: 2, Loopback: true}), listen(t, Config{Rank: 1, Size: 2, Loopback: true})
	from, to := open(t, early, 1), open(t, late, 1)
	for range 3 {
		from.Link(1).Send(transport.Header{}, nil)
	}
	must(t, early.Start([][]byte{early.Card(), late.Card()}))
	must(t, late.Start([][]byte{early.Card(), late.Card()}))
	until(t, "the frames arrive", func() bool { return to.frames == 3 }, to)
	pass(t, to, from, 0)
}

func TestOneSmallConnectionForBothDirections(t *testing.T) {
	ranks := startJob(t, 2, Config{})
	for lane := range transport.LaneID(50) {
		a, b := open(t, ranks[0], lane), open(t, ranks[1], lane)
		ab, ba := a.Link(1).(*link), b.Link(0).(*link)
		pass(t, a, b, 1)
		pass(t, b, a, 0)
		here, err := unix.Getsockname(ab.fd)
		must(t, err)
		there, err := unix.Getpeername(ba.fd)
		must(t, err)
		if !reflect.DeepEqual(here, there) {
			t.Fatalf("rank 0 uses %v, but rank 1 is connected to %v", here, there)
		}
		if size := cap(ab.out) + cap(ab.in.buffer); size > 2<<10 {
			t.Fatalf("a barely used connection has %d bytes of buffers", size)
		}
	}
}

func TestTheDoorbellWakesAPortThatIsNotArmed(t *testing.T) {
	ranks := startJob(t, 2, Config{Doorbell: true})
	if ranks[0].bells == nil || ranks[1].bells == nil {
		t.Skip("another program has the UDP port")
	}
	a, b, other := open(t, ranks[0], 1), open(t, ranks[1], 1), open(t, ranks[1], 2)
	pass(t, a, b, 1)
	bell := a.Link(1).(transport.Doorbell)
	if bell.Ring(time.Microsecond) || !bell.Ring(time.Hour) {
		t.Error("it rings at once, or never")
	}
	until(t, "the port wakes", func() bool { return b.wakes.Load() > 0 })
	if b.wakes.Load() != 1 || other.wakes.Load() != 0 {
		t.Errorf("the port woke %d times, and another lane's %d", b.wakes.Load(), other.wakes.Load())
	}
	if n := testing.AllocsPerRun(20, func() {
		bell.(*link).lullEnds = 0
		bell.Ring(time.Hour)
	}); n != 0 && !cpu.Race {
		t.Errorf("ringing makes %v allocations", n)
	}
}

func TestWhatIsHeldBack(t *testing.T) {
	ranks := startJob(t, 2, Config{})
	a, b := open(t, ranks[0], 1), open(t, ranks[1], 1)
	pass(t, a, b, 1)
	l := a.Link(1).(*link)
	send := func(meta uint64, size int, held bool, why string) {
		t.Helper()
		if l.Send(transport.Header{Meta: meta}, make([]byte, size)); a.Buffered() != held {
			t.Fatalf("Buffered is %v after %s", !held, why)
		}
	}
	a.Poll()
	send(transport.More, 8, true, "a frame with More")
	send(0, 8, false, "the first frame without More")
	l.lastSend, l.lastWrite = time.Hour, time.Hour // No time passes.
	send(0, 8, true, "a frame in a burst")
	l.lastSend, l.lastWrite = -time.Hour, time.Hour
	send(0, 8, false, "a frame after a pause")
	l.lastSend, l.lastWrite = time.Hour, -time.Hour
	send(0, 8, false, "a frame in a burst that has been held too long")
	send(transport.More, maxBatched+1, false, "a large frame")
}

// The kernel may hold frames that a reset would destroy once this rank has gone.
func TestFlushWaitsForTheKernel(t *testing.T) {
	ranks := startJob(t, 2, Config{})
	a, b := open(t, ranks[0], 1), open(t, ranks[1], 1)
	pass(t, a, b, 1)
	sent := 1
	for ; a.Flush(); sent++ {
		a.Link(1).Send(transport.Header{}, make([]byte, 8<<10))
	}
	if a.Buffered() {
		t.Fatal("Flush succeeded until the kernel's own buffer was full")
	}
	until(t, "Flush succeeds", a.Flush, b)
	must(t, ranks[0].Close())
	b.Link(0).Send(transport.Header{}, nil)
	until(t, "the loss is reported", func() bool { return b.lost != nil }, b)
	if b.frames != sent {
		t.Fatalf("%d of %d frames arrived", b.frames, sent)
	}
}

// A port that closes with its socket full still gets its goodbye through.
func TestCloseWithFullSockets(t *testing.T) {
	closeWithFullSockets(t, Config{})
	closeWithFullSockets(t, Config{Encrypt: "on"})
}

func closeWithFullSockets(t *testing.T, cfg Config) {
	ranks := startJob(t, 2, cfg)
	ports := []*tally{open(t, ranks[0], 1), open(t, ranks[1], 1)}
	pass(t, ports[0], ports[1], 1)
	for rank, p := range ports {
		for p.Link(1-rank).Send(transport.Header{}, make([]byte, maxPayload-1)) {
			continue
		}
	}
	for _, p := range ports {
		must(t, p.Close())
	}
	for _, tr := range ranks {
		until(t, "the connection is released", func() bool {
			tr.mu.Lock()
			defer tr.mu.Unlock()
			return len(tr.ports) == 0
		})
	}
}
