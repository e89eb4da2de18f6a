package launch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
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

func TestProcessMapping(t *testing.T) {
	places, err := Config{Hosts: []Host{{"a", 2, 0}, {"b", 2, 0}, {"c", 1, 0}}, Ranks: 6}.Places()
	if got, want := processMapping(places), "(vector,(0,2,2),(2,1,1),(0,1,1))"; err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

// The time for which a rank's children may go on writing must not run while they wait for us.
func TestLingeringOutlastsASlowReader(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	defer w.Close()
	c, lines := &copier{from: r, whole: true, linger: 5 * promptDelay}, 0
	c.end()
	fmt.Fprint(w, "first\n")
	cut := c.run(func([]byte) {
		if lines++; lines < 4 {
			fmt.Fprint(w, "more\n")
			time.Sleep(c.linger)
		}
	})
	if !cut || lines != 4 {
		t.Errorf("got %d lines, and cut is %v", lines, cut)
	}
}

func TestSilenceIsNoticed(t *testing.T) {
	ours, theirs := net.Pipe()
	defer theirs.Close()
	r := &patientReader{from: ours}
	r.limit.Store(1)
	if _, err := r.Read(make([]byte, 1)); !errors.Is(err, errSilent) {
		t.Errorf("got %v", err)
	}
}

func TestOutputSurvivesBeingMadeNonBlocking(t *testing.T) {
	var ends [2]int
	if err := syscall.Pipe(ends[:]); err != nil {
		t.Fatal(err)
	}
	r, w := os.NewFile(uintptr(ends[0]), "r"), os.NewFile(uintptr(ends[1]), "w")
	defer r.Close()
	written := make(chan error, 1)
	go func() {
		written <- errors.Join(syscall.SetNonblock(ends[1], true), newOutput(w, nil, false).write(source{}, make([]byte, 4*maxPipe)), w.Close())
	}()
	if n, err := io.Copy(io.Discard, r); errors.Join(err, <-written) != nil || n != 4*maxPipe {
		t.Errorf("got %d bytes", n)
	}
}
