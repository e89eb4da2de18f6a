// Package bootstrap is how the ranks of a job find each other, before any transport exists: through `yonder run`,
// PMI-1, PMIx, plain variables, an allgather that the caller supplies, or memory within one process.
package bootstrap

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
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

	// Secret is alike on all ranks, and differs between jobs. It is nil until the first Allgather has succeeded.
	// Without YONDER_SECRET, a reader of the launcher's traffic can derive it, so it guards nothing on a network.
	Secret() []byte

	// Close leaves in good order. A rank that fails exits without it.
	Close() error
}

// Hooks are what the launcher may ask of a rank. It asks at any moment, from another goroutine. Any may be nil.
type Hooks struct {
	Waits func() []stuck.Wait
	Ended func(ranks []int) // their processes have ended without leaving the job
}

// Network is for ranks that meet over TCP, at YONDER_ROOT.
type Network struct {
	Interface string        // YONDER_INTERFACE
	Timeout   time.Duration // YONDER_NETWORK_TIMEOUT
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
	// key is YONDER_SECRET, which never travels. If it is set, nobody who can write to the launcher's channel can forge a card.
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
	cards, err := s.via.exchange(ctx, append(slices.Clip(card), s.seal(secret, s.rank, card)...))
	if err == nil {
		err = s.unseal(secret, cards)
	}
	switch {
	case err != nil:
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

// A card ends in one of these, after a signature if the rank has a secret.
const signedMark, unsignedMark = "\xffS2", "\xffU2"

// seal is what follows a card. secret is nil in the first round.
func (s *session) seal(secret []byte, rank int, card []byte) []byte {
	if len(s.key) == 0 {
		return []byte(unsignedMark)
	}
	return append(sign(s.key, []byte("card"), secret, strconv.AppendInt(nil, int64(rank), 10), card), signedMark...)
}

// unseal checks the cards' seals, and takes them off.
func (s *session) unseal(secret []byte, cards [][]byte) error {
	if len(cards) != s.size {
		return fmt.Errorf("got %d cards from %d ranks", len(cards), s.size)
	}
	sealSize := len(s.seal(secret, 0, nil))
	for rank, sealed := range cards {
		end := max(len(sealed)-sealSize, 0)
		switch signed := bytes.HasSuffix(sealed, []byte(signedMark)); {
		case !signed && !bytes.HasSuffix(sealed, []byte(unsignedMark)):
			return fault.New(fault.ErrInvalid, "rank %d runs another version of yonder", rank)
		case signed != (len(s.key) > 0):
			return fault.New(fault.ErrInvalid, "YONDER_SECRET is set for only one of ranks %d and %d", min(rank, s.rank), max(rank, s.rank))
		case !hmac.Equal(sealed[end:], s.seal(secret, rank, sealed[:end])):
			return fault.New(fault.ErrInvalid, "rank %d has another YONDER_SECRET than rank %d", rank, s.rank)
		}
		cards[rank] = sealed[:end:end]
	}
	return nil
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
