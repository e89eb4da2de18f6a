// Package simnet is a transport in simulated time. It delays frames, reorders them across peers, fills up, is cut, and
// loses what a dying rank had under way. Driven from one goroutine, it does the same for the same seed.
package simnet

import (
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// Config describes a network.
type Config struct {
	Ranks  int
	Seed   uint64
	Limits transport.Limits
	// Capacity is how many bytes a link holds before it refuses frames.
	Capacity int
	// Latency is the usual delay. Some links and some frames take a hundred times as long.
	Latency time.Duration
	// Timeout is how long a connection outlasts a Cut.
	Timeout time.Duration
	// Medium says what joins two ranks. If it is nil, a Socket does.
	Medium func(a, b int) Medium
	// Woken, if set, is called from Step after a port of that rank has woken its sink.
	Woken func(rank int)
}

// A Medium decides which of the optional interfaces a link has.
type Medium uint8

// The media.
const (
	Socket       Medium = iota // none; it holds back frames that carry More
	SharedMemory               // Immediate, Peeker and CMA; it is never cut, and loses no frame
	Fabric                     // RDMA
)

// A Network joins ranks. Nothing moves on it but in Step.
type Network struct {
	cfg Config

	mu        sync.Mutex
	random    *rand.Rand
	agenda    agenda
	ranks     []endpoint
	free      []*frame
	loans     map[uint64][]byte
	lastLoan  uint64
	exposures []*exposure
	cuts      []*cut
}

// Traffic counts what one rank has sent. Bytes include the headers.
type Traffic struct {
	Links, Frames, Bytes int
}

type endpoint struct {
	net     *Network
	rank    int
	ports   map[transport.LaneID]*port // those that peers have written to, whether opened or not
	hearers []*pipe                    // from this rank, to be broken when it dies
	dead    bool
	traffic Traffic
}

// New makes a network at time zero.
func New(cfg Config) *Network {
	n := &Network{cfg: cfg, random: rand.New(rand.NewPCG(cfg.Seed, 0)), loans: map[uint64][]byte{}}
	n.ranks = make([]endpoint, cfg.Ranks)
	for rank := range n.ranks {
		n.ranks[rank] = endpoint{net: n, rank: rank, ports: map[transport.LaneID]*port{}}
	}
	return n
}

// Transport returns a rank's attachment.
func (n *Network) Transport(rank int) transport.Transport { return &n.ranks[rank] }

// Traffic returns what a rank has sent so far.
func (n *Network) Traffic(rank int) Traffic {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.ranks[rank].traffic
}

// Now returns the simulated time.
func (n *Network) Now() time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.agenda.now
}

// After has Step call f once the simulated time has advanced by d.
func (n *Network) After(d time.Duration, f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.agenda.add(event{at: n.agenda.now + d, call: f})
}

// Step advances the time to the next event and makes it happen. It reports false if none is left.
func (n *Network) Step() bool {
	n.mu.Lock()
	e, ok := n.agenda.next()
	var busy *port
	if e.pipe != nil {
		busy = e.pipe.happen(e.kind)
	} else if e.act != nil {
		busy = e.act()
	}
	woken := busy != nil && busy.armed
	if woken {
		busy.armed = false
		busy.sink.Wake()
	}
	n.mu.Unlock()
	if e.call != nil {
		e.call()
	}
	if woken && n.cfg.Woken != nil {
		n.cfg.Woken(busy.owner.rank)
	}
	return ok
}

func (n *Network) oneIn(chances int) bool { return n.random.IntN(chances) == 0 }

// delay draws a time around usual, with a long tail.
func (n *Network) delay(usual time.Duration) time.Duration {
	if n.oneIn(64) {
		usual *= 100
	}
	return time.Duration(n.random.Int64N(int64(2*usual) + 1))
}

func (*endpoint) Name() string { return "sim" }

func (e *endpoint) Open(id transport.LaneID, sink transport.Sink) (transport.Port, error) {
	e.net.mu.Lock()
	defer e.net.mu.Unlock()
	p := e.port(id)
	if e.dead || p.sink != nil || p.closed {
		return nil, errors.New("the transport is closed, or the lane has been opened before")
	}
	p.sink = sink
	return p, nil
}

func (e *endpoint) port(id transport.LaneID) *port {
	p := e.ports[id]
	if p == nil {
		p = &port{owner: e, id: id}
		e.ports[id] = p
	}
	return p
}

func (e *endpoint) Close() error {
	e.net.mu.Lock()
	defer e.net.mu.Unlock()
	if e.dead {
		return nil
	}
	e.dead = true
	for _, p := range e.hearers {
		p.schedule(breaking)
	}
	return nil
}
