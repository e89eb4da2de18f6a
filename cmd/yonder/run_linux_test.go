package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

// A job is a yonder run in the background, whose two streams are read as one.
type job struct {
	*testing.T
	cmd   *exec.Cmd
	lines *bufio.Scanner
}

func startJob(t *testing.T, args ...string) *job {
	t.Helper()
	return startCommand(t, append([]string{"yonder", "run"}, args...)...)
}

func startCommand(t *testing.T, command ...string) *job {
	t.Helper()
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	out, err := cmd.StdoutPipe()
	if cmd.Stderr = cmd.Stdout; err == nil {
		err = cmd.Start()
	}
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait() // tests that care have called it
	})
	if err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(out)
	lines.Buffer(nil, 1<<20)
	return &job{t, cmd, lines}
}

func (j *job) expect(want ...string) {
	j.Helper()
	for _, line := range want {
		if j.lines.Scan(); j.lines.Text() != line {
			j.Fatalf("got the line %q, want %q", j.lines.Text(), line)
		}
	}
}

// pids reads the lines of n pid steps.
func (j *job) pids(n int) []int {
	j.Helper()
	pids := make([]int, n)
	for i := range pids {
		j.lines.Scan()
		_, number, _ := strings.Cut(j.lines.Text(), "pid ")
		var err error
		if pids[i], err = strconv.Atoi(number); err != nil {
			j.Fatalf("got the line %q, want a pid", j.lines.Text())
		}
	}
	return pids
}

func (j *job) signal(s syscall.Signal) {
	j.Helper()
	if err := j.cmd.Process.Signal(s); err != nil {
		j.Fatal(err)
	}
}

func (j *job) expectStatus(want int) {
	j.Helper()
	if err := j.cmd.Wait(); j.cmd.ProcessState.ExitCode() != want {
		j.Fatalf("got %v, want exit status %d", err, want)
	}
}

// awaitState waits until every thread of the processes is in one of the states of /proc/PID/stat, or gone (X).
func awaitState(t *testing.T, states string, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		for deadline := time.Now().Add(30 * time.Second); strings.Trim(threadStates(pid), states) != ""; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the threads of process %d are in the states %s, want %s", pid, threadStates(pid), states)
			}
		}
	}
}

func threadStates(pid int) (states string) {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)) // there are none once it is gone
	for _, thread := range threads {
		if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/stat", pid, thread.Name())); err == nil {
			states += strings.Fields(string(stat))[2]
		}
	}
	return cmp.Or(states, "X")
}

func TestNothingOutlivesAKilledLauncher(t *testing.T) {
	for name, script := range map[string]string{
		"rank":                         "exec testrank deaf pid hang",
		"child that has not joined":    "testrank deaf join gather close; testrank deaf pid hang; true",
		"rank in a session of its own": "setsid testrank deaf join gather pid hang; true",
	} {
		t.Run(name, func(t *testing.T) {
			j := startJob(t, "-n", "3", "sh", "-c", script)
			pids := j.pids(3)
			j.signal(syscall.SIGKILL)
			awaitState(t, "ZX", pids...)
		})
	}
}

func TestNothingOutlivesAJob(t *testing.T) {
	testenv.Long(t)
	j := startJob(t, "-n", "2", "sh", "-c", "sleep 1000 & echo pid $!")
	pids := j.pids(2)
	if j.lines.Scan(); !strings.Contains(j.lines.Text(), "is cut off from the output") {
		t.Errorf("got the line %q", j.lines.Text())
	}
	j.expectStatus(0)
	awaitState(t, "ZX", pids...)
}

func TestSignalsArePassedOn(t *testing.T) {
	for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1} {
		t.Run(s.String(), func(t *testing.T) {
			j := startJob(t, "-n", "2", "testrank", fmt.Sprintf("catch=%d", s))
			j.pids(2)
			j.signal(s)
			j.expect("caught "+s.String(), "caught "+s.String())
			j.expectStatus(0)
		})
	}
}

func TestSecondSignalEndsDeafRanks(t *testing.T) {
	j := startJob(t, "-n", "2", "testrank", "deaf", "0:pid", "1:catch=2", "hang")
	pids := j.pids(2)
	j.signal(syscall.SIGINT)
	j.expect("caught interrupt")
	time.Sleep(time.Second) // or it would count as the same request
	j.signal(syscall.SIGINT)
	j.expect("yonder: ended by signal 2 (SIGINT)")
	j.expectStatus(130)
	awaitState(t, "ZX", pids...)
}

