package join

import (
	"maps"
	"slices"
	"strings"

	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/tcp"
)

const (
	auto         = "auto"
	sharedMemory = "shm"
)

// A network is a transport between machines, listening but not yet started.
type network interface {
	transport.Transport
	Card() []byte
	Start(cards [][]byte) error
}

// networks opens each such transport by its name.
var networks = map[string]func(w *wiring) (network, error){
	"tcp": func(w *wiring) (network, error) {
		t, err := tcp.Listen(tcp.Config{
			Rank: w.session.Rank(), Size: w.session.Size(), Loopback: w.oneHost,
			Interface: w.settings.Interface, Secret: w.session.Secret(), Timeout: w.settings.NetworkTimeout,
		})
		if err != nil {
			return nil, err
		}
		return t, nil
	},
}

// autoNetwork is the transport between machines when none is named. It must be the same on every rank.
func (*wiring) autoNetwork() string { return "tcp" }

func transportNames() string {
	return strings.Join(append([]string{auto, sharedMemory}, slices.Sorted(maps.Keys(networks))...), ", ")
}
