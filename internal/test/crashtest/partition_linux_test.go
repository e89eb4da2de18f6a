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
	"strings"
	"sync"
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

func (h host) shrinksWithout(ranks []int) {
	h.Helper()
	if got := h.await("shrunk", 1)[0]; got != fmt.Sprint(ranks) {
		h.fatalf("it left out %s, want %v", got, ranks)
	}
}

// startHosts joins the hosts by a bridge that outlives them, with no route to anywhere else.
func startHosts(t *testing.T, transport, timeout, cut string, outcasts []int) (hosts []host) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	holder := exec.Command("cat")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	hold, err := holder.StdinPipe()
	must(t, err)
	hub := host{start(t, holder), hold}
	hub.shell("ip link add hub type bridge; ip link set hub up")
	for rank := range hostCount {
		cmd := exec.CommandContext(ctx, self, "partition", strconv.FormatBool(slices.Contains(outcasts, rank)), cut)
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
		cmd.Env = append(os.Environ(), fmt.Sprint("YONDER_RANK=", rank), fmt.Sprint("YONDER_SIZE=", hostCount),
			"YONDER_ROOT=192.0.2.1:7000", "YONDER_SECRET=a secret for the partition tests", "YONDER_NETWORK_TIMEOUT="+timeout, "YONDER_TRANSPORT="+transport)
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
		cuts := []string{"halves", "asleep", "pair", "awake", "no-quorum"}
		for run := range repeats(transport, len(cuts)) {
			t.Run(fmt.Sprint(run, "-", cuts[run%len(cuts)]), func(t *testing.T) {
				t.Parallel() // It mostly waits for timeouts.
				partitionOnce(t, transport, cuts[run%len(cuts)])
			})
		}
	})
}

// planCut returns the ranks that must end up out of the job, and those that they are cut off from.
func planCut(cut string) (outcasts, from []int) {
	ranks := rand.Perm(hostCount)
	switch cut {
	case "pair":
		return []int{max(ranks[0], ranks[1])}, []int{min(ranks[0], ranks[1])}
	case "halves", "no-quorum":
		if outcasts, from = ranks[:hostCount/2], ranks[hostCount/2:]; slices.Contains(outcasts, 0) {
			outcasts, from = from, outcasts
		}
		slices.Sort(outcasts)
		slices.Sort(from)
		return outcasts, from
	}
	return ranks[:1], ranks[1:]
}

// partitionOnce cuts some hosts off until the others have gone on without them. One that is asleep meanwhile comes back
// with writes under way and no idea of what has happened.
func partitionOnce(t *testing.T, transport, cut string) {
	outcasts, from := planCut(cut)
	timeout := "2s"
	if cut == "pair" { // The two must hear each other's answers within a quarter of it, on a busy machine too.
		timeout = "12s"
	}
	hosts := startHosts(t, transport, timeout, cut, outcasts)
	for _, h := range hosts {
		h.proceed()
	}
	for _, h := range hosts {
		h.await("ready", 1)
	}
	var addresses []string
	for _, rank := range from {
		addresses = append(addresses, fmt.Sprint("192.0.2.", rank+1))
	}
	time.Sleep(rand.N(50 * time.Millisecond))
	var cutting sync.WaitGroup
	for _, rank := range outcasts {
		cutting.Go(func() {
			hosts[rank].shell(`nft 'add table inet cut; add chain inet cut in { type filter hook input priority 0; };
				add rule inet cut in ip saddr { %s } drop; add chain inet cut out { type filter hook output priority 0; };
				add rule inet cut out ip daddr { %[1]s } drop'`, strings.Join(addresses, ", "))
		})
	}
	cutting.Wait()
	if cut == "asleep" {
		must(t, stop(hosts[outcasts[0]].cmd.Process.Pid))
	}
	began := time.Now()
	for rank, h := range hosts {
		switch {
		case !slices.Contains(outcasts, rank):
			h.shrinksWithout(outcasts)
		case cut == "no-quorum":
			h.shrinksWithout(from)
		case cut != "asleep":
			h.await("out:", 1)
		}
	}
	if cut == "no-quorum" {
		outcasts = nil
	}
	t.Logf("the others had shrunk %v after the cut", time.Since(began))
	for _, rank := range outcasts {
		h := hosts[rank]
		h.shell("nft delete table inet cut")
		must(t, h.cmd.Process.Signal(syscall.SIGCONT))
		if why := h.await("out:", 1)[0]; !strings.Contains(why, "no majority") && !strings.Contains(why, "out of the job") {
			h.fatalf("its error does not say why")
		}
	}
	for _, h := range hosts {
		h.proceed()
	}
	for _, h := range hosts {
		h.succeed()
	}
}

func partition(ctx context.Context, args []string) error {
	input := bufio.NewScanner(os.Stdin)
	input.Scan()
	var options []yonder.Option
	if args[1] == "no-quorum" {
		options = append(options, yonder.WithoutQuorum())
	}
	job, err := yonder.Init(ctx, options...)
	if err != nil {
		return err
	}
	world := job.World()
	a, err := yonder.Alloc[int](ctx, world, 1000)
	if err != nil {
		return err
	}
	fmt.Println("ready")
	// The outcasts write to each rank until something fails, and the others wait for them.
	for round := 1; args[0] == "true" && err == nil && len(world.Failed()) == 0; round++ {
		err = a.Put(ctx, round%hostCount, 0, filled(a.Len(0), round))
		time.Sleep(time.Millisecond)
	}
	g := world
	for err = g.Barrier(ctx); errors.Is(err, yonder.ErrRankFailed); err = g.Barrier(ctx) {
		if g, err = g.Shrink(ctx); err != nil {
			break
		}
	}
	if err != nil {
		fmt.Println("out:", err)
		input.Scan()
		return nil
	}
	clear(a.Local())
	var leftOut []int
	for rank := range hostCount {
		if kept := rank - len(leftOut); g.WorldRank(kept) != rank {
			leftOut = append(leftOut, rank)
		}
	}
	fmt.Println("shrunk", leftOut)
	input.Scan()
	return errors.Join(allEqual("the part, since Shrink,", a.Local(), 0), (&worker{group: g}).reduce(ctx, 2), job.Close(ctx))
}
