package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/yonder-hpc/yonder/internal/bench"
)

// The MPI libraries listen on whatever interfaces they find, so the race runs in a network namespace of its own. Over TCP,
// rank 1 runs in a second, so that nothing counts that only loopback gets. The counters of the link between them show
// which transport each contestant really used.

const link = "race0"

const isolatedVariable = "YONDER_RACE_ISOLATED"

// ownSysfs makes /sys list the namespace's interfaces, which is where UCX looks for them.
const ownSysfs = "mount -t sysfs sysfs /sys && ip link set lo up"

// isolate starts this program again in such a namespace, unless that has been done.
func isolate() error {
	if os.Getenv(isolatedVariable) != "" {
		return nil
	}
	self, selfErr := os.Executable()
	unshare, err := exec.LookPath("unshare")
	if err := errors.Join(selfErr, err); err != nil {
		return err
	}
	command := []string{"unshare", "--net", "--mount"}
	if os.Geteuid() != 0 {
		// The user keeps their id, so that the peers' files in /tmp do not collide with root's.
		command = append(command, "--map-current-user", "--keep-caps")
	}
	command = append(command, "sh", "-c", ownSysfs+` && exec "$0" "$@"`, self)
	return syscall.Exec(unshare, append(command, os.Args[1:]...), append(os.Environ(), isolatedVariable+"=1"))
}

// secondHost makes the other namespace, which lasts as long as this process. It returns a command that runs its
// arguments there for rank 1, and here for any other.
func secondHost(ctx context.Context) ([]string, error) {
	holder := exec.CommandContext(ctx, "unshare", "--net", "--mount", "sh", "-c", ownSysfs+" && echo && exec cat")
	holder.Stderr = os.Stderr
	_, inErr := holder.StdinPipe()
	ready, outErr := holder.StdoutPipe()
	if err := errors.Join(inErr, outErr, holder.Start()); err != nil {
		return nil, err
	}
	go func() { _ = holder.Wait() }() // which keeps its input open
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		return nil, fmt.Errorf("make a second network namespace: %w", err)
	}
	there := fmt.Sprintf("nsenter --target %d --net --mount --wd=.", holder.Process.Pid)
	out, err := exec.CommandContext(ctx, "sh", "-ec", `
		ip link add $0 type veth peer name $0 netns $1
		ip address add 192.0.2.1/24 dev $0; `+there+` ip address add 192.0.2.2/24 dev $0
		ip link set $0 addrgenmode none up; `+there+` ip link set $0 addrgenmode none up
		for try in $(seq 100); do ip link show $0 | grep -q 'state UP' && `+there+` ip link show $0 | grep -q 'state UP' && exit; sleep 0.05; done
		false`, link, strconv.Itoa(holder.Process.Pid)).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("link two network namespaces: %w: %s", err, out)
	}
	return []string{"sh", "-c", `test "${PMI_RANK:-$PMIX_RANK}" = 1 && exec ` + there + ` "$@"; exec "$@"`, "-"}, nil
}

// wrapped puts a command between a contestant's launcher and its program, which with its arguments is so many words.
func wrapped(c bench.Contestant, wrapper []string, words int) bench.Contestant {
	bare := c.Command
	c.Command = func(shape bench.Shape) []string {
		command := bare(shape)
		return slices.Insert(command, len(command)-words, wrapper...)
	}
	return c
}

// networkBytes counts what the link has carried both ways, or for shared memory what loopback has.
func networkBytes(transport string) (bytes int, err error) {
	counters := []string{link + "/statistics/rx_bytes", link + "/statistics/tx_bytes"}
	if transport == shm {
		counters = []string{"lo/statistics/rx_bytes"}
	}
	for _, counter := range counters {
		text, readErr := os.ReadFile("/sys/class/net/" + counter)
		n, parseErr := strconv.Atoi(strings.TrimSpace(string(text)))
		bytes, err = bytes+n, cmp.Or(err, readErr, parseErr)
	}
	return bytes, err
}

// auditTransport returns a check that what is measured from now on travels as claimed.
func auditTransport(transport string, row bench.Row) func(bench.Sample) error {
	if row.Metric != bench.Pace {
		return nil
	}
	before, beforeErr := networkBytes(transport)
	return func(sample bench.Sample) error {
		after, err := networkBytes(transport)
		if err := errors.Join(beforeErr, err); err != nil {
			return err
		}
		return checkTraffic(transport, sample.Operations*max(row.Bytes, 8), after-before)
	}
}

func checkTraffic(transport string, moved, carried int) error {
	const chatter = 1 << 20 // between ranks and their launcher
	if transport != shm && carried < moved || transport == shm && carried > chatter {
		return fmt.Errorf("it is not using %s: it moved %d bytes, and the network carried %d", transport, moved, carried)
	}
	return nil
}
