package api_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/join/face"
	"github.com/yonder-hpc/yonder/internal/launch"
	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/internal/transport/ofi/ofitest"
)

const (
	rankVariable = "YONDERTEST_IS_RANK"
	cgroupRoot   = "/sys/fs/cgroup"
)

// processes runs body on n real processes, each of which is this binary running the calling test. wrapper goes before
// each one's command line.
func processes(t *testing.T, n int, config launch.Config, body func(context.Context, *yonder.Group) error, wrapper ...string) {
	t.Helper()
	if os.Getenv(rankVariable) != "" {
		yonder.Main(body)
		syscall.Exit(0)
	}
	var output bytes.Buffer
	pattern := "^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"
	config.Ranks, config.Command = n, slices.Concat(wrapper, []string{os.Args[0], "-test.run=" + pattern})
	config.Env, config.Stdout, config.Stderr = append(config.Env, rankVariable+"=1"), &output, &output
	config.Timeout = 3 * time.Minute
	if err := launch.Run(t.Context(), config); err != nil {
		t.Errorf("%v\n%s", err, &output)
	} else if output.Len() > 0 {
		t.Log(strings.TrimSpace(output.String()))
	}
}

func eachProcessTransport(t *testing.T, n int, body func(context.Context, *yonder.Group) error) {
	t.Helper()
	for _, transport := range []string{"shm", "tcp"} {
		t.Run(transport, func(t *testing.T) { processes(t, n, launch.Config{Transport: transport}, body) })
	}
}

func skipUnderRace(t *testing.T) {
	if cpu.Race {
		t.Skip("the race detector changes what this measures")
	}
}

// status returns a number from /proc/self/status.
func status(field string) int {
	text, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(text), field+":")
	n, _ := strconv.Atoi(strings.Fields(rest)[0])
	return n
}

func descriptors() int {
	entries, _ := os.ReadDir("/proc/self/fd")
	return len(entries)
}

func atMost(what string, got, limit int) error {
	if got > limit {
		return fmt.Errorf("%s: %d, more than %d", what, got, limit)
	}
	return nil
}

func randomPrograms(seeds int) func(context.Context, *yonder.Group) error {
	return func(ctx context.Context, world *yonder.Group) error {
		for seed := range uint64(seeds) {
			if err := runProgram(ctx, world, seed); err != nil {
				return fmt.Errorf("seed %d: %w", seed, err)
			}
		}
		return nil
	}
}

func TestRandomProgramsInProcesses(t *testing.T) {
	skipUnderRace(t)
	t.Run("ofi", func(t *testing.T) {
		t.Setenv("YONDER_PROVIDER", ofitest.Provider(t))
		processes(t, 3, launch.Config{Transport: "ofi"}, randomPrograms(4))
	})
	for _, n := range []int{2, 5} { // with a core each, ranks wait in another way
		t.Run(strconv.Itoa(n), func(t *testing.T) { eachProcessTransport(t, n, randomPrograms(15)) })
	}
}

func TestShortNotifiedPutsInProcesses(t *testing.T) {
	processes(t, 2, launch.Config{}, shortNotifiedPuts)
}

func TestSixtyFourRanks(t *testing.T) {
	skipUnderRace(t)
	processes(t, 64, launch.Config{}, func(ctx context.Context, world *yonder.Group) error {
		n, me := world.Size(), world.Rank()
		a, err := yonder.Alloc[int](ctx, world, 1)
		if err != nil {
			return err
		}
		sent, got, want := make([]int, n), make([]int, n), make([]int, n)
		for r := range n {
			sent[r], want[r] = me*n+r, r*n+me
			err = errors.Join(err, second(yonder.FetchAdd(ctx, a, r, 0, 1)))
		}
		return errors.Join(err, yonder.Alltoall(ctx, world, got, sent), same("blocks", got, want), same("count", a.Local(), []int{n}))
	})
}

func connections() (n int) {
	for fd := range 1024 {
		switch peer, _ := unix.Getpeername(fd); peer.(type) {
		case *unix.SockaddrInet4, *unix.SockaddrInet6:
			n++
		}
	}
	return n
}

