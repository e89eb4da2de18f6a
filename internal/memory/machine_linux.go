package memory

import (
	"io/fs"

	"github.com/yonder-hpc/yonder/internal/base/cgroup"
)

func machineAvailable(root fs.FS) (bytes int, ok bool) {
	kib, ok := cgroup.Field(root, "proc/meminfo", "MemAvailable:")
	return kib << 10, ok
}
