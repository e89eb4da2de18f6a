// Package armci is ARMCI, the Aggregate Remote Memory Copy Interface, in Go: one-sided contiguous, strided and vector
// transfers, atomics and mutexes, none of which needs the target's help.
//
// Arguments keep the original's order. A remote address is a [Ptr], which knows its rank, so no call takes both. Lengths,
// offsets and strides count elements, and ranks are the world's unless a call says otherwise. Errors wrap those of
// package yonder. Any number of goroutines may call at once, but a group runs one collective at a time.
//
// Blocking transfers and atomics from one goroutine to one rank take effect in program order. A put or accumulate is
// over when its source may be reused; [Runtime.Fence] waits until it has landed.
//
// A call that fails because its context's deadline has passed can be repeated, with nothing lost or doubled. Nonblocking
// transfers stay pending. A collective goes on, and the group's next call takes it up if that has the same arguments, or
// else waits for it. An accumulate, atomic, Notify or Unlock that has begun outlasts the deadline by up to a second,
// and after that reports [ErrInDoubt]. Cancelling a context abandons a call instead, as does Init's deadline.
package armci

import (
	"context"
	"fmt"
	"os"
	"unsafe"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/armcicore"
	"github.com/yonder-hpc/yonder/internal/join/face"
)

// ErrInDoubt is wrapped, beside the context's error, by a call that was given up after it had begun. It may yet take
// effect, so it must not simply be repeated.
var ErrInDoubt = armcicore.ErrInDoubt

// A Runtime is one rank's ARMCI, from Init to Finalize.
type Runtime struct{ state armcicore.Runtime }

func (rt *Runtime) core() *armcicore.Runtime { return &rt.state }

// Init (ARMCI_Init) is collective over the job. It may be called again, at any time, for a further runtime that shares
// nothing with the first.
func Init(ctx context.Context, job *yonder.Job) (*Runtime, error) {
	if job == nil {
		return nil, armcicore.Invalid("init: the job is nil")
	}
	rt, err := armcicore.Init(ctx, face.Core(job).Engine())
	return (*Runtime)(unsafe.Pointer(rt)), err
}

// Finalize (ARMCI_Finalize) is collective: WaitAll, Barrier and then, whatever those return, Cleanup. Later calls do
// nothing. The job stays open.
func (rt *Runtime) Finalize(ctx context.Context) error {
	return rt.core().World().Do(ctx, "finalize", rt.core().Finalize)
}

// Cleanup (ARMCI_Cleanup) cancels the pending transfers, and frees every allocation, mutex and group. It waits for no
// other rank.
func (rt *Runtime) Cleanup() { rt.core().Cleanup() }

// Error (ARMCI_Error) prints the message and code to standard error and ends the process, on which the launcher ends the
// job. The exit status is the code if that is from 1 to 255, and otherwise 1.
func (rt *Runtime) Error(message string, code int) {
	fmt.Fprintf(os.Stderr, "rank %d: %s (code %d)\n", rt.Rank(), message, code)
	if code < 1 || code > 255 {
		code = 1
	}
	os.Exit(code)
}

// Rank (armci_msg_me) returns this rank's number in the job.
func (rt *Runtime) Rank() int { return rt.World().Rank() }

// Size (armci_msg_nproc) returns the number of ranks in the job.
func (rt *Runtime) Size() int { return rt.World().Size() }

// World (ARMCI_Group_get_world) returns the group of all ranks.
func (rt *Runtime) World() *Group { return groupOf(rt.core().World()) }

// Fence (ARMCI_Fence) waits until the puts and accumulates started towards a rank, blocking or not, have landed there.
func (rt *Runtime) Fence(ctx context.Context, rank int) error { return rt.core().Fence(ctx, rank) }

// AllFence (ARMCI_AllFence) is Fence for every rank.
func (rt *Runtime) AllFence(ctx context.Context) error { return rt.core().AllFence(ctx) }

// Barrier (ARMCI_Barrier) is AllFence, and then waits for every rank.
func (rt *Runtime) Barrier(ctx context.Context) error { return rt.World().Barrier(ctx) }

