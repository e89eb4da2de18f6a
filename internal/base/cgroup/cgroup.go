// Package cgroup reads the limits that Linux's control groups, of either version, put on this process.
package cgroup

import (
	"cmp"
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// A Limit is what one group allows all its processes together.
type Limit struct {
	// Group is equal for the processes of a machine that share the limit, whatever their namespaces.
	Group  uint64
	Amount int
}

// Memory returns the bytes that each group has left, least first. root is the file system's.
func Memory(root fs.FS) []Limit {
	return limits(root, "memory", func(dir fs.FS, v2 bool) int {
		// Above memory.high a group is not killed, but without swap it all but stops.
		limit, usage, prefix := min(number(dir, "memory.max", 0), number(dir, "memory.high", 0)), "memory.current", ""
		if !v2 {
			limit, usage, prefix = number(dir, "memory.limit_in_bytes", 0), "memory.usage_in_bytes", "total_"
		}
		used := number(dir, usage, 0)
		if limit >= 1<<62 {
			return unlimited
		} else if used == unlimited {
			return limit
		}
		for _, name := range [...]string{"active_file", "inactive_file"} { // given back on demand
			cache, _ := Field(dir, "memory.stat", prefix+name)
			used -= cache
		}
		return max(limit-max(used, 0), 0)
	})
}

// CPU returns the thousandths of a core that each group may use, least first.
func CPU(root fs.FS) []Limit {
	return limits(root, "cpu", func(dir fs.FS, v2 bool) int {
		quota, period := number(dir, "cpu.max", 0), number(dir, "cpu.max", 1)
		if !v2 {
			quota, period = number(dir, "cpu.cfs_quota_us", 0), number(dir, "cpu.cfs_period_us", 0)
		}
		if quota == unlimited || period == unlimited || period == 0 {
			return unlimited
		}
		return 1000 * quota / period
	})
}

const unlimited = math.MaxInt

// limits looks at this process's group and all above it. Inside a container only the top one may be there.
func limits(root fs.FS, controller string, read func(dir fs.FS, v2 bool) int) (all []Limit) {
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) < 3 {
			continue
		}
		mount, v2 := "sys/fs/cgroup", parts[1] == ""
		if slices.Contains(strings.Split(parts[1], ","), controller) {
			mount = path.Join(mount, controller)
		} else if !v2 {
			continue
		}
		for group, below := path.Clean("/"+parts[2]), ""; group != below; group, below = path.Dir(group), group {
			if dir, err := fs.Sub(root, path.Join(mount, group)); err == nil {
				if amount := read(dir, v2); amount != unlimited {
					all = append(all, Limit{inode(dir), amount})
				}
			}
		}
	}
	slices.SortFunc(all, func(a, b Limit) int { return cmp.Compare(a.Amount, b.Amount) })
	return all
}

func inode(dir fs.FS) uint64 {
	if info, err := fs.Stat(dir, "."); err == nil {
		if st, ok := info.Sys().(*syscall.Stat_t); ok {
			return st.Ino
		}
	}
	return 0
}

// number returns a word of a file, or unlimited if that is missing, "max" or negative.
func number(dir fs.FS, name string, word int) int {
	text, _ := fs.ReadFile(dir, name)
	if words := strings.Fields(string(text)); word < len(words) {
		if n, err := strconv.Atoi(words[word]); err == nil && n >= 0 {
			return n
		}
	}
	return unlimited
}

// Field returns the number after a key, in a file that has one such on each line.
func Field(dir fs.FS, name, key string) (int, bool) {
	text, _ := fs.ReadFile(dir, name)
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == key {
			n, err := strconv.Atoi(words[1])
			return n, err == nil
		}
	}
	return 0, false
}
