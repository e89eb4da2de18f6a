package photon

import (
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// A Buffer describes registered memory to other ranks. It is plain data that holds no address: send it in a
// collective or a message. The zero Buffer is empty, and suits a put that carries only an ID.
type Buffer[T any] struct {
	region engine.Handle
	photon engine.ID
	rank   int
	start  int // in bytes, within the region
	length int // in elements, from start
	index  int
}

// Rank returns the rank that owns the memory.
func (b Buffer[T]) Rank() int { return b.rank }

// Len returns the number of elements from the buffer's position to its end.
func (b Buffer[T]) Len() int { return b.length - b.index }

// At returns the buffer from n elements further on. The position is checked when it is used.
func (b Buffer[T]) At(n int) Buffer[T] {
	b.index += n
	return b
}

// RegisterBuffer (photon_register_buffer) lets other ranks put to data and get from it, and returns its descriptor. It is
// local. Registering the same range again counts one more use, and gives the same descriptor. T must hold no pointers.
func RegisterBuffer[T any](p *Photon, data []T) (Buffer[T], error) {
	if _, err := dtype.ElementOf[T]("register buffer"); err != nil {
		return Buffer[T]{}, err
	}
	region, err := p.buffers.add(p.lane, kernel.Bytes(data))
	if err != nil {
		return Buffer[T]{}, fmt.Errorf("register buffer: %w", err)
	}
	return Buffer[T]{region: region, photon: p.name, rank: p.Rank(), length: len(data)}, nil
}

// UnregisterBuffer (photon_unregister_buffer) undoes one RegisterBuffer of exactly this range. After the last, the library
// does not touch data, and the remote ID of a put that finds it so comes with an error.
func UnregisterBuffer[T any](p *Photon, data []T) error {
	if err := p.buffers.remove(extentOf(kernel.Bytes(data))); err != nil {
		return fmt.Errorf("unregister buffer: %w", err)
	}
	return nil
}

// GetBufferPrivate (photon_get_buffer_private) returns a descriptor of data alone, which must lie within a registered
// range.
func GetBufferPrivate[T any](p *Photon, data []T) (Buffer[T], error) {
	if _, err := dtype.ElementOf[T]("get buffer private"); err != nil {
		return Buffer[T]{}, err
	}
	region, start, err := p.buffers.enclosing(extentOf(kernel.Bytes(data)))
	if err != nil {
		return Buffer[T]{}, fmt.Errorf("get buffer private: %w", err)
	}
	return Buffer[T]{region: region, photon: p.name, rank: p.Rank(), start: start, length: len(data)}, nil
}

// An extent is a range of addresses. Registered memory is on the heap, where it does not move.
type extent struct{ start, end uint64 }

func extentOf(b []byte) extent {
	start := layout.Address(b)
	return extent{start, start + uint64(len(b))}
}

// A cell is one of the aligned ranges of 1<<scale addresses. An extent is filed under the one that it starts in, at the least
// scale that it is shorter than. So one that encloses an address is in that address's cell or the one before.
type cell struct {
	scale int
	index uint64
}

func (e extent) cell() cell {
	scale := bits.Len64(e.end - e.start)
	return cell{scale, e.start >> scale}
}

type registration struct {
	region *engine.Region
	uses   int
}

type registry struct {
	mu       sync.RWMutex // taken before the lane's lock
	byExtent map[extent]*registration
	byCell   map[cell][]extent
	closed   bool
}

func (r *registry) add(lane *engine.Lane, data []byte) (engine.Handle, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return engine.Handle{}, errFinalized
	}
	e := extentOf(data)
	entry := r.byExtent[e]
	if entry == nil {
		region, err := lane.Adopt(data)
		if err != nil {
			return engine.Handle{}, err
		}
		entry = &registration{region: region}
		r.byExtent[e], r.byCell[e.cell()] = entry, append(r.byCell[e.cell()], e)
	}
	entry.uses++
	return entry.region.Handle(), nil
}

func (r *registry) remove(e extent) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry := r.byExtent[e]
	switch {
	case r.closed:
		return errFinalized
	case entry == nil:
		return invalid("this range of %d bytes is not registered", e.end-e.start)
	}
	if entry.uses--; entry.uses == 0 {
		delete(r.byExtent, e)
		c := e.cell()
		if r.byCell[c] = slices.DeleteFunc(r.byCell[c], func(other extent) bool { return other == e }); len(r.byCell[c]) == 0 {
			delete(r.byCell, c)
		}
		entry.region.Free()
	}
	return nil
}

// enclosing picks the smallest registration that holds e, and of those the lowest, so that the answer is repeatable.
func (r *registry) enclosing(e extent) (region engine.Handle, start int, err error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.closed {
		return region, 0, errFinalized
	}
	if entry := r.byExtent[e]; entry != nil {
		return entry.region.Handle(), 0, nil
	}
	for scale := e.cell().scale; scale < 64; scale++ {
		found := false
		for _, c := range [...]cell{{scale, e.start>>scale - 1}, {scale, e.start >> scale}} {
			for _, outer := range r.byCell[c] {
				h, offset := r.byExtent[outer].region.Handle(), int(e.start-outer.start)
				if outer.start <= e.start && outer.end >= e.end && (!found || h.Size < region.Size || h.Size == region.Size && offset > start) {
					region, start, found = h, offset, true
				}
			}
		}
		if found {
			return region, start, nil
		}
	}
	return region, 0, invalid("these %d bytes lie in no registered range", e.end-e.start)
}

func (r *registry) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, entry := range r.byExtent {
		entry.region.Free()
	}
	r.byExtent, r.byCell, r.closed = nil, nil, true
}
