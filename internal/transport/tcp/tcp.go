// Package tcp carries frames over TCP, with one connection for each pair of ranks and lane, made on first use.
//
// Goroutines make and authenticate connections through package net. A finished connection is taken out of Go's
// netpoller and handed to its port, whose owner polls it with non-blocking system calls, so that traffic wakes no
// thread. Traffic is authenticated when it connects, and is not encrypted.
package tcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/gate"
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
	// Interface is YONDER_INTERFACE: a name or a CIDR that limits the addresses which peers are told.
	Interface string
	// Secret is shared by the job's ranks, and by nobody else.
	Secret []byte
	// Timeout is how long a host may be silent before it is lost. 0 means 30 s. The kernel probes in whole seconds.
	Timeout time.Duration
}

// Transport implements transport.Transport.
type Transport struct {
	cfg   Config
	own   []netip.AddrPort
	gate  *gate.Gate
	alarm *alarm.Alarm

	ctx        context.Context // ends at Close
	cancel     context.CancelFunc
	background sync.WaitGroup
	started    chan struct{} // closed by Start

	// mu is where background goroutines and the owners of ports meet. No frame on a working connection takes it.
	mu        sync.Mutex
	closed    bool
	addresses [][]netip.AddrPort // by rank; narrowed to one once it has proved right
	ports     map[transport.LaneID]*port
	pollers   map[int]*port                 // open ports, by the descriptor that the alarm reports
	retired   map[transport.LaneID]struct{} // lanes that were closed here
}

// Listen starts to accept peers, on a port that the system picks.
func Listen(cfg Config) (*Transport, error) {
	switch {
	case cfg.Rank < 0 || cfg.Rank >= cfg.Size:
		return nil, fmt.Errorf("tcp: there is no rank %d in a job of %d", cfg.Rank, cfg.Size)
	case len(cfg.Secret) == 0:
		return nil, errors.New("tcp: the job has no secret")
	case cfg.Timeout < 0:
		return nil, fmt.Errorf("tcp: the timeout %v is negative", cfg.Timeout)
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, defaultTimeout)
	cfg.Secret = bytes.Clone(cfg.Secret)
	t := &Transport{
		cfg:     cfg,
		started: make(chan struct{}),
		ports:   map[transport.LaneID]*port{},
		pollers: map[int]*port{},
		retired: map[transport.LaneID]struct{}{},
	}
	var err error
	if t.alarm, err = alarm.New(t.ring); err != nil {
		return nil, fmt.Errorf("tcp: %w", err)
	}
	t.gate = gate.New(cfg.Timeout, t.greet)
	t.ctx, t.cancel = context.WithCancel(context.Background())
	if err := t.listen(); err != nil {
		return nil, errors.Join(fmt.Errorf("tcp: %w", err), t.Close())
	}
	t.background.Go(t.watchHosts)
	return t, nil
}

func (t *Transport) listen() error {
	all, err := localAddresses()
	if err != nil {
		return err
	}
	chosen, err := choose(all, t.cfg)
	if err != nil {
		return err
	}
	address := ":0"
	if len(chosen) == 1 {
		address = netip.AddrPortFrom(chosen[0], 0).String()
	}
	got, err := t.gate.Listen(address, t.keepAlive())
	for _, ip := range chosen {
		t.own = append(t.own, netip.AddrPortFrom(ip, got.Port()))
	}
	return err
}

// Name is the transport's name in YONDER_TRANSPORT.
func (*Transport) Name() string { return "tcp" }

// Card lists this rank's addresses, for the others.
func (t *Transport) Card() []byte { return formatCard(t.own) }

// Start takes everyone's cards, by rank. Peers that started earlier may have connected already.
func (t *Transport) Start(cards [][]byte) error {
	if len(cards) != t.cfg.Size {
		return fmt.Errorf("tcp: %d cards for %d ranks", len(cards), t.cfg.Size)
	}
	addresses := make([][]netip.AddrPort, len(cards))
	for rank, card := range cards {
		var err error
		if addresses[rank], err = parseCard(card); err != nil {
			return fmt.Errorf("tcp: rank %d: %w", rank, err)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.addresses != nil {
		return errors.New("tcp: the transport has started already")
	}
	t.addresses = addresses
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
	t.gate.Close()
	t.alarm.Close()
	t.background.Wait()
	return nil
}
