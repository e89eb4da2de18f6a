//go:build cgo && linux

package ofi_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/ofi"
	"github.com/yonder-hpc/yonder/internal/transport/ofi/ofitest"
)

// patience is how long something that must happen may take before a test calls it a hang.
const patience = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A tally is a port that counts what arrives.
type tally struct {
	transport.Port
	rank   transport.Transport
	frames int
	loss   error
}

func (e *tally) Deliver(int, transport.Header, []byte) bool { e.frames++; return true }
func (*tally) Place(int, transport.Header, int) []byte      { return nil }
func (e *tally) Lost(_ int, cause error)                    { e.loss = cause }
func (*tally) Wake()                                        {}

// connected returns two ranks' ports, of which the second has had one frame.
func connected(t *testing.T, timeout time.Duration) (a, b *tally) {
	ends := [2]*tally{{}, {}}
	for i, rank := range ofitest.Start(t, 2, timeout) {
		port, err := rank.Open(1, ends[i])
		must(t, err)
		ends[i].Port, ends[i].rank = port, rank
		t.Cleanup(func() { must(t, port.Close()) })
	}
	a, b = ends[0], ends[1]
	a.Link(1).Send(transport.Header{}, nil)
	until(t, func() bool { return b.frames == 1 }, a, b)
	return a, b
}

func until(t *testing.T, done func() bool, ends ...*tally) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(50 * time.Microsecond) {
		for _, e := range ends {
			e.Poll()
		}
		if time.Now().After(deadline) {
			t.Fatal("hang")
		}
	}
}

func pollFor(t *testing.T, d time.Duration, ends ...*tally) {
	start := time.Now()
	until(t, func() bool { return time.Since(start) > d }, ends...)
}

// To the sender, that is a fabric that loses everything while TCP works.
func TestPacketsWithoutTheTokenAreIgnored(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	a, b := connected(t, time.Second)
	ofi.ForgetToken(a.Port, 1)
	a.Link(1).Send(transport.Header{}, nil)
	until(t, func() bool { return a.loss != nil }, a, b)
	if b.frames != 1 || !strings.Contains(a.loss.Error(), "does not reach it") {
		t.Errorf("%d frames arrived, and the sender heard: %v", b.frames, a.loss)
	}
}

// A provider that cannot open a socket says nothing of it, and just delivers nothing.
func TestSilenceWithoutDescriptorsNamesThem(t *testing.T) {
	testenv.Long(t)
	a, b := connected(t, time.Second)
	ofi.ForgetToken(a.Port, 1)
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 3, Max: limit.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	a.Link(1).Send(transport.Header{}, nil)
	until(t, func() bool { return a.loss != nil && b.loss != nil }, a, b)
	if !errors.Is(a.loss, syscall.EMFILE) || !errors.Is(b.loss, syscall.EMFILE) {
		t.Errorf("the sender heard %q, and the receiver %q", a.loss, b.loss)
	}
}

func TestAStoppedPeerIsNotLost(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	a, b := connected(t, time.Second)
	resume := ofi.Stop(b.rank)
	a.Link(1).Send(transport.Header{}, nil)
	pollFor(t, 5*time.Second, a)
	resume()
	until(t, func() bool { return b.frames == 2 && a.Flush() }, a, b)
	if a.loss != nil {
		t.Error(a.loss)
	}
}

func TestGarbledPacketsLoseThePeer(t *testing.T) {
	for _, records := range [][]byte{{1}, bytes.Repeat([]byte{0x7f}, 48)} {
		a, b := connected(t, 0)
		ofi.SendRaw(a.Port, 1, records)
		until(t, func() bool { return a.loss != nil && b.loss != nil }, a, b)
		if b.frames != 1 || !strings.Contains(b.loss.Error(), "cannot be") {
			t.Errorf("%d frames arrived, and then: %v", b.frames, b.loss)
		}
	}
}

