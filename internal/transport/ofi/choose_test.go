//go:build cgo && linux

package ofi

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestChoose(t *testing.T) {
	loopback, ethernet := netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("192.0.2.1")
	var offers []*offer
	add := func(provider, domain string, ip netip.Addr) {
		offers = append(offers, &offer{provider: provider, domain: domain, ip: ip, maxTransfer: maxPiece})
	}
	add("shm", "shm", netip.Addr{})
	add("udp;ofi_rxd", "udp-lo", loopback)
	add("tcp;ofi_rxm", "eth0", ethernet)
	add("tcp;ofi_rxm", "lo", loopback)
	add("verbs;ofi_rxm", "link-local", netip.MustParseAddr("fe80::1"))
	add("verbs;ofi_rxm", "mlx5_0", netip.MustParseAddr("198.51.100.1"))
	for _, c := range []struct {
		offers       int
		provider     string
		hardwareOnly bool
		address      netip.Addr
		want         string
	}{
		{6, "", true, ethernet, "mlx5_0"},
		{6, "tcp", false, ethernet, "eth0"},
		{6, "udp;ofi_rxd", false, loopback, "udp-lo"},
		{6, "shm", false, loopback, "use the transport shm"},
		{4, "", false, loopback, "lo"},
		{4, "", true, ethernet, "ofi: no provider fits"},
		{6, "efa", false, ethernet, "offers [shm udp;ofi_rxd tcp;ofi_rxm verbs;ofi_rxm]"},
	} {
		cfg := Config{Provider: c.provider, HardwareOnly: c.hardwareOnly}
		cfg.Loopback = c.address.IsLoopback()
		o, err := choose(offers[:c.offers], cfg, []netip.Addr{c.address})
		if err == nil && o.domain != c.want || err != nil && (!strings.Contains(c.want, " ") || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v: got %+v, %v", c, o, err)
		}
	}
}

func TestHardware(t *testing.T) {
	for _, c := range []struct {
		device, state string
		want          bool
	}{
		{"pci0000:00/mlx5_0", "4: ACTIVE\n", true},
		{"pci0000:00/mlx5_0", "1: DOWN\n", false},
		{"virtual/rxe0", "4: ACTIVE\n", false},
	} {
		sys := t.TempDir()
		device, class := filepath.Join(sys, "devices", c.device), filepath.Join(sys, "class", "infiniband")
		for _, err := range []error{
			os.MkdirAll(device+"/ports/1", 0o700), os.WriteFile(device+"/ports/1/state", []byte(c.state), 0o600),
			os.MkdirAll(class, 0o700), os.Symlink(device, class+"/device"),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		if got := hardwareIn(filepath.Dir(class)); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
