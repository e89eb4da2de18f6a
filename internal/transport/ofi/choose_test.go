//go:build cgo && linux

package ofi

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder/internal/transport/tcp"
)

func TestChoose(t *testing.T) {
	const (
		sockets = "shm,shm udp;ofi_rxd,udp,192.0.2.1 tcp;ofi_rxm,eth0,192.0.2.1 tcp;ofi_rxm,lo,127.0.0.1 "
		verbs   = "psm3,psm verbs;ofi_rxd,mlx5_0-dgram verbs;ofi_rxm,local,fe80::1 verbs;ofi_rxm,mlx5_0,198.51.100.1 verbs;ofi_rxm,mlx5_0,2001:db8::1 " +
			"verbs;ofi_rxm,mlx5_0-xrc,198.51.100.1 verbs;ofi_rxm,mlx5_1,192.0.2.1 "
	)
	for _, c := range []struct {
		offers string // provider,domain,address,fabric
		cfg    Config
		want   string
	}{
		{sockets + verbs, Config{}, "mlx5_0"},
		{verbs, Config{Turn: 1}, "mlx5_1"},
		{verbs, Config{Turn: 2}, "mlx5_0"},
		{verbs, Config{Config: tcp.Config{Interface: "ib1"}}, "mlx5_1"},
		{verbs, Config{Provider: "verbs"}, "mlx5_0"},
		{verbs, Config{Provider: "verbs/mlx5_1"}, "mlx5_1"},
		{verbs, Config{Provider: "psm3"}, "psm"},
		{"efa,direct,,efa-direct efa,rdm,,efa", Config{HardwareOnly: true}, "rdm"},
		{sockets + "psm3,psm", Config{HardwareOnly: true}, "none is known to drive an RDMA device"},
		{sockets, Config{Turn: 1}, "eth0"},
		{sockets, Config{Provider: "udp;ofi_rxd"}, "udp"},
		{sockets, Config{Provider: "shm"}, "use the transport shm"},
		{sockets, Config{Provider: "efa"}, "offers [shm udp;ofi_rxd tcp;ofi_rxm]"},
	} {
		var offers []*offer
		for text := range strings.FieldsSeq(c.offers) {
			f := strings.Split(text+",,", ",")
			ip, _ := netip.ParseAddr(f[2])
			offers = append(offers, &offer{provider: f[0], domain: f[1], ip: ip, fabric: f[3], maxTransfer: maxPiece})
		}
		o, err := choose(offers, c.cfg, []netip.Addr{netip.MustParseAddr("192.0.2.1")})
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
