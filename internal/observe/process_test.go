package observe_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/join/face"
	"github.com/yonder-hpc/yonder/internal/launch"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

// The test binary is also the ranks, and the agent on other hosts.
func TestMain(m *testing.M) {
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0") // or every process takes a second to exit
	switch args := os.Args[1:]; {
	case slices.Equal(args, []string{launch.AgentCommand}):
		os.Exit(launch.Status(launch.ServeAgent(os.Stdin, os.Stdout)))
	case len(args) == 2 && args[0] == "rank":
		yonder.Main(func(ctx context.Context, world *yonder.Group) error {
			return errors.Join(ring(ctx, world), endings[args[1]](ctx, world))
		})
	default:
		m.Run()
	}
}

const rounds, waiters = 10, 4

// ring sends 10 messages of 1000 bytes to the next rank, and one notification, and ends in a barrier.
func ring(ctx context.Context, world *yonder.Group) error {
	next := (world.Rank() + 1) % world.Size()
	a, err := yonder.Alloc[byte](ctx, world, 1)
	if err != nil {
		return err
	}
	for range rounds {
		receive := yonder.StartRecv(world, yonder.AnyRank, 3, make([]byte, 1000))
		err = errors.Join(err, yonder.Send(ctx, world, next, 3, make([]byte, 1000)), yonder.WaitAll(ctx, receive))
	}
	return errors.Join(err, a.PutNotify(ctx, next, 0, []byte{1}, 2), a.WaitNotify(ctx, 2), world.Barrier(ctx))
}

func receive(ctx context.Context, world *yonder.Group, from, tag int) error {
	_, err := yonder.Recv(ctx, world, from, tag, []byte{})
	return err
}

var endings = map[string]func(context.Context, *yonder.Group) error{
	"close": func(context.Context, *yonder.Group) error { return nil },
	// Rank 0 outlives rank 1 when the job is ended, and so sees it fail.
	"hang": func(ctx context.Context, world *yonder.Group) error {
		if world.Rank() == 0 {
			signal.Ignore(syscall.SIGTERM)
		}
		return receive(ctx, world, 1-world.Rank(), 7)
	},
	// Rank 1 is killed, and rank 0 then fails.
	"kill": func(ctx context.Context, world *yonder.Group) error {
		if world.Rank() == 0 {
			return errors.Join(yonder.Send(ctx, world, 1, 8, []byte{}), receive(ctx, world, 1, 7))
		}
		return errors.Join(receive(ctx, world, 0, 8), syscall.Kill(os.Getpid(), syscall.SIGKILL))
	},
	// Goroutines wait for messages that never come, until all are seen to wait at once.
	"overlap": func(ctx context.Context, world *yonder.Group) error {
		ctx, cancel := context.WithCancel(ctx)
		var all sync.WaitGroup
		for tag := range waiters {
			all.Go(func() { _ = receive(ctx, world, world.Rank(), 100+tag) })
		}
		for len(face.Core(world.Job()).Engine().Waits()) < waiters {
			time.Sleep(time.Millisecond)
		}
		cancel()
		all.Wait()
		return nil
	},
}

// run returns the job's standard error with runs of spaces made one, and its exit status.
func run(t *testing.T, ending string, config launch.Config) (string, int) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	config.Command, config.Stderr = []string{self, "rank", ending}, &stderr
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err = launch.Run(ctx, config)
	t.Logf("%s%v", &stderr, err)
	return regexp.MustCompile(" +").ReplaceAllString(stderr.String(), " "), launch.Status(err)
}

func expectLines(t *testing.T, text string, n int, pattern string) {
	t.Helper()
	if got := len(regexp.MustCompile("(?m)^ ?"+pattern+"$").FindAllString(text, -1)); got != n {
		t.Errorf("%d lines match %q, want %d", got, pattern, n)
	}
}

func tracePath(t *testing.T) string { return filepath.Join(t.TempDir(), "trace.json") }

func expectRing(t *testing.T, path string, ranks int) trace {
	t.Helper()
	tr := readTrace(t, path)
	for _, arrow := range tr.arrows {
		var from, to int
		if _, err := fmt.Sscanf(arrow[0].track+" "+arrow[1].track, "rank %d rank %d", &from, &to); err != nil || to != (from+1)%ranks {
			t.Errorf("an arrow leads from %s to %s", arrow[0].track, arrow[1].track)
		}
	}
	if arrows, barriers := len(tr.arrows), len(tr.named("barrier")); arrows != ranks*(rounds+1) || barriers != ranks {
		t.Errorf("got %d arrows and %d barriers from %d ranks", arrows, barriers, ranks)
	}
	if files, _ := os.ReadDir(filepath.Dir(path)); len(files) != 1 {
		t.Errorf("got the files %v, want the trace alone", files)
	}
	return tr
}

