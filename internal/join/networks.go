package join

import (
	"context"
	"errors"
	"fmt"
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
	Route(peer int) transport.Route
}

// encryption is the job's YONDER_ENCRYPT: on if any rank says so, and off only if all do.
func (w *wiring) encryption() string {
	switch {
	case slices.ContainsFunc(w.cards, func(c card) bool { return c.encrypt == "on" }):
		return "on"
	case slices.ContainsFunc(w.cards, func(c card) bool { return c.encrypt != "off" }):
		return auto
	}
	return "off"
}

func (w *wiring) socketConfig() tcp.Config {
	return tcp.Config{
		Rank: w.session.Rank(), Size: w.session.Size(), Loopback: w.oneHost,
		Interface: w.settings.Interface, Encrypt: w.encryption(), Timeout: w.settings.NetworkTimeout,
	}
}

// openNetwork opens the named transport, or else the best that every rank has. Every rank hears of any rank's trouble,
// so all of them go on to sockets or none does.
func (w *wiring) openNetwork(ctx context.Context) error {
	has := func(c card) bool { return c.hardware != "" }
	if w.settings.Transport == fabric {
		return w.openFabric(ctx)
	}
	if slices.Max(w.nodes) > 0 && slices.ContainsFunc(w.cards, has) {
		var err error
		if lacking := slices.IndexFunc(w.cards, func(c card) bool { return !has(c) }); lacking >= 0 {
			err = fmt.Errorf("rank %d has no active RDMA device", lacking)
		} else if err = w.openFabric(ctx); err == nil || ctx.Err() != nil {
			return err
		}
		w.advice = fmt.Sprintf("using TCP, although there is an RDMA network: %v (YONDER_TRANSPORT=tcp does so in silence)", err)
	}
	cfg := w.socketConfig()
	cfg.Doorbell = true
	t, err := tcp.Listen(cfg)
	return w.start(ctx, t, err)
}

// openFabric spreads each machine's ranks over its devices. Those may not all be on one fabric, so it falls back to the first.
func (w *wiring) openFabric(ctx context.Context) error {
	if w.encryption() == "on" {
		return errors.New("YONDER_ENCRYPT is on, and libfabric's traffic cannot be encrypted")
	}
	me := w.session.Rank()
	members := make([][]int, slices.Max(w.nodes)+1)
	for rank, node := range w.nodes {
		members[node] = append(members[node], rank)
	}
	err := w.tryFabric(ctx, slices.Index(members[w.nodes[me]], me), members)
	if err != nil && ctx.Err() == nil && len(members) > 1 && len(members) < len(w.nodes) {
		err = w.tryFabric(ctx, 0, members)
	}
	return err
}

func (w *wiring) tryFabric(ctx context.Context, turn int, members [][]int) error {
	s := &w.settings
	// A provider over sockets is no faster than our own, and would send in clear.
	hardwareOnly := s.Transport == auto || !w.oneHost && w.encryption() != "off"
	t, err := ofi.Listen(ofi.Config{Config: w.socketConfig(), Provider: s.Provider, HardwareOnly: hardwareOnly, Turn: turn})
	if err = w.start(ctx, t, err); err == nil && len(members) > 1 {
		err = t.Prove(partners(w.session.Rank(), members), func(outcome error) error {
			_, err := w.vote(ctx, nil, outcome)
			return err
		})
	}
	switch {
	case err != nil && w.far != nil:
		err, w.far = errors.Join(err, w.far.Close()), nil
	case err == nil && t.Caveat() != "":
		w.advice = "using libfabric without RDMA: " + t.Caveat()
	}
	return err
}

// partners pairs each rank with one on the next machine, and in the next place there so that devices are crossed too.
func partners(me int, members [][]int) (ranks []int) {
	for node, here := range members {
		next := members[(node+1)%len(members)]
		for i, rank := range here {
			if other := next[(i+1)%len(next)]; rank == me {
				ranks = append(ranks, other)
			} else if other == me {
				ranks = append(ranks, rank)
			}
		}
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
}

// start takes the outcome of listening, and starts the network if all ranks have one.
func (w *wiring) start(ctx context.Context, n network, err error) error {
	var address []byte
	if err == nil {
		w.far, address = n, n.Card()
	}
	addresses, err := w.vote(ctx, address, err)
	if err != nil {
		return err
	}
	return n.Start(addresses)
}

// vote returns every rank's address, unless one of them has a problem.
func (w *wiring) vote(ctx context.Context, address []byte, problem error) ([][]byte, error) {
	mine := card{address: string(address)}
	if problem != nil {
		mine.problem = problem.Error()
	}
	cards, err := w.exchange(ctx, &mine)
	addresses := make([][]byte, len(cards))
	for rank, c := range cards {
		addresses[rank] = []byte(c.address)
	}
	return addresses, err
}

// Route says how this rank reaches a peer. Over TCP, the interface and the encryption are known once they have talked.
func (j *Job) Route(peer int) (r transport.Route) {
	name := j.engine.TransportTo(peer)
	if j.far != nil && j.far.Name() == name {
		r = j.far.Route(peer)
	}
	r.Transport = name
	return r
}

// Advice says why a fast network that is present is not used, or not in full. It is usually empty.
func (j *Job) Advice() string { return j.advice }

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
