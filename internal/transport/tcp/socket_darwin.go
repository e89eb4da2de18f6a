package tcp

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// limitHandshake makes connecting and retransmitting fail on a silent host. Probes of a full window do not count.
func limitHandshake(fd int, timeout time.Duration) error {
	seconds := int((timeout + time.Second - 1) / time.Second)
	return os.NewSyscallError("setsockopt", errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_CONNECTIONTIMEOUT, seconds),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_RXT_CONNDROPTIME, seconds),
	))
}

// tune prepares a socket for frames. An option can only fail here if the connection is broken, which reading shows.
func (t *Transport) tune(fd int) error {
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NOSIGPIPE, 1)
	_ = limitHandshake(fd, t.cfg.Timeout)
	return nil
}

// unanswered leaves silent hosts to the kernel, which limitHandshake has told when to give up.
func unanswered(int) time.Duration { return 0 }

// unsent includes the bytes on the wire, which macOS does not count apart.
func unsent(fd int) int { return unacknowledged(fd) }

func unacknowledged(fd int) int {
	n, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NWRITE) // A socket that cannot say has nothing to wait for.
	return n
}
