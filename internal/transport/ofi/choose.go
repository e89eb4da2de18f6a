//go:build cgo && linux

package ofi

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// devices are the providers that are chosen unasked, best first. libfabric's own order will not do: it puts psm3 before
// verbs on most InfiniBand devices.
var devices = []string{"verbs;ofi_rxm", "efa", "cxi", "opx"}

func (o *offer) core() string {
	core, _, _ := strings.Cut(o.provider, ";")
	return core
}

func (o *offer) overSockets() bool {
	return slices.Contains([]string{"tcp", "net", "udp", "sockets"}, o.core())
}

// isPSM marks the providers whose wait descriptor shows nothing unless a thread blocks in them, and that crash if an
// endpoint closes with RDMA in flight.
func (o *offer) isPSM() bool { return strings.HasPrefix(o.provider, "psm") }

// preference is lower for better offers.
func (o *offer) preference() int {
	if i := slices.Index(devices, o.provider); i >= 0 {
		return i
	}
	if o.core() == "tcp" {
		return len(devices)
	}
	return len(devices) + 1
}

func (o *offer) fits(cfg Config, addresses []netip.Addr) bool {
	provider, domain, _ := strings.Cut(cfg.Provider, "/")
	switch {
	case o.maxTransfer < bufferSize, o.fabric == "efa-direct": // That one's sends stop near 8 KiB, whatever it says.
		return false
	case domain != "" && o.domain != domain, domain == "" && strings.HasSuffix(o.domain, "-xrc"):
		return false
	case o.overSockets() && !slices.Contains(addresses, o.ip), o.ip.IsLinkLocalUnicast():
		return false
	case provider != "":
		return provider == o.provider || provider == o.core()
	}
	return slices.Contains(devices, o.provider) || o.core() == "tcp" && !cfg.HardwareOnly
}

// choose picks the best provider, and the cfg.Turn-th of its devices. addresses are those of cfg.Interface.
func choose(offers []*offer, cfg Config, addresses []netip.Addr) (*offer, error) {
	if cfg.Provider == "shm" || cfg.Provider == "sm2" {
		return nil, fmt.Errorf("ofi: the provider %s is not supported: use the transport shm", cfg.Provider)
	}
	fit := slices.DeleteFunc(slices.Clone(offers), func(o *offer) bool { return !o.fits(cfg, addresses) })
	if len(fit) == 0 {
		offered := strings.Join(providerNames(offers), " ")
		if cfg.Provider == "" && cfg.HardwareOnly {
			return nil, fmt.Errorf("ofi: libfabric offers [%s], of which none is known to drive an RDMA device; "+
				"YONDER_PROVIDER names another, and nothing that it carries is encrypted", offered)
		}
		return nil, fmt.Errorf("ofi: no provider %sfits this job; libfabric offers [%s], and those over sockets must have one of the addresses %v",
			strings.TrimLeft(cfg.Provider+" ", " "), offered, addresses)
	}
	elsewhere := func(o *offer) bool { return cfg.Interface != "" && !slices.Contains(addresses, o.ip) }
	best := slices.MinFunc(fit, func(a, b *offer) int {
		if elsewhere(a) == elsewhere(b) || a.preference() != b.preference() {
			return cmp.Compare(a.preference(), b.preference())
		} else if elsewhere(a) {
			return 1
		}
		return -1
	})
	if best.overSockets() {
		return best, nil
	}
	var alike []*offer // one for each device
	for _, o := range fit {
		if o.provider == best.provider && o.ip.BitLen() == best.ip.BitLen() && elsewhere(o) == elsewhere(best) &&
			!slices.ContainsFunc(alike, func(other *offer) bool { return other.domain == o.domain }) {
			alike = append(alike, o)
		}
	}
	return alike[cfg.Turn%len(alike)], nil
}

// cacheIsSafe reports whether libfabric's cache of registrations, under these variables, is off or sees every change
// to the address space. The default monitor sees only libc's calls, and Go makes its own: RDMA to a new buffer would
// reach the pages of a freed one.
func cacheIsSafe(getenv func(string) string) bool {
	return getenv("FI_MR_CACHE_MAX_COUNT") == "0" || slices.Contains([]string{"disabled", "userfaultfd", "kdreg2"}, getenv("FI_MR_CACHE_MONITOR"))
}
