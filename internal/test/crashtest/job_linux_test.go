package crashtest

import (
	"bufio"
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/internal/transport/ofi/ofitest"
)

var (
	runs       = flag.Int("runs", 0, "how often to repeat what is random, on each transport; 0 for a sample")
	transports = flag.String("transports", "", "the transports to test; shm,tcp unless set, and ofi too in CI")

	self, launcher string
)

// patience is how long a job may take before it counts as hung.
const patience = time.Minute

// programs are what this binary runs as a rank, by its first argument.
var programs = map[string]func(ctx context.Context, args []string) error{
	"survive": survive, "cancel": cancelAgainstStopped, "cycle": cycle, "starve": starve, "hang": hang,
	"partition": partition, "cramped": cramped,
}

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && programs[os.Args[1]] != nil {
		fmt.Println("pid", os.Getenv("PMI_RANK"), os.Getpid())
		if err := programs[os.Args[1]](context.Background(), os.Args[2:]); err != nil {
			fmt.Println("error:", err)
			os.Exit(1)
		}
		return
	}
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	dir, err := os.MkdirTemp("", "crashtest")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if self, err = os.Executable(); err != nil {
		return err
	}
	launcher = filepath.Join(dir, "yonder")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", launcher, "../../../cmd/yonder").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	m.Run()
	return nil
}

func repeats(transport string, sample int) int {
	switch {
	case *runs > 0:
		return *runs
	case transport == "ofi": // Its ranks take far longer to start.
		return max(sample/5, 1)
	}
	return testenv.Scale((sample+1)/2, sample)
}

func eachTransport(t *testing.T, test func(t *testing.T, transport string)) {
	usual := "shm,tcp"
	if testenv.Thorough() {
		usual += ",ofi"
	}
	for name := range strings.SplitSeq(cmp.Or(*transports, usual), ",") {
		t.Run(name, func(t *testing.T) {
			if name == "ofi" {
				t.Setenv("YONDER_PROVIDER", ofitest.Provider(t))
			}
			test(t, name)
		})
	}
}

// joined runs body in a job, and closes that if all went well.
func joined(ctx context.Context, body func(world *yonder.Group) error) error {
	job, err := yonder.Init(ctx)
	if err != nil {
		return err
	}
	if err := body(job.World()); err != nil {
		return fmt.Errorf("rank %d: %w", job.World().Rank(), err)
	}
	return job.Close(ctx)
}

// A process is a launcher or a rank, whose output a test follows.
type process struct {
	*testing.T
	cmd   *exec.Cmd
	lines *bufio.Scanner
	seen  []string
	pids  map[int]int // by rank
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	cmd.Dir = t.TempDir()
	cmd.Env = append(cmd.Environ(), "TMPDIR="+cmd.Dir, "GORACE=atexit_sleep_ms=0")
	out, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = cmd.Stdout
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It has ended, unless the test failed.
		_ = cmd.Wait()
	})
	return &process{T: t, cmd: cmd, lines: bufio.NewScanner(out), pids: map[int]int{}}
}

// launch runs a program under yonder run, which ends the job and explains it if it hangs.
func launch(t *testing.T, transport string, ranks int, flags []string, program ...string) *process {
	t.Helper()
	args := []string{"run", "-n", strconv.Itoa(ranks), "--transport", transport, "--timeout", patience.String()}
	args = append(append(append(args, flags...), self), program...)
	return start(t, exec.Command(launcher, args...))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (p *process) read() bool {
	if !p.lines.Scan() {
		return false
	}
	p.seen = append(p.seen, p.lines.Text())
	var rank, pid int
	if _, err := fmt.Sscanf(p.lines.Text(), "pid %d %d", &rank, &pid); err == nil {
		p.pids[rank] = pid
	}
	return true
}

// said returns the rest of each line so far that begins with prefix.
func (p *process) said(prefix string) (rests []string) {
	for _, line := range p.seen {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			rests = append(rests, strings.TrimSpace(rest))
		}
	}
	return rests
}

func (p *process) await(prefix string, count int) []string {
	p.Helper()
	for len(p.said(prefix)) < count {
		if !p.read() {
			p.fatalf("it ended before %d lines began with %q", count, prefix)
		}
	}
	return p.said(prefix)
}

func (p *process) output() string { return strings.Join(p.seen, "\n") }

func (p *process) fatalf(format string, args ...any) {
	p.Helper()
	p.Fatalf("%s: %s. Its output:\n%s", p.cmd.Args[1:], fmt.Sprintf(format, args...), p.output())
}

// finish waits for the end, checks that no process or file is left, and returns the exit status.
func (p *process) finish() int {
	p.Helper()
	for p.read() {
	}
	_ = p.cmd.Wait() // The status says it all.
	for rank, pid := range p.pids {
		if syscall.Kill(pid, 0) == nil {
			p.fatalf("rank %d is still there", rank)
		}
	}
	left, err := filepath.Glob(filepath.Join(p.cmd.Dir, "*"))
	must(p.T, err)
	shared, err := filepath.Glob("/dev/shm/*yonder*")
	must(p.T, err)
	if left = append(left, shared...); len(left) > 0 {
		p.fatalf("it left %v", left)
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) succeed() {
	p.Helper()
	if status := p.finish(); status != 0 {
		p.fatalf("the exit status is %d", status)
	}
}
