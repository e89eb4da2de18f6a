package bench

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// treeMemory sums the proportional set sizes of a process and its descendants, which counts each shared page once.
func treeMemory(pid int) (int64, error) {
	children, err := childrenByParent()
	if err != nil {
		return 0, err
	}
	var total int64
	for queue := []int{pid}; len(queue) > 0; queue = append(queue[1:], children[queue[0]]...) {
		rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", queue[0]))
		if err != nil {
			return 0, err
		}
		_, pss, _ := strings.Cut(string(rollup), "\nPss:")
		var kilobytes int64
		if _, err := fmt.Sscan(pss, &kilobytes); err != nil {
			return 0, fmt.Errorf("read the memory of process %d: %w", queue[0], err)
		}
		total += kilobytes * kib
	}
	return total, nil
}

func childrenByParent() (map[int][]int, error) {
	paths, err := filepath.Glob("/proc/[0-9]*/stat")
	if err != nil {
		return nil, err
	}
	children := map[int][]int{}
	for _, path := range paths {
		stat, err := os.ReadFile(path)
		if err != nil {
			continue // it has exited since
		}
		var (
			state  string
			parent int
		)
		// The command's name, in parentheses, may hold anything.
		_, err = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent)
		if pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path))); err == nil && state != "Z" {
			children[parent] = append(children[parent], pid)
		}
	}
	return children, nil
}
