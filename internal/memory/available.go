package memory

import (
	"bufio"
	"bytes"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// Unchecked is the largest request that is not worth the cost of asking the kernel what is available.
const Unchecked = 1 << 20

// Available returns how many more bytes this process can use: the least of what the machine has and what each of
// its control groups allows. The kernel grants shared memory of any size and kills later, so callers look here first.
func Available() int { return available(os.DirFS("/")) }

// Check returns an error that wraps fault.ErrNoMemory if size bytes are not available.
func Check(size int) error {
	if size > Unchecked {
		if have := Available(); size > have {
			return fault.New(fault.ErrNoMemory, "%s of memory were asked for, and %s are available", Size(size), Size(have))
		}
	}
	return nil
}

// Size prints a number of bytes for people.
func Size(bytes int) string {
	value, unit := float64(bytes), -1
	for ; value >= 1024 && unit < 5; unit++ {
		value /= 1024
	}
	if unit < 0 {
		return fmt.Sprintf("%d bytes", bytes)
	}
	return fmt.Sprintf("%.1f %ciB", value, "KMGTPE"[unit])
}

func available(root fs.FS) int {
	least := math.MaxInt
	if kib, ok := field(root, "proc/meminfo", "MemAvailable:"); ok {
		least = kib << 10
	}
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		switch {
		case len(parts) < 3:
		case parts[1] == "":
			least = min(least, cgroupV2.room(root, parts[2]))
		case strings.Contains(parts[1], "memory"):
			least = min(least, cgroupV1.room(root, parts[2]))
		}
	}
	return least
}

type cgroupFiles struct {
	mount, limit, usage string
	cache               [2]string // counted as used, but given back on demand
}

var (
	cgroupV2 = cgroupFiles{"sys/fs/cgroup", "memory.max", "memory.current", [2]string{"active_file", "inactive_file"}}
	cgroupV1 = cgroupFiles{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
		[2]string{"total_active_file", "total_inactive_file"}}
)

// room looks at a group and all above it. Inside a container only the top one may be there.
func (c cgroupFiles) room(root fs.FS, group string) int {
	least := math.MaxInt
	for group = path.Clean("/" + group); ; group = path.Dir(group) {
		dir := path.Join(c.mount, group)
		if limit, ok := field(root, path.Join(dir, c.limit), ""); ok && limit < 1<<62 {
			used, _ := field(root, path.Join(dir, c.usage), "")
			for _, name := range c.cache {
				cache, _ := field(root, path.Join(dir, "memory.stat"), name+" ")
				used -= cache
			}
			least = min(least, max(limit-max(used, 0), 0))
		}
		if group == "/" {
			return least
		}
	}
}

// field returns the number after prefix on the first line that starts with it.
func field(root fs.FS, name, prefix string) (int, bool) {
	text, err := fs.ReadFile(root, name)
	if err != nil {
		return 0, false
	}
	for lines := bufio.NewScanner(bytes.NewReader(text)); lines.Scan(); {
		if rest, ok := strings.CutPrefix(lines.Text(), prefix); ok {
			number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			n, err := strconv.Atoi(number)
			return n, err == nil
		}
	}
	return 0, false
}
