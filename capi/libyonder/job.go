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

// sharedJob returns the process's job. The first call joins it: over ranks if that is not nil, else over an
// initialised MPI, else through the launcher. Only the last heeds the timeout, unless that is negative: it returns
// errStillJoining and goes on meanwhile. The others call MPI, so call this on the goroutine that C entered.
func sharedJob(ranks *C.struct_yonder_ranks, timeout time.Duration) (*yonder.Job, error) {
	joining.once.Do(func() { startJoining(ranks) })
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

func startJoining(ranks *C.struct_yonder_ranks) {
	joining.done = make(chan struct{})
	finish := func(job *join.Job, err error) {
		joining.err = err
		joined.Store(job)
		close(joining.done)
	}
	C.yonder_settle_in()
	if ranks == nil {
		ranks = new(C.struct_yonder_ranks)
		if problem := C.yonder_find_mpi(ranks); problem != nil {
			finish(nil, errors.New(C.GoString(problem)))
			return
		}
	}
	if ranks.allgather == nil {
		go func() { finish(join.Join(context.Background(), join.Settings{})) }()
		return
	}
	session := bootstrap.FromAllgather(int(ranks.rank), int(ranks.size), func(_ context.Context, all, mine []byte) error {
		if code := C.yonder_allgather(ranks, unsafe.Pointer(&all[0]), unsafe.Pointer(&mine[0]), C.int(len(mine))); code != 0 {
			return fmt.Errorf("MPI's allgather failed with code %d", code)
		}
		return nil
	})
	finish(join.Over(context.Background(), session, join.Settings{}, nil))
}

// yonder_leave delivers what this rank has sent, and serves its memory until the others have left or failed.
//
//export yonder_leave
func yonder_leave() {
	defer contain(nil, 0)
	if job := joined.Load(); job != nil {
		// The program has chosen its exit status.
		if err := job.Depart(context.Background()); errors.Is(err, join.ErrTrace) {
			fmt.Fprintln(os.Stderr, "yonder:", err)
		}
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
