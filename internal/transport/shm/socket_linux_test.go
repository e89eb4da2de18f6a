package shm

import (
	"errors"
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

func newFile(t *testing.T, size int) *memory.File {
	t.Helper()
	file, err := memory.NewFile("test", size)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// speak runs say on the socket to the other side.
func (s *side) speak(say func(c *conn) error) {
	s.t.Helper()
	s.port.t.mu.Lock()
	defer s.port.t.mu.Unlock()
	if err := say(s.link.peer.conn); err != nil {
		s.t.Fatal(err)
	}
}

func TestARingOfABadSizeLosesItsSender(t *testing.T) {
	for _, size := range []int{0, layout.RingHeaderSize, ringBytes(MinRingSize) - 1} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			lower, higher := pair(t)
			higher.speak(func(c *conn) error { return c.say(note{kind: noteRing, value: 1}, newFile(t, size)) })
			lower.loses(fmt.Sprintf("a ring of %d bytes", size))
		})
	}
}

func TestARingThatCanShrinkLosesItsSender(t *testing.T) {
	lower, higher := pair(t)
	fd, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Close(fd) }()
	higher.speak(func(c *conn) error {
		return unix.Sendmsg(c.fd, kernel.Bytes([]note{{kind: noteRing, version: layout.Version}}), unix.UnixRights(fd), nil, 0)
	})
	lower.loses("not sealed")
}

func TestAnotherLayoutIsRefusedByName(t *testing.T) {
	lower, higher := pair(t)
	higher.speak(func(c *conn) error {
		return unix.Send(c.fd, kernel.Bytes([]note{{kind: noteBell, version: layout.Version + 1}}), 0)
	})
	lower.loses(fmt.Sprintf("version %d of the shared-memory layout, and this rank %d", layout.Version+1, layout.Version))
}

func TestAStrangerIsToldNothingAndHarmsNobody(t *testing.T) {
	lower, higher := pair(t)
	token := lower.port.t.token
	for name, n := range map[string]note{
		"without the token":  {kind: noteHello, value: 1},
		"without a hello":    {kind: noteRing, token: token},
		"as the rank itself": {kind: noteHello, value: 0, token: token},
		"as no rank":         {kind: noteHello, value: 2, token: token},
	} {
		fd, err := newSocket()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = unix.Close(fd) })
		err = unix.Connect(fd, &unix.SockaddrUnix{Name: lower.port.t.name})
		if err = errors.Join(err, (&conn{fd: fd}).say(n, newFile(t, layout.BellsSize))); err != nil {
			t.Fatal(err)
		}
		var heard int
		lower.until("it hangs up on a stranger "+name, func() bool {
			heard, err = unix.Read(fd, make([]byte, 64))
			return !transient(err)
		})
		if heard > 0 {
			t.Errorf("a stranger %s was sent %d bytes", name, heard)
		}
	}
	higher.send(1, nil)
	if lower.receive(1, nil); lower.cause != nil {
		t.Errorf("the real peer was lost: %v", lower.cause)
	}
}
