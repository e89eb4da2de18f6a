package yonder

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"time"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/join"
)

// A Job is this process's membership of a parallel job.
type Job struct {
	core join.Job
}

// An Option changes how a job is joined. Each overrides a YONDER_* variable.
type Option struct {
	core join.Option
}

// WithTransport overrides YONDER_TRANSPORT: auto, shm, tcp or ofi. All ranks must name the same one.
func WithTransport(name string) Option {
	return Option{join.NewOption(func(s *join.Settings) { s.Transport = name })}
}

// WithInterface overrides YONDER_INTERFACE: the network interface to use between machines, by name or by CIDR.
func WithInterface(nameOrCIDR string) Option {
	return Option{join.NewOption(func(s *join.Settings) { s.Interface = nameOrCIDR })}
}

// WithNetworkTimeout overrides YONDER_NETWORK_TIMEOUT: how long a machine may be out of reach before its ranks count
// as failed. A rank that is only slow or stopped never does.
func WithNetworkTimeout(timeout time.Duration) Option {
	return Option{join.NewOption(func(s *join.Settings) { s.NetworkTimeout = timeout })}
}

// Init joins the job that this process was started in, and waits for the other ranks. Without a launcher, the job
// has one rank.
func Init(ctx context.Context, opts ...Option) (*Job, error) {
	var settings join.Settings
	for _, o := range opts {
		o.core.Apply(&settings)
	}
	j, err := join.Join(ctx, settings)
	return (*Job)(unsafe.Pointer(j)), err
}

// World returns the group of all ranks.
func (j *Job) World() *Group { return groupOf(j.core.World()) }

// Close delivers what this rank has sent and discards what it has not received, then keeps serving one-sided access
// to its arrays until every rank has closed or failed. After its last message, a peer that still waits for it in a
// send, a receive or a collective gets ErrRankLeft. If ctx ends first, the peers see this rank fail.
//
// Close ends every array, but slices from Local keep their data.
func (j *Job) Close(ctx context.Context) error { return j.core.Close(ctx) }

// Main joins the job, runs body and leaves. If body fails or panics, Main prints the cause with the rank and exits
// non-zero at once, and the other ranks see this one as failed. Without a launcher, the job has one rank.
func Main(body func(ctx context.Context, world *Group) error, opts ...Option) {
	ctx := context.Background()
	job, err := Init(ctx, opts...)
	if err != nil {
		exit(1, "yonder: %v\n", err)
	}
	world := job.World()
	defer func() {
		if cause := recover(); cause != nil {
			job.core.Report()
			exit(2, "rank %d: panic: %v\n\n%s", world.Rank(), cause, debug.Stack())
		}
	}()
	if err := body(ctx, world); err != nil {
		job.core.Report()
		exit(1, "rank %d: %v\n", world.Rank(), err)
	}
	if err := job.core.CloseIfOpen(ctx); err != nil {
		exit(1, "rank %d: %v\n", world.Rank(), err)
	}
}

func exit(status int, format string, args ...any) {
	fmt.Fprintf(os.Stderr, format, args...)
	os.Exit(status)
}
