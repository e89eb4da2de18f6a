package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/gate"
	"github.com/yonder-hpc/yonder/internal/base/secure"
)

// A door is rank 0's listener. It lets through only connections that have proved the secret.
type door struct {
	gate         *gate.Gate
	plain        plain
	only         []netip.Addr // where it listens, if YONDER_INTERFACE has decided that
	arrivals     chan arrival
	shut         chan struct{}
	wrongSecrets atomic.Int64
}

type arrival struct {
	hello
	conn *secure.Conn
}

func (p plain) openDoor(ctx context.Context) (*door, error) {
	d := &door{plain: p, arrivals: make(chan arrival), shut: make(chan struct{})}
	d.gate = gate.New(handshakeTime, d.examine)
	if err := d.listen(ctx); err != nil {
		d.close()
		return nil, fault.New(errors.Join(fault.ErrInvalid, err), "rank 0 cannot listen at YONDER_ROOT: %v", err)
	}
	return d, nil
}

// listen binds the address itself where it can. A name may mean loopback here and something else to the other ranks,
// and an address may be a service's that is forwarded to us. For those it binds the chosen interface, with whatever
// else of this host's the name means, or every interface if none is chosen.
func (d *door) listen(ctx context.Context) error {
	host, port, _ := net.SplitHostPort(d.plain.root)
	bind := func(host string) error {
		_, err := d.gate.Listen(net.JoinHostPort(host, port), d.plain.Timeout)
		return err
	}
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" {
		if err := bind(host); !errors.Is(err, syscall.EADDRNOTAVAIL) {
			return err
		}
	}
	if d.plain.Interface == "" {
		return bind("")
	}
	all, err := gate.Addresses()
	if err != nil {
		return err
	}
	chosen, err := gate.On(d.plain.Interface, all)
	if err != nil {
		return err
	}
	named, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // The name may not exist yet.
	for _, a := range all {
		if slices.Contains(chosen, a) || slices.ContainsFunc(named, func(ip netip.Addr) bool { return ip.Unmap() == a.IP }) {
			if err := bind(a.IP.String()); err == nil {
				d.only = append(d.only, a.IP)
			} else if !errors.Is(err, syscall.EADDRNOTAVAIL) { // as a new IPv6 address is at first
				return err
			}
		}
	}
	return nil
}

func (d *door) examine(conn *net.TCPConn) (admit func()) {
	raw, err := conn.SyscallConn()
	if err != nil || gate.Control(raw, func(fd int) error { return gate.LimitSilence(fd, d.plain.Timeout) }) != nil {
		return nil
	}
	a, err := d.plain.challenge(conn)
	if errors.Is(err, errWrongSecret) {
		d.wrongSecrets.Add(1)
	}
	if err != nil {
		return nil
	}
	return func() {
		select {
		case d.arrivals <- a:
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
	if d.only != nil {
		late = fmt.Errorf("%w; for YONDER_INTERFACE, rank 0 listens only at %v", late, d.only)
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
