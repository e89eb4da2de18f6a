// Package gaspilog is the last step of what gaspi_printf prints, from gaspi_run to a gaspi_logger on the same machine.
// Each text takes one connection to a Unix socket, and each end checks that the other is the same user's.
package gaspilog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// PortVariable tells one user's loggers apart. No network port is opened.
const PortVariable = "GASPI_LOGGER_PORT"

// maxText is more than gaspi_printf prints at once, and less than a socket takes without a reader.
const maxText = 2048

// Port returns that of the logger which a job prints to.
func Port() string { return cmp.Or(os.Getenv(PortVariable), "17825") }

func address(port string) *net.UnixAddr {
	return &net.UnixAddr{Name: pmi.LocalAddress(fmt.Sprintf("gaspi_logger-%d-%s", os.Geteuid(), port))}
}

func isOurs(conn *net.UnixConn) bool {
	_, user, err := pmi.Peer(conn)
	return err == nil && user == os.Geteuid()
}

// Send never waits and never fails, since there is usually no logger.
func Send(port string, text []byte) {
	conn, err := net.DialUnix("unix", nil, address(port))
	if err != nil {
		return
	}
	defer conn.Close()
	if isOurs(conn) {
		_, _ = conn.Write(text[:min(len(text), maxText)])
	}
}

// A Logger takes texts.
type Logger struct{ *net.UnixListener }

// Listen starts this user's logger for a port.
func Listen(port string) (Logger, error) {
	listener, err := net.ListenUnix("unix", address(port))
	return Logger{listener}, err
}

// Next returns the next text.
func (l Logger) Next() ([]byte, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		var text []byte
		if isOurs(conn) && conn.SetDeadline(time.Now().Add(10*time.Second)) == nil { // its sender may have been stopped
			text, err = io.ReadAll(io.LimitReader(conn, maxText))
		}
		if errors.Join(err, conn.Close()) == nil && len(text) > 0 {
			return text, nil
		}
	}
}
