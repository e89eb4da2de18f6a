package bench

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// nthCore returns the cores that this thread may use, and the nth of them alone, or all if there are too few.
func nthCore(nth int) (allowed, one unix.CPUSet) {
	if unix.SchedGetaffinity(0, &allowed) != nil || nth >= allowed.Count() {
		return allowed, allowed
	}
	for cpu := 0; nth >= 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Zero()
			one.Set(cpu)
			nth--
		}
	}
	return allowed, one
}

// pinThread binds this thread to the nth core, if it may, until unpin.
func pinThread(nth int) (unpin func()) {
	allowed, one := nthCore(nth)
	_ = unix.SchedSetaffinity(0, &one)
	return func() { _ = unix.SchedSetaffinity(0, &allowed) }
}

// pinProcess binds each thread of a process to the nth core, if it may.
func pinProcess(pid, nth int) {
	_, one := nthCore(nth)
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		if id, err := strconv.Atoi(thread.Name()); err == nil {
			_ = unix.SchedSetaffinity(id, &one)
		}
	}
}
