package bootstrap

import (
	"bytes"
	"context"
	"fmt"
	"sync"
)

// InProcess returns the sessions of a job whose n ranks are goroutines.
func InProcess(n int) []Session {
	shared := &table{round: newRound(n), left: make(chan struct{})}
	sessions := make([]Session, n)
	for rank := range sessions {
		sessions[rank] = &session{rank: rank, size: n, via: seat{shared, rank}}
	}
	return sessions
}

// A table is where the ranks of one process lay their cards.
type table struct {
	mu     sync.Mutex
	round  *round
	left   chan struct{} // closed by the first rank to leave, since no round can fill after that
	leaver int
}

type round struct {
	cards   [][]byte
	missing int
	full    chan struct{}
}

func newRound(n int) *round {
	return &round{cards: make([][]byte, n), missing: n, full: make(chan struct{})}
}

type seat struct {
	*table
	rank int
}

func (s seat) exchange(ctx context.Context, card []byte) ([][]byte, error) {
	s.mu.Lock()
	r := s.round
	r.cards[s.rank] = bytes.Clone(card)
	if r.missing--; r.missing == 0 {
		s.round = newRound(len(r.cards))
		close(r.full)
	}
	s.mu.Unlock()

	var err error
	select {
	case <-r.full:
	case <-s.left:
		err = fmt.Errorf("rank %d has left", s.leaver)
	case <-ctx.Done():
		err = ctx.Err()
	}
	if !isClosed(r.full) {
		return nil, err
	}
	cards := make([][]byte, len(r.cards))
	for rank, card := range r.cards {
		cards[rank] = bytes.Clone(card)
	}
	return cards, nil
}

func (s seat) leave() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !isClosed(s.left) {
		s.leaver = s.rank
		close(s.left)
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
