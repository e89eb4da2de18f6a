package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/yonder-hpc/yonder/internal/bench"
)

// The MPI libraries listen on whatever interfaces they find, so the race runs in a network namespace that has only
// loopback. That interface's counter then shows which transport each contestant really used.

const isolatedVariable = "YONDER_RACE_ISOLATED"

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
	command := []string{"unshare", "--net"}
	if os.Geteuid() != 0 {
		// The user keeps their id, so that the peers' files in /tmp do not collide with root's.
		command = append(command, "--map-current-user", "--keep-caps")
	}
	command = append(command, "sh", "-c", `ip link set lo up && exec "$0" "$@"`, self)
	return syscall.Exec(unshare, append(command, os.Args[1:]...), append(os.Environ(), isolatedVariable+"=1"))
}

func loopbackBytes() (int, error) {
	table, err := os.ReadFile("/proc/self/net/dev")
	if err != nil {
		return 0, err
	}
	_, counters, _ := strings.Cut(string(table), " lo:")
	var bytes int
	if _, err := fmt.Sscan(counters, &bytes); err != nil {
		return 0, fmt.Errorf("read loopback's counter: %w", err)
	}
	return bytes, nil
}

// auditTransport returns a check that what is measured from now on travels as claimed.
func auditTransport(transport string, row bench.Row) func(bench.Sample) error {
	if row.Metric != bench.Pace {
		return nil
	}
	before, beforeErr := loopbackBytes()
	return func(sample bench.Sample) error {
		after, err := loopbackBytes()
		if err := errors.Join(beforeErr, err); err != nil {
			return err
		}
		return checkTraffic(transport, sample.Operations*max(row.Bytes, 8), after-before)
	}
}

func checkTraffic(transport string, moved, onLoopback int) error {
	const chatter = 1 << 20 // between ranks and their launcher
	if transport == tcp && onLoopback < moved || transport == shm && onLoopback > chatter {
		return fmt.Errorf("it is not using %s: it moved %d bytes, and loopback carried %d", transport, moved, onLoopback)
	}
	return nil
}