func TestConnectionsGrowWithThePeersUsed(t *testing.T) {
	skipUnderRace(t)
	inherited := connections() // libfabric's sockets, from earlier tests, stay open across exec
	processes(t, 128, launch.Config{Transport: "tcp"}, func(ctx context.Context, world *yonder.Group) error {
		n, me := world.Size(), world.Rank()
		a, err := yonder.Alloc[int](ctx, world, 1)
		if err != nil {
			return err
		}
		got := []int{0}
		err = errors.Join(
			yonder.WaitAll(ctx, yonder.StartSend(world, (me+1)%n, 0, []int{me}), yonder.StartRecv(world, (me+n-1)%n, 0, got)),
			a.PutNotify(ctx, (me+n-1)%n, 0, got, 0), a.WaitNotify(ctx, 0), same("two hops", a.Local(), []int{me}))
		a.Free()
		err = errors.Join(err, world.Barrier(ctx))
		return errors.Join(err, atMost("connections", connections()-inherited, 2*7+1), world.Barrier(ctx))
	})
}

func waitsOf(g *yonder.Group) []stuck.Wait { return face.Core(g.Job()).Engine().Waits() }

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func TestBlockedGoroutinesCostNoThreadOrTime(t *testing.T) {
	skipUnderRace(t)
	const goroutines = 10000
	eachProcessTransport(t, 2, func(ctx context.Context, world *yonder.Group) error {
		if world.Rank() == 1 {
			err := world.Barrier(ctx)
			for tag := goroutines - 1; tag >= 0 && err == nil; tag-- {
				err = yonder.Send(ctx, world, 0, tag, []int{tag})
			}
			return err
		}
		return together(goroutines+1, func(tag int) error {
			if tag < goroutines {
				got := []int{-1}
				return errors.Join(second(yonder.Recv(ctx, world, 1, tag, got)), same("message", got, []int{tag}))
			}
			for len(waitsOf(world)) < goroutines {
				time.Sleep(50 * time.Millisecond)
			}
			runtime.GC()
			before := cpuTime()
			time.Sleep(time.Second)
			used := cpuTime() - before
			return errors.Join(atMost("threads", status("Threads"), 31),
				atMost("microseconds of CPU in a second", int(used.Microseconds()), 20000), world.Barrier(ctx))
		})
	})
}

func TestThousandsOfArraysTakeNoDescriptors(t *testing.T) {
	processes(t, 2, launch.Config{}, func(ctx context.Context, world *yonder.Group) (err error) {
		arrays, before := make([]*yonder.Array[int], 5000), 0
		for i := range arrays {
			if arrays[i], err = yonder.Alloc[int](ctx, world, 1+i%100); err != nil {
				return err
			}
			if err = arrays[i].Put(ctx, 1-world.Rank(), i%100, []int{i}); err != nil {
				return err
			}
			if i == 0 {
				before = descriptors()
			}
		}
		err = errors.Join(atMost("new descriptors", descriptors()-before, 2), world.Barrier(ctx))
		for i, a := range arrays {
			err = errors.Join(err, same("array", a.Local(), append(make([]int, i%100), i)))
			a.Free()
		}
		return err
	})
}

func TestOffsetsPastFourGiB(t *testing.T) {
	testenv.Long(t)
	skipUnderRace(t)
	const length = 1<<32 + 4096
	if os.Getenv(rankVariable) == "" && memory.Available() < length+1<<30 {
		testenv.Missing(t, "it needs 5 GiB of free memory")
	}
	eachProcessTransport(t, 2, func(ctx context.Context, world *yonder.Group) error {
		a, err := yonder.Alloc[uint32](ctx, world, length/4*world.Rank())
		if err != nil {
			return err
		}
		const far = 1<<30 + 5
		if world.Rank() == 1 {
			return errors.Join(a.Sync(ctx), same("far", a.Local()[far:far+2], []uint32{9, 5}), same("near", a.Local()[5:7], []uint32{0, 2}))
		}
		got := []uint32{0}
		return errors.Join(a.Put(ctx, 1, far, []uint32{8}), second(yonder.FetchAdd(ctx, a, 1, far, 1)),
			a.PutStrided(ctx, 1, 6, []uint32{2, 3}, yonder.Dim{Count: 2, Local: 1, Remote: 1 << 30}),
			yonder.Accumulate(ctx, a, 1, far+1, 2, []uint32{1}), a.Get(ctx, 1, far, got), same("got", got, []uint32{9}), a.Sync(ctx))
	})
}

