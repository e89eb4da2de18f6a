package survey

import (
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

func sharedMemory() []Fact {
	return []Fact{{"shm", finding(memfd())}, {"shm, single copy", finding(crossMemory())}}
}

func memfd() (string, error) {
	fd, err := unix.MemfdCreate("yonder-info", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return "", fmt.Errorf("memfd_create: %w", err)
	}
	return "available", unix.Close(fd)
}

// crossMemory tries the call on this process, which shows a filter that denies it, though not Yama's rules.
func crossMemory() (string, error) {
	buffer := make([]byte, 1)
	local := []unix.Iovec{{Base: &buffer[0], Len: 1}}
	remote := []unix.RemoteIovec{{Base: uintptr(unsafe.Pointer(&buffer[0])), Len: 1}}
	if _, err := unix.ProcessVMReadv(os.Getpid(), local, remote, 0); err != nil {
		return "", fmt.Errorf("process_vm_readv: %w, so large messages are copied twice", err)
	}
	if scope := strings.TrimSpace(read("/proc/sys/kernel/yama/ptrace_scope")); scope != "" && scope != "0" {
		return "process_vm_readv is there, but kernel.yama.ptrace_scope=" + scope + " may deny it between ranks", nil
	}
	return "available (process_vm_readv)", nil
}

// read returns "" for a file that this kernel lacks.
func read(name string) string {
	text, _ := os.ReadFile(name)
	return string(text)
}

func memory() []Fact {
	var kib uint64
	_, rest, _ := strings.Cut(read("/proc/meminfo"), "MemAvailable:")
	_, err := fmt.Sscan(rest, &kib)
	limit := "none"
	if bytes, limited := cgroupLimit(read); limited {
		limit = mebibytes(bytes)
	}
	return []Fact{{"memory available", finding(mebibytes(kib<<10), err)}, {"cgroup memory limit", limit}}
}

func mebibytes(bytes uint64) string { return fmt.Sprintf("%d MiB", bytes>>20) }

// cgroupLimit returns the tightest limit of our cgroup and those above it, in either version.
func cgroupLimit(read func(string) string) (bytes uint64, limited bool) {
	const none = 1 << 62 // version 1 writes a huge number
	bytes = none
	for line := range strings.Lines(read("/proc/self/cgroup")) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(rest, ":")
		file := map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}[controller]
		for group = path.Clean("/" + group); file != ""; group = path.Dir(group) {
			if n, err := strconv.ParseUint(strings.TrimSpace(read(path.Join("/sys/fs/cgroup", controller, group, file))), 10, 64); err == nil {
				bytes = min(bytes, n)
			}
			if group == "/" {
				break
			}
		}
	}
	return bytes, bytes < none
}
