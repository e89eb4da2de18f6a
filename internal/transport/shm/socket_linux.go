package shm

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A note is all that the sockets carry. Everything in this file runs under the transport's lock, and never waits.
type note struct {
	kind, version uint32
	value         uint64
	token         [16]byte
}

const (
	noteHello     = iota + 1 // value: rank; with the sender's memory file
	noteRing                 // value: lane; with the ring's file
	noteBell                 // value: a bell that the sender has set a bit in, or whose port wants room
	noteBlindBell            // the same, from a sender that cannot reach the bell yet
)

// retryDelay is for a socket or a listen queue that is full, which takes a stopped peer or a flood of strangers.
const retryDelay = time.Millisecond

type conn struct {
	fd      int
	pid     int
	peer    *peer // nil until an accepted connection has said hello
	greeted bool
}

func newSocket() (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	return fd, os.NewSyscallError("socket", err)
}

func (t *Transport) watch(fd int) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(t.epoll, unix.EPOLL_CTL_ADD, fd, &event))
}

// adopt takes over a connected socket, if the process at its other end is this user's.
func (t *Transport) adopt(fd int) (*conn, error) {
	cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err == nil && int(cred.Uid) != os.Geteuid() {
		err = fmt.Errorf("its socket belongs to user %d", cred.Uid)
	}
	if err == nil {
		err = t.watch(fd)
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	c := &conn{fd: fd, pid: int(cred.Pid)}
	t.conns[fd] = c
	return c, nil
}

func (t *Transport) hangUp(c *conn) {
	// A child between fork and exec holds the socket too, and would keep it in the epoll set.
	_ = unix.EpollCtl(t.epoll, unix.EPOLL_CTL_DEL, c.fd, nil)
	_ = unix.Close(c.fd)
	delete(t.conns, c.fd)
	c.fd = -1
}

// connect dials p unless there is a connection, or no more need for one.
func (t *Transport) connect(p *peer) {
	if p.conn != nil || p.cause != nil || t.closed {
		return
	}
	fd, err := newSocket()
	if err == nil {
		if err = unix.Connect(fd, &unix.SockaddrUnix{Name: p.name}); err != nil {
			_ = unix.Close(fd)
		} else if p.conn, err = t.adopt(fd); err == nil {
			p.conn.peer, p.pid = p, p.conn.pid
			if err = t.sayHello(p.conn); err != nil {
				t.hangUp(p.conn)
				p.conn = nil
			}
		}
	}
	switch {
	case err == nil:
	case transient(err):
		t.later(func() { t.connect(p) })
	case errors.Is(err, unix.ECONNREFUSED), errors.Is(err, unix.EPIPE), errors.Is(err, unix.ECONNRESET):
		t.giveUp(p, transport.ErrEnded)
		t.readSockets()
	default:
		t.giveUp(p, err)
		t.readSockets()
	}
}

// transient includes a kernel that is short of memory for a note, since a wake-up that is dropped hangs its peer.
func transient(err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	return slices.Contains([]unix.Errno{unix.EAGAIN, unix.ETOOMANYREFS, unix.EINTR, unix.ENOBUFS, unix.ENOMEM}, errno)
}

func (t *Transport) later(f func()) {
	time.AfterFunc(retryDelay, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if !t.closed {
			f()
		}
	})
}

func (t *Transport) sayHello(c *conn) error {
	return c.say(note{kind: noteHello, value: uint64(t.cfg.Rank), token: t.token}, t.file)
}

// sendmsg is a variable so that a test can play a kernel that is short of memory.
var sendmsg = unix.Sendmsg

func (c *conn) say(n note, file *memory.File) error {
	if c == nil {
		return unix.EAGAIN
	}
	n.version = layout.Version
	var rights []byte
	if file != nil {
		rights = unix.UnixRights(file.Descriptor())
	}
	return sendmsg(c.fd, kernel.Bytes([]note{n}), rights, nil, unix.MSG_NOSIGNAL)
}

// ring wakes the port behind one of p's bells.
func (t *Transport) ring(p *peer, kind uint32, bell uint32) {
	if p.cause == nil && transient(p.conn.say(note{kind: kind, value: uint64(bell)}, nil)) {
		t.later(func() { t.ring(p, kind, bell) })
	}
}

// readSockets handles all that the sockets hold. Only then does it report deaths, since a peer's last ring may be
// on its other connection, or on one not yet accepted.
func (t *Transport) readSockets() {
	var events [32]unix.EpollEvent
	for !t.closed {
		n, err := unix.EpollWait(t.epoll, events[:], 0)
		if n <= 0 && !errors.Is(err, unix.EINTR) {
			break
		}
		for _, event := range events[:max(n, 0)] {
			if c := t.conns[int(event.Fd)]; c != nil {
				t.read(c)
			} else if int(event.Fd) == t.listener {
				t.accept()
			}
		}
	}
	for _, p := range t.dying {
		p.forget()
		for _, c := range t.conns {
			if c.peer == p {
				t.hangUp(c)
			}
		}
		for _, port := range t.ports {
			port.post(mail{lost: p})
		}
	}
	t.dying = nil
}