func TestArraysDoNotNeedDevShm(t *testing.T) {
	skipUnderRace(t)
	processes(t, 2, launch.Config{}, func(ctx context.Context, world *yonder.Group) error {
		var shm unix.Statfs_t
		if err := errors.Join(unix.Statfs("/dev/shm", &shm), atMost("/dev/shm", int(shm.Blocks)*int(shm.Bsize), 64<<20)); err != nil {
			return err
		}
		a, err := yonder.Alloc[byte](ctx, world, 256<<20)
		if err != nil {
			return err
		}
		data := bytes.Repeat([]byte{7}, 256<<20)
		return errors.Join(a.Put(ctx, 1-world.Rank(), 0, data), a.Sync(ctx), same("part", a.Local(), data))
	}, testenv.Unshare(t, "mount", "mount -t tmpfs -o size=64m tmpfs /dev/shm")...)
}

// denyCrossMemoryReads does to this process what a container's default filter does.
func denyCrossMemoryReads() error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PROCESS_VM_READV, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC,
		uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	if _, err := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0); !errors.Is(err, unix.EPERM) {
		return fmt.Errorf("the filter let the call through: %w", err)
	}
	return nil
}

func TestLongMessagesWithoutCrossMemoryReads(t *testing.T) {
	processes(t, 2, launch.Config{}, func(ctx context.Context, world *yonder.Group) error {
		err := denyCrossMemoryReads()
		for i := 0; i < 6 && err == nil; i++ {
			sent, got := slices.Repeat([]int{i, 1, 2}, 200000), make([]int, 600000)
			err = errors.Join(yonder.WaitAll(ctx, yonder.StartSend(world, 1-world.Rank(), 0, sent),
				yonder.StartRecv(world, 1-world.Rank(), 0, got)), same("message", got, sent))
		}
		return err
	})
}

// The three flooders start every send, so nothing but the receiver's own limits protects it.
func TestAFloodStaysBounded(t *testing.T) {
	skipUnderRace(t)
	for transport, count := range map[string]int{"shm": testenv.Scale(400_000, 2_000_000), "tcp": 200_000} {
		t.Run(transport, func(t *testing.T) {
			processes(t, 4, launch.Config{Transport: transport}, func(ctx context.Context, world *yonder.Group) error {
				if world.Rank() != 0 {
					return flood(ctx, world, count)
				}
				for from := 1; from < 4; from++ {
					if _, err := yonder.Recv[int](ctx, world, from, 1, nil); err != nil {
						return err
					}
				}
				next, got := make([]int, 4), make([]int, 1)
				for range 3 * count {
					st, err := yonder.Recv(ctx, world, yonder.AnyRank, 0, got)
					if err != nil || got[0] != next[st.Rank] {
						return fmt.Errorf("message %d of rank %d holds %d: %w", next[st.Rank], st.Rank, got[0], err)
					}
					next[st.Rank]++
				}
				return atMost("peak kB", status("VmHWM"), 100_000)
			})
		})
	}
}

func flood(ctx context.Context, world *yonder.Group, count int) error {
	values, requests := make([]int, count), make([]yonder.Request, count)
	for i := range values {
		values[i] = i
		requests[i] = yonder.StartSend(world, 0, 0, values[i:i+1])
	}
	return errors.Join(yonder.Send[int](ctx, world, 0, 1, nil), yonder.WaitAll(ctx, requests...))
}

// limitedGroup makes a control group under this process's own, and returns the file that takes its members.
func limitedGroup(t *testing.T, limit int) string {
	testenv.Root(t)
	own, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		file := map[string]string{"memory": "memory.limit_in_bytes", "": "memory.max"}[fields[1]]
		dir := filepath.Join(cgroupRoot, fields[1], fields[2], fmt.Sprint("yonder-", os.Getpid()))
		if _, err := os.Stat(filepath.Join(dir, "..", "cgroup.procs")); file == "" || err != nil || os.Mkdir(dir, 0o755) != nil {
			continue
		}
		t.Cleanup(func() { _ = os.Remove(dir) })
		if os.WriteFile(filepath.Join(dir, file), []byte(strconv.Itoa(limit)), 0) == nil {
			return filepath.Join(dir, "cgroup.procs")
		}
	}
	testenv.Missing(t, "no control group with a memory limit can be made here")
	return ""
}

