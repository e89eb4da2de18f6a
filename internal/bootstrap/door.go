package bootstrap

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/gate"
)

// A door is rank 0's listener. It lets through only connections that have proved the secret.
type door struct {
	gate         *gate.Gate
	key          []byte
	arrivals     chan arrival
	shut         chan struct{}
	wrongSecrets atomic.Int64
}

type arrival struct {
	hello
	conn net.Conn
}

func openDoor(root string, key []byte) (*door, error) {
	d := &door{key: key, arrivals: make(chan arrival), shut: make(chan struct{})}
	d.gate = gate.New(handshakeTime, d.examine)
	if err := d.listen(root); err != nil {
		d.close()
		return nil, fault.New(errors.Join(fault.ErrInvalid, err), "rank 0 cannot listen at YONDER_ROOT: %v", err)
	}
	return d, nil
}

// listen binds the address itself where it can. A name may mean loopback here and something else to the other ranks,
// and an address may be a service's that is forwarded to us: for those it binds every interface.
func (d *door) listen(root string) error {
	host, port, _ := net.SplitHostPort(root)
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" {
		if _, err := d.gate.Listen(root, net.KeepAliveConfig{}); !errors.Is(err, syscall.EADDRNOTAVAIL) {
			return err
		}
	}
	_, err := d.gate.Listen(":"+port, net.KeepAliveConfig{})
	return err
}

func (d *door) examine(conn *net.TCPConn) (admit func()) {
	h, err := challenge(conn, d.key)
	if errors.Is(err, errWrongSecret) {
		d.wrongSecrets.Add(1)
	}
	if err != nil {
		return nil
	}
	return func() {
		select {
		case d.arrivals <- arrival{h, conn}:
		case <-d.shut:
			_ = conn.Close() // nothing of ours was on it
		}
	}
}

// explain adds what the door has seen to the news that ranks are missing.
func (d *door) explain(late error) error {
	if n := d.wrongSecrets.Load(); n > 0 {
		late = fmt.Errorf("%w; connections refused for a wrong YONDER_SECRET: %d", late, n)
	}
	if err := d.gate.Trouble(); err != nil {
		late = fmt.Errorf("%w; %w", late, err)
	}
	return late
}

func (d *door) close() {
	close(d.shut)
	d.gate.Close()
}
