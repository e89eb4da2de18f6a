package launch

import (
	"errors"
	"io"
	"net"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// A switchboard connects the sockets of one machine's ranks with the coordinator.
type switchboard struct {
	emit func(event)

	mu       sync.Mutex
	outboxes map[channel]*queue[[]byte] // a rank that is stopped must not hold up the others
}

// serveRank relays a rank's inherited socket, and those that it passes over that one. The channel that it returns is
// closed when all of them have ended.
func (s *switchboard) serveRank(rank int, inherited *net.UnixConn) <-chan struct{} {
	heard := make(chan struct{})
	go func() {
		defer close(heard)
		var jobs sync.WaitGroup
		defer jobs.Wait()
		in := &rightsReader{socket: inherited}
		defer in.passed.close()
		job := inheritedJob
		s.relay(channel{rank, inheritedJob}, inherited, in, func(m pmi.Message) bool {
			if m.Command != pmi.Join || len(in.passed) == 0 {
				return false
			}
			job++
			ch, socket := channel{rank, job}, in.passed[0]
			in.passed = in.passed[1:]
			jobs.Go(func() { s.relay(ch, socket, socket, func(pmi.Message) bool { return false }) })
			return true
		})
	}()
	return heard
}

// relay emits the messages that intercept leaves alone, until the socket ends, and then closes it.
func (s *switchboard) relay(ch channel, socket io.WriteCloser, in io.Reader, intercept func(pmi.Message) bool) {
	outbox := newQueue(func(data []byte) {
		_, _ = socket.Write(data) // reading fails too
	})
	s.mu.Lock()
	s.outboxes[ch] = outbox
	s.mu.Unlock()
	s.emit(event{Kind: eventOpened, Channel: ch})

	reader := pmi.NewReader(in)
	m, err := reader.Read()
	for ; err == nil; m, err = reader.Read() {
		if !intercept(m) {
			s.emit(event{Kind: eventMessage, Channel: ch, Message: m})
		}
	}
	if errors.Is(err, pmi.ErrMalformed) {
		s.emit(note("rank %d no longer has a launcher to talk to: %v", ch.Rank, err))
	}

	s.mu.Lock()
	delete(s.outboxes, ch)
	s.mu.Unlock()
	outbox.close()
	_ = socket.Close() // the supervisor may have been first
	s.emit(event{Kind: eventClosed, Channel: ch})
}

func (s *switchboard) send(to []channel, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ch := range to {
		if outbox := s.outboxes[ch]; outbox != nil {
			outbox.push(data)
		}
	}
}

// A rightsReader reads a Unix socket, and keeps the descriptors that come with the bytes.
type rightsReader struct {
	socket *net.UnixConn
	passed files
}

func (r *rightsReader) Read(p []byte) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	n, controlLen, _, _, err := r.socket.ReadMsgUnix(p, control)
	messages, _ := unix.ParseSocketControlMessage(control[:controlLen]) // the kernel wrote them
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message) // other kinds carry no descriptor
		for _, passed := range fds {
			if socket, err := pmi.Open(passed); err == nil {
				r.passed = append(r.passed, socket)
			}
		}
	}
	return max(n, 0), err
}
