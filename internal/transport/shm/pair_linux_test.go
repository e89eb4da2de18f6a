package shm

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/transport"
)

const patience = 20 * time.Second

type arrival struct {
	header  transport.Header
	payload []byte
}

// A side is a port whose sink keeps all that it is given.
type side struct {
	t       *testing.T
	port    *port
	link    *link // to the other side of a pair
	arrived []arrival
	cause   error
	wakes   chan struct{}
}

func openSide(t *testing.T, end *Transport) *side {
	t.Helper()
	s := &side{t: t, wakes: make(chan struct{}, 1)}
	p, err := end.Open(0, s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	s.port, _ = p.(*port)
	return s
}

// pair returns two ranks with a ring each way. The lower has both boxes.
func pair(t *testing.T) (lower, higher *side) {
	t.Helper()
	return pairWith(t, MinRingSize)
}

func pairWith(t *testing.T, ringSize int) (lower, higher *side) {
	t.Helper()
	ends := connect(t, 2, Config{RingSize: ringSize})
	lower, higher = openSide(t, ends[0]), openSide(t, ends[1])
	lower.link, _ = lower.port.Link(1).(*link)
	higher.link, _ = higher.port.Link(0).(*link)
	lower.send(0, nil)
	higher.receive(0, nil)
	higher.send(0, nil)
	lower.receive(0, nil)
	return lower, higher
}

func (s *side) Deliver(_ int, h transport.Header, payload []byte) bool {
	s.arrived = append(s.arrived, arrival{h, bytes.Clone(payload)})
	return true
}

func (*side) Place(int, transport.Header, int) []byte { return nil }

func (s *side) Lost(_ int, cause error) { s.cause = cause }

func (s *side) Wake() {
	select {
	case s.wakes <- struct{}{}:
	default:
	}
}

func (s *side) until(what string, done func() bool) {
	for start := time.Now(); !done(); {
		if !s.port.Poll() {
			time.Sleep(50 * time.Microsecond)
		}
		if time.Since(start) > patience {
			s.t.Fatalf("waited %v until %s", patience, what)
		}
	}
}

func numbered(n uint64) transport.Header { return transport.Header{Meta: 1, A: 2, B: 3, C: n} }

func (s *side) send(n uint64, payload []byte) {
	s.until("there is room", func() bool { return s.link.Send(numbered(n), payload) })
}

func (s *side) receive(n uint64, payload []byte) {
	s.until("a frame arrives", func() bool { return len(s.arrived) > 0 })
	got := s.arrived[0]
	if s.arrived = s.arrived[1:]; got.header != numbered(n) || !bytes.Equal(got.payload, payload) {
		s.t.Fatalf("got %v with %q, want %v with %q", got.header, got.payload, numbered(n), payload)
	}
}

func (s *side) loses(because string) {
	s.t.Helper()
	s.until("the peer is lost", func() bool { return s.cause != nil })
	if !strings.Contains(s.cause.Error(), because) || len(s.arrived) > 0 {
		s.t.Errorf("lost the peer after %d frames because %v; want no frame, and %q", len(s.arrived), s.cause, because)
	}
}
