package launch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// childAttributes put a child in a process group of its own, and kill it when the thread that starts it ends.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// armLifeline has the kernel kill a process group when the last writer of a pipe goes, however that ends. Unlike the
// parent-death signal, this reaches a rank's children too. The group must keep the read end open.
func armLifeline(readEnd *os.File, group int) error {
	fd := readEnd.Fd()
	_, signalErr := unix.FcntlInt(fd, unix.F_SETSIG, int(unix.SIGKILL))
	_, ownerErr := unix.FcntlInt(fd, unix.F_SETOWN, -group)
	_, asyncErr := unix.FcntlInt(fd, unix.F_SETFL, unix.O_ASYNC)
	return errors.Join(signalErr, ownerErr, asyncErr)
}

// allowedCores lists the hardware threads that this process may use, by core, with each socket's cores together.
func allowedCores() [][]int {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return nil
	}
	type core struct{ socket, firstThread int }
	threads := map[core][]int{}
	for cpu, left := 0, allowed.Count(); left > 0; cpu++ {
		if allowed.IsSet(cpu) {
			c := core{topology(cpu, "physical_package_id", 0), topology(cpu, "thread_siblings_list", cpu)}
			threads[c] = append(threads[c], cpu)
			left--
		}
	}
	var cores [][]int
	for _, c := range slices.SortedFunc(maps.Keys(threads), func(a, b core) int {
		return cmp.Or(a.socket-b.socket, a.firstThread-b.firstThread)
	}) {
		cores = append(cores, threads[c])
	}
	return cores
}

// topology returns the first number in one of the kernel's files about a processor.
func topology(cpu int, file string, otherwise int) (n int) {
	text, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/%s", cpu, file)) // a sandbox may hide it
	if _, err := fmt.Sscanf(string(text), "%d", &n); err != nil {
		return otherwise
	}
	return n
}

// withAffinity binds the calling thread, which must be locked, while it starts a child. The child is thus bound before
// its runtime counts processors or makes threads.
func withAffinity(cpus []int, start func() error) error {
	if cpus == nil {
		return start()
	}
	var before, during unix.CPUSet
	for _, cpu := range cpus {
		during.Set(cpu)
	}
	if err := errors.Join(unix.SchedGetaffinity(0, &before), unix.SchedSetaffinity(0, &during)); err != nil {
		return fmt.Errorf("binding to processors %v failed (%s), so try --bind none", cpus, err.Error())
	}
	defer func() { _ = unix.SchedSetaffinity(0, &before) }() // a thread that stays bound does no harm
	return start()
}

// reserveDescriptors grows the descriptor table in one step. Left to itself the kernel doubles it again and again,
// and each time holds up a process with threads for an RCU grace period, which is 10 ms or more.
func reserveDescriptors(n int) {
	const initialTable = 64
	if n <= initialTable {
		return
	}
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, n); err == nil {
		_ = unix.Close(fd) // the table stays
	}
}