// exposed returns the key with which a can write to memory of b's.
func exposed(t *testing.T, a, b *tally, memory []byte) transport.Key {
	target := b.Link(0).(transport.RDMA)
	key := target.Share(target.Expose(memory, true))
	until(t, func() bool { return a.Link(1).(transport.RDMA).Honours(key) }, a, b)
	return key
}

func TestRDMANeedsTheKey(t *testing.T) {
	a, b := connected(t, 0)
	memory, ones := make([]byte, 1<<20), bytes.Repeat([]byte{1}, 1<<20)
	key := exposed(t, a, b, memory)
	write := func(key transport.Key) transport.Outcome {
		transfer := a.Link(1).(transport.RDMA).Start(true, ones, key, 0)
		until(t, func() bool { return transfer.Outcome() != transport.Pending }, a, b)
		return transfer.Outcome()
	}
	if outcome := write(key); outcome != transport.Delivered || !bytes.Equal(memory, ones) {
		t.Fatalf("with the key, the outcome is %d", outcome)
	}
	clear(memory)
	key.Secret ^= 1 << 20
	if outcome := write(key); outcome != transport.Failed || bytes.Contains(memory, ones[:1]) {
		t.Errorf("without it, the outcome is %d", outcome)
	}
	a.Link(1).Send(transport.Header{}, nil)
	until(t, func() bool { return b.frames == 2 }, a, b)
}

func TestRDMAOfADroppedPeerStops(t *testing.T) {
	a, b := connected(t, 0)
	memory, ones := make([]byte, long), bytes.Repeat([]byte{1}, long)
	transfer := a.Link(1).(transport.RDMA).Start(true, ones, exposed(t, a, b, memory), 0)
	until(t, func() bool { return memory[0] == 1 }, a, b)
	b.Drop(0)
	clear(memory)
	until(t, func() bool { return transfer.Outcome() != transport.Pending }, a, b)
	pollFor(t, 20*time.Millisecond, a, b)
	if bytes.Contains(memory, ones[:1]) {
		t.Error("the peer wrote after it was dropped")
	}
}

func TestSignalsStayWithGo(t *testing.T) {
	connected(t, 0)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	defer signal.Stop(signals)
	must(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
	<-signals
	defer func() {
		if recover() == nil {
			t.Error("a nil dereference did not panic")
		}
	}()
	nowhere := []*int{nil}
	t.Log(*nowhere[len(signals)])
}

func TestAMissingLibraryIsNamed(t *testing.T) {
	output, err := runAgain(t, "Conformance", "YONDER_LIBFABRIC=/absent/libfabric.so")
	if err == nil || !bytes.Contains(output, []byte("set YONDER_LIBFABRIC to its path): /absent/libfabric.so")) {
		t.Errorf("%v\n%s", err, output)
	}
}

// An MPI library that starts libfabric first leaves its cache of registrations on.
func TestAnEarlierLibfabricRulesOutRDMA(t *testing.T) {
	ofitest.Provider(t)
	if want := os.Getenv("YONDER_TEST_CACHE"); want != "" {
		if got := fmt.Sprint(ofi.CacheIsSafe()); got != want {
			t.Fatalf("the cache is safe: %s", got)
		}
		return
	}
	testenv.Long(t)
	const first = "LD_PRELOAD=libfabric.so.1 IPATH_NO_BACKTRACE=1 "
	for env, want := range map[string]string{
		"": "true", first: "false", first + "FI_MR_CACHE_MAX_COUNT=0": "true", "FI_MR_CACHE_MAX_COUNT=9 FI_MR_CACHE_MONITOR=memhooks": "false",
	} {
		if output, err := runAgain(t, "AnEarlierLibfabric", strings.Fields(env+" YONDER_TEST_CACHE="+want)...); err != nil {
			t.Errorf("with %s: %v\n%s", env, err, output)
		}
	}
}

// runAgain runs tests in a new process, since each has one libfabric.
func runAgain(t *testing.T, tests string, env ...string) ([]byte, error) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^Test("+tests+")", "-test.timeout=5m")
	cmd.Env = append(append(os.Environ(), "CI=true"), env...)
	return cmd.CombinedOutput()
}
