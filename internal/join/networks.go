package join

import (
	"context"
	"slices"

	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/ofi"
	"github.com/yonder-hpc/yonder/internal/transport/tcp"
)

const (
	auto         = "auto"
	sharedMemory = "shm"
	sockets      = "tcp"
	fabric       = "ofi"
)

// A network is a transport between machines, listening but not yet started.
type network interface {
	transport.Transport
	Card() []byte
	Start(cards [][]byte) error
}

// networks opens each such transport by its name.
var networks = map[string]func(w *wiring) (network, error){
	sockets: func(w *wiring) (network, error) { return listening(tcp.Listen(w.socketConfig())) },
	fabric: func(w *wiring) (network, error) {
		s := &w.settings
		return listening(ofi.Listen(ofi.Config{
			Config: w.socketConfig(), Provider: s.Provider, HardwareOnly: s.Transport == auto && s.Provider == "",
		}))
	},
}

// listening keeps a nil pointer from becoming a network that is not nil.
func listening[T network](t T, err error) (network, error) {
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (w *wiring) socketConfig() tcp.Config {
	return tcp.Config{
		Rank: w.session.Rank(), Size: w.session.Size(), Loopback: w.oneHost,
		Interface: w.settings.Interface, Secret: w.session.Secret(), Timeout: w.settings.NetworkTimeout,
	}
}

// openNetwork opens the named transport, or else the best that every rank has.
func (w *wiring) openNetwork(ctx context.Context) error {
	if _, named := networks[w.settings.Transport]; named {
		return w.open(ctx, w.settings.Transport)
	}
	if slices.Max(w.nodes) > 0 && !slices.ContainsFunc(w.cards, func(c card) bool { return c.hardware == "" }) {
		// Every rank hears of any rank's trouble, so all of them go on to sockets or none does.
		if err := w.open(ctx, fabric); err == nil || ctx.Err() != nil {
			return err
		}
		if w.far != nil {
			if err := w.far.Close(); err != nil {
				return err
			}
		}
	}
	return w.open(ctx, sockets)
}

// hardware is what this rank's card says of RDMA devices.
func (w *wiring) hardware() string {
	s := &w.settings
	if s.Transport != auto || w.session.Size() == 1 {
		return ""
	}
	if s.Hardware != nil && s.Hardware(w.session.Rank()) || s.Hardware == nil && ofi.HardwarePresent() {
		return "rdma"
	}
	return ""
}
