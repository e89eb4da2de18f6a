package tcp

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/yonder-hpc/yonder/internal/base/gate"
	"github.com/yonder-hpc/yonder/internal/base/secure"
	"github.com/yonder-hpc/yonder/internal/transport"
)

const cardPrefix, bellMark = "tcp/", " bell"

// A peer is what this rank knows of another. The pin is constant after Start, and Transport.mu guards the rest.
type peer struct {
	pin       secure.Pin
	addresses []netip.AddrPort // narrowed to one once it has proved right
	local     netip.Addr       // this end of the last connection
	encrypted bool
	hasBell   bool
}

func (p *peer) reached(c *call) {
	far := endOf(c.conn.RemoteAddr()).Addr()
	// A caller's port is not the one at which it listens.
	i := slices.Index(p.addresses, endOf(c.conn.RemoteAddr()))
	if i < 0 {
		i = slices.IndexFunc(p.addresses, func(a netip.AddrPort) bool { return a.Addr() == far })
	}
	if i >= 0 {
		p.addresses = p.addresses[i : i+1]
	}
	p.local, p.encrypted = endOf(c.conn.LocalAddr()).Addr(), c.encrypted
}

// Route describes the last connection with a peer. It is zero before the first.
func (t *Transport) Route(rank int) (r transport.Route) {
	t.mu.Lock()
	p := t.peers[rank]
	t.mu.Unlock()
	all, _ := gate.Addresses() // Without them the interface goes unnamed.
	if i := slices.IndexFunc(all, func(a gate.Address) bool { return a.IP == p.local }); i >= 0 {
		r.Interface = all[i].Device
	}
	r.Encrypted = p.encrypted
	return r
}

// choose picks the addresses to advertise. Loopback is among them only if the job is on one machine, or if
// Config.Interface names nothing else.
func choose(all []gate.Address, cfg Config, speed func(device string) int) ([]netip.Addr, error) {
	allowed, err := gate.On(cfg.Interface, all)
	if err != nil && !cfg.Loopback {
		return nil, err
	}
	// Peers try them in order, and a cluster's first interface is often its slow one for management.
	if !cfg.Loopback {
		slices.SortStableFunc(allowed, func(a, b gate.Address) int { return speed(b.Device) - speed(a.Device) })
	}
	var inner, outer []netip.Addr
	for _, a := range allowed {
		if a.IP.IsLoopback() {
			inner = append(inner, a.IP)
		} else {
			outer = append(outer, a.IP)
		}
	}
	switch {
	case len(inner) > 0 && (cfg.Loopback || cfg.Interface != "" && len(outer) == 0):
		return inner[:1], nil
	case cfg.Loopback && cfg.Interface != "":
		return choose(all, Config{Loopback: true}, speed)
	case cfg.Loopback:
		return nil, errors.New("the loopback interface is down")
	case len(outer) > 0:
		return outer, nil
	}
	return nil, errors.New("this host has no address that another could reach; if every rank runs here, set YONDER_INTERFACE=127.0.0.0/8")
}

// linkSpeeds returns a function that gives a physical interface's Mbit/s, or 0. Asking a driver can be slow.
func linkSpeeds() func(device string) int {
	known := map[string]int{}
	return func(device string) int {
		speed, ok := known[device]
		if !ok {
			text, _ := os.ReadFile("/sys/class/net/" + device + "/device/net/" + device + "/speed")
			speed, _ = strconv.Atoi(strings.TrimSpace(string(text)))
			known[device] = speed
		}
		return max(speed, 0)
	}
}

// formatCard gives text such as "tcp/2 PIN 192.0.2.7:40001 [2001:db8::7]:40001".
func formatCard(pin secure.Pin, addresses []netip.AddrPort) []byte {
	card := base64.RawStdEncoding.AppendEncode(fmt.Appendf(nil, "%s%d ", cardPrefix, protocol.Version), pin[:])
	for _, address := range addresses {
		card = address.AppendTo(append(card, ' '))
	}
	return card
}

func parseCard(card []byte) (p peer, err error) {
	rest, marked := strings.CutPrefix(string(card), cardPrefix)
	rest, p.hasBell = strings.CutSuffix(rest, bellMark)
	fields := strings.Split(rest, " ")
	version, err := strconv.Atoi(fields[0])
	switch {
	case !marked || err != nil:
		return p, fmt.Errorf("%.40q is not a TCP card", card)
	case version != protocol.Version:
		return p, protocol.Mismatch(version)
	case len(fields) < 3:
		return p, errors.New("its card is cut short")
	}
	pin, err := base64.RawStdEncoding.DecodeString(fields[1])
	if err != nil || len(pin) != len(p.pin) {
		return p, fmt.Errorf("its card has the bad key %.60q", fields[1])
	}
	p.pin = secure.Pin(pin)
	for _, field := range fields[2:] {
		address, err := netip.ParseAddrPort(field)
		if err != nil {
			return p, fmt.Errorf("its card has the bad address %.60q", field)
		}
		p.addresses = append(p.addresses, address)
	}
	return p, nil
}

// candidates splits a peer's addresses into those to try and those that can only lead back here: when the peer is
// on another host, an address that both hosts have, such as that of a container bridge.
func candidates(theirs, own []netip.AddrPort) (try, shared []netip.AddrPort) {
	for _, address := range theirs {
		if slices.ContainsFunc(own, func(a netip.AddrPort) bool { return a.Addr() == address.Addr() }) {
			shared = append(shared, address)
		} else {
			try = append(try, address)
		}
	}
	if len(try) == 0 {
		return shared, nil
	}
	return try, shared
}
