package launch

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestRootCommandAndRankEnv(t *testing.T) {
	var out bytes.Buffer
	err := Run(t.Context(), Config{
		Ranks:       3,
		Command:     []string{"sh", "-c", "echo worker $ALL $OWN"},
		RootCommand: []string{"sh", "-c", "echo root $ALL $OWN $(cat)"},
		Env:         []string{"ALL=all", "OWN=overridden"},
		RankEnv:     func(p Place) []string { return []string{fmt.Sprintf("OWN=%d/%d", p.LocalRank, p.Size)} },
		Stdin:       strings.NewReader("input"),
		Stdout:      &out,
		Stderr:      &out,
	})
	want := []string{"root all 0/3 input\n", "worker all 1/3\n", "worker all 2/3\n"}
	if got := slices.Sorted(strings.Lines(out.String())); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

type writerFunc func([]byte)

func (w writerFunc) Write(p []byte) (int, error) {
	w(p)
	return len(p), nil
}

func TestCancellingEndsTheRanks(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w := writerFunc(func([]byte) { cancel() })
	err := Run(ctx, Config{Ranks: 2, Command: []string{"sh", "-c", "echo; sleep 1000"}, Stdout: w, Stderr: w})
	if Status(err) != statusFailed || !strings.Contains(err.Error(), "canceled") {
		t.Errorf("got %v", err)
	}
}

func TestSlowReaderLosesNothing(t *testing.T) {
	got := 0
	slow := writerFunc(func(p []byte) {
		if got == 0 {
			time.Sleep(2 * lingerTime)
		}
		got += len(p)
	})
	if err := Run(t.Context(), Config{Ranks: 1, Command: []string{"head", "-c", "15000", "/dev/zero"}, Stdout: slow}); err != nil || got != 15000 {
		t.Errorf("got %d bytes, %v", got, err)
	}
}

func TestBlameFindsTheCause(t *testing.T) {
	follower, own, killed := ending{Code: 1}, ending{Code: 3}, ending{Signal: 11}
	for want, endings := range map[string][]ending{
		"rank 0 exited with status 1":              {follower, follower},
		"rank 1 exited with status 3":              {follower, own, follower},
		"rank 2 was killed by signal 11 (SIGSEGV)": {follower, own, killed},
	} {
		var c coordinator
		for rank, e := range endings {
			c.failed = append(c.failed, &rankState{Place: Place{Rank: rank, Host: LocalHost}, ending: e})
		}
		if got := c.blame().Reason; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestShare(t *testing.T) {
	cores := [][]int{{0, 4}, {1, 5}, {2, 6}}
	for _, test := range []struct {
		binding Binding
		ranks   int
		want    string
	}{
		{BindAuto, 1, "[[0 4 1 5 2 6]]"},
		{BindAuto, 2, "[[0 4] [1 5 2 6]]"},
		{BindAuto, 6, "[[0] [4] [1] [5] [2] [6]]"},
		{BindAuto, 7, "[[] [] [] [] [] [] []]"},
		{BindCore, 4, "[[0 4] [1 5] [2 6] [0 4]]"},
		{BindNone, 2, "[[] []]"},
	} {
		var got [][]int
		for rank := range test.ranks {
			got = append(got, test.binding.share(cores, rank, test.ranks))
		}
		if fmt.Sprint(got) != test.want {
			t.Errorf("%d ranks, %s: got %v, want %s", test.ranks, test.binding, got, test.want)
		}
	}
}
