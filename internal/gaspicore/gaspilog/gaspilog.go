// Package gaspilog carries what gaspi_printf prints to gaspi_logger, as one UDP datagram for each call.
package gaspilog

import (
	"cmp"
	"io"
	"net"
	"os"
	"sync"
)

// The variables that say where the logger runs. gaspi_run names the machine of rank 0.
const (
	HostVariable = "GASPI_MASTER"
	PortVariable = "GASPI_LOGGER_PORT"
)

// Port returns the port that ranks send to.
func Port() string { return cmp.Or(os.Getenv(PortVariable), "17825") }

// Output returns standard output, with a copy for the logger if the launcher has named its machine.
func Output() io.Writer {
	host := os.Getenv(HostVariable)
	if host == "" {
		return os.Stdout
	}
	return io.MultiWriter(sender(sync.OnceValues(func() (net.Conn, error) {
		return net.Dial("udp", net.JoinHostPort(host, Port()))
	})), os.Stdout)
}

// A sender never fails, since there is usually no logger.
type sender func() (net.Conn, error)

func (dial sender) Write(text []byte) (int, error) {
	if conn, err := dial(); err == nil {
		// An error is the refusal of an earlier datagram, and a logger may have started since.
		if _, err := conn.Write(text); err != nil {
			_, _ = conn.Write(text)
		}
	}
	return len(text), nil
}
