package join_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/bootstrap"
	"github.com/yonder-hpc/yonder/internal/join"
	"github.com/yonder-hpc/yonder/internal/join/face"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/internal/transport/ofi/ofitest"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestAutoPicksOneNetworkForAll(t *testing.T) {
	provider := ofitest.Provider(t)
	t.Setenv("YONDER_PROVIDER", "")
	all := func(int) bool { return true }
	for name, c := range map[string]struct {
		settings     join.Settings
		want, advice string
	}{
		"devices everywhere": {join.Settings{Machine: strconv.Itoa, Hardware: all, Provider: provider}, "ofi", ""},
		"one without":        {join.Settings{Machine: strconv.Itoa, Hardware: func(rank int) bool { return rank != 1 }, Provider: provider}, "tcp", "rank 1 has no active RDMA device"},
		"no provider":        {join.Settings{Machine: strconv.Itoa, Hardware: all, Provider: "absent"}, "tcp", "no provider absent"},
		"only sockets":       {join.Settings{Machine: strconv.Itoa, Hardware: all}, "tcp", "none is known to drive"},
		"encrypted":          {join.Settings{Machine: strconv.Itoa, Hardware: all, Provider: provider, Encrypt: "on"}, "tcp", "YONDER_ENCRYPT is on"},
		"one machine":        {join.Settings{Hardware: all, Provider: provider}, "shm", ""},
	} {
		t.Run(name, func(t *testing.T) {
			c.settings.Transport = "auto"
			yondertest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
				job := face.Core(world.Job())
				if got := job.Route((world.Rank() + 1) % 3).Transport; got != c.want || !strings.Contains(job.Advice(), c.advice) || c.advice == "" && job.Advice() != "" {
					return fmt.Errorf("the transport is %s and the advice %q, want %s and %q", got, job.Advice(), c.want, c.advice)
				}
				return world.Barrier(ctx)
			}, jobtest.Setting(func(s *join.Settings) { *s = c.settings }))
		})
	}
}

// The stand-in is libfabric, but that nothing opens.
func TestAutoLeavesAFabricThatDoesNotOpen(t *testing.T) {
	provider := ofitest.Provider(t)
	if os.Getenv("YONDER_TEST_STAND_IN") != "" {
		yondertest.Run(t, 4, func(ctx context.Context, world *yonder.Group) error { return world.Barrier(ctx) }, jobtest.Setting(func(s *join.Settings) {
			s.Transport, s.Provider = "auto", provider
			s.Machine, s.Hardware = func(rank int) string { return strconv.Itoa(rank / 2) }, func(int) bool { return true }
		}))
		return
	}
	testenv.Program(t, "cc")
	library := filepath.Join(t.TempDir(), "broken.so")
	cc := exec.CommandContext(t.Context(), "cc", "-shared", "-fPIC", "-o", library, "-xc", "-", "-Wl,--no-as-needed", "-l:libfabric.so.1")
	cc.Stdin = strings.NewReader("int fi_fabric(void) { return -19; }")
	if out, err := cc.CombinedOutput(); err != nil {
		testenv.Missing(t, "cannot link with libfabric: %v: %s", err, out)
	}
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), "YONDER_TEST_STAND_IN=1", "YONDER_LIBFABRIC="+library)
	if out, err := again.CombinedOutput(); err != nil || strings.Count(string(out), "using TCP") != 1 || !strings.Contains(string(out), "fi_fabric: no such device") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestANamedFabricNeverFallsBack(t *testing.T) {
	providers := []string{ofitest.Provider(t), "absent"}
	var ranks sync.WaitGroup
	for rank, session := range bootstrap.InProcess(len(providers)) {
		ranks.Go(func() {
			_, err := join.Over(t.Context(), session, join.Settings{Transport: "ofi", Provider: providers[rank]}, new(join.Process))
			if err == nil || !strings.Contains(err.Error(), "no provider absent") {
				t.Errorf("rank %d: %v", rank, err)
			}
		})
	}
	ranks.Wait()
}

// joinAll joins a rank for each of the settings, and closes those that succeed.
func joinAll(t *testing.T, all ...join.Settings) []error {
	errs := make([]error, len(all))
	var ranks sync.WaitGroup
	for rank, session := range bootstrap.InProcess(len(all)) {
		ranks.Go(func() {
			job, err := join.Over(t.Context(), session, all[rank], new(join.Process))
			if errs[rank] = err; err == nil {
				errs[rank] = job.Close(t.Context())
			}
		})
	}
	ranks.Wait()
	return errs
}

func TestOneRankCanInsistOnEncryption(t *testing.T) {
	var ranks sync.WaitGroup
	for rank, session := range bootstrap.InProcess(2) {
		ranks.Go(func() {
			job, err := join.Over(t.Context(), session, join.Settings{Transport: "tcp", Encrypt: []string{"off", "on"}[rank]}, new(join.Process))
			if err != nil {
				t.Error(err)
				return
			}
			err = face.Job(job).World().Barrier(t.Context())
			route := job.Route(1 - rank)
			if err = errors.Join(err, job.Close(t.Context())); err != nil || !route.Encrypted {
				t.Errorf("rank %d has the route %+v, %v", rank, route, err)
			}
		})
	}
	ranks.Wait()
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
	for name, option := range map[string]yonder.Option{
		`YONDER_NETWORK_TIMEOUT is "30ns"`: yonder.WithNetworkTimeout(30),
		`YONDER_NETWORK_TIMEOUT is "-1s"`:  yonder.WithNetworkTimeout(-time.Second),
		`YONDER_INTERFACE is "10.1/16"`:    yonder.WithInterface("10.1/16"),
		`YONDER_TRANSPORT is "pigeon"`:     yonder.WithTransport("pigeon"),
	} {
		if _, err := yonder.Init(t.Context(), option); !errors.Is(err, yonder.ErrInvalid) || !strings.Contains(err.Error(), name) {
			t.Errorf("got %v, want ErrInvalid and %s", err, name)
		}
	}
}

func TestOptionsOverrideVariables(t *testing.T) {
	t.Setenv("YONDER_INTERFACE", "10.1/16")
	t.Setenv("YONDER_NETWORK_TIMEOUT", "never")
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error { return world.Barrier(ctx) },
		yonder.WithTransport("tcp"), yonder.WithInterface("127.0.0.0/8"), yonder.WithNetworkTimeout(time.Minute))
}

func TestErrorsFromInitHaveAKind(t *testing.T) {
	for pairs, kind := range map[string]error{
		"YONDER_START_TIMEOUT=x": yonder.ErrInvalid, "YONDER_TRANPORT=tcp": yonder.ErrInvalid, "SLURM_STEP_NUM_TASKS=4": yonder.ErrInvalid,
	} {
		t.Run(pairs, func(t *testing.T) {
			name, value, _ := strings.Cut(pairs, "=")
			t.Setenv(name, value)
			if _, err := yonder.Init(t.Context()); !errors.Is(err, kind) {
				t.Errorf("got %v, want %v", err, kind)
			}
		})
	}
	errs := joinAll(t, join.Settings{Transport: "ofi", Provider: "absent"}, join.Settings{Transport: "tcp"})
	if !errors.Is(errs[0], yonder.ErrInvalid) || !errors.Is(errs[1], yonder.ErrInvalid) {
		t.Errorf("ranks that differ in their transport got %v", errs)
	}
}
