package join

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
)

// hostIdentity is equal for processes that can share memory: one kernel, network namespace and user.
func hostIdentity() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		name, _ := os.Hostname()
		boot = []byte(name)
	}
	network, _ := os.Readlink("/proc/self/ns/net")
	sum := sha256.Sum256(fmt.Appendf(boot, "%s %d", network, os.Geteuid()))
	return string(sum[:12])
}

func allowedCores() string {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return countedCores()
	}
	return string(bytes.TrimRight(kernel.Bytes(set[:]), "\x00"))
}