// WaitProc (ARMCI_WaitProc) is Handle.Wait for all the nonblocking transfers with a rank. It reports the errors of those
// that have no handle; a handle keeps its own.
func (rt *Runtime) WaitProc(ctx context.Context, rank int) error {
	return rt.core().WaitProc(ctx, rank)
}

// WaitAll (ARMCI_WaitAll) is WaitProc for every rank.
func (rt *Runtime) WaitAll(ctx context.Context) error { return rt.core().WaitAll(ctx) }

// Notify (armci_notify) sends a rank a notification, which follows this goroutine's earlier puts and accumulates to it.
// It returns how many it has sent there.
func (rt *Runtime) Notify(ctx context.Context, rank int) (sent int, err error) {
	return rt.core().Notify(ctx, rank)
}

// NotifyWait (armci_notify_wait) waits for a rank's next notification, and returns how many it has taken from there.
func (rt *Runtime) NotifyWait(ctx context.Context, rank int) (taken int, err error) {
	taken, _, err = rt.core().NotifyWait(ctx, rank)
	return taken, err
}

// CreateMutexes (ARMCI_Create_mutexes) is collective. Each rank gives the number of mutexes that it hosts, which may be 0.
// One set exists at a time.
func (rt *Runtime) CreateMutexes(ctx context.Context, count int) error {
	return rt.core().World().Do(ctx, fmt.Sprintf("create %d mutexes", count), func(ctx context.Context) error {
		return rt.core().CreateMutexes(ctx, count)
	})
}

// DestroyMutexes (ARMCI_Destroy_mutexes) is collective. The set is gone even if it fails.
func (rt *Runtime) DestroyMutexes(ctx context.Context) error {
	return rt.core().World().Do(ctx, "destroy mutexes", rt.core().DestroyMutexes)
}

// Lock (ARMCI_Lock) waits for one of a rank's mutexes, which ranks get in the order in which they asked. It is not
// recursive. If it fails, this rank neither holds the mutex nor waits for it.
//
// Once the host has died, or a rank has died or closed while it held the mutex, Lock returns a *yonder.RankError that
// names that rank. One that dies while it waits only loses its turn.
func (rt *Runtime) Lock(ctx context.Context, mutex, rank int) error {
	return rt.core().Lock(ctx, mutex, rank)
}

// Unlock (ARMCI_Unlock) waits until this rank's puts and accumulates have landed, and releases a mutex that one of its
// goroutines locked. If ctx is cancelled, both go on without the caller.
func (rt *Runtime) Unlock(ctx context.Context, mutex, rank int) error {
	return rt.core().Unlock(ctx, mutex, rank)
}

// DomainCount (armci_domain_count) returns the number of locality domains. A domain is a run of consecutive ranks that
// share memory.
func (rt *Runtime) DomainCount() int { return rt.core().Domains().Count() }

// DomainID (armci_domain_id) returns a rank's domain, or -1 if there is no such rank.
func (rt *Runtime) DomainID(rank int) int { return rt.core().Domains().ID(rank) }

// DomainMyID (armci_domain_my_id) returns this rank's domain.
func (rt *Runtime) DomainMyID() int { return rt.core().Domains().Mine() }

// DomainNprocs (armci_domain_nprocs) returns the number of ranks in a domain, or -1 if there is none such. A negative id
// means this rank's.
func (rt *Runtime) DomainNprocs(id int) int { return rt.core().Domains().Size(id) }

// DomainGlobProcID (armci_domain_glob_proc_id) returns the rank that is a domain's member number local, or -1. A negative
// id means this rank's.
func (rt *Runtime) DomainGlobProcID(id, local int) int { return rt.core().Domains().Rank(id, local) }

// SameNode (ARMCI_Same_node, armci_domain_same_id) reports whether a rank is in this one's domain.
func (rt *Runtime) SameNode(rank int) bool { return rt.DomainID(rank) == rt.DomainMyID() }
