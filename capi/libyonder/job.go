//go:build linux

package main

// #cgo LDFLAGS: -ldl
// #include "process.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/bootstrap"
	"github.com/yonder-hpc/yonder/internal/join"
	"github.com/yonder-hpc/yonder/internal/join/face"
)

// The process joins once, and stays until it exits. So an API may end and start again, whatever the other is doing.
var (
	joined  atomic.Pointer[join.Job]
	joining struct {
		once sync.Once
		done chan struct{}
		err  error
	}
)

var errStillJoining = errors.New("the other ranks have not all started")

// sharedJob returns the process's job. The first call joins it: over an initialised MPI, or else through the launcher.
// Only the latter heeds the timeout, unless that is negative: it returns errStillJoining and goes on meanwhile. The
// former calls MPI, so call this on the goroutine that C entered.
func sharedJob(timeout time.Duration) (*yonder.Job, error) {
	joining.once.Do(startJoining)
	var expired <-chan time.Time
	if timeout >= 0 {
		expired = time.After(timeout)
	}
	select {
	case <-joining.done:
	case <-expired:
		if joined.Load() == nil {
			return nil, errStillJoining
		}
		<-joining.done
	}
	return face.Job(joined.Load()), joining.err
}

func startJoining() {
	joining.done = make(chan struct{})
	finish := func(job *join.Job, err error) {
		joining.err = err
		joined.Store(job)
		close(joining.done)
	}
	settleIn()
	var ranks C.struct_yonder_ranks
	switch problem := C.yonder_find_mpi(&ranks); {
	case problem != nil:
		finish(nil, errors.New(C.GoString(problem)))
	case ranks.allgather != nil:
		finish(joinRanks(&ranks))
	default:
		go func() { finish(join.Join(context.Background(), join.Settings{})) }()
	}
}

func settleIn() {
	yonder_read_environment()
	C.yonder_settle_in()
}

func joinRanks(ranks *C.struct_yonder_ranks) (*join.Job, error) {
	session := bootstrap.FromAllgather(int(ranks.rank), int(ranks.size), func(_ context.Context, all, mine []byte) error {
		if code := C.yonder_allgather(ranks, unsafe.Pointer(&all[0]), unsafe.Pointer(&mine[0]), C.int(len(mine))); code != 0 {
			return fmt.Errorf("MPI's allgather failed with code %d", code)
		}
		return nil
	})
	return join.Over(context.Background(), session, join.Settings{}, nil)
}

// apart holds the open jobs, as keys, that an API has joined on ranks of its own choosing.
var apart sync.Map

func joinApart(ranks *C.struct_yonder_ranks) (*join.Job, error) {
	settleIn()
	job, err := joinRanks(ranks)
	if err == nil {
		apart.Store(job, nil)
	}
	return job, err
}

// leaveApart closes a job, unless it is the process's.
func leaveApart(ctx context.Context, job *join.Job) error {
	if _, found := apart.LoadAndDelete(job); found {
		return job.Close(ctx)
	}
	return nil
}

// yonder_leave delivers what this rank has sent, and serves its memory until the others have left or failed.
//
//export yonder_leave
func yonder_leave() {
	defer contain(nil, 0)
	var leaving sync.WaitGroup
	for job := range apart.Range {
		leaving.Go(func() { depart(job.(*join.Job)) })
	}
	if job := joined.Load(); job != nil {
		depart(job)
	}
	leaving.Wait()
}

func depart(job *join.Job) {
	// The program has chosen its exit status.
	if err := job.Depart(context.Background()); errors.Is(err, join.ErrTrace) {
		fmt.Fprintln(os.Stderr, "yonder:", err)
	}
}

// contain is deferred by every exported function, since a panic must not unwind C's frames. It prints the panic, and
// sets the function's result, if it has one, to failure.
func contain(result *C.int, failure C.int) {
	if cause := recover(); cause != nil {
		fmt.Fprintf(os.Stderr, "yonder: internal error: %v\n\n%s", cause, debug.Stack())
		if result != nil {
			*result = failure
		}
	}
}
