package join

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
)

// cpuQuota returns the tightest quota among this process's control groups, as the cores that it amounts to and the
// identity of its group, or "" if there is none.
func cpuQuota(root fs.FS) (quota string) {
	read := func(name ...string) string {
		text, _ := fs.ReadFile(root, path.Join(name...))
		return string(text) + " "
	}
	least := 0.0
	for line := range strings.Lines(read("proc/self/cgroup")) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) < 3 || parts[1] != "" && !slices.Contains(strings.Split(parts[1], ","), "cpu") {
			continue
		}
		for group, top := path.Clean("/"+parts[2]), false; !top; group, top = path.Dir(group), group == "/" {
			dir := path.Join("sys/fs/cgroup", parts[1], group)
			var allowed, period float64
			_, _ = fmt.Sscan(strings.ReplaceAll(read(dir, "cpu.max")+read(dir, "cpu.cfs_quota_us")+read(dir, "cpu.cfs_period_us"), "\n", " "), &allowed, &period)
			if cores := allowed / period; allowed > 0 && period > 0 && (least == 0 || cores < least) {
				least, quota = cores, fmt.Sprint(cores, " ", identity(root, dir))
			}
		}
	}
	return quota
}

// identity tells control groups apart that containers show under one name.
func identity(root fs.FS, dir string) string {
	if info, err := fs.Stat(root, dir); err == nil {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			return fmt.Sprint(stat.Ino)
		}
	}
	return dir
}

// throttled reports whether a rank's quota gives less than a core to each of the ranks under it.
func throttled(cards []card, rank int) bool {
	var cores float64
	mine := cards[rank]
	if _, err := fmt.Sscan(mine.quota, &cores); err != nil {
		return false
	}
	for _, c := range cards {
		if c.host == mine.host && c.quota == mine.quota {
			cores--
		}
	}
	return cores < 0
}
