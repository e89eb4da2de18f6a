package crashtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

func TestCancellingNeedsNoPeer(t *testing.T) {
	t.Setenv("YONDER_NETWORK_TIMEOUT", "1s")
	stopFor := strconv.Itoa(testenv.Scale(0, 2500)) + "ms"
	eachTransport(t, func(t *testing.T, transport string) { launch(t, transport, 2, nil, "cancel", stopFor).succeed() })
}

// cancelAgainstStopped has rank 0 stop rank 1, in CI for longer than the network's timeout, and give up on call after call.
func cancelAgainstStopped(ctx context.Context, args []string) error {
	stopFor, err := time.ParseDuration(args[0])
	if err != nil {
		return err
	}
	return joined(ctx, func(world *yonder.Group) error {
		pids := make([]int, 2)
		a, err := yonder.Alloc[int](ctx, world, 1<<22)
		if err != nil {
			return err
		}
		if err := yonder.Allgather(ctx, world, pids, []int{os.Getpid()}); err != nil {
			return err
		}
		sent := []int{0}
		if world.Rank() == 0 {
			if sent[0], err = giveUp(ctx, world, a, pids[1], stopFor); err != nil {
				return err
			}
			if err := yonder.Send(ctx, world, 1, 2, sent); err != nil {
				return err
			}
			_, err = yonder.Recv(ctx, world, 1, 3, sent)
		} else {
			err = receiveExactly(ctx, world)
		}
		// Rank 1 may be in Shrink before its answer has been received.
		if err != nil && (world.Rank() == 1 || !errors.Is(err, yonder.ErrRankFailed)) {
			return err
		}
		mended, err := world.Shrink(ctx)
		if err != nil || mended.Size() != 2 {
			return errors.Join(err, fmt.Errorf("after Shrink, %v have failed", world.Failed()))
		}
		return mended.Barrier(ctx)
	})
}

// stop returns once every thread of the process has stopped.
func stop(pid int) error {
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		return err
	}
	for running := true; running; time.Sleep(time.Millisecond) {
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		if err != nil {
			return err
		}
		running = false
		for _, thread := range threads {
			stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/stat", pid, thread.Name()))
			running = running || err == nil && !strings.Contains(string(stat), ") T ")
		}
	}
	return nil
}

const floodWords = 5000

func giveUp(ctx context.Context, world *yonder.Group, a *yonder.Array[int], pid int, stopFor time.Duration) (sent int, err error) {
	if err := stop(pid); err != nil {
		return 0, err
	}
	stopped := time.Now()
	briefly := func(call func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		return call(ctx)
	}
	for err == nil {
		if err = briefly(func(ctx context.Context) error { return yonder.Send(ctx, world, 1, 1, filled(floodWords, sent)) }); err == nil {
			sent++
		}
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		return 0, err
	}
	big := make([]int, a.Len(1))
	for _, c := range []struct {
		name     string
		oneSided bool // so that it needs nothing of a peer on this machine
		call     func(context.Context) error
	}{
		{"a long send", false, func(ctx context.Context) error { return yonder.Send(ctx, world, 1, 1, big) }},
		{"a receive", false, func(ctx context.Context) error { _, err := yonder.Recv(ctx, world, 1, 3, big); return err }},
		{"a put", true, func(ctx context.Context) error { return a.Put(ctx, 1, 0, big) }},
		{"a get", true, func(ctx context.Context) error { return a.Get(ctx, 1, 0, big) }},
		{"an accumulate", true, func(ctx context.Context) error { return yonder.Accumulate(ctx, a, 1, 0, 1, big) }},
		{"an atomic", true, func(ctx context.Context) error { _, err := yonder.FetchAdd(ctx, a, 1, 0, 1); return err }},
		{"a flush", true, func(ctx context.Context) error { return a.Flush(ctx, 1) }},
		{"a wait for a notification", false, func(ctx context.Context) error { return a.WaitNotify(ctx, 0) }},
		{"an allreduce", false, func(ctx context.Context) error { return yonder.Allreduce(ctx, world, big, big, yonder.Sum) }},
	} {
		if err := briefly(c.call); !errors.Is(err, context.DeadlineExceeded) && (err != nil || !c.oneSided) {
			return 0, errors.Join(err, fmt.Errorf("%s did not time out", c.name))
		}
	}
	time.Sleep(time.Until(stopped.Add(stopFor)))
	if failed := world.Failed(); len(failed) > 0 {
		return 0, errors.New("a stopped rank counts as failed")
	}
	return sent, syscall.Kill(pid, syscall.SIGCONT)
}

// receiveExactly wants the messages whose sends succeeded, and no other.
func receiveExactly(ctx context.Context, world *yonder.Group) error {
	sent := []int{0}
	if _, err := yonder.Recv(ctx, world, 0, 2, sent); err != nil {
		return err
	}
	into := make([]int, floodWords)
	for i := range sent[0] {
		if _, err := yonder.Recv(ctx, world, 0, 1, into); err != nil {
			return err
		}
		if err := allEqual("a message", into, i); err != nil {
			return err
		}
	}
	brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	if status, err := yonder.Recv(brief, world, 0, 1, into); !errors.Is(err, context.DeadlineExceeded) {
		return errors.Join(err, fmt.Errorf("a cancelled send of %d elements arrived", status.Count))
	}
	return yonder.Send(ctx, world, 0, 3, sent)
}

func hang(ctx context.Context, _ []string) error {
	return joined(ctx, func(world *yonder.Group) error {
		fmt.Println("ready")
		switch world.Rank() {
		case 2:
			_, err := yonder.Recv(ctx, world, 0, 7, []int{0})
			return err
		case 3:
			time.Sleep(patience)
		case 4:
			return nil
		}
		_, err := yonder.Recv(ctx, world, yonder.AnyRank, yonder.AnyTag, []int{0})
		return err
	})
}

var hangReport = regexp.MustCompile(`yonder: what each rank waits for:
ranks 0-1,5: receive from any rank, any tag, for \d+ m?s, at stuck_linux_test.go:\d+
rank 2: receive from rank 0, tag 7, for \d+ m?s, at stuck_linux_test.go:\d+
rank 3: outside the library.*
rank 4: close, for the other ranks, for \d+ m?s, at job_linux_test.go:\d+`)

func TestTimeoutExplainsTheJob(t *testing.T) {
	testenv.Long(t)
	job := launch(t, "auto", 6, []string{"--timeout", "3s"}, "hang")
	if status := job.finish(); status != 124 || !hangReport.MatchString(job.output()) {
		job.fatalf("the exit status is %d, want 124 and a report", status)
	}
}

func TestQuitExplainsTheJob(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport string) {
		job := launch(t, transport, 6, nil, "hang")
		job.await("ready", 6)
		// A wait shows only once it has lasted long enough to sleep, so keep asking.
		go func() {
			for t.Context().Err() == nil && job.cmd.Process.Signal(syscall.SIGQUIT) == nil {
				time.Sleep(100 * time.Millisecond)
			}
		}()
		for !hangReport.MatchString(job.output()) || len(job.said("yonder: what each")) < 2 {
			if !job.read() {
				job.fatalf("it ended without the report")
			}
		}
		must(t, job.cmd.Process.Signal(syscall.SIGTERM))
		if status := job.finish(); status != 128+int(syscall.SIGTERM) {
			job.fatalf("the exit status is %d, so the job had not gone on", status)
		}
	})
}
