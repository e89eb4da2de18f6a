//go:build cgo && linux

package ofi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/tcp"
)

// cardPrefix has the version of the packets and of the notes.
const cardPrefix = "ofi/1"

const defaultTimeout = 30 * time.Second

// Transport implements transport.Transport.
type Transport struct {
	cfg     Config
	offer   *offer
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
	var addresses []netip.Addr
	for field := range strings.FieldsSeq(string(t.sockets.Card())) {
		if address, err := netip.ParseAddrPort(field); err == nil {
			addresses = append(addresses, address.Addr())
		}
	}
	if t.offer, err = choose(library.offers, cfg, addresses); err == nil {
		t.control, err = t.sockets.Open(0, (*controlSink)(t))
	}
	if err != nil {
		return nil, errors.Join(err, t.sockets.Close())
	}
	return t, nil
}

// Name is the transport's name in YONDER_TRANSPORT.
func (*Transport) Name() string { return "ofi" }

// Card tells the others this rank's provider, and how to ask for its endpoints.
func (t *Transport) Card() []byte {
	return fmt.Appendf(nil, "%s %s %s", cardPrefix, t.offer.provider, t.sockets.Card())
}

// Start takes everyone's cards, by rank.
func (t *Transport) Start(cards [][]byte) error {
	sockets := make([][]byte, len(cards))
	for rank, card := range cards {
		fields := bytes.SplitN(card, []byte(" "), 3)
		switch {
		case len(fields) != 3 || string(fields[0]) != cardPrefix:
			return fmt.Errorf("ofi: rank %d has the card %.40q, and this rank speaks %s", rank, card, cardPrefix)
		case string(fields[1]) != t.offer.provider:
			return fmt.Errorf("ofi: rank %d has the provider %s, and this rank %s: set YONDER_PROVIDER", rank, fields[1], t.offer.provider)
		}
		sockets[rank] = fields[2]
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
