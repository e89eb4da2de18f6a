package engine

import (
	"context"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine/match"
	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// rmaLane is a lane's state for one-sided access.
type rmaLane struct {
	gates          []atomic.Uint32 // by world rank; read without the lock
	unflushed      atomic.Int32    // ranks at which this one's writes may not have landed; likewise
	notifier       *peer           // the last to send a notification
	notifiedOffset uint64          // where its put began
	regions        map[uint64]*Region
	refusals       refusals
	inbox          *Inbox // if the lane is one's, which then hears of refused puts
	lastRegionKey  uint64
	spareIndexes   []int     // for the next indexed get that is served
	kept           []*Window // whose parts outlast the lane
	releasing      int       // freed windows whose memory is still served
	life           *lifetime // of the remotes that map nothing
	lives          map[*lifetime]struct{}
	refusalLane
}

// rmaPeer is a peer's.
type rmaPeer struct {
	lastRegion     *Region
	asked          opList // requests sent and not yet answered, in order
	written, acked uint64
	rejected       rejection
	gathering      []int // of an indexed get that has yet to come whole
	forecast       forecast
	inlinePut      inlinePut
	refusalPeer
}

// A Region is memory of this rank's that peers can reach on one lane.
type Region struct {
	lane   *Lane
	key    uint64
	bytes  []byte
	header *layout.RegionHeader
	block  memory.Block // zero if adopted
	life   *lifetime    // of this rank's own direct access
	window *Window      // nil if it stands alone
	freed  bool
	rdmaRegion

	notes      []uint64 // notifications not yet waited for, by id
	noteTokens noteTokens
	noteWaits  match.Queue[op]

	cells     *Region // that signals set
	signaller *peer   // the last to send one, while that keeps coming soon
}

// A Handle names a region to other ranks. It is plain data, never an address, and is checked at every use.
type Handle struct {
	Key, Size uint64
	Place     memory.Place // zero unless the region can be mapped
}

// maxRegion keeps sums of sizes from overflowing.
const maxRegion = 1 << 56

// Allocate makes a zeroed region, aligned to 64 bytes, that ranks on this machine can map. It may be freed at any time.
func (l *Lane) Allocate(size int) (*Region, error) {
	if size < 0 {
		return nil, fault.New(fault.ErrInvalid, "a region cannot have %d bytes", size)
	}
	if err := memory.Check(size); err != nil {
		return nil, err
	}
	return l.allocate(size, nil)
}

func (l *Lane) allocate(size int, w *Window) (*Region, error) {
	if size > maxRegion {
		return nil, fault.New(fault.ErrNoMemory, "no machine has %d bytes", size)
	}
	source := l.engine.cfg.Memory
	block, err := source.Alloc(layout.RegionHeaderSize+size, w == nil)
	if err != nil {
		return nil, err
	}
	header, bytes := splitBlock(block.Bytes)
	r, err := l.register(&Region{bytes: bytes, header: header, block: block, window: w})
	if err != nil {
		source.Free(block)
	}
	return r, err
}

func splitBlock(block []byte) (*layout.RegionHeader, []byte) {
	return layout.At[layout.RegionHeader](block), block[layout.RegionHeaderSize:len(block):len(block)]
}

// Adopt makes a region of the caller's memory. Peers cannot map it, so this rank's progress serves it.
func (l *Lane) Adopt(bytes []byte) (*Region, error) {
	return l.register(&Region{bytes: bytes, header: new(layout.RegionHeader)})
}

func (l *Lane) register(r *Region) (*Region, error) {
	l.lock()
	defer l.unlock()
	if l.closed != nil {
		return nil, l.closed
	}
	l.lastRegionKey++
	r.lane, r.key = l, l.lastRegionKey
	if r.window != nil {
		r.life = r.window.life
	} else {
		r.life = l.newLifetime()
	}
	l.regions[r.key] = r
	atomic.StoreUint32(&r.header.Live, 1)
	return r, nil
}

// Bytes returns the region's memory, which is valid until it is freed or its lane closes.
func (r *Region) Bytes() []byte { return r.bytes }

// Handle returns what a peer needs to reach the region.
func (r *Region) Handle() Handle {
	return Handle{Key: r.key, Size: uint64(len(r.bytes)), Place: r.block.Place}
}

// Free withdraws a region that is not part of a window. When it returns, this rank's engine has stopped touching it.
// Peers' later requests are rejected, and their direct writes land in memory that nobody reads.
func (r *Region) Free() {
	r.lane.endLifetime(r.life)
	r.lane.lock()
	r.free()
	r.lane.unlock()
}

func (r *Region) free() {
	if r.freed {
		return
	}
	l := r.lane
	r.freed = true
	r.sweepNoteWaits()
	for o := range l.watches.All {
		if o.region == r {
			l.abort(o, closedError("region"))
		}
	}
	delete(l.regions, r.key)
	r.deregister()
	atomic.StoreUint32(&r.header.Live, 0)
	if w := r.window; w != nil && w.keep {
		w.holdBack()
	} else if r.block.Bytes != nil {
		l.engine.cfg.Memory.Free(r.block)
	}
}

// watch counts a sleeping watcher in, and returns what counts it out.
func (r *Region) watch() func() {
	if r.freed {
		return func() {}
	}
	atomic.AddUint32(&r.header.Watchers, 1)
	return func() {
		if !r.freed {
			atomic.AddUint32(&r.header.Watchers, ^uint32(0))
		}
	}
}

// region finds the region that a peer's frame names, or nil.
func (l *Lane) region(p *peer, key uint64) *Region {
	if r := p.lastRegion; r != nil && r.key == key && !r.freed {
		return r
	}
	if p.lastRegion = l.regions[key]; p.lastRegion == nil {
		l.refusals.note(p, key)
	}
	return p.lastRegion
}

// Refer returns a remote for a region of a world rank that goes through frames. It holds nothing, so it need not be
// detached, and costs little enough to be made for each operation.
func (l *Lane) Refer(rank int, h Handle) Remote {
	return Remote{
		life: l.life, gate: &l.shownGates[rank], hazards: l.engine.hazards,
		lane: l, size: int(min(h.Size, maxRegion)), key: h.Key, world: rank, rank: rank,
	}
}

// Attach is Refer, but maps the region if it can, for which it may wait for its owner while ctx lasts.
func (l *Lane) Attach(ctx context.Context, rank int, h Handle) *Remote {
	if rank != l.engine.Rank() && h.Place != (memory.Place{}) {
		l.engine.cfg.Memory.Reach(ctx, []int{rank})
	}
	l.lock()
	defer l.unlock()
	r := l.Refer(rank, h)
	if own := l.regions[h.Key]; own != nil && rank == l.engine.Rank() {
		r.life, r.header, r.mem, r.size = own.life, own.header, own.bytes, len(own.bytes)
		own.life.own = true
	} else {
		r.life, r.attached = l.newLifetime(), true
		r.mapBlock(h.Place)
	}
	return &r
}

func (r *Remote) mapBlock(place memory.Place) {
	if place == (memory.Place{}) || r.life.closed.Load() || r.world == r.lane.engine.Rank() {
		return
	}
	if block := r.lane.engine.cfg.Memory.Map(r.world, place, layout.RegionHeaderSize+r.size); block != nil {
		r.header, r.mem = splitBlock(block)
		r.life.mapped = append(r.life.mapped, mapping{r.world, place})
	}
}

// Detach undoes Attach. Later operations on r fail with ErrClosed; those in flight go on.
func (r *Remote) Detach() {
	if r.attached {
		r.lane.endLifetime(r.life)
	}
}
