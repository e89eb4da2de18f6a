package gate

import (
	"errors"
	"net"
	"syscall"
	"time"
)

// probesPerTimeout is how many times a quiet host is asked for a sign of life before a timeout is over.
const probesPerTimeout = 4

// KeepAlive has the kernel probe idle connections, and end those whose far host is silent for about the timeout.
// That host's kernel answers even if its process is stopped.
func KeepAlive(timeout time.Duration) net.KeepAliveConfig {
	every := min(max(time.Second, (timeout/probesPerTimeout+time.Second-1).Truncate(time.Second)), time.Hour)
	return net.KeepAliveConfig{Enable: true, Idle: every, Interval: every, Count: probesPerTimeout - 1}
}

// Dialer makes connections that fail once the far host is silent for the timeout, as [LimitSilence] has them.
func Dialer(timeout time.Duration) *net.Dialer {
	d := &net.Dialer{KeepAliveConfig: KeepAlive(timeout), Control: func(_, _ string, raw syscall.RawConn) error {
		return Control(raw, func(fd int) error { return LimitSilence(fd, timeout) })
	}}
	d.SetMultipathTCP(false)
	return d
}

// Control lends a connection's descriptor to use.
func Control(raw syscall.RawConn, use func(fd int) error) error {
	var inner error
	outer := raw.Control(func(fd uintptr) { inner = use(int(fd)) })
	return errors.Join(outer, inner)
}
