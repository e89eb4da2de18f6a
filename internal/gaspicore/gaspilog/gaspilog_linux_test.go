package gaspilog

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

// asNobody runs f on a thread of another user's, which ends with it.
func asNobody(t *testing.T, f func() error) {
	t.Helper()
	testenv.Root(t)
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, 65534, 65534, 65534); errno != 0 {
			done <- errno
			return
		}
		done <- f()
	}()
	if err := <-done; err != nil {
		t.Fatal(err)
	}
}

func TestTheLoggerShowsOnlyItsUsersTexts(t *testing.T) {
	port := "shows" + strconv.Itoa(os.Getpid())
	logger, err := Listen(port)
	if err != nil {
		t.Fatal(err)
	}
	defer logger.Close()
	ours := address(port)
	asNobody(t, func() error {
		Send(port, []byte("theirs"))
		conn, err := net.DialUnix("unix", nil, ours)
		if err != nil {
			return err
		}
		_, err = conn.Write([]byte("theirs"))
		return errors.Join(err, conn.Close())
	})
	Send(port, []byte("ours"))
	if text, err := logger.Next(); string(text) != "ours" {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestNothingGoesToAnotherUsersSocket(t *testing.T) {
	port := "sends" + strconv.Itoa(os.Getpid())
	ours := address(port)
	var theirs *net.UnixListener
	asNobody(t, func() (err error) {
		theirs, err = net.ListenUnix("unix", ours)
		return err
	})
	defer theirs.Close()
	Send(port, []byte("ours"))
	conn, err := theirs.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if text, err := io.ReadAll(conn); len(text) > 0 || err != nil {
		t.Errorf("got %q, %v", text, err)
	}
}
