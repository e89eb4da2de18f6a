package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

// A terminal has a shell script in its foreground.
type terminal struct {
	*testing.T
	*os.File
	shown string
}

func atTerminal(t *testing.T, script string) *terminal {
	t.Helper()
	t.Parallel()
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		testenv.Missing(t, "there are no terminals: %v", err)
	}
	screen := os.NewFile(uintptr(fd), "terminal")
	number, numberErr := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	unlockErr := unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)
	device, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	cmd := exec.Command("sh", "-c", script)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = device, device, device, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := errors.Join(numberErr, unlockErr, err, cmd.Start(), device.Close(), screen.SetDeadline(time.Now().Add(time.Minute))); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = screen.Close() // which hangs up
		_ = cmd.Wait()
	})
	return &terminal{T: t, File: screen}
}

func (t *terminal) await(text string) {
	t.Helper()
	for piece := make([]byte, 4096); !strings.Contains(t.shown, text); {
		n, err := t.Read(piece)
		if t.shown += string(piece[:n]); err != nil {
			t.Fatalf("%v before %q; the terminal shows %q", err, text, t.shown)
		}
	}
}

func TestAPromptShowsAndIsAnswered(t *testing.T) {
	tty := atTerminal(t, `stty cols 77; yonder run -n 2 sh -c '[ $PMI_RANK = 1 ] && exit
		[ -t 0 -a -t 1 -a -t 2 ] && printf "\rSteps for $(stty size <&2)? "; read steps; echo "took $steps"'`)
	tty.await("Steps for 0 77? ")
	fmt.Fprintln(tty, "12")
	tty.await("took 12\r\n")
}

func TestTypingAheadIsLeftForTheShell(t *testing.T) {
	tty := atTerminal(t, `yonder run -n 2 sh -c 'echo working; sleep 0.5'; read next; echo "then $next"`)
	fmt.Fprintln(tty, "ls")
	tty.await("then ls")
}

func TestControlCReachesEveryRank(t *testing.T) {
	tty := atTerminal(t, `exec yonder run --label -n 2 testrank catch=2`)
	tty.await("[0] pid")
	tty.await("[1] pid")
	tty.shown = ""
	fmt.Fprint(tty, "\x03")
	tty.await("[0] caught interrupt")
	tty.await("[1] caught interrupt")
}
