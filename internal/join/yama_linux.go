package join

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// admitSiblings lets the ranks of this machine read each other's memory where Yama allows that only to ancestors, as
// on Ubuntu. It admits what the launcher has started, and no other process of the user's.
func admitSiblings() {
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); string(bytes.TrimSpace(scope)) != "1" {
		return
	}
	if pid := launcherProcess(); pid > 1 {
		_ = unix.Prctl(unix.PR_SET_PTRACER, uintptr(pid), 0, 0, 0) // Without it, long messages are copied twice.
	}
}

// launcherProcess is the nearest ancestor that is not a wrapper, which would have been given the rank too, or else 0.
func launcherProcess() int {
	names := []string{"PMI_RANK", "PMIX_RANK"}
	i := slices.IndexFunc(names, func(name string) bool { return os.Getenv(name) != "" })
	if i < 0 {
		return 0
	}
	for pid := os.Getppid(); ; {
		folder := "/proc/" + strconv.Itoa(pid)
		environ, _ := os.ReadFile(folder + "/environ")
		if !slices.Contains(strings.Split(string(environ), "\x00"), names[i]+"="+os.Getenv(names[i])) {
			return pid
		}
		status, _ := os.ReadFile(folder + "/status")
		_, rest, _ := strings.Cut(string(status), "\nPPid:\t")
		parent, _, _ := strings.Cut(rest, "\n")
		pid, _ = strconv.Atoi(parent)
	}
}
