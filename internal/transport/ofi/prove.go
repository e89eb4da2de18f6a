//go:build cgo && linux

package ofi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/yonder-hpc/yonder/internal/transport"
)

const (
	proofLane = transport.LaneID(math.MaxUint64)
	// proofTime is how long a fabric gets to carry its first packets, and errorTime how long if it reports errors.
	proofTime = 10 * time.Second
	errorTime = time.Second
)

// Prove opens an endpoint and exchanges a full packet with each partner, who must do the same with this rank. A device
// that a provider offers may not open, or may reach nobody. The outcome goes to vote, which is to return only when all
// ranks have theirs, and whose error is the result.
func (t *Transport) Prove(partners []int, vote func(outcome error) error) error {
	pr := &proof{awaited: map[int]bool{}}
	opened, err := t.Open(proofLane, pr)
	if err != nil {
		t.mu.Lock()
		for _, peer := range partners {
			t.tell(note{kind: noteDropped, peer: peer, lane: proofLane})
		}
		t.mu.Unlock()
		return vote(err)
	}
	p := opened.(*port)
	for _, peer := range partners {
		pr.awaited[peer] = true
		p.Link(peer).Send(transport.Header{}, make([]byte, maxPayload))
	}
	outcome, voted, ended := make(chan error, 1), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		outcome <- pr.run(p)
		for { // Partners may still need this side to make progress.
			select {
			case <-voted:
				return
			case <-time.After(time.Millisecond):
				p.Poll()
			}
		}
	}()
	err = vote(<-outcome)
	close(voted)
	<-ended
	return errors.Join(err, p.Close())
}

// A proof is the sink of the port that Prove opens.
type proof struct {
	awaited map[int]bool
	err     error
}

func (pr *proof) run(p *port) error {
	for start := time.Now(); len(pr.awaited) > 0 && pr.err == nil; time.Sleep(100 * time.Microsecond) {
		p.Poll()
		for peer, l := range p.links {
			if l.lastError != nil && time.Since(start) > errorTime && l.sent == 0 {
				pr.err = fmt.Errorf("it cannot send %d bytes to rank %d: %w", bufferSize, peer, l.lastError)
			}
		}
		if len(pr.awaited) > 0 && time.Since(start) > proofTime {
			pr.Lost(slices.Min(slices.Collect(maps.Keys(pr.awaited))), fmt.Errorf("nothing came within %v", proofTime))
		}
	}
	if pr.err == nil {
		return nil
	}
	for peer := range p.links {
		p.Drop(peer) // so that it need not wait
	}
	return fmt.Errorf("ofi: %s on %s does not work: %w", p.t.offer.provider, p.t.offer.domain, pr.err)
}

func (pr *proof) Deliver(peer int, _ transport.Header, _ []byte) bool {
	delete(pr.awaited, peer)
	return true
}

// Lost leaves it to a peer that gave up to say why.
func (pr *proof) Lost(peer int, cause error) {
	if pr.awaited[peer] && !errors.Is(cause, errCutOff) {
		pr.err = cmp.Or(pr.err, fmt.Errorf("no packet from rank %d: %w", peer, cause))
	}
	delete(pr.awaited, peer)
}

func (*proof) Place(int, transport.Header, int) []byte { return nil }
func (*proof) Wake()                                   {}
