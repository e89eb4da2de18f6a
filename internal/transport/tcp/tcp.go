// Package tcp carries frames over TCP, with one connection for each pair of ranks and lane, made on first use.
//
// Goroutines make and authenticate connections through package net. A finished connection is taken out of Go's
// netpoller and handed to its port, whose owner polls it with non-blocking system calls, so that traffic wakes no
// thread. Every connection is authenticated by TLS, against the key on the peer's card, and stays in TLS unless it is
// within one host.
package tcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/gate"
	"github.com/yonder-hpc/yonder/internal/base/secure"
	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/alarm"
)

const defaultTimeout = 30 * time.Second

var errClosed = errors.New("tcp: the transport is closed")

// Config describes one rank of a job.
type Config struct {
	Rank, Size int
	// Loopback says that the whole job is on one machine, so nothing listens beyond it.
	Loopback bool
	// Interface is YONDER_INTERFACE: it limits the addresses at which this rank listens.
	Interface string
	// Encrypt is YONDER_ENCRYPT, for the calls that this rank makes. Empty is auto.
	Encrypt string
	// Doorbell lets peers wake a port that is not armed.
	Doorbell bool
	// Timeout is how long a host may be silent before it is lost. 0 means 30 s. The kernel probes in whole seconds.
	Timeout time.Duration
}

// Transport implements transport.Transport.
type Transport struct {
	cfg      Config
	identity *secure.Identity
	own      []netip.AddrPort
	bells    []bell
	gate     *gate.Gate
	alarm    *alarm.Alarm

	ctx        context.Context // ends at Close
	cancel     context.CancelFunc
	background sync.WaitGroup
	started    chan struct{} // closed by Start

	// mu is where background goroutines and the owners of ports meet. No frame on a working connection takes it.
	mu      sync.Mutex
	closed  bool
	peers   []peer // by rank, from Start on
	ports   map[transport.LaneID]*port
	pollers map[int]*port                 // open ports, by the descriptor that the alarm reports
	retired map[transport.LaneID]struct{} // lanes that were closed here
}

// Listen starts to accept peers, on a port that the system picks.
func Listen(cfg Config) (*Transport, error) {
	switch {
	case cfg.Rank < 0 || cfg.Rank >= cfg.Size:
		return nil, fmt.Errorf("tcp: there is no rank %d in a job of %d", cfg.Rank, cfg.Size)
	case cfg.Timeout < 0:
		return nil, fmt.Errorf("tcp: the timeout %v is negative", cfg.Timeout)
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, defaultTimeout)
	t := &Transport{
		cfg:     cfg,
		started: make(chan struct{}),
		ports:   map[transport.LaneID]*port{},
		pollers: map[int]*port{},
		retired: map[transport.LaneID]struct{}{},
	}
	var err error
	if t.identity, err = secure.NewIdentity(); err != nil {
		return nil, fmt.Errorf("tcp: making a key: %w", err)
	}
	if t.alarm, err = alarm.New(t.ring); err != nil {
		return nil, fmt.Errorf("tcp: %w", err)
	}
	t.gate = gate.New(cfg.Timeout, t.greet)
	t.ctx, t.cancel = context.WithCancel(context.Background())
	bound, err := t.listen()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("tcp: %w", err), t.Close())
	}
	if cfg.Doorbell {
		t.openBells(bound)
	}
	t.background.Go(t.watchHosts)
	return t, nil
}

// listen returns the addresses that it has bound.
func (t *Transport) listen() ([]netip.AddrPort, error) {
	all, err := gate.Addresses()
	if err != nil {
		return nil, err
	}
	chosen, err := choose(all, t.cfg, linkSpeeds())
	if err != nil {
		return nil, err
	}
	if t.cfg.Interface == "" && len(chosen) > 1 { // They may be hundreds.
		got, err := t.gate.Listen(":0", t.cfg.Timeout)
		for _, ip := range chosen {
			t.own = append(t.own, netip.AddrPortFrom(ip, got.Port()))
		}
		return []netip.AddrPort{got}, err
	}
	for _, ip := range chosen {
		var got netip.AddrPort
		if got, err = t.gate.Listen(netip.AddrPortFrom(ip, 0).String(), t.cfg.Timeout); err == nil {
			t.own = append(t.own, netip.AddrPortFrom(ip, got.Port()))
		} else if !errors.Is(err, syscall.EADDRNOTAVAIL) { // as a new IPv6 address is at first
			return nil, err
		}
	}
	if len(t.own) == 0 {
		return nil, err
	}
	return t.own, nil
}

// Addresses are those at which this rank can be reached.
func (t *Transport) Addresses() (all []netip.Addr) {
	for _, a := range t.own {
		all = append(all, a.Addr())
	}
	return all
}

// Name is the transport's name in YONDER_TRANSPORT.
func (*Transport) Name() string { return "tcp" }

// Card gives the others this rank's key and addresses.
func (t *Transport) Card() []byte {
	card := formatCard(t.identity.Pin, t.own)
	if t.bells != nil {
		card = append(card, bellMark...)
	}
	return card
}

// Start takes everyone's cards, by rank. Peers that started earlier may have connected already.
func (t *Transport) Start(cards [][]byte) error {
	if len(cards) != t.cfg.Size {
		return fmt.Errorf("tcp: %d cards for %d ranks", len(cards), t.cfg.Size)
	}
	peers := make([]peer, len(cards))
	for rank, card := range cards {
		var err error
		if peers[rank], err = parseCard(card); err != nil {
			return fmt.Errorf("tcp: rank %d: %w", rank, err)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.peers != nil {
		return errors.New("tcp: the transport has started already")
	}
	t.peers = peers
	close(t.started)
	return nil
}

// Open makes this rank's end of a lane.
func (t *Transport) Open(id transport.LaneID, sink transport.Sink) (transport.Port, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil, errClosed
	}
	_, retired := t.retired[id]
	if p := t.ports[id]; retired || p != nil && p.sink != nil {
		return nil, fmt.Errorf("tcp: lane %d was opened before", id)
	}
	poller, err := newPoller(t.alarm)
	if err != nil {
		return nil, fmt.Errorf("tcp: opening a lane: %w", err)
	}
	p := t.port(id)
	p.sink, p.poller = sink, poller
	t.pollers[poller.fd] = p
	return p, nil
}

// port finds or makes a lane's port, which holds peers' connections even before Open and after Close.
// The caller holds t.mu.
func (t *Transport) port(id transport.LaneID) *port {
	p := t.ports[id]
	if p == nil {
		p = &port{t: t, id: id, links: map[int]*link{}, known: map[int]*link{}, bySocket: map[int]*link{}, born: time.Now()}
		_, p.closed = t.retired[id]
		t.ports[id] = p
	}
	return p
}

// ring passes the alarm on to the port whose poller is ready.
func (t *Transport) ring(poller int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.pollers[poller]; p != nil {
		p.wake()
	}
}

// Close releases everything, and peers see this rank as lost. No port may be in use.
func (t *Transport) Close() error {
	t.gate.Close() // This goes first: a peer that sees a connection end asks here whether the rank has.
	t.mu.Lock()
	if t.closed {
		t.mu.Unlock()
		return nil
	}
	t.closed = true
	for _, p := range t.ports {
		p.close()
	}
	t.mu.Unlock()
	t.cancel()
	t.closeBells()
	t.alarm.Close()
	t.background.Wait()
	return nil
}
