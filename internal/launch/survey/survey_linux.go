package survey

import (
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/transport/shm"
)

func sharedMemory() []Fact {
	return []Fact{{"shm", finding(startSharedMemory())}, {"shm, single copy", finding(crossMemory())}}
}

func startSharedMemory() (string, error) {
	t, err := shm.Listen(shm.Config{})
	if err != nil {
		return "", err
	}
	return "available", t.Close()
}

// crossMemory tries the call on this process, which shows a filter that denies it, though not Yama's rules.
func crossMemory() (string, error) {
	buffer := make([]byte, 1)
	local := []unix.Iovec{{Base: &buffer[0], Len: 1}}
	remote := []unix.RemoteIovec{{Base: uintptr(unsafe.Pointer(&buffer[0])), Len: 1}}
	if _, err := unix.ProcessVMReadv(os.Getpid(), local, remote, 0); err != nil {
		return "", fmt.Errorf("process_vm_readv: %w, so large messages are copied twice", err)
	}
	yama, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // not every kernel has it
	if scope := strings.TrimSpace(string(yama)); scope != "" && scope != "0" {
		return "process_vm_readv is there, but kernel.yama.ptrace_scope=" + scope + " may deny it between ranks", nil
	}
	return "available (process_vm_readv)", nil
}

func memoryLimits() []Fact {
	return []Fact{{"memory", memory.Size(memory.Available()) + " available, within the machine's and the cgroups' limits"}}
}
