//go:build cgo && linux

package ofi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/tcp"
)

// cardPrefix has the version of the packets and of the notes.
const cardPrefix = "ofi/2"

const defaultTimeout = 30 * time.Second

// Transport implements transport.Transport.
type Transport struct {
	cfg     Config
	offer   *offer
	noRDMA  string // why the job uses frames alone, if it does
	sockets *tcp.Transport
	kicks   chan struct{}
	stop    chan struct{}
	serving sync.WaitGroup

	// mu is where ports meet the goroutine that serves the TCP connections. No frame takes it.
	mu      sync.Mutex
	closed  bool
	control transport.Port
	unsent  map[int][]note // by peer
	lost    map[int]error
	ports   map[transport.LaneID]*port
	early   map[transport.LaneID][]note // for lanes that have yet to open here
	retired map[transport.LaneID]struct{}
}

// Listen loads libfabric, picks a provider and starts to accept peers.
func Listen(cfg Config) (*Transport, error) {
	library, err := load()
	if err != nil {
		return nil, err
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, defaultTimeout)
	t := &Transport{
		cfg: cfg, kicks: make(chan struct{}, 1), stop: make(chan struct{}),
		unsent: map[int][]note{}, lost: map[int]error{}, ports: map[transport.LaneID]*port{},
		early: map[transport.LaneID][]note{}, retired: map[transport.LaneID]struct{}{},
	}
	if t.sockets, err = tcp.Listen(cfg.Config); err != nil {
		return nil, err
	}
	if t.offer, err = choose(library.offers, cfg, t.sockets.Addresses()); err == nil {
		t.control, err = t.sockets.Open(0, (*controlSink)(t))
	}
	if err != nil {
		return nil, errors.Join(err, t.sockets.Close())
	}
	return t, nil
}

// reasons are why a rank cannot use RDMA, by the word on its card.
var reasons = map[string]string{
	"psm":   "the psm providers crash when a transfer is cancelled",
	"cache": "libfabric's cache of registrations is on, and would miss memory that Go frees: set FI_MR_CACHE_MAX_COUNT=0",
}

func (t *Transport) reason() string {
	switch {
	case t.offer.isPSM():
		return "psm"
	case !t.offer.library.cacheIsSafe && !t.offer.overSockets():
		return "cache"
	}
	return "rdma"
}

// Caveat says, after Start, why the job copies all its data through packets. It is empty if RDMA is used.
func (t *Transport) Caveat() string { return t.noRDMA }

// Route names the provider and the device.
func (t *Transport) Route(int) transport.Route {
	return transport.Route{Provider: t.offer.provider, Interface: t.offer.domain}
}

// Name is the transport's name in YONDER_TRANSPORT.
func (*Transport) Name() string { return "ofi" }

// Card tells the others this rank's provider, and how to ask for its endpoints.
func (t *Transport) Card() []byte {
	return fmt.Appendf(nil, "%s %s %s %s", cardPrefix, t.offer.provider, t.reason(), t.sockets.Card())
}

// Start takes everyone's cards, by rank.
func (t *Transport) Start(cards [][]byte) error {
	sockets := make([][]byte, len(cards))
	for rank, card := range cards {
		fields := bytes.SplitN(card, []byte(" "), 4)
		switch {
		case len(fields) != 4 || string(fields[0]) != cardPrefix:
			return fmt.Errorf("ofi: rank %d has the card %.40q, and this rank speaks %s", rank, card, cardPrefix)
		case string(fields[1]) != t.offer.provider:
			return fmt.Errorf("ofi: rank %d has the provider %s, and this rank %s: set YONDER_PROVIDER", rank, fields[1], t.offer.provider)
		}
		t.noRDMA, sockets[rank] = cmp.Or(t.noRDMA, reasons[string(fields[2])]), fields[3]
	}
	if err := t.sockets.Start(sockets); err != nil {
		return err
	}
	t.serving.Go(t.serve)
	return nil
}

// Open makes this rank's end of a lane.
func (t *Transport) Open(id transport.LaneID, sink transport.Sink) (transport.Port, error) {
	p, err := newPort(t, id, sink)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch _, retired := t.retired[id]; {
	case t.closed:
		return nil, errors.Join(errors.New("ofi: the transport is closed"), p.release())
	case retired || t.ports[id] != nil:
		return nil, errors.Join(fmt.Errorf("ofi: lane %d was opened before", id), p.release())
	}
	t.ports[id] = p
	for _, n := range t.early[id] {
		p.post(n)
	}
	delete(t.early, id)
	return p, nil
}

// Close releases everything, and peers see this rank as lost. Ports are closed first.
func (t *Transport) Close() error {
	t.mu.Lock()
	closed := t.closed
	t.closed = true
	t.mu.Unlock()
	if closed {
		return nil
	}
	close(t.stop)
	t.serving.Wait()
	return errors.Join(t.control.Close(), t.sockets.Close())
}
