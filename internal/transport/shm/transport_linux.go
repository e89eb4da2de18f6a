package shm

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// Transport is one rank's end. Its lock guards the sockets and the tables; frames pass without it.
type Transport struct {
	cfg   Config
	name  string
	file  *memory.File // the rank's regions, after its bells
	bells []byte

	listener int
	epoll    int
	events   *os.File // epoll, as Go's poller knows it
	reading  sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	watched bool // a port was when it closed
	token   [16]byte
	peers   []*peer // nil for ranks elsewhere
	conns   map[int]*conn
	dying   []*peer
	ports   map[transport.LaneID]*port
	byBell  []*port
	early   map[transport.LaneID][]*inRing
	retired map[transport.LaneID]bool
}

// A peer is another process on the machine.
type peer struct {
	rank    int
	name    string
	conn    *conn // the first, on which this rank speaks; both sides may have dialled
	pid     int
	file    *memory.File
	bells   []byte
	greeted chan struct{} // closed once file or lost is set
	cause   error         // why it is being given up
	lost    bool
}

// Listen makes the socket that peers connect to.
func Listen(cfg Config) (t *Transport, err error) {
	if n := cfg.RingSize; n != 0 && (n < MinRingSize || n > MaxRingSize || n&(n-1) != 0) {
		return nil, fmt.Errorf("a ring's size must be a power of two from %d to %d, not %d", MinRingSize, MaxRingSize, n)
	}
	t = &Transport{
		cfg: cfg, name: "@yonder-" + rand.Text(), listener: -1, epoll: -1,
		conns: map[int]*conn{}, ports: map[transport.LaneID]*port{},
		early: map[transport.LaneID][]*inRing{}, retired: map[transport.LaneID]bool{},
	}
	if err := t.listen(); err != nil {
		return nil, errors.Join(fmt.Errorf("shared memory: %w", err), t.Close())
	}
	return t, nil
}

func (t *Transport) listen() (err error) {
	if t.file, err = memory.NewFile("yonder", layout.BellsSize); err != nil {
		return err
	}
	if t.bells, err = t.file.Map(0, uint64(layout.BellsSize)); err != nil {
		return err
	}
	if t.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	if err := unix.SetNonblock(t.epoll, true); err != nil {
		return errors.Join(err, unix.Close(t.epoll))
	}
	t.events = os.NewFile(uintptr(t.epoll), "yonder sockets")
	if t.listener, err = newSocket(); err != nil {
		return err
	}
	if err := unix.Bind(t.listener, &unix.SockaddrUnix{Name: t.name}); err != nil {
		return os.NewSyscallError("bind", err)
	}
	if err := unix.Listen(t.listener, 1<<16); err != nil {
		return os.NewSyscallError("listen", err)
	}
	return t.watch(t.listener)
}

// Card is what a peer needs to connect.
func (t *Transport) Card() []byte { return []byte(t.name) }

// Start takes the cards of the ranks on this machine, with nil for the others, and begins to accept them.
func (t *Transport) Start(cards [][]byte, secret []byte) error {
	sum := sha256.Sum256(append([]byte("yonder shm "), secret...))
	copy(t.token[:], sum[:])
	t.peers = make([]*peer, len(cards))
	near := 0
	for rank, card := range cards {
		if card != nil && rank != t.cfg.Rank {
			t.peers[rank] = &peer{rank: rank, name: string(card), greeted: make(chan struct{})}
			near++
		}
	}
	if t.cfg.RingSize == 0 {
		// A rank may come to have a ring from each of the others.
		for t.cfg.RingSize = 1 << 20; t.cfg.RingSize > 32<<10 && t.cfg.RingSize*near > 2<<20; {
			t.cfg.RingSize /= 2
		}
	}
	raw, err := t.events.SyscallConn()
	if err != nil {
		return err
	}
	t.reading.Go(func() {
		_ = raw.Read(func(uintptr) bool { // until Close
			t.mu.Lock()
			defer t.mu.Unlock()
			t.readSockets()
			return false
		})
	})
	return nil
}

// Name implements transport.Transport.
func (*Transport) Name() string { return "shm" }

// Memory returns the source of regions that peers can map. It outlives the transport.
func (t *Transport) Memory() (memory.Source, error) {
	file, err := t.file.Dup()
	if err != nil {
		return nil, err
	}
	return memory.NewArena(file, layout.BellsSize, t), nil
}

// Reach implements memory.Peers.
func (t *Transport) Reach(ctx context.Context, ranks []int) {
	var pending []*peer
	t.mu.Lock()
	for _, rank := range ranks {
		if p := t.peers[rank]; p != nil && p.file == nil && !t.closed {
			t.connect(p)
			pending = append(pending, p)
		}
	}
	t.mu.Unlock()
	for _, p := range pending {
		select {
		case <-p.greeted:
		case <-ctx.Done():
		}
	}
}

// File implements memory.Peers.
func (t *Transport) File(rank int) *memory.File {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.peers[rank]; p != nil {
		return p.file
	}
	return nil
}

// Open implements transport.Transport.
func (t *Transport) Open(id transport.LaneID, sink transport.Sink) (transport.Port, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed || t.ports[id] != nil || t.retired[id] {
		return nil, errors.New("shared memory: the transport is closed, or the lane was opened before")
	}
	index := 0
	for index < len(t.byBell) && t.byBell[index] != nil {
		index++
	}
	if index == layout.Bells {
		return nil, fmt.Errorf("shared memory: a rank can have %d lanes open at once", layout.Bells)
	}
	if index == len(t.byBell) {
		t.byBell = append(t.byBell, nil)
	}
	p := newPort(t, id, sink, index)
	t.ports[id], t.byBell[index] = p, p
	for _, r := range t.early[id] {
		p.post(mail{ring: r})
	}
	delete(t.early, id)
	for _, other := range t.peers {
		if other != nil && other.lost {
			p.post(mail{lost: other})
		}
	}
	return p, nil
}

func bellAt(bells []byte, index uint32) *uint64 {
	return &layout.At[layout.Bell](bells[int(index%layout.Bells)*(layout.BellsSize/layout.Bells):]).Bits
}

// Close implements transport.Transport.
func (t *Transport) Close() (err error) {
	t.mu.Lock()
	if t.closed {
		t.mu.Unlock()
		return nil
	}
	t.closed = true
	if t.listener >= 0 {
		err = unix.Close(t.listener)
	}
	for _, c := range t.conns {
		t.hangUp(c)
	}
	for _, rings := range t.early {
		for _, r := range rings {
			r.unmap()
		}
	}
	for _, p := range t.peers {
		if p != nil {
			p.forget()
			unmap(p.bells)
		}
	}
	if !t.watched {
		unmap(t.bells)
	}
	t.mu.Unlock()
	if t.events != nil {
		err = errors.Join(err, t.events.Close())
	}
	t.reading.Wait()
	if t.file != nil {
		err = errors.Join(err, t.file.Close())
	}
	return err
}

// forget lets go of a peer's memory, and of those who wait to get it.
func (p *peer) forget() {
	switch {
	case p.file != nil:
		_ = p.file.Close()
	case !p.lost:
		close(p.greeted)
	}
	p.file, p.lost = nil, true
}

func unmap(b []byte) {
	if b != nil {
		_ = unix.Munmap(b)
	}
}