func TestSuspendAndResume(t *testing.T) {
	j := startJob(t, "-n", "2", "testrank", "pid", "hang")
	all := append(j.pids(2), j.cmd.Process.Pid)
	j.signal(syscall.SIGTSTP)
	awaitState(t, "T", all...)
	j.signal(syscall.SIGCONT)
	awaitState(t, "SR", all...)
}

func TestQuitExplainsTheJob(t *testing.T) {
	j := startJob(t, "-n", "5", "testrank",
		"0:join=barrier", "1:join=barrier", "2:join=receive from rank 0, tag 7", "3:join", "4:join", "gather", "4:pid", "hang")
	stopped := j.pids(1)[0]
	if err := syscall.Kill(stopped, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	awaitState(t, "T", stopped)
	j.signal(syscall.SIGQUIT)
	j.expect(
		"yonder: what each rank waits for:",
		"ranks 0-1: barrier, for 31 s, at solver.go:88",
		"rank 2: receive from rank 0, tag 7, for 31 s, at solver.go:88",
		"rank 3: outside the library (computing, or blocked on something else)",
		"rank 4: no answer (stopped, or starved of processor time)",
	)
	j.signal(syscall.SIGTERM) // the job has gone on
	j.expectStatus(143)
}

func TestQuitShowsTheLibrarysWaits(t *testing.T) {
	j := startJob(t, "-n", "4", "./testdata/troubled", "hang")
	j.expect("about to hang")
	go func() { // the ranks may not have blocked yet
		for j.cmd.Process.Signal(syscall.SIGQUIT) == nil {
			time.Sleep(50 * time.Millisecond)
		}
	}()
	want := regexp.MustCompile(`ranks 0-1,3: barrier.*, at main.go:\d+\nrank 2: receive from rank 0, tag 7, for .*s, at main.go:\d+\n`)
	for out := ""; !want.MatchString(out); out += j.lines.Text() + "\n" {
		if !j.lines.Scan() {
			t.Fatalf("got\n%s", out)
		}
	}
	j.signal(syscall.SIGTERM)
	j.expectStatus(143)
}

func TestLinesStayWhole(t *testing.T) {
	const ranks, lines = 4, 100
	j := startJob(t, "-n", strconv.Itoa(ranks), "--label", "testrank", "lines="+strconv.Itoa(lines))
	seen := map[string]int{}
	for j.lines.Scan() {
		label, text, _ := strings.Cut(j.lines.Text(), " ")
		if text != strings.Repeat(strings.Trim(label, "[]"), 1000*seen[label]) {
			t.Fatalf("line %d of %s is wrong: %.80q", seen[label], label, text)
		}
		seen[label]++
	}
	for rank := range ranks {
		if got := seen[fmt.Sprintf("[%d]", rank)]; got != lines {
			t.Errorf("got %d lines of rank %d, want %d", got, rank, lines)
		}
	}
	j.expectStatus(0)
}

func TestJobsAtOnceNeverMeet(t *testing.T) {
	var jobs sync.WaitGroup
	for size := 1; size <= 8; size++ {
		jobs.Go(func() {
			out, err := exec.Command("yonder", "run", "-n", strconv.Itoa(size), "testrank", "join", "gather", "print", "close").CombinedOutput()
			if err != nil || strings.Count(string(out), fmt.Sprintf(" of %d\n", size)) != size {
				t.Errorf("%d ranks: %v\n%s", size, err, out)
			}
		})
	}
	jobs.Wait()
}

func TestBindingSharesOutTheProcessors(t *testing.T) {
	n := runtime.NumCPU()
	report := func(flags ...string) []string {
		args := slices.Concat([]string{"run"}, flags, []string{"sh", "-c", "grep Cpus_allowed_list /proc/self/status | cut -f2"})
		out, err := exec.Command("yonder", args...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return slices.Compact(slices.Sorted(strings.Lines(string(out))))
	}
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}

	bound := report("-n", strconv.Itoa(n))
	for _, line := range bound {
		var cpu int
		if _, err := fmt.Sscanf(line, "%d\n", &cpu); err != nil || !allowed.IsSet(cpu) || len(bound) != n {
			t.Errorf("%d ranks on as many processors have: %q", n, bound)
		}
	}
	unbound := report("-n", "2", "--bind", "none")
	if crowded := report("-n", strconv.Itoa(n+1)); len(unbound) != 1 || !slices.Equal(crowded, unbound) {
		t.Errorf("too many ranks have %q, and unbound ones %q", crowded, unbound)
	}
}
