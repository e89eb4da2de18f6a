package gate

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// LimitSilence makes connecting and retransmitting fail on a silent host. Probes of a full window do not count.
func LimitSilence(fd int, timeout time.Duration) error {
	seconds := int((timeout + time.Second - 1) / time.Second)
	return os.NewSyscallError("setsockopt", errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_CONNECTIONTIMEOUT, seconds),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_RXT_CONNDROPTIME, seconds),
	))
}
