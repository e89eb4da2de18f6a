package tcp

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const cardPrefix = "tcp/"

// A localAddress belongs to an interface that is up.
type localAddress struct {
	device string
	ip     netip.Addr
}

func (a localAddress) String() string { return a.device + " " + a.ip.String() }

func localAddresses() ([]localAddress, error) {
	devices, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var all []localAddress
	for _, device := range devices {
		if device.Flags&net.FlagUp == 0 {
			continue
		}
		addresses, err := device.Addrs()
		if err != nil {
			return nil, err
		}
		for _, address := range addresses {
			// An IPv6 link-local address is of no use without the peer's own name for the link.
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				if ip := prefix.Addr(); ip.Is4() || !ip.IsLinkLocalUnicast() {
					all = append(all, localAddress{device.Name, ip})
				}
			}
		}
	}
	return all, nil
}

// choose picks the addresses to advertise. Loopback is among them only if the job is on one machine, or if
// Config.Interface names nothing else.
func choose(all []localAddress, cfg Config) ([]netip.Addr, error) {
	network, notCIDR := netip.ParsePrefix(cfg.Interface)
	if notCIDR != nil && strings.Contains(cfg.Interface, "/") {
		return nil, fmt.Errorf("YONDER_INTERFACE is neither a name nor a CIDR: %w", notCIDR)
	}
	var inner, outer []netip.Addr
	for _, a := range all {
		switch {
		case cfg.Interface != "" && a.device != cfg.Interface && !network.Contains(a.ip):
		case a.ip.IsLoopback():
			inner = append(inner, a.ip)
		default:
			outer = append(outer, a.ip)
		}
	}
	switch {
	case len(inner) > 0 && (cfg.Loopback || cfg.Interface != "" && len(outer) == 0):
		return inner[:1], nil
	case cfg.Loopback && cfg.Interface != "":
		return choose(all, Config{Loopback: true})
	case cfg.Loopback:
		return nil, errors.New("the loopback interface is down")
	case len(outer) > 0:
		return outer, nil
	case cfg.Interface != "":
		return nil, fmt.Errorf("YONDER_INTERFACE=%s matches none of this host's addresses %v", cfg.Interface, all)
	}
	return nil, errors.New("this host has no address that another could reach; if every rank runs here, set YONDER_INTERFACE=127.0.0.0/8")
}

// formatCard gives text such as "tcp/1 192.0.2.7:40001 [2001:db8::7]:40001".
func formatCard(addresses []netip.AddrPort) []byte {
	card := strconv.AppendInt([]byte(cardPrefix), wireVersion, 10)
	for _, address := range addresses {
		card = address.AppendTo(append(card, ' '))
	}
	return card
}

func parseCard(card []byte) ([]netip.AddrPort, error) {
	rest, marked := strings.CutPrefix(string(card), cardPrefix)
	number, list, _ := strings.Cut(rest, " ")
	version, err := strconv.ParseUint(number, 10, 32)
	if !marked || err != nil {
		return nil, fmt.Errorf("%.40q is not a TCP card", card)
	}
	if version != wireVersion {
		return nil, versionError(version)
	}
	var addresses []netip.AddrPort
	for field := range strings.SplitSeq(list, " ") {
		address, err := netip.ParseAddrPort(field)
		if err != nil {
			return nil, fmt.Errorf("its card has the bad address %.60q", field)
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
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
