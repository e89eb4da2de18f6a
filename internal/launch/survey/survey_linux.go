package survey

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/base/cgroup"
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

// crossMemory tries the call on this process, which shows a filter that denies it.
func crossMemory() (string, error) {
	buffer := make([]byte, 1)
	local := []unix.Iovec{{Base: &buffer[0], Len: 1}}
	remote := []unix.RemoteIovec{{Base: uintptr(unsafe.Pointer(&buffer[0])), Len: 1}}
	if _, err := unix.ProcessVMReadv(os.Getpid(), local, remote, 0); err != nil {
		return "", fmt.Errorf("process_vm_readv: %w", err)
	}
	yama, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // not every kernel has it
	if scope := strings.TrimSpace(string(yama)); scope > "1" {
		return "", fmt.Errorf("kernel.yama.ptrace_scope is %s", scope)
	}
	return "available (process_vm_readv)", nil
}

func (p *Process) complete() {
	var allowed unix.CPUSet
	_ = unix.SchedGetaffinity(0, &allowed) // it fails beyond 1024 processors
	for cpu := 0; len(p.Processors) < cmp.Or(allowed.Count(), p.Online); cpu++ {
		if allowed.IsSet(cpu) || allowed.Count() == 0 {
			p.Processors = append(p.Processors, cpu)
		}
	}
	stat, _ := os.ReadFile("/proc/stat") // a line for all, and one for each
	p.Online = max(p.Online, strings.Count(string(stat), "\ncpu"))
	if quotas := cgroup.CPU(os.DirFS("/")); len(quotas) > 0 {
		p.Quota = float64(quotas[0].Amount) / 1000
	}
	if _, err := crossMemory(); err != nil {
		p.NoSingleCopy = err.Error()
	}
}

func memoryLimits() []Fact {
	return []Fact{{"memory", memory.Size(memory.Available()) + " available, within the machine's and the cgroups' limits"}}
}
