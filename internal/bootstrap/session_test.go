package bootstrap

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
)

// testCard is empty for some ranks and rounds, and far longer than a PMI line for others.
func testCard(rank, round int) []byte {
	return bytes.Repeat([]byte{byte(rank), byte(round), ' ', '\n', 0}, (rank+round)%3*700)
}

// checkJob runs a few rounds on every session and closes it. It returns the job's secret.
func checkJob(t *testing.T, sessions []Session) []byte {
	t.Helper()
	var ranks sync.WaitGroup
	for rank, s := range sessions {
		ranks.Go(func() {
			if s.Rank() != rank || s.Size() != len(sessions) {
				t.Errorf("session %d is rank %d of %d", rank, s.Rank(), s.Size())
			}
			for round := range 4 {
				cards, err := s.Allgather(t.Context(), testCard(rank, round))
				if err != nil || len(cards) != len(sessions) {
					t.Errorf("rank %d, round %d: %d cards, %v", rank, round, len(cards), err)
				}
				for from, card := range cards {
					if !bytes.Equal(card, testCard(from, round)) {
						t.Errorf("rank %d, round %d: the card of rank %d is wrong", rank, round, from)
					}
				}
			}
			if err := s.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	ranks.Wait()
	secret := sessions[0].Secret()
	for _, s := range sessions {
		if len(secret) != 32 || !bytes.Equal(s.Secret(), secret) {
			t.Errorf("rank %d has the secret %x, and rank 0 %x", s.Rank(), s.Secret(), secret)
		}
		if _, err := s.Allgather(t.Context(), nil); !errors.Is(err, errClosed) {
			t.Errorf("Allgather after Close: %v", err)
		}
	}
	return secret
}

func TestInProcess(t *testing.T) {
	if bytes.Equal(checkJob(t, InProcess(1)), checkJob(t, InProcess(5))) {
		t.Error("two jobs have one secret")
	}
}

func TestInProcessDoesNotWaitInVain(t *testing.T) {
	sessions := InProcess(3)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := sessions[0].Allgather(cancelled, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
	if err := sessions[2].Close(); err != nil {
		t.Fatal(err)
	}
	_, err := sessions[1].Allgather(t.Context(), nil)
	wantError(t, err, "rank 2 has left")
}

func TestFromAllgather(t *testing.T) {
	var sessions []Session
	for _, below := range InProcess(4) {
		sessions = append(sessions, FromAllgather(below.Rank(), below.Size(), func(ctx context.Context, all, mine []byte) error {
			parts, err := below.Allgather(ctx, mine)
			if joined := bytes.Join(parts, nil); copy(all, joined) != len(mine)*below.Size() || len(joined) != len(all) {
				t.Error("the ranks' parts differ in size")
			}
			return err
		}))
	}
	checkJob(t, sessions)
}

func TestDifferingSecretsAreNamed(t *testing.T) {
	for want, secrets := range map[string][2]string{"has another YONDER_SECRET": {"one", "two"}, "YONDER_SECRET is set for only one": {"", "two"}} {
		var ranks sync.WaitGroup
		for rank, below := range InProcess(2) {
			t.Setenv("YONDER_SECRET", secrets[rank])
			s := FromAllgather(rank, 2, func(ctx context.Context, all, mine []byte) error {
				parts, err := below.Allgather(ctx, mine)
				copy(all, bytes.Join(parts, nil))
				return err
			})
			ranks.Go(func() {
				_, err := s.Allgather(t.Context(), nil)
				wantError(t, err, want)
			})
		}
		ranks.Wait()
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}
