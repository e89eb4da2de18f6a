package gaspi_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/gaspi"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestMachine(t *testing.T) {
	var name unix.Utsname
	must(unix.Uname(&name))
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		var out strings.Builder
		r := newRank(ctx, world, gaspi.WithOutput(&out))
		equal(gaspi.MachineType(), unix.ByteSliceToString(name.Machine[:]))
		equal(r.NetworkType(), gaspi.NetworkEthernet)
		fails(failure(r.NUMASocket()), gaspi.ErrEnvironment)
		r.meet()
		r.inTurn(func() { t.Setenv("GASPI_SET_NUMA_SOCKET", "1") })
		equal(get(r.NUMASocket()), r.me)

		var allowed unix.CPUSet
		must(unix.SchedGetaffinity(0, &allowed))
		must(r.PrintAffinityMask())
		_, list, _ := strings.Cut(out.String(), "processors")
		equal(len(strings.Fields(list)), allowed.Count())
		return nil
	}, yonder.WithTransport("tcp"))
}

func TestSetSocketAffinity(t *testing.T) {
	const node = "/sys/devices/system/node/node0"
	if _, err := os.Stat(node); err != nil {
		t.Skipf("the kernel shows no NUMA nodes: %v", err)
	}
	var before unix.CPUSet
	must(unix.SchedGetaffinity(0, &before))
	threads := func() (ids []int) {
		for _, path := range get(filepath.Glob("/proc/self/task/*")) {
			ids = append(ids, get(strconv.Atoi(filepath.Base(path))))
		}
		return ids
	}
	defer func() {
		for _, id := range threads() {
			_ = unix.SchedSetaffinity(id, &before) // the thread may have ended
		}
	}()
	var one unix.CPUSet
	for cpu := 0; one.Count() == 0; cpu++ {
		if before.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	must(unix.SchedSetaffinity(os.Getpid(), &one))

	must(gaspi.SetSocketAffinity(0))
	for _, id := range threads() {
		var now unix.CPUSet
		if unix.SchedGetaffinity(id, &now) != nil {
			continue
		}
		for cpu := range 1024 {
			_, err := os.Stat(fmt.Sprintf("%s/cpu%d", node, cpu))
			if inNode := err == nil; now.IsSet(cpu) && !inNode || before.IsSet(cpu) && inNode && !now.IsSet(cpu) {
				t.Fatalf("thread %d: processor %d is allowed: %v; is in the node: %v", id, cpu, now.IsSet(cpu), inNode)
			}
		}
	}
}