func TestAllocationBeyondTheControlGroup(t *testing.T) {
	skipUnderRace(t)
	var wrapper []string
	if os.Getenv(rankVariable) == "" {
		wrapper = []string{"sh", "-c", `echo $$ >"$0" && exec "$@"`, limitedGroup(t, 400<<20)}
	}
	processes(t, 3, launch.Config{}, func(ctx context.Context, world *yonder.Group) error {
		var e expectations
		_, err := yonder.Alloc[byte](ctx, world, 150<<20) // each would fit alone
		e.is(yonder.ErrNoMemory, "alloc", err)
		e.says("450.0 MiB in all", err)
		for range 4 { // each fits only once the last has been given back
			a, err := yonder.Alloc[byte](ctx, world, 90<<20)
			e.is(nil, "a smaller one", err)
			a.Free()
		}
		return e.err()
	}, wrapper...)
}

func TestSmallOperationsAllocateNothing(t *testing.T) {
	skipUnderRace(t)
	eachProcessTransport(t, 2, func(ctx context.Context, world *yonder.Group) error {
		a, err := yonder.Alloc[int64](ctx, world, 64)
		if err != nil {
			return err
		}
		other, word, two, requests := 1-world.Rank(), make([]int64, 1), make([]int64, 2), make([]yonder.Request, 2)
		note := func(e error) {
			if e != nil {
				err = e
			}
		}
		// AllocsPerRun rounds down, so what a rare long wait allocates does not count.
		allocations := testing.AllocsPerRun(2000, func() {
			note(yonder.Send(ctx, world, other, 0, word))
			note(second(yonder.Recv(ctx, world, other, 0, word)))
			requests[0], requests[1] = yonder.StartRecv(world, other, 1, two), yonder.StartSend(world, other, 1, word)
			note(yonder.WaitAll(ctx, requests...))
			note(a.PutNotify(ctx, other, 0, word, 3))
			note(a.WaitNotify(ctx, 3))
			note(a.Get(ctx, other, 1, word))
			note(a.PutStrided(ctx, other, 8, two, yonder.Dim{Count: 2, Local: 1, Remote: 4}))
			note(yonder.Accumulate(ctx, a, other, 16, 2, two))
			note(second(yonder.FetchAdd(ctx, a, other, 2, 1)))
			note(a.Flush(ctx, other))
			note(world.Barrier(ctx))
			note(yonder.Allreduce(ctx, world, word, word, yonder.Max))
		})
		return errors.Join(err, atMost("allocations a round", int(allocations), 0))
	})
}

// The target spins on its own memory and never calls the library, and so does the origin after its burst of puts.
func TestProgressWhileComputing(t *testing.T) {
	skipUnderRace(t)
	processes(t, 2, launch.Config{Transport: "tcp", Bind: launch.BindCore}, func(ctx context.Context, world *yonder.Group) error {
		a, err := yonder.Alloc[int64](ctx, world, 100)
		if err != nil {
			return err
		}
		computeUntil := func(index int) {
			for flag := &a.Local()[index]; atomic.LoadInt64(flag) == 0; {
			}
		}
		one := []int64{1}
		if world.Rank() == 1 {
			computeUntil(99)
			return errors.Join(same("counter", a.Local()[:1], []int64{20}), a.Put(ctx, 0, 0, one))
		}
		for i := range int64(10) {
			got := []int64{0}
			err = errors.Join(err, second(yonder.FetchAdd(ctx, a, 1, 0, 1)), yonder.Accumulate(ctx, a, 1, 0, 1, one),
				a.Get(ctx, 1, 0, got), same("counter", got, []int64{2*i + 2}))
		}
		for i := 1; i < 100; i++ {
			err = errors.Join(err, a.Put(ctx, 1, i, one))
		}
		computeUntil(0)
		return err
	})
}
