package gate

import (
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// LimitSilence makes connecting and sending fail on a silent host, or with 0 no longer. It also fails a live peer that
// leaves its window full for that long, so it suits short exchanges only.
func LimitSilence(fd int, timeout time.Duration) error {
	milliseconds := int(min(timeout.Milliseconds(), math.MaxInt32))
	return os.NewSyscallError("setsockopt", unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, milliseconds))
}
