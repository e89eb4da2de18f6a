package gate

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// An Address belongs to an interface that is up.
type Address struct {
	Device string
	IP     netip.Addr
}

func (a Address) String() string { return a.Device + " " + a.IP.String() }

// Addresses lists this host's.
func Addresses() ([]Address, error) {
	devices, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var all []Address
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
					all = append(all, Address{device.Name, ip})
				}
			}
		}
	}
	return all, nil
}

// On keeps the addresses that a value of YONDER_INTERFACE means: by name, CIDR or address, or all if it is empty.
func On(iface string, all []Address) ([]Address, error) {
	network, _ := netip.ParsePrefix(iface)
	ip, _ := netip.ParseAddr(iface)
	kept := slices.DeleteFunc(slices.Clone(all), func(a Address) bool {
		return iface != "" && a.Device != iface && a.IP != ip && !network.Contains(a.IP)
	})
	if iface != "" && len(kept) == 0 {
		return nil, fmt.Errorf("YONDER_INTERFACE=%s matches none of this host's addresses %v", iface, all)
	}
	return kept, nil
}
