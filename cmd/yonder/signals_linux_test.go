package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

// fakeSSH returns the flags for one more host, which is this one. Its ssh ends with the given shell command.
func fakeSSH(t *testing.T, run string) []string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "ssh")
	if err := os.WriteFile(path, []byte(`while [ "$1" != -- ]; do shift; done; `+run), 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{"--ssh", "sh " + path, "--host", "far"}
}

func TestOneRequestThatArrivesTwiceCountsOnce(t *testing.T) {
	j := startJob(t, "-n", "1", "sh", "-c", `trap 'trap "echo again" TERM; echo saving; sleep 1; echo saved; exit' TERM; echo pid $$; sleep 100 & wait`)
	j.pids(1)
	j.signal(syscall.SIGTERM)
	time.Sleep(10 * time.Millisecond) // or the kernel would merge them
	j.signal(syscall.SIGTERM)
	j.expect("saving", "saved")
}

// The wrapper dies of the signal, and so does the other rank. The program is in a process group of its own.
func TestAProgramBehindAWrapperGetsTimeToSave(t *testing.T) {
	j := startJob(t, "-n", "2", "sh", "-c", "setsid testrank join gather 1:hang catch=15 pause=1 print; true")
	j.pids(1)
	j.signal(syscall.SIGTERM)
	j.expect("caught terminated")
	for j.lines.Scan() && strings.HasPrefix(j.lines.Text(), "yonder: waiting for rank 0") {
	}
	if j.lines.Text() != "rank 0 of 2" {
		t.Errorf("got the line %q", j.lines.Text())
	}
	j.expectStatus(143)
}

func TestIgnoredAndBlockedSignalsStaySo(t *testing.T) {
	if out, _ := exec.Command("go", "env", "CGO_ENABLED").Output(); string(out) != "1\n" {
		testenv.Missing(t, "cgo is off")
	}
	env := []string{"env", "--default-signal", "--ignore-signal=INT,TERM,USR1", "--block-signal=HUP,USR2"}
	if exec.Command(env[0], append(env[1:], "true")...).Run() != nil {
		testenv.Missing(t, "env is too old")
	}
	show := []string{"grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"}
	want, err := exec.Command(env[0], append(env[1:], show...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	for name, flags := range map[string][]string{"here": {"-n", "1"}, "far": fakeSSH(t, `exec env --default-signal sh -c "$3"`)} {
		t.Run(name, func(t *testing.T) {
			startCommand(t, slices.Concat(env, []string{"yonder", "run"}, flags, show)...).expect(strings.Split(strings.TrimSpace(string(want)), "\n")...)
		})
	}
	t.Run("a rank may still ask for one", func(t *testing.T) {
		j := startCommand(t, append(env, "yonder", "run", "-n", "1", "testrank", "join", "gather", "catch=10", "close")...)
		j.pids(1)
		j.signal(syscall.SIGUSR1)
		j.expect("caught user defined signal 1")
	})
}

func TestRanksEndWhenTheLauncherFallsSilent(t *testing.T) {
	j := startJob(t, append(fakeSSH(t, `exec sh -c "$3"`), "-x", "YONDER_NETWORK_TIMEOUT=2s", "testrank", "deaf", "pid", "hang")...)
	pids := j.pids(1)
	j.signal(syscall.SIGSTOP)
	awaitState(t, "ZX", pids...)
	j.signal(syscall.SIGCONT)
	j.expectStatus(1)
}

func TestASilentHostIsLost(t *testing.T) {
	testenv.Long(t)
	j := startJob(t, append(fakeSSH(t, `exec sh -c "$3"`), "-x", "YONDER_NETWORK_TIMEOUT=2s", "sh", "-c", "echo pid $PPID; sleep 100")...)
	if err := syscall.Kill(j.pids(1)[0], syscall.SIGSTOP); err != nil { // the agent
		t.Fatal(err)
	}
	j.expect("yonder: lost far: it has stopped answering (YONDER_NETWORK_TIMEOUT)")
	j.expectStatus(1)
}

func TestASuspendedJobOutlastsTheTimeout(t *testing.T) {
	testenv.Long(t)
	j := startJob(t, append(fakeSSH(t, `exec sh -c "$3"`), "-x", "YONDER_NETWORK_TIMEOUT=2s", "testrank", fmt.Sprintf("catch=%d", syscall.SIGUSR1))...)
	all := append(j.pids(1), j.cmd.Process.Pid)
	j.signal(syscall.SIGTSTP)
	awaitState(t, "T", all...)
	time.Sleep(3 * time.Second)
	j.signal(syscall.SIGCONT)
	j.signal(syscall.SIGUSR1)
	j.expect("caught user defined signal 1")
	j.expectStatus(0)
}

func TestControlCIsForTheDebuggerAlone(t *testing.T) {
	gdb := filepath.Join(t.TempDir(), "gdb")
	if err := os.Symlink(testenv.Program(t, "env"), gdb); err != nil {
		t.Fatal(err)
	}
	j := startJob(t, "-n", "1", gdb, "testrank", "join", "gather", "catch=2", "gather", ":", "-n", "1", "testrank", "join", "gather", "gather")
	j.pids(1)
	j.signal(syscall.SIGINT)
	j.expect("caught interrupt")
	j.expectStatus(0)
}
