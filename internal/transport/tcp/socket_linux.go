package tcp

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/base/gate"
)

// tcpRTOMaxMS caps the pause between retransmissions and between probes of a full window, from Linux 6.15 on.
const tcpRTOMaxMS = 44

// tune prepares a socket for frames.
func (t *Transport) tune(fd int) error {
	// Without this option, a host that is cut off long after its window filled is noticed up to four minutes late.
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, tcpRTOMaxMS, int(gate.KeepAlive(t.cfg.Timeout).Interval.Milliseconds()))
	if t.cfg.Loopback {
		// Loopback has no congestion, and an algorithm that paces only slows it. Reno is always built in.
		_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	}
	return gate.LimitSilence(fd, 0)
}

// unanswered is how long the far host has been silent, provided that it has left repeated questions open.
func unanswered(fd int) time.Duration {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil || info.Retransmits < 2 && info.Probes < 2 {
		return 0
	}
	return time.Duration(min(info.Last_ack_recv, info.Last_data_recv)) * time.Millisecond
}

// roundTrip is the least that the connection has seen.
func roundTrip(fd int) time.Duration {
	info, _ := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO) // It is zero if that fails.
	return time.Duration(info.Min_rtt) * time.Microsecond
}

// unsent counts the bytes that the kernel has taken but not yet put on the wire.
func unsent(fd int) int { return queued(fd, unix.SIOCOUTQNSD) }

// unacknowledged counts the bytes that are on the wire.
func unacknowledged(fd int) int { return queued(fd, unix.SIOCOUTQ) - unsent(fd) }

func queued(fd int, request uint) int {
	n, _ := unix.IoctlGetUint32(fd, request) // A socket that cannot say has nothing to wait for.
	return int(n)
}

// portIsClosed calls again where a call was refused. A host refuses with a reset, and a firewall that rejects does so
// with an ICMP message, which only the socket's queue of errors shows.
func portIsClosed(ctx context.Context, address netip.AddrPort) bool {
	kept := -1
	dialer := net.Dialer{Timeout: inquiryTime, Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_RECVERR, 1)
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_RECVERR, 1)
			kept, _ = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) // Dial closes its own when it fails.
		})
	}}
	conn, err := dialer.DialContext(ctx, "tcp", address.String())
	if err == nil {
		_ = conn.Close()
	}
	if kept < 0 {
		return false
	}
	defer func() { _ = unix.Close(kept) }()
	_, _, _, _, queued := unix.Recvmsg(kept, make([]byte, 1), nil, unix.MSG_ERRQUEUE|unix.MSG_DONTWAIT)
	return errors.Is(err, syscall.ECONNREFUSED) && errors.Is(queued, unix.EAGAIN)
}
