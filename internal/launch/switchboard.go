package launch

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// A switchboard connects the sockets of one machine's ranks with the coordinator.
type switchboard struct {
	emit func(event)
	// sideDoor takes a Join from a rank whose wrapper has closed PMI_FD. It is nil, and has no address, if it could not
	// be opened.
	sideDoor *net.UnixConn
	address  string

	mu      sync.Mutex
	callers map[int]*caller // by rank
}

// A caller is one rank.
type caller struct {
	group  int // of processes, and the id of the first
	jobs   int
	lines  map[int]*line // by job
	relays sync.WaitGroup
	gone   bool
	// members are the living processes, other than the first, that have joined a job: programs behind a wrapper. Each
	// channel is closed when its process ends.
	members map[int]chan struct{}
}

// A line is one socket.
type line struct {
	socket *net.UnixConn
	pid    int
	outbox *queue[[]byte] // a rank that is stopped must not hold up the others
}

func newSwitchboard(emit func(event)) *switchboard {
	s := &switchboard{emit: emit, callers: map[int]*caller{}}
	address := pmi.LocalAddress("yonder-" + rand.Text())
	if door, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: address}); err == nil {
		s.sideDoor, s.address = door, address
	}
	return s
}

func (s *switchboard) close() {
	if s.sideDoor != nil {
		_ = s.sideDoor.Close()
		if s.address[0] != '@' {
			_ = os.Remove(s.address)
		}
	}
}

// serveSideDoor is for when all ranks are connected. Anybody can send to the door, but nobody else can make a socket
// that is this user's.
func (s *switchboard) serveSideDoor() {
	for datagram := make([]byte, pmi.MaxLine); s.sideDoor != nil; {
		in := rightsReader{socket: s.sideDoor}
		n, err := in.Read(datagram)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		m, _ := pmi.NewReader(bytes.NewReader(datagram[:n])).Read() // one that is malformed names no rank
		rank, err := m.Int(pmi.RankField)
		for _, socket := range in.passed {
			if _, user, _ := pmi.Peer(socket); err == nil && user == os.Geteuid() {
				s.join(rank, socket)
			} else {
				_ = socket.Close()
			}
		}
	}
}

// connect relays a rank's inherited socket, and those that it passes over that one.
func (s *switchboard) connect(rank, pid int, inherited *net.UnixConn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &caller{group: pid, lines: map[int]*line{}, members: map[int]chan struct{}{}}
	s.callers[rank] = c
	s.open(c, channel{rank, inheritedJob}, inherited, pid)
}

// join takes over the socket of a rank's next job.
func (s *switchboard) join(rank int, socket *net.UnixConn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.callers[rank]
	if c == nil || c.gone {
		_ = socket.Close()
		return
	}
	pid, _, _ := pmi.Peer(socket) // 0 if unknown
	c.jobs++
	s.open(c, channel{rank, c.jobs}, socket, pid)
	if pid > 0 && pid != c.group && c.members[pid] == nil {
		s.watchMember(c, pid)
	}
}

// watchMember hangs up on a process when it ends, since a child of it may keep its sockets open.
func (s *switchboard) watchMember(c *caller, pid int) {
	await := watchProcess(pid)
	if await == nil {
		return
	}
	ended := make(chan struct{})
	c.members[pid] = ended
	go func() {
		await()
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, l := range c.lines {
			if l.pid == pid {
				hangUp(l.socket)
			}
		}
		delete(c.members, pid)
		close(ended)
	}()
}

func (s *switchboard) open(c *caller, ch channel, socket *net.UnixConn, pid int) {
	l := &line{socket: socket, pid: pid, outbox: newQueue(func(data []byte) {
		_, _ = socket.Write(data) // reading fails too
	})}
	c.lines[ch.Job] = l
	c.relays.Go(func() {
		s.emit(event{Kind: eventOpened, Channel: ch})
		s.relay(ch, socket)
		s.mu.Lock()
		delete(c.lines, ch.Job)
		s.mu.Unlock()
		l.outbox.close()
		_ = socket.Close()
		s.emit(event{Kind: eventClosed, Channel: ch})
	})
}

// relay emits a socket's messages until it ends.
func (s *switchboard) relay(ch channel, socket *net.UnixConn) {
	in := &rightsReader{socket: socket}
	reader := pmi.NewReader(in)
	m, err := reader.Read()
	for ; err == nil; m, err = reader.Read() {
		if m.Command == pmi.Join && len(in.passed) > 0 {
			s.join(ch.Rank, in.passed[0])
			in.passed = in.passed[1:]
		} else {
			s.emit(event{Kind: eventMessage, Channel: ch, Message: m})
		}
	}
	for _, unused := range in.passed {
		_ = unused.Close()
	}
	if errors.Is(err, pmi.ErrMalformed) {
		s.emit(note("rank %d no longer has a launcher to talk to: %v", ch.Rank, err))
	}
}

// disconnect returns once all that a rank has said has been emitted.
func (s *switchboard) disconnect(rank int) {
	s.mu.Lock()
	c := s.callers[rank]
	c.gone = true
	for _, l := range c.lines {
		hangUp(l.socket)
	}
	s.mu.Unlock()
	c.relays.Wait()
}

func (s *switchboard) awaitMembers(rank int) {
	s.mu.Lock()
	members := slices.Collect(maps.Values(s.callers[rank].members))
	s.mu.Unlock()
	for _, ended := range members {
		<-ended
	}
}

// signalStrays signals the members outside the rank's process group, where timeout(1) and debuggers put them.
func (s *switchboard) signalStrays(rank int, number syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.callers[rank]
	for pid := range c.members {
		if group, err := syscall.Getpgid(pid); err == nil && group != c.group {
			_ = syscall.Kill(pid, number) // it may have ended since
		}
	}
}

func (s *switchboard) send(to []channel, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ch := range to {
		if c := s.callers[ch.Rank]; c != nil && c.lines[ch.Job] != nil {
			c.lines[ch.Job].outbox.push(data)
		}
	}
}

// A rightsReader reads a Unix socket, and keeps the sockets that come with the bytes.
type rightsReader struct {
	socket *net.UnixConn
	passed []*net.UnixConn
}

func (r *rightsReader) Read(p []byte) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	n, controlLen, _, _, err := r.socket.ReadMsgUnix(p, control)
	messages, _ := unix.ParseSocketControlMessage(control[:controlLen]) // the kernel wrote them
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message) // other kinds carry no descriptor
		for _, passed := range fds {
			if socket, err := unixConn(passed); err == nil {
				r.passed = append(r.passed, socket)
			}
		}
	}
	if errors.Is(err, io.EOF) {
		err = io.EOF
	}
	return max(n, 0), err
}
