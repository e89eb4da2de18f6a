// Package armcicore is ARMCI in bytes and addresses. Package armci gives it Go's types, and the C library C's.
// Ranks are world ranks unless a comment says otherwise.
package armcicore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
)

// A Runtime is one rank's ARMCI. Any goroutine may use it.
type Runtime struct {
	lane     *engine.Lane
	world    *Group
	requests *engine.RequestSet
	held     heldTransfers
	peers    []engine.Remote // of no region, for fences
	domains  Domains
	parts    directory
	notes    notifications
	mutexes  atomic.Pointer[Mutexes]
	closed   atomic.Bool
	backlog  atomic.Int32 // nonblocking transfers since throttle last waited

	scalars, handles sync.Pool

	attaching   sync.Mutex
	attachments sync.Map // by Memory, the allocations that stand for other ranks'

	mu          sync.Mutex // also guards the groups' and allocations' fields that change
	groups      map[*Group]struct{}
	allocations map[*Allocation]struct{}
	mutexSets   map[*Mutexes]struct{}
}

// ErrFinalized is the error of a call after Finalize or Cleanup.
var ErrFinalized = fault.New(fault.ErrClosed, "ARMCI has been finalized")

// Invalid returns an error that wraps fault.ErrInvalid.
func Invalid(format string, args ...any) error { return fault.New(fault.ErrInvalid, format, args...) }

// Init is collective over the job. Each call makes a runtime of its own, on the main lane.
func Init(ctx context.Context, e *engine.Engine) (*Runtime, error) {
	lane := e.World().Lane()
	rt := &Runtime{
		lane: lane, requests: lane.NewRequestSet(), peers: make([]engine.Remote, e.Size()),
		groups: map[*Group]struct{}{}, allocations: map[*Allocation]struct{}{}, mutexSets: map[*Mutexes]struct{}{},
		notes: notifications{sent: make([]atomic.Int64, e.Size()), awaited: make([]int64, e.Size())},
	}
	rt.requests.OutlastDeadlines, rt.held.patience = true, holdTime
	rt.scalars.New = func() any { return new(kernel.Scalar) }
	rt.handles.New = func() any { return new(Handle) }
	for rank := range rt.peers {
		rt.peers[rank] = lane.Refer(rank, engine.Handle{})
	}
	var err error
	if rt.world, err = rt.newGroup(e.Next(engine.NameID("armci")), e.World().Members()); err == nil {
		rt.notes.received, err = rt.world.team.Alloc(ctx, dtype.Opaque(counterSize), counterSize*e.Size())
	}
	if err == nil {
		rt.domains, err = findDomains(ctx, rt.world, rt.notes.received)
	}
	if err != nil {
		rt.Cleanup()
		return nil, fmt.Errorf("init: %w", err)
	}
	return rt, nil
}

// Lane returns the lane that carries everything.
func (rt *Runtime) Lane() *engine.Lane { return rt.lane }

// Gate returns a word that is zero while a fence to a rank has nothing to do but send what aggregate handles hold.
func (rt *Runtime) Gate(rank int) *atomic.Uint32 { return rt.peers[rank].Expose().Gate }

// World returns the group of all ranks.
func (rt *Runtime) World() *Group { return rt.world }

// Domains returns the locality domains.
func (rt *Runtime) Domains() *Domains { return &rt.domains }

// Finalize is WaitAll, Barrier and then Cleanup, whatever those return. Later calls do nothing.
func (rt *Runtime) Finalize(ctx context.Context) error {
	if rt.closed.Load() {
		return nil
	}
	defer rt.Cleanup()
	return cmp.Or(rt.WaitAll(ctx), rt.world.Barrier(ctx))
}

// Cleanup cancels what is pending and frees every allocation, mutex and group. It waits for no other rank.
func (rt *Runtime) Cleanup() {
	rt.mu.Lock()
	groups, allocations, mutexSets := rt.groups, rt.allocations, rt.mutexSets
	rt.groups, rt.allocations, rt.mutexSets = nil, nil, nil
	rt.closed.Store(true)
	rt.mu.Unlock()
	rt.requests.Cancel(ErrFinalized)
	rt.mutexes.Store(nil)
	for set := range mutexSets {
		set.Free()
	}
	if w := rt.notes.received; w != nil {
		w.Free()
		rt.lane.Recheck()
	}
	for a := range allocations {
		a.release()
	}
	rt.sendHeld() // which fail, so that their handles say why
	for g := range groups {
		g.core.Free()
	}
}

// check says why a call that names a rank cannot start.
func (rt *Runtime) check(verb string, rank int) error {
	if uint(rank) < uint(len(rt.peers)) && !rt.closed.Load() {
		return nil
	}
	return rt.refusal(verb, rank)
}

func (rt *Runtime) refusal(verb string, rank int) error {
	if rt.closed.Load() {
		return fmt.Errorf("%s rank %d: %w", verb, rank, ErrFinalized)
	}
	return Invalid("%s rank %d: the job has ranks 0 to %d", verb, rank, len(rt.peers)-1)
}

// Fence waits until the puts and accumulates started towards a rank have landed.
func (rt *Runtime) Fence(ctx context.Context, rank int) error {
	if uint(rank) >= uint(len(rt.peers)) || rt.closed.Load() {
		return rt.refusal("fence to", rank)
	}
	rt.sendHeld()
	return rt.peers[rank].Flush().Finish(ctx)
}

// AllFence is Fence for every rank.
func (rt *Runtime) AllFence(ctx context.Context) error {
	if rt.closed.Load() {
		return fmt.Errorf("fence: %w", ErrFinalized)
	}
	rt.sendHeld()
	return rt.lane.FlushAll(ctx)
}

// Progress polls once.
func (rt *Runtime) Progress() {
	rt.sendHeld()
	rt.lane.Progress()
}

// WaitProc waits for the nonblocking transfers with a rank, and reports the errors of those that have no handle.
func (rt *Runtime) WaitProc(ctx context.Context, rank int) error {
	if err := rt.check("wait for", rank); err != nil {
		return err
	}
	rt.sendHeld()
	return rt.requests.WaitRank(ctx, rank)
}

// WaitAll is WaitProc for every rank.
func (rt *Runtime) WaitAll(ctx context.Context) error {
	if rt.closed.Load() {
		return fmt.Errorf("wait: %w", ErrFinalized)
	}
	rt.sendHeld()
	return rt.requests.WaitRank(ctx, engine.AnyRank)
}

// Send returns once data may be reused.
func (rt *Runtime) Send(ctx context.Context, to int, tag uint32, data []byte) error {
	if err := cmp.Or(rt.check("send to", to), ctx.Err()); err != nil {
		return err
	}
	rt.sendHeld()
	return rt.world.core.Messages().Send(ctx, to, uint64(tag), data)
}

// Receive takes the oldest message with a tag from a rank, or engine.AnyRank, and returns its sender and length.
func (rt *Runtime) Receive(ctx context.Context, from int, tag uint32, into []byte) (sender, size int, err error) {
	if from != engine.AnyRank {
		err = rt.check("receive from", from)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return 0, 0, err
	}
	rt.sendHeld()
	var st engine.Status
	err = rt.world.core.Messages().Receive(ctx, from, uint64(tag), into, 0, &st)
	if from == engine.AnyRank && errors.Is(err, fault.ErrRankLeft) {
		return rt.Receive(ctx, rt.world.rank, tag, into) // All the others have left, but this rank may yet send.
	}
	return st.Rank, st.Size, err
}
