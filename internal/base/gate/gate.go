// Package gate listens for TCP callers, and bounds what those that have proved nothing can hold.
package gate

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Seats is the most callers that are examined at once.
	Seats = 128
	// When all seats are taken, callers that have had this long are sent away. A rank that was merely slow calls
	// again, so that costs it time and nothing else.
	grace = 100 * time.Millisecond
)

// An Examiner has a caller prove itself, and gives up when reading fails. It returns nil to hang up, or else what
// takes the connection over once the gate has let go of it.
type Examiner func(conn *net.TCPConn) (admit func())

// A Gate is a set of listeners.
type Gate struct {
	examine   Examiner
	patience  time.Duration
	listeners []*net.TCPListener
	seats     chan struct{}
	running   sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	callers map[*net.TCPConn]time.Time // when each one's grace ends
	trouble error
	// spare is given up to answer a caller when descriptors have run out. Left in the listener's queue, the caller
	// would take this rank for a stopped one and wait for ever.
	spare *os.File
}

// New returns a gate that listens nowhere yet. A caller has patience to prove itself.
func New(patience time.Duration, examine Examiner) *Gate {
	seats := uint64(Seats)
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil {
		seats = min(seats, limit.Cur/8+1)
	}
	g := &Gate{examine: examine, patience: patience, seats: make(chan struct{}, seats), callers: map[*net.TCPConn]time.Time{}}
	_ = g.KeepSpare() // Every caller tries again.
	return g
}

// Listen adds a host:port, and returns the address that it got. The timeout is for [KeepAlive].
func (g *Gate) Listen(address string, timeout time.Duration) (netip.AddrPort, error) {
	config := net.ListenConfig{KeepAliveConfig: KeepAlive(timeout)}
	config.SetMultipathTCP(false)
	l, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	g.listeners = append(g.listeners, l.(*net.TCPListener))
	g.running.Go(func() { g.accept(l.(*net.TCPListener)) })
	return l.Addr().(*net.TCPAddr).AddrPort(), nil
}

// KeepSpare fails if the descriptor that the gate keeps in reserve is spent, and cannot be had back.
func (g *Gate) KeepSpare() (err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.spare == nil && !g.closed {
		g.spare, err = os.Open(os.DevNull)
	}
	return err
}

// Trouble is the last failure to accept.
func (g *Gate) Trouble() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.trouble
}

// OutOfDescriptors reports whether that is the cause of err.
func OutOfDescriptors(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
}

func (g *Gate) accept(l *net.TCPListener) {
	for {
		conn, err := l.AcceptTCP()
		switch {
		case err == nil:
			g.enter(conn)
			g.running.Go(func() { g.serve(conn) })
		case errors.Is(err, net.ErrClosed):
			return
		case !g.relieve(l, err):
			time.Sleep(4 * time.Millisecond)
		}
	}
}

// relieve reports whether it has freed a descriptor for a caller that waits.
func (g *Gate) relieve(l *net.TCPListener, err error) bool {
	waiting := 0
	if raw, closed := l.SyscallConn(); closed == nil && OutOfDescriptors(err) {
		_ = raw.Control(func(fd uintptr) { waiting, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0) })
	}
	g.evict()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.trouble = err; waiting <= 0 || g.spare == nil {
		return false
	}
	_ = g.spare.Close()
	g.spare = nil
	return true
}

// enter waits for a seat. That is never long, since every grace ends.
func (g *Gate) enter(conn *net.TCPConn) {
	for {
		select {
		case g.seats <- struct{}{}:
			g.mu.Lock()
			g.callers[conn] = time.Now().Add(grace)
			if _ = conn.SetReadDeadline(time.Now().Add(g.patience)); g.closed {
				_ = conn.Close()
			}
			g.mu.Unlock()
			return
		case <-time.After(time.Millisecond):
			g.evict()
		}
	}
}

func (g *Gate) evict() {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	for conn, end := range g.callers {
		if now.After(end) || g.closed {
			_ = conn.SetReadDeadline(now)
		}
	}
}

func (g *Gate) serve(conn *net.TCPConn) {
	admit := g.examine(conn)
	g.mu.Lock()
	delete(g.callers, conn)
	g.mu.Unlock()
	if admit != nil && conn.SetReadDeadline(time.Time{}) == nil {
		admit()
	} else {
		_ = conn.Close()
	}
	_ = g.KeepSpare()
	<-g.seats
}

// Close stops listening, sends the callers away and waits for those being admitted.
func (g *Gate) Close() {
	for _, l := range g.listeners {
		_ = l.Close() // It is of no more use either way.
	}
	g.mu.Lock()
	g.closed = true
	_ = g.spare.Close()
	g.spare = nil
	g.mu.Unlock()
	g.evict()
	g.running.Wait()
}
