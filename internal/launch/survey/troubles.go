package survey

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/transport/ofi"
)

// A Process is what a rank is allowed, and where.
type Process struct {
	Host, System string
	Processors   []int   // that it may run on
	Online       int     // that the machine has
	Quota        float64 // of processors, by its control group; 0 if there is none
	Memory       int
	RDMA         bool
	NoSingleCopy string // the reason, if so

	Files, Locked, FileSize, AddressSpace uint64 // its limits
}

// A Trouble is something that would slow or break a job.
type Trouble struct{ What, Remedy string }

// ThisProcess looks at this process.
func ThisProcess() Process {
	limit := func(resource int) uint64 {
		l := unix.Rlimit{Cur: unix.RLIM_INFINITY}
		_ = unix.Getrlimit(resource, &l) // one that cannot be read is taken not to bind
		return l.Cur
	}
	var system unix.Utsname
	_ = unix.Uname(&system)  // the report is worth having without
	host, _ := os.Hostname() // likewise
	p := Process{
		Host: host, System: unix.ByteSliceToString(system.Sysname[:]) + " " + unix.ByteSliceToString(system.Release[:]),
		Online: runtime.NumCPU(), Memory: memory.Available(), RDMA: ofi.HardwarePresent(),
		Files: limit(unix.RLIMIT_NOFILE), Locked: limit(unix.RLIMIT_MEMLOCK), FileSize: limit(unix.RLIMIT_FSIZE), AddressSpace: limit(unix.RLIMIT_AS),
	}
	p.complete()
	return p
}

// Troubles judges a machine that has so many of a job's ranks, given a Process with the Processors of them all.
func (p Process) Troubles(ranks, jobSize int) (all []Trouble) {
	add := func(when bool, remedy, format string, args ...any) {
		if when {
			all = append(all, Trouble{fmt.Sprintf(format, args...), remedy})
		}
	}
	below := func(limit uint64) bool { return limit < uint64(p.Memory) }
	size := func(limit uint64) string { return memory.Size(int(min(limit, uint64(p.Memory)))) }
	processors := len(p.Processors)
	add(ranks > processors && processors >= p.Online, "start fewer ranks on it",
		"%d ranks take turns on %d processors", ranks, processors)
	add(ranks > processors && processors < p.Online, "ask the scheduler for more cores, or loosen the binding of whatever started the job",
		"%d ranks are bound to %d of %d processors", ranks, processors, p.Online)
	add(p.Quota > 0 && p.Quota < float64(min(ranks, processors)), "raise the container's CPU limit, or start fewer ranks",
		"a quota of %.3g processors throttles %d ranks", p.Quota, ranks)
	const spare, perPeer = 64, 2 // a pair that dials at once has two connections
	add(p.Files < uint64(spare+perPeer*jobSize), fmt.Sprintf("raise ulimit -Hn to %d or more", spare+perPeer*jobSize),
		"a rank may open %d files, which is too few to talk to every other", p.Files)
	add(p.RDMA && below(p.Locked), "set ulimit -l unlimited, for the scheduler's daemon and sshd too",
		"a rank may lock %s, and RDMA locks all the memory that it reaches", size(p.Locked))
	add(below(p.FileSize), "set ulimit -f unlimited", "a limit of %s on files holds for a rank's shared arrays too", size(p.FileSize))
	add(p.AddressSpace != unix.RLIM_INFINITY, "set ulimit -v unlimited",
		"the address space is limited, and a rank maps the arrays of all ranks on its machine")
	add(ranks > 1 && p.NoSingleCopy != "", "allow process_vm_readv: kernel.yama.ptrace_scope of 1 or less, or a container with CAP_SYS_PTRACE",
		"long messages within it are copied twice (%s)", p.NoSingleCopy)
	return all
}
