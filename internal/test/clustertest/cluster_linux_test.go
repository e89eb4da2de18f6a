package clustertest

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/yonder-hpc/yonder/internal/launch/testrank"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"testrank": testrank.Main}) }

const (
	repository   = "../../.."
	ranksPerNode = 2
	ranks        = 3 * ranksPerNode
	patience     = 90 * time.Second
)

// A cluster is a head and three nodes on one bridge, with no route to anywhere else. They share the file system.
type cluster struct {
	dir   string // where commands run, and programs are
	head  *host
	nodes []*host
}

// A host is a set of namespaces, held by a shell that reads from us. When that ends, the kernel kills all within, so
// nothing is left behind even if the test crashes.
type host struct {
	name, address string
	pid           string
	dir           string
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	testenv.Long(t)
	testenv.Root(t)
	testenv.Program(t, "ip")
	testenv.Program(t, "nsenter")

	c := &cluster{dir: t.TempDir()}
	hosts, machines := "127.0.0.1 localhost\n", ""
	for i, name := range []string{"head", "node1", "node2", "node3"} {
		h := &host{name: name, address: fmt.Sprintf("203.0.113.%d", 10+i), dir: c.dir}
		hosts += h.address + " " + name + "\n"
		if i == 0 {
			c.head = h
		} else {
			c.nodes = append(c.nodes, h)
			machines += fmt.Sprintf("%s:%d\n", name, ranksPerNode)
		}
	}
	c.write(t, "etc-hosts", hosts)
	c.write(t, "hosts", machines)

	c.head.start(t)
	c.head.run(t, "ip link add hub type bridge; ip address add "+c.head.address+"/24 dev hub; ip link set hub up")
	for _, node := range c.nodes {
		node.start(t)
		wire := exec.Command("ip", "link", "add", node.name, "netns", c.head.pid, "type", "veth", "peer", "name", "eth0", "netns", node.pid)
		if out, err := wire.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		c.head.run(t, "ip link set "+node.name+" master hub up")
		// Like machines that run Docker, all have one address in common, on a bridge that leads nowhere.
		node.run(t, "ip link add docker0 type bridge; ip address add 198.51.100.1/24 dev docker0; ip link set docker0 up;"+
			"ip address add "+node.address+"/24 dev eth0; ip link set eth0 up")
	}
	return c
}

func (c *cluster) write(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(c.dir, name), []byte(strings.ReplaceAll(text, "@DIR@", c.dir)), 0o700); err != nil {
		t.Fatal(err)
	}
}

// build puts the executables of some packages in the cluster's folder.
func (c *cluster) build(t *testing.T, packages ...string) {
	t.Helper()
	build := exec.Command("go", slices.Concat([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", c.dir}, packages)...)
	build.Dir = repository
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func (h *host) start(t *testing.T) {
	t.Helper()
	const script = `mount -t proc proc /proc; mount --bind etc-hosts /etc/hosts; mount -t tmpfs run /run
		mount -t tmpfs shm /dev/shm; echo $0 >/proc/sys/kernel/hostname; ip link set lo up; echo up; read`
	holder := exec.Command("bash", "-ec", script, h.name)
	holder.Dir, holder.Stderr = h.dir, os.Stderr
	holder.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWPID | syscall.CLONE_NEWIPC,
		Unshareflags: syscall.CLONE_NEWNS, // which also makes its mounts private
	}
	in, inErr := holder.StdinPipe()
	out, outErr := holder.StdoutPipe()
	if inErr != nil || outErr != nil {
		t.Fatal(inErr, outErr)
	}
	if err := holder.Start(); err != nil {
		testenv.Missing(t, "namespaces cannot be made: %v", err)
	}
	t.Cleanup(func() {
		_ = in.Close()
		_ = holder.Wait() // read fails, as it is meant to
	})
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		testenv.Missing(t, "namespaces cannot be set up")
	}
	h.pid = strconv.Itoa(holder.Process.Pid)
}

// try runs a script on the host, and returns both its streams.
func (h *host) try(ctx context.Context, script string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "nsenter", "--target", h.pid, "--net", "--uts", "--pid", "--mount", "--ipc",
		"sh", "-ec", "cd \"$HOME\"; mkdir -p \"$TMPDIR\"\n"+script)
	// The environment is a fresh one, in case the test itself runs in a job of a real cluster.
	cmd.Env = []string{
		"PATH=" + h.dir + ":" + os.Getenv("PATH"), "HOME=" + h.dir, "TMPDIR=/run/tmp", "SLURM_CONF=" + filepath.Join(h.dir, "slurm.conf"),
	}
	cmd.WaitDelay = time.Second
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (h *host) run(t *testing.T, script string) string {
	t.Helper()
	out, err := h.try(t.Context(), script)
	if err != nil {
		t.Fatalf("on %s, %s: %v\n%s", h.name, script, err, out)
	}
	return out
}

// fail runs a script that must fail, and say the given words.
func (h *host) fail(t *testing.T, script, words string) {
	t.Helper()
	if out, err := h.try(t.Context(), script); err == nil || !strings.Contains(out, words) {
		t.Errorf("on %s, %s: got %v, want a failure with %q:\n%s", h.name, script, err, words, out)
	}
}

// serve starts a daemon, and shows its log if the test fails.
func (h *host) serve(t *testing.T, name, command string) {
	t.Helper()
	log := h.name + "-" + name + ".log"
	h.run(t, command+" >"+log+" 2>&1 </dev/null &")
	t.Cleanup(func() {
		if text, err := os.ReadFile(filepath.Join(h.dir, log)); err == nil && t.Failed() {
			t.Logf("the end of %s:\n%s", log, text[max(0, len(text)-1500):])
		}
	})
}

// await waits until a condition holds.
func (h *host) await(t *testing.T, condition string) {
	t.Helper()
	h.run(t, "until "+condition+"; do sleep 0.05; done")
}

func wantCount(t *testing.T, out, words string, want int) {
	t.Helper()
	if got := strings.Count(out, words); got != want {
		t.Errorf("%q appears %d times, want %d:\n%s", words, got, want, out)
	}
}
