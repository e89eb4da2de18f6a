// Package yondertest runs a parallel program inside a test, with its ranks as goroutines over the real engine, so that
// -race, -cover and debuggers work.
package yondertest

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/base/settings"
	"github.com/yonder-hpc/yonder/internal/bootstrap"
	"github.com/yonder-hpc/yonder/internal/join"
	"github.com/yonder-hpc/yonder/internal/join/face"
)

var (
	errKilled  = fmt.Errorf("the rank was killed, and its job is %w", yonder.ErrClosed)
	errCrashed = fmt.Errorf("the rank's body failed, and its job is %w", yonder.ErrClosed)
	errHung    = fmt.Errorf("the test hung, and its job is %w", yonder.ErrClosed)
)

type rank struct {
	job  atomic.Pointer[join.Job]
	done atomic.Bool
	err  error
}

// lenient holds the jobs that AllowLeftovers was called for, while they run.
var lenient sync.Map

// Run runs body on n ranks, and fails t with each rank's error. A rank whose body fails or panics is seen by the others
// as failed. If every rank waits in the library and nothing moves for YONDER_HANG_TIMEOUT, 10s unless set, or the test's
// deadline is near, Run fails t with what each rank waits for.
//
// Run also fails t for a request that was never waited for, and for a message that was never received, unless a rank
// failed or called Shrink or [AllowLeftovers].
//
// Arrays live on the Go heap, so the race detector checks accesses to them, by any rank.
func Run(t testing.TB, n int, body func(ctx context.Context, world *yonder.Group) error, opts ...yonder.Option) {
	t.Helper()
	if n < 1 {
		t.Fatalf("yondertest: a job cannot have %d ranks", n)
		return
	}
	patience, err := settings.HangTimeout.Get()
	if err != nil {
		t.Fatalf("yondertest: %v", err)
		return
	}
	asked := face.Settings(opts)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	ranks, process := make([]rank, n), new(join.Process)
	var running sync.WaitGroup
	for i, session := range bootstrap.InProcess(n) {
		r := &ranks[i]
		running.Go(func() {
			defer r.done.Store(true)
			job, err := join.Over(ctx, session, asked, process)
			if r.err = err; err == nil {
				r.job.Store(job)
				r.run(ctx, job, body)
			}
		})
	}
	finished := make(chan struct{})
	go func() {
		running.Wait()
		close(finished)
	}()

	if report := watch(t, ranks, finished, patience); report != "" {
		t.Errorf("the ranks are stuck:\n%s", report)
		cancel()
		abandon(ranks, finished)
		return
	}
	clean := true
	for i := range ranks {
		if err := ranks[i].err; err != nil {
			t.Errorf("rank %d: %v", i, err)
			clean = false
		}
		if _, allowed := lenient.LoadAndDelete(ranks[i].job.Load()); allowed || ranks[i].err == nil && ranks[i].job.Load().Crashed() {
			clean = false
		}
	}
	for i := 0; clean && i < n; i++ {
		for _, left := range ranks[i].job.Load().Engine().Leftovers() {
			t.Errorf("rank %d %s (with world ranks; if that is meant, call yondertest.AllowLeftovers)", i, left)
		}
	}
}

// AllowLeftovers says that the test means to leave requests open or messages unreceived. One rank's call covers all.
func AllowLeftovers(world *yonder.Group) { lenient.Store(face.Core(world.Job()), true) }

func (r *rank) run(ctx context.Context, job *join.Job, body func(context.Context, *yonder.Group) error) {
	bodyCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	job.OnCrash(cancel)
	r.err = errors.New("its body stopped the goroutine, as t.Fatal and t.Skip do")
	defer func() {
		if cause := recover(); cause != nil {
			r.err = fmt.Errorf("panic: %v\n\n%s", cause, debug.Stack())
		}
		if job.Crashed() {
			r.err = nil
		} else if r.err != nil {
			job.Crash(errCrashed)
		} else {
			// Every message then reaches its receiver in time to be missed. Close reports what goes wrong here.
			_ = job.Engine().World().Lane().Drain(ctx)
		}
		if err := job.CloseIfOpen(ctx); r.err == nil && !job.Crashed() {
			r.err = err
		}
	}()
	r.err = body(bodyCtx, face.Job(job).World())
}

// Kill fails the calling rank as a crash would, cancels its context and ignores its result, for testing recovery.
// Its Local slices stay valid until its body returns.
func Kill(world *yonder.Group) {
	face.Core(world.Job()).Crash(errKilled)
}
