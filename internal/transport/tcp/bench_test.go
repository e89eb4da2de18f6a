package tcp

import (
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// A side is one end of a measured connection. Messages are a number of bytes.
type side interface {
	send(message []byte)
	receive(message []byte)
}

// bare is the limit: a polled socket with no framing.
type bare socket

func (s bare) send(message []byte) {
	for len(message) > 0 {
		n, _ := socket(s).write(message, nil, nil)
		message = message[n:]
	}
}

func (s bare) receive(message []byte) {
	for len(message) > 0 {
		n, _ := socket(s).read(message, nil)
		message = message[n:]
	}
}

// framed sends a message as Stream frames.
type framed struct {
	*tally
	link  transport.Link
	flags uint64
	want  int
}

func (s *framed) send(message []byte) {
	chunk := s.link.Limits().Chunk
	for offset := 0; offset < len(message); offset += chunk {
		h := transport.Header{Meta: transport.Stream | s.flags, B: uint64(len(message)), C: uint64(offset)}
		for !s.link.Send(h, message[offset:min(len(message), offset+chunk)]) {
			s.Poll()
		}
	}
}

func (s *framed) receive(message []byte) {
	s.memory = message
	for s.want++; s.frames < s.want; {
		s.Poll()
	}
}

// sides connects ranks 0 and 1, and gives each of them some idle peers too.
func sides(b *testing.B, kind string, idle int) (near, far side) {
	if runtime.GOMAXPROCS(0) < 2 {
		b.Skip("both ends spin, so this needs two processors")
	}
	ranks := startJob(b, 2+idle, Config{})
	ports := []*tally{open(b, ranks[0], 1), open(b, ranks[1], 1)}
	pass(b, ports[0], ports[1], 1)
	for _, tr := range ranks[2:] {
		other := open(b, tr, 1)
		pass(b, other, ports[0], 0)
		pass(b, other, ports[1], 1)
	}
	var both [2]side
	for rank, p := range ports {
		p.Poll()
		l := p.Link(1 - rank).(*link)
		if both[rank] = (&framed{tally: p, link: l, want: p.frames}); kind == "bare" {
			l.port.poller.remove(l.fd)
			both[rank] = bare(l.fd)
		}
	}
	return both[0], both[1]
}

// roundTrips sends bursts of messages, and waits for one in answer to each burst.
func roundTrips(b *testing.B, near, far side, burst, size int) {
	var group sync.WaitGroup
	defer group.Wait()
	message, echo := make([]byte, size), make([]byte, size)
	b.ReportAllocs()
	b.ResetTimer()
	group.Go(func() {
		for range b.N {
			for range burst {
				far.receive(echo)
			}
			far.send(echo)
		}
	})
	for range b.N {
		for range burst {
			near.send(message)
		}
		near.receive(message)
	}
}

func BenchmarkPingPong(b *testing.B) {
	for _, size := range []int{8, 3000, 70000, 1 << 20} {
		for _, kind := range []string{"bare", "frames"} {
			b.Run(fmt.Sprintf("%d/%s", size, kind), func(b *testing.B) {
				near, far := sides(b, kind, 0)
				roundTrips(b, near, far, 1, size)
				b.ReportMetric(float64(b.Elapsed())/float64(2*b.N), "ns/way")
			})
		}
	}
	b.Run("8/among-62-idle", func(b *testing.B) {
		near, far := sides(b, "frames", 62)
		roundTrips(b, near, far, 1, 8)
		b.ReportMetric(float64(b.Elapsed())/float64(2*b.N), "ns/way")
	})
}

func BenchmarkBurst(b *testing.B) {
	for _, burst := range []int{64, 4096} {
		for _, kind := range []string{"bare", "frames", "with-More"} {
			b.Run(fmt.Sprintf("%d/%s", burst, kind), func(b *testing.B) {
				near, far := sides(b, kind, 0)
				if kind == "with-More" {
					near.(*framed).flags = transport.More
				}
				roundTrips(b, near, far, burst, 8)
				b.ReportMetric(float64(b.Elapsed())/float64(burst*b.N), "ns/message")
			})
		}
	}
}
