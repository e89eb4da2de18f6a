// Package ofi carries frames and RDMA over libfabric, which it loads at run time.
//
// A lane sends its frames, packed into numbered packets, through one reliable-datagram endpoint. Providers neither
// authenticate peers nor reliably report their death, so each pair of ranks also keeps a quiet TCP connection. It
// carries endpoints' addresses, the tokens that prove a packet's sender, and by its end the news of a death.
//
// RDMA has a second endpoint, opened on first use. Closing an endpoint is the only way to take operations back from a
// provider, and that one can be closed without losing a frame. Every key of the lane then lapses, and a peer that had
// transfers in flight closes its own before it acts on a later frame, so nothing stale lands late.
//
// Atomics travel in frames and run on the target's CPU, so they are atomic against the ranks on its machine. A write
// completes when it is delivered, so a flush after it costs nothing. Providers over sockets do RDMA in software: there
// the target's progress still moves the bytes.
package ofi

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/yonder-hpc/yonder/internal/transport/tcp"
)

// Config describes one rank of a job.
type Config struct {
	// Config is for the TCP connections. It also picks the address for providers that run over IP sockets.
	tcp.Config
	// Provider is a name such as "verbs;ofi_rxm" or "verbs", perhaps with a device after a slash. Empty picks the best.
	Provider string
	// HardwareOnly keeps an empty Provider from picking one that runs over sockets.
	HardwareOnly bool
	// Turn spreads ranks over the devices: this one takes the Turn-th, counting round.
	Turn int
}

// HardwarePresent reports whether this machine has a working RDMA device. It loads nothing.
func HardwarePresent() bool { return hardwareIn("/sys/class") }

func hardwareIn(classes string) bool {
	if slingshot, _ := os.ReadDir(filepath.Join(classes, "cxi")); len(slingshot) > 0 {
		return true
	}
	ports, _ := filepath.Glob(classes + "/infiniband/*/ports/*/state")
	for _, port := range ports {
		state, _ := os.ReadFile(port)
		device, err := filepath.EvalSymlinks(port)
		if err == nil && strings.HasSuffix(strings.TrimSpace(string(state)), ": ACTIVE") && !strings.Contains(device, "/devices/virtual/") {
			return true
		}
	}
	return false
}
