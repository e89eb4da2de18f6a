package memory

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// machineAvailable takes the share that the kernel counts as free, as memory_pressure does.
func machineAvailable(fs.FS) (bytes int, ok bool) {
	total, err := unix.SysctlUint64("hw.memsize")
	percent, levelErr := unix.SysctlUint32("kern.memorystatus_level")
	return int(total / 100 * uint64(percent)), err == nil && levelErr == nil && percent > 0
}
