package crashtest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/base/cgroup"
	"github.com/yonder-hpc/yonder/internal/base/cpu"
)

func TestCyclesLeakNothing(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport string) {
		launch(t, transport, 4, []string{"--timeout", "10m"}, "cycle", strconv.Itoa(repeats(transport, 25))).succeed()
	})
}

// holdings counts descriptors and shared mappings. The Go runtime makes only private ones.
func holdings() (descriptors int, mappings []string, err error) {
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return 0, nil, err
	}
	maps, err := os.ReadFile("/proc/self/maps")
	return len(open), regexp.MustCompile(`.*-s .*`).FindAllString(string(maps), -1), err
}

func cycle(ctx context.Context, args []string) error {
	cycles, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	once := func() error {
		dawdle()
		return joined(ctx, func(world *yonder.Group) error { return traffic(ctx, world) })
	}
	// The first pays for what a process sets up once.
	if err := once(); err != nil {
		return err
	}
	goroutines := goleak.IgnoreCurrent()
	descriptors, mappings, err := holdings()
	for i := 0; i < cycles && err == nil; i++ {
		err = once()
	}
	// The arrays of the last job to close are kept for good, so that one has none.
	if err := errors.Join(err, joined(ctx, func(*yonder.Group) error { return nil })); err != nil {
		return err
	}
	if err := goleak.Find(goroutines); err != nil {
		return err
	}
	// The part of an array that was not freed stays mapped until the collector has run its cleanup.
	for deadline := time.Now().Add(10 * time.Second); ; runtime.GC() {
		d, m, err := holdings()
		if err == nil && d <= descriptors && len(m) <= len(mappings) {
			return nil
		}
		if err != nil || d > descriptors || time.Now().After(deadline) {
			return errors.Join(err, fmt.Errorf("%d descriptors and %d mappings have become %d and %d: %q", descriptors, len(mappings), d, len(m), m))
		}
	}
}

// dawdle is sometimes longer than a closing rank waits before it tells the others that it has left.
func dawdle() { time.Sleep(rand.N(30 * time.Millisecond >> rand.IntN(12))) }

// traffic ends with no barrier, so ranks close while others still receive from them and read their arrays.
func traffic(ctx context.Context, world *yonder.Group) error {
	w := worker{group: world}
	a, err := yonder.Alloc[int](ctx, world, 1000)
	if err != nil {
		return err
	}
	if rand.IntN(2) == 0 {
		defer a.Free()
	}
	right, got := (world.Rank()+1)%world.Size(), make([]int, 1000)
	for round := range 4 {
		if err := errors.Join(w.reduce(ctx, round%3), w.pass(ctx, round)); err != nil {
			return err
		}
	}
	if err := yonder.Send(ctx, world, right, 1, got[:1]); err != nil {
		return err
	}
	dawdle()
	_, err = yonder.Recv(ctx, world, yonder.AnyRank, 1, got)
	if err := errors.Join(err, a.Put(ctx, right, 0, filled(len(got), 7)), a.Get(ctx, right, 0, got)); err != nil {
		return err
	}
	if failed := world.Failed(); len(failed) > 0 {
		return fmt.Errorf("ranks %v count as failed", failed)
	}
	return allEqual("a get", got, 7)
}

// Each number of spare descriptors runs out at another place. The rank must succeed, or else say what it lacks.
func TestRunningOutOfDescriptorsSaysSo(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport string) {
		for _, when := range []string{"before", "after"} {
			failures := 0
			for spare := range repeats(transport, 5) {
				job := launch(t, transport, 8, []string{"--survive"}, "starve", when, strconv.Itoa(spare), t.TempDir()+"/exhausted")
				if job.finish() == 124 {
					job.fatalf("it hung")
				}
				for _, text := range job.said("error:") {
					if strings.Contains(text, "this rank ran out") && !strings.Contains(text, "rank 3: ") && when == "after" {
						job.fatalf("a rank that has descriptors takes the blame")
					}
				}
				for _, text := range job.said("starved:") {
					if failures++; !strings.Contains(text, "descriptors") && !strings.Contains(text, "too many open files") {
						job.fatalf("the error does not name the cause")
					}
				}
			}
			if failures == 0 {
				t.Errorf("no rank ran out of descriptors %s joining", when)
			}
		}
	})
}

func starve(ctx context.Context, args []string) error {
	spare, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	starved := os.Getenv("PMI_RANK") == "3"
	exhaust := func(when string) {
		if !starved || when != args[0] || syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 256, Max: 256}) != nil {
			return
		}
		var taken []int
		for fd, err := syscall.Dup(1); err == nil; fd, err = syscall.Dup(1) {
			taken = append(taken, fd)
		}
		for _, fd := range taken[:min(spare, len(taken))] {
			_ = syscall.Close(fd)
		}
	}
	time.Sleep(time.Microsecond) // The runtime dies if it cannot make its poller.
	exhaust("before")
	err = joined(ctx, func(world *yonder.Group) error {
		exhaust("after")
		// A quick rank would otherwise connect while there still are descriptors. A directory takes none.
		if starved {
			if err := os.Mkdir(args[2], 0o700); err != nil {
				return err
			}
		}
		for _, err := os.Stat(args[2]); err != nil && args[0] == "after"; _, err = os.Stat(args[2]) {
			time.Sleep(time.Millisecond)
		}
		parts := make([][]int, world.Size())
		if err := yonder.Exchange(ctx, world, make([][]int, world.Size()), parts); err != nil {
			return err
		}
		_, err := yonder.Alloc[int](ctx, world, 1)
		return err
	})
	if err != nil && starved {
		fmt.Println("starved:", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return err
}

func TestAShortageOfMemoryBlamesNoPeer(t *testing.T) {
	if cpu.Race {
		t.Skip("the race detector needs address space at every turn")
	}
	t.Setenv("YONDER_RING_SIZE", strconv.Itoa(16<<20))
	job := launch(t, "shm", 3, []string{"--survive"}, "cramped")
	if job.finish(); !slices.Equal(job.said("left out"), []string{"[0]", "[0]"}) || !strings.Contains(job.output(), "ran out of memory") {
		job.fatalf("rank 0 did not fail alone, and say why")
	}
}

// cramped leaves rank 0 no address space for its first ring.
func cramped(ctx context.Context, _ []string) error {
	return joined(ctx, func(world *yonder.Group) error {
		if world.Rank() > 0 {
			if _, err := yonder.Recv(ctx, world, 0, 0, []int{0}); !errors.Is(err, yonder.ErrRankFailed) {
				return errors.Join(err, errors.New("rank 0 did not fail"))
			}
			_, err := world.Shrink(ctx)
			fmt.Println("left out", world.Failed())
			return err
		}
		kib, _ := cgroup.Field(os.DirFS("/"), "proc/self/status", "VmSize:")
		limit := syscall.Rlimit{Cur: uint64(kib)<<10 + 15<<20, Max: math.MaxUint64}
		if err := syscall.Setrlimit(syscall.RLIMIT_AS, &limit); err != nil {
			return err
		}
		if err := yonder.Send(ctx, world, 1, 0, []int{0}); err != nil {
			return err
		}
		_, err := yonder.Recv(ctx, world, 1, 0, []int{0})
		return err
	})
}
