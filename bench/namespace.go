package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/bench"
)

// The MPI libraries listen on whatever interfaces they find, so the race runs in a network namespace that has only
// loopback. That interface's counter then shows which transport each contestant really used.

const isolatedVariable = "YONDER_RACE_ISOLATED"

var errReported = errors.New("the race has said why it failed")

func isolated() bool { return os.Getenv(isolatedVariable) != "" }

func rerunIsolated(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.CommandContext(ctx, self, os.Args[1:]...)
	child.Env = append(os.Environ(), isolatedVariable+"=1")
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) }
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if uid := os.Geteuid(); uid != 0 {
		// The user keeps their id, so that the peers' files in /tmp do not collide with root's.
		gid := os.Getegid()
		child.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		child.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		child.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		child.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN}
	}
	if err := child.Start(); err != nil {
		return fmt.Errorf("make a network namespace, which needs root or user namespaces: %w", err)
	}
	if err := child.Wait(); child.ProcessState.ExitCode() != 1 {
		return err
	}
	return errReported
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK)
	return os.NewSyscallError("bring loopback up", unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request))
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
