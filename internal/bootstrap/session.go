// Package bootstrap is how the ranks of a job find each other, before any transport exists: through `yonder run`,
// PMI-1, PMIx, plain variables, an allgather that the caller supplies, or memory within one process.
package bootstrap

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

// A Session is one rank's membership of one job.
type Session interface {
	Rank() int
	Size() int

	// Allgather returns every rank's card, by rank. It may be called any number of times, one call at a time, with
	// cards of any size. After it has failed, only Close is of use.
	Allgather(ctx context.Context, card []byte) ([][]byte, error)

	// Secret is the job's secret, alike on all ranks. It is nil until the first Allgather has succeeded.
	Secret() []byte

	// Close leaves in good order. A rank that fails exits without it.
	Close() error
}

// Hooks are what the launcher may ask of a rank. It asks at any moment, from another goroutine. Any may be nil.
type Hooks struct {
	Waits func() []stuck.Wait
}

// An exchanger is what differs from one launcher to the next.
type exchanger interface {
	exchange(ctx context.Context, card []byte) ([][]byte, error)
	leave() error
}

const nonceSize = 32

var errClosed = errors.New("the session is closed")

// session adds what all launchers have in common: the secret, and the checks on what comes back.
type session struct {
	rank, size int
	via        exchanger
	// key is known to all ranks beforehand, and never travels. It may be empty where the launcher's channel is private.
	key []byte

	mu     sync.Mutex
	secret []byte
	err    error
	closed bool
}

func (s *session) Rank() int { return s.rank }
func (s *session) Size() int { return s.size }

func (s *session) Secret() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.secret
}

func (s *session) Allgather(ctx context.Context, card []byte) ([][]byte, error) {
	s.mu.Lock()
	secret, err := s.secret, s.err
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}

	first := secret == nil
	if first && s.rank == 0 {
		card = append(newNonce(), card...)
	}
	cards, err := s.via.exchange(ctx, card)
	switch {
	case err != nil:
	case len(cards) != s.size:
		err = fmt.Errorf("got %d cards from %d ranks", len(cards), s.size)
	case first && len(cards[0]) < nonceSize:
		err = errors.New("rank 0 runs another version of yonder")
	case first:
		secret, cards[0] = sign(s.key, []byte("job"), cards[0][:nonceSize]), cards[0][nonceSize:]
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.err = fmt.Errorf("start-up: %w", fault.Otherwise(fault.ErrRankFailed, err))
		return nil, s.err
	}
	s.secret = secret
	return cards, nil
}

func (s *session) Close() error {
	s.mu.Lock()
	again := s.closed
	s.closed, s.err = true, errClosed
	s.mu.Unlock()
	if again {
		return nil
	}
	return s.via.leave()
}

func newNonce() []byte {
	nonce := make([]byte, nonceSize)
	_, _ = rand.Read(nonce) // documented never to fail
	return nonce
}

func sign(key []byte, parts ...[]byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(pmi.Pack(parts))
	return mac.Sum(nil)
}

// grace is how long a rank waits for an answer that needs no other rank, and how long past its deadline it waits to
// be told who is missing.
const grace = 5 * time.Second

// withTimeout bounds a wait for the other ranks. context.Cause then explains itself.
func withTimeout(ctx context.Context, timeout time.Duration, what string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %v (YONDER_START_TIMEOUT): %s", timeout, what))
}
