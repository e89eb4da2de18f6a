package tcp

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/internal/transport"
)

const rankVariable = "TCP_TEST_RANK"

// shortTimeout is the Config.Timeout of ranks that are processes.
const shortTimeout = 2 * time.Second

// TestRankProcess is one rank of a job of two, when another test starts it. It obeys a line at a time, and answers
// each with a line.
func TestRankProcess(t *testing.T) {
	rank, err := strconv.Atoi(os.Getenv(rankVariable))
	if err != nil {
		t.Skip("only other tests run this")
	}
	var tr *Transport
	var port *tally
	peer := 1 - rank
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		answer := "ok"
		switch verb, rest, _ := strings.Cut(lines.Text(), " "); verb {
		case "sh":
			if out, err := exec.CommandContext(t.Context(), "sh", "-ec", rest).CombinedOutput(); err != nil {
				answer = fmt.Sprintf("%v: %q", err, out)
			}
		case "listen":
			tr = listen(t, Config{Rank: rank, Size: 2, Loopback: rest == "loopback", Interface: strings.TrimPrefix(rest, "loopback"), Timeout: shortTimeout})
			port, answer = open(t, tr, 1), string(tr.Card())
		case "start":
			cards := [][]byte{tr.Card(), tr.Card()}
			cards[peer] = []byte(rest)
			must(t, tr.Start(cards))
		case "send":
			until(t, "there is room", func() bool { return port.Link(peer).Send(transport.Header{}, nil) }, port)
			port.Flush()
		case "fill":
			for port.Link(peer).Send(transport.Header{}, make([]byte, 4096)) {
				continue
			}
		case "await": // a frame or a loss
			until(t, "something happens", func() bool { return port.frames > 0 || port.lost != nil }, port)
			answer, port.frames = port.outcome(), 0
		case "route":
			answer = fmt.Sprint(tr.Route(peer))
		case "poll":
			port.Poll()
			answer = port.outcome()
		case "use-up-descriptors":
			must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: 64}))
			for err = nil; err == nil; {
				_, err = syscall.Dup(0)
			}
		default:
			t.Fatalf("unknown order %q", verb)
		}
		_, err = fmt.Fprintln(os.Stdout, answer)
		must(t, err)
	}
}

func (s *tally) outcome() string {
	if s.lost == nil {
		return "ok"
	}
	return fmt.Sprintf("lost (EMFILE %v): %v", errors.Is(s.lost, syscall.EMFILE), s.lost)
}

// A process is a rank that a test can stop, kill or cut off.
type process struct {
	*os.Process
	t       *testing.T
	orders  io.Writer
	answers *bufio.Scanner
}

func spawn(t *testing.T, rank int, cloneFlags uintptr) *process {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), self, "-test.run=^TestRankProcess$")
	cmd.Env = append(os.Environ(), rankVariable+"="+strconv.Itoa(rank))
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: cloneFlags}
	cmd.Stderr = os.Stderr
	orders, err := cmd.StdinPipe()
	must(t, err)
	answers, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The context has killed it.
	return &process{cmd.Process, t, orders, bufio.NewScanner(answers)}
}

func (p *process) tell(order string) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.orders, order)
	must(p.t, err)
}

func (p *process) hear() string {
	p.t.Helper()
	p.answers.Scan()
	answer := p.answers.Text()
	for strings.HasPrefix(answer, "--- FAIL") && p.answers.Scan() {
		answer += "\n" + p.answers.Text()
	}
	return answer
}

func (p *process) ask(order string) string {
	p.t.Helper()
	p.tell(order)
	return p.hear()
}

func (p *process) do(orders ...string) {
	p.t.Helper()
	for _, order := range orders {
		if answer := p.ask(order); answer != "ok" {
			p.t.Fatalf("%s: %s", order, answer)
		}
	}
}

func introduce(a, b *process, where string) {
	a.t.Helper()
	cardA, cardB := a.ask("listen "+where), b.ask("listen "+where)
	a.do("start " + cardB)
	b.do("start " + cardA)
}

func greetings(a, b *process) {
	a.t.Helper()
	a.do("send")
	b.do("await", "send")
	a.do("await")
}

func twoProcesses(t *testing.T) (a, b *process) {
	t.Helper()
	a, b = spawn(t, 0, 0), spawn(t, 1, 0)
	introduce(a, b, "loopback")
	return a, b
}

// eachState runs a test for each thing that rank a may be doing when something befalls rank b, after which the
// test calls carryOn. The cases run side by side, since they do little but wait.
func eachState(t *testing.T, start func(*testing.T) (a, b *process), test func(t *testing.T, a, b *process, carryOn func())) {
	var group sync.WaitGroup
	for _, state := range []string{"connecting", "idle", "sending", "window full"} {
		group.Go(func() {
			t.Run(state, func(t *testing.T) {
				a, b := start(t)
				if state != "connecting" {
					greetings(a, b)
				}
				if state == "window full" {
					a.do("fill")
				}
				test(t, a, b, func() {
					if state == "connecting" || state == "sending" {
						a.do("send")
					}
				})
			})
		})
	}
	group.Wait()
}

func TestStoppedPeerIsAlive(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	eachState(t, twoProcesses, func(t *testing.T, a, b *process, carryOn func()) {
		must(t, b.Signal(syscall.SIGSTOP))
		carryOn()
		time.Sleep(5 * shortTimeout / 2)
		a.do("poll")
		must(t, b.Signal(syscall.SIGCONT))
		b.do("send")
		a.do("await")
	})
}

func TestKilledPeerIsLost(t *testing.T) {
	eachState(t, twoProcesses, func(t *testing.T, a, b *process, carryOn func()) {
		must(t, b.Signal(syscall.SIGSTOP))
		carryOn()
		must(t, b.Kill())
		if cause := a.ask("await"); !strings.HasSuffix(cause, transport.ErrEnded.Error()) {
			t.Errorf("got %q, want a loss that says so", cause)
		}
	})
}

func TestOutOfDescriptors(t *testing.T) {
	a, _ := twoProcesses(t)
	a.do("use-up-descriptors", "send")
	wantText(t, a.ask("await"), "EMFILE true", "too many open files")

	a, b := twoProcesses(t)
	b.do("use-up-descriptors")
	a.do("send")
	wantText(t, a.ask("await"), "EMFILE false", "it has run out of descriptors")
	wantText(t, b.ask("await"), "EMFILE true", "accepting rank 0")
}

// Sockets left in Go's netpoller would wake a thread for every frame.
func TestSocketsAreNotInTheNetpoller(t *testing.T) {
	ranks := startJob(t, 2, Config{})
	a, b := open(t, ranks[0], 1), open(t, ranks[1], 1)
	pass(t, a, b, 1)
	watchers := func(fd int) (count int) {
		var stat syscall.Stat_t
		must(t, syscall.Fstat(fd, &stat))
		list, err := filepath.Glob("/proc/self/fdinfo/*")
		must(t, err)
		for _, path := range list {
			info, _ := os.ReadFile(path) // Some have closed since.
			count += strings.Count(string(info), fmt.Sprintf(" ino:%x sdev:%x\n", stat.Ino, stat.Dev))
		}
		return count
	}
	for _, l := range []transport.Link{a.Link(1), b.Link(0)} {
		until(t, "only its port watches the socket", func() bool { return watchers(l.(*link).fd) == 1 })
	}
}
