package crashtest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

const hostCount = 6

// A host is a rank in a network namespace of its own, which ends with it.
type host struct {
	*process
	input io.Writer
}

func (h host) shell(format string, args ...any) {
	h.Helper()
	out, err := exec.Command("nsenter", "--net", "--target", strconv.Itoa(h.cmd.Process.Pid), "sh", "-ec", fmt.Sprintf(format, args...)).CombinedOutput()
	if err != nil {
		h.Fatalf("%v: %s", err, out)
	}
}

func (h host) proceed() {
	_, err := fmt.Fprintln(h.input)
	must(h.T, err)
}

// startHosts joins the hosts by a bridge that outlives them, with no route to anywhere else.
func startHosts(t *testing.T, transport string, outcast int) (hosts []host) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	holder := exec.Command("cat")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	hold, err := holder.StdinPipe()
	must(t, err)
	hub := host{start(t, holder), hold}
	hub.shell("ip link add hub type bridge; ip link set hub up")
	for rank := range hostCount {
		cmd := exec.CommandContext(ctx, self, "partition", strconv.Itoa(outcast))
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
		cmd.Env = append(os.Environ(), fmt.Sprint("YONDER_RANK=", rank), fmt.Sprint("YONDER_SIZE=", hostCount),
			"YONDER_ROOT=192.0.2.1:7000", "YONDER_SECRET=partition", "YONDER_NETWORK_TIMEOUT=2s", "YONDER_TRANSPORT="+transport)
		input, err := cmd.StdinPipe()
		must(t, err)
		h := host{start(t, cmd), input}
		hosts = append(hosts, h)
		hub.shell("ip link add to%d type veth peer name eth0 netns %d; ip link set to%[1]d master hub up", rank, cmd.Process.Pid)
		h.shell("ip link set lo up; ip address add 192.0.2.%d/24 dev eth0; ip link set eth0 up", rank+1)
	}
	return hosts
}

func TestPartition(t *testing.T) {
	testenv.Root(t)
	for _, name := range []string{"ip", "nft", "nsenter"} {
		testenv.Program(t, name)
	}
	eachTransport(t, func(t *testing.T, transport string) {
		if transport == "shm" {
			return
		}
		for run := range repeats(transport, 2) {
			t.Run(fmt.Sprint(run), func(t *testing.T) { partitionOnce(t, transport, run%2 == 0) })
		}
	})
}

// partitionOnce cuts a host off until the others have gone on without it. If it is asleep meanwhile, it comes back
// with writes under way and no idea of what has happened.
func partitionOnce(t *testing.T, transport string, asleep bool) {
	rank := rand.IntN(hostCount)
	hosts := startHosts(t, transport, rank)
	for _, h := range hosts {
		h.proceed()
	}
	for _, h := range hosts {
		h.await("ready", 1)
	}
	outcast, others := hosts[rank], slices.Delete(slices.Clone(hosts), rank, rank+1)
	time.Sleep(rand.N(50 * time.Millisecond))
	outcast.shell(`nft 'add table inet cut; add chain inet cut in { type filter hook input priority 0; policy drop; };
		add chain inet cut out { type filter hook output priority 0; policy drop; }'`)
	cut := time.Now()
	if asleep {
		must(t, stop(outcast.cmd.Process.Pid))
	} else {
		outcast.await("shrunk", 1)
	}
	for _, h := range others {
		if got, want := h.await("shrunk", 1)[0], fmt.Sprint([]int{rank}); got != want {
			h.fatalf("it left out %s, want %s", got, want)
		}
	}
	t.Logf("the others had shrunk %v after the cut", time.Since(cut))
	outcast.shell("nft delete table inet cut")
	must(t, outcast.cmd.Process.Signal(syscall.SIGCONT))
	outcast.proceed()
	outcast.succeed()
	for _, h := range others {
		h.proceed()
	}
	for _, h := range others {
		h.succeed()
	}
}

func partition(ctx context.Context, args []string) error {
	input := bufio.NewScanner(os.Stdin)
	input.Scan()
	return joined(ctx, func(world *yonder.Group) error {
		a, err := yonder.Alloc[int](ctx, world, 1000)
		if err != nil {
			return err
		}
		fmt.Println("ready")
		// The outcast writes to each rank until that fails, and the others wait for it.
		for round := 1; strconv.Itoa(world.Rank()) == args[0] && len(world.Failed()) < hostCount-1; round++ {
			to := round % hostCount
			if err := a.Put(ctx, to, 0, filled(a.Len(to), round)); err != nil && !errors.Is(err, yonder.ErrRankFailed) {
				return err
			}
			time.Sleep(time.Millisecond)
		}
		if err := world.Barrier(ctx); !errors.Is(err, yonder.ErrRankFailed) {
			return errors.Join(err, errors.New("the barrier did not report a failed rank"))
		}
		shrunk, err := world.Shrink(ctx)
		if err != nil {
			return err
		}
		clear(a.Local())
		fmt.Println("shrunk", world.Failed())
		input.Scan()
		if err := allEqual("the part, since Shrink,", a.Local(), 0); err != nil {
			return err
		}
		return (&worker{group: shrunk}).reduce(ctx, 2)
	})
}
