package gaspi

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func affinity() (processors []int, err error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, err
	}
	for cpu := 0; len(processors) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			processors = append(processors, cpu)
		}
	}
	return processors, nil
}

// numbered returns n for each entry of a folder that is named prefix and then n.
func numbered(folder, prefix string) (numbers []int, err error) {
	entries, err := os.ReadDir(folder)
	for _, e := range entries {
		if digits, ok := strings.CutPrefix(e.Name(), prefix); ok {
			if n, err := strconv.Atoi(digits); err == nil {
				numbers = append(numbers, n)
			}
		}
	}
	return numbers, err
}

func bindToNode(node int) error {
	processors, err := numbered(fmt.Sprintf("/sys/devices/system/node/node%d", node), "cpu")
	if err != nil {
		return fmt.Errorf("this machine has no NUMA node %d: %w", node, err)
	}
	var set unix.CPUSet
	for _, cpu := range processors {
		set.Set(cpu)
	}
	// A thread that is not yet bound may start another, so look until there is no new one.
	bound := map[int]bool{}
	for before := -1; before != len(bound); {
		before = len(bound)
		threads, err := numbered("/proc/self/task", "")
		if err != nil {
			return err
		}
		for _, thread := range threads {
			if err := unix.SchedSetaffinity(thread, &set); err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("binding to processors %v: %w", processors, err)
			}
			bound[thread] = true
		}
	}
	return nil
}