func (t *Transport) giveUp(p *peer, cause error) {
	if p.cause == nil {
		p.cause = cause
		t.dying = append(t.dying, p)
	}
}

func (t *Transport) accept() {
	fd, _, err := unix.Accept4(t.listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
	switch {
	case err == nil:
		_, _ = t.adopt(fd)
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE):
		// Whoever is calling can never be heard, and there is no telling who it is.
		_ = unix.EpollCtl(t.epoll, unix.EPOLL_CTL_DEL, t.listener, nil)
		for _, p := range t.peers {
			if p != nil {
				t.giveUp(p, os.NewSyscallError("accept", err))
			}
		}
	}
}

func (t *Transport) read(c *conn) {
	n, file, err := c.hear()
	switch {
	case transient(err):
		return
	case errors.Is(err, unix.ECONNRESET):
		return // the peer left notes of ours unread; its own are still to be had, and then the end
	case err == nil:
		err = t.handle(c, n, file)
	}
	if err != nil {
		if t.hangUp(c); c.peer != nil {
			t.giveUp(c.peer, err)
		}
	}
}

func (c *conn) hear() (n note, file *memory.File, err error) {
	var notes [1]note
	var control [32]byte
	buffer := kernel.Bytes(notes[:])
	size, controlSize, flags, _, err := unix.Recvmsg(c.fd, buffer, control[:], unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return n, nil, err
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(messages) > 0 {
		fds, _ := unix.ParseUnixRights(&messages[0])
		for i, fd := range fds {
			if i == 0 {
				file, err = memory.AdoptFile(fd)
			} else {
				_ = unix.Close(fd)
			}
		}
	}
	switch n = notes[0]; {
	case size == 0:
		err = transport.ErrEnded
	case size != len(buffer) || n.version != layout.Version:
		err = fmt.Errorf("it uses version %d of the shared-memory layout, and this rank %d", n.version, layout.Version)
	case flags&unix.MSG_CTRUNC != 0 && file == nil && err == nil:
		return n, nil, nil // handle says that descriptors have run out, once it knows who called
	}
	if err != nil && file != nil {
		_ = file.Close()
	}
	return n, file, err
}

var errNoDescriptor = fmt.Errorf("receiving its shared memory: %w", unix.EMFILE)

func (t *Transport) handle(c *conn, n note, file *memory.File) error {
	if n.kind == noteHello && !c.greeted {
		return t.greet(c, n, file)
	}
	if file != nil {
		defer func() { _ = file.Close() }()
	}
	switch {
	case !c.greeted:
		return errors.New("it did not begin with a hello")
	case n.kind == noteRing && file == nil:
		return errNoDescriptor
	case n.kind == noteRing:
		return t.attach(c.peer, transport.LaneID(n.value), file)
	case n.kind != noteBell && n.kind != noteBlindBell:
		return fmt.Errorf("it sent a note of unknown kind %d", n.kind)
	}
	if n.value < uint64(len(t.byBell)) && t.byBell[n.value] != nil {
		port := t.byBell[n.value]
		if n.kind == noteBlindBell {
			atomic.OrUint64(port.bell, layout.BellMail-1)
		}
		port.sink.Wake()
	}
	return nil
}

func (t *Transport) greet(c *conn, n note, file *memory.File) error {
	var p *peer
	if n.value < uint64(len(t.peers)) && subtle.ConstantTimeCompare(n.token[:], t.token[:]) == 1 {
		p = t.peers[n.value]
	}
	if p == nil || p.lost || c.peer != nil && c.peer != p {
		if file != nil {
			_ = file.Close()
		}
		return errors.New("it is not the rank of this job that it should be")
	}
	accepted := c.peer == nil
	c.peer, c.greeted = p, true
	switch {
	case file == nil:
		return errNoDescriptor
	case p.file == nil:
		p.file = file
		close(p.greeted)
	default:
		_ = file.Close()
	}
	if accepted && p.conn == nil {
		p.conn, p.pid = c, c.pid
		// It may be dead already, with rings still to be read from c.
		if err := t.sayHello(c); transient(err) {
			p.conn = nil
			t.later(func() { t.connect(p) })
		}
	}
	return nil
}

func (t *Transport) attach(p *peer, lane transport.LaneID, file *memory.File) error {
	r, err := openRing(p, file)
	switch {
	case err != nil:
		return err
	case t.retired[lane]:
		r.close(t)
	case t.ports[lane] != nil:
		t.ports[lane].post(mail{ring: r})
	default:
		t.early[lane] = append(t.early[lane], r)
	}
	return nil
}