func TestAcrossHosts(t *testing.T) {
	ssh, path := filepath.Join(t.TempDir(), "ssh"), tracePath(t)
	if err := os.WriteFile(ssh, []byte(`while [ "$1" != -- ]; do shift; done; exec sh -c "$3"`), 0o600); err != nil {
		t.Fatal(err)
	}
	text, status := run(t, "close", launch.Config{
		Hosts: []launch.Host{{Name: "alpha", Slots: 2}, {Name: launch.LocalHost, Slots: 1}}, SSH: []string{"sh", ssh},
		Transport: "tcp", Stats: true, Trace: path,
	})
	expectLines(t, text, 3, `rank \d waited [\d.]+ .?s of [\d.]+ .?s \(\d+%\)`)
	expectLines(t, text, 6, `(send|receive) tcp 10 10.0 kB .*`)
	expectLines(t, text, 3, `put tcp 1 1 B -`)
	expectLines(t, text, 0, `.*(did not close|reported nothing|lacks).*`)
	if expectRing(t, path, 3); status != 0 {
		t.Errorf("the status is %d", status)
	}
}

func TestManyRanksGetALineEach(t *testing.T) {
	path := tracePath(t)
	text, _ := run(t, "close", launch.Config{Ranks: 12, Stats: true, Trace: path})
	expectLines(t, text, 12, `\d+ [\d.]+ .?s [\d.]+ .?s \d+% 26 2\d.\d kB .*`)
	expectLines(t, text, 2, `(send|receive) \w+ 120 120 kB .*`)
	expectLines(t, text, 1, `barrier \w+ 12 - [\d.]+ .?s .* \d+ [\d.]+ .?s \d+`)
	expectRing(t, path, 12)
}

func TestConcurrentWaitsGetTracksOfTheirOwn(t *testing.T) {
	path := tracePath(t)
	run(t, "overlap", launch.Config{Ranks: 2, Trace: path})
	tracks := map[string]bool{}
	for _, s := range expectRing(t, path, 2).named("wait: receive") {
		if s.Args.Tag >= 100 {
			tracks[s.track] = true
		}
	}
	if len(tracks) != 2*waiters || !tracks["rank 1"] || !tracks["rank 1 (4)"] {
		t.Errorf("the waits are on %v", tracks)
	}
}

func TestTimeoutShowsTheOpenWaits(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	path := tracePath(t)
	text, status := run(t, "hang", launch.Config{Ranks: 2, Timeout: 5 * time.Second, Stats: true, Trace: path})
	expectLines(t, text, 2, `send \w+ 10 10.0 kB -`)
	expectLines(t, text, 1, `ranks 0-1 did not close the job.*`)
	open := slices.DeleteFunc(expectRing(t, path, 2).slices, func(s slice) bool { return !s.Args.Unfinished })
	if status != 124 || len(open) != 2 || open[0].Name != "wait: receive" || open[0].Args.Peer != 1 || open[0].Args.Tag != 7 {
		t.Errorf("got the status %d, and the open slices %+v", status, open)
	}
}

func TestFailureShowsWhatTheOthersDid(t *testing.T) {
	path := tracePath(t)
	text, status := run(t, "kill", launch.Config{Ranks: 2, Survive: true, Stats: true, Trace: path})
	// Rank 0 reports as it fails. Rank 1 has reported only if it was asked in time.
	expectLines(t, text, 1, `rank 0 waited .*\n.*\n send \w+ 11 10.0 kB -`)
	expectLines(t, text, 1, `ranks? 0.* did not close the job.*`)
	if barriers := readTrace(t, path).named("barrier"); status == 0 || len(barriers) == 0 {
		t.Errorf("got the status %d, and %d barriers", status, len(barriers))
	}
}

func TestAFullTraceSaysSo(t *testing.T) {
	t.Setenv("YONDER_TRACE_EVENTS", "12")
	path := tracePath(t)
	text, _ := run(t, "close", launch.Config{Ranks: 2, Stats: true, Trace: path})
	expectLines(t, text, 1, `yonder: the trace is whole for the first .*, and lacks \d+ later events of ranks 0-1 .*`)
	expectLines(t, text, 2, `send \w+ 10 10.0 kB -`)
	tr := readTrace(t, path)
	if marks := tr.named("trace full"); len(tr.slices) != 12+2 || len(marks) != 2 || marks[0].Args.Dropped < 2*rounds-6 {
		t.Errorf("got %d slices, and the marks %+v", len(tr.slices), marks)
	}
}

// The variables ask nothing of the launcher.
func TestVariables(t *testing.T) {
	path := tracePath(t)
	text, _ := run(t, "close", launch.Config{Ranks: 3, Env: []string{"YONDER_STATS=on", "YONDER_TRACE=" + path}})
	expectLines(t, text, 3, `rank \d waited .*`)
	expectLines(t, text, 3, `send \w+ 10 10.0 kB -`)
	expectRing(t, path, 3)

	for variable, want := range map[string]string{
		"YONDER_STATS=loud":                  "must be on or off",
		"YONDER_TRACE=" + path + "/below":    "YONDER_TRACE: .*not a directory",
		"YONDER_TRACE=" + filepath.Dir(path): "not a regular file",
		"YONDER_TRACE_EVENTS=0":              "must be a number from 1 up",
	} {
		text, _ := run(t, "close", launch.Config{Ranks: 1, Env: []string{"YONDER_TRACE=" + path, variable}})
		expectLines(t, text, 1, "yonder: .*"+want)
	}
}
