package tcp

import (
	"context"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/base/gate"
)

// tune prepares a socket for frames. An option can only fail here if the connection is broken, which reading shows.
func (t *Transport) tune(fd int) error {
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NOSIGPIPE, 1)
	_ = gate.LimitSilence(fd, t.cfg.Timeout)
	return nil
}

// unanswered leaves silent hosts to the kernel, which tune has told when to give up.
func unanswered(int) time.Duration { return 0 }

// roundTrip is not known: macOS counts it in milliseconds.
func roundTrip(int) time.Duration { return 0 }

// unsent includes the bytes on the wire, which macOS does not count apart.
func unsent(fd int) int { return unacknowledged(fd) }

func unacknowledged(fd int) int {
	n, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NWRITE) // A socket that cannot say has nothing to wait for.
	return n
}

// portIsClosed believes a refusal, since nothing here tells a firewall's from a host's.
func portIsClosed(context.Context, netip.AddrPort) bool { return true }
